"""CUDA against the CPU: on a real GPU, and with small pictures on a pretend one.

These need no PyAV. `--require-cuda` turns the real GPU's skip into a failure.
"""

import warnings
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from stage import pan, terrain, to_yuv, with_ball

from vfi_cli import Interpolator
from vfi_cli.engine import device, gpu
from vfi_cli.frame import Gap, Layout, NeighbourPicture, Picture
from vfi_cli.metrics import psnr

SMALL = (48, 80)
PARITY_DB = 42


class RealGpu:
    running = nullcontext

    @contextmanager
    def counting_waits(self):
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                yield lambda: sum("synchronizing" in str(x.message) for x in caught)
        finally:
            torch.cuda.set_sync_debug_mode("default")


class PretendGpu:
    def __init__(self):
        if torch.cuda.is_available():
            pytest.skip("there is a real GPU")
        self.module = pytest.importorskip("pretend_gpu", exc_type=ImportError)
        self.running = self.module.pretend_gpu

    @contextmanager
    def counting_waits(self):
        self.module.Gpu.waits = 0
        yield lambda: self.module.Gpu.waits


@pytest.fixture(params=[pytest.param(RealGpu, marks=pytest.mark.cuda), PretendGpu])
def cuda(request):
    return request.param()


@pytest.fixture
def pretend():
    with PretendGpu().running():
        yield


def frames(size, count):
    speed, diameter = (4, 16) if size == SMALL else (12, 60)
    world = terrain(size[0], size[1] + speed * count)
    views = (pan(world, size, (speed, 0), index) for index in range(count))
    return [
        with_ball(view, size[1] / 4 + 1.5 * speed * index, size[0] / 3, diameter)
        for index, view in enumerate(views)
    ]


def gaps(size, count, bits=8, times=(0.5,)):
    pictures = [to_yuv(frame, bits, (2, 2)) for frame in frames(size, count + 3)]
    return [
        Gap(first, second, times, NeighbourPicture(before), NeighbourPicture(after))
        for before, first, second, after in (pictures[n : n + 4] for n in range(count))
    ]


def on_cpu(model=None, **options):
    return Interpolator(model, device="cpu", precision="fp32", **options)


def worst_psnr(made, expected):
    """Of two results of `fill`."""
    scores = []
    for ours, theirs in zip(made, expected, strict=True):
        for a, b in zip(ours, theirs, strict=True):
            step = (a.layout.peak + 1) / 256 if a.layout.bits < 32 else 1 / 255
            scores += [psnr(x / step, y / step) for x, y in zip(a.planes, b.planes, strict=True)]
    return np.min(scores)


@contextmanager
def counting_replays():
    graph = torch.cuda.CUDAGraph
    with mock.patch.object(graph, "replay", autospec=True, side_effect=graph.replay) as replay:
        yield replay


def check_parity(cuda, model, size, bits):
    """The first calls are eager, the next records graphs, and the last only replays them."""
    work = gaps(size, gpu.WARM_UP_CALLS + 3, bits)
    if model == "pyramid":  # a replay must not keep the time that it was recorded with
        work = [gap._replace(times=[0.25 + n / 8]) for n, gap in enumerate(work)]
    with cuda.running(), counting_replays() as replay:
        interpolator = Interpolator(model)
        made = [interpolator.fill([gap])[0] for gap in work[:-1]]
        replay.reset_mock()
        with cuda.counting_waits() as waits:
            made += interpolator.fill(work[-1:])
            assert waits() <= 1
            torch.ones(1, device="cuda:0").item()
            assert waits() >= 1, "waits are not being counted"
        # To encode, match, join neighbours, predict and render.
        assert replay.call_count == (5 if model == "pyramid" else 3)
        assert interpolator.device_name.startswith("cuda:0 (") and not interpolator.notes
    assert interpolator.dtype != torch.float32 or model == "ma-vfi"
    assert worst_psnr(made[::2], on_cpu(model).fill(work[::2])) > PARITY_DB


@pytest.mark.parametrize(("model", "bits"), [("pyramid", 8), ("ma-vfi", 8), ("fi-msagan", 10)])
def test_cuda_gives_the_cpu_s_picture_with_graphs_and_one_wait(cuda, model, bits):
    check_parity(cuda, model, SMALL, bits)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("model", "size", "bits"),
    [
        ("pyramid", (720, 1280), 8),
        ("pyramid", (1080, 1920), 8),
        ("pyramid", (2160, 3840), 10),
        ("ma-vfi", (1080, 1920), 8),
        ("fi-msagan", (256, 448), 10),
    ],
)
def test_real_sizes_give_the_cpu_s_picture(model, size, bits):
    check_parity(RealGpu(), model, size, bits)


@pytest.mark.parametrize(
    "options",
    [{"scale": 0.75}, {"quality": "fast"}, {"mode": "recursive"}, {"precision": "bf16"}],
    ids=str,
)
def test_batches_give_the_cpu_s_picture(cuda, options):
    work = gaps(SMALL, 2, times=(0.25, 0.5))
    with cuda.running():
        made = Interpolator(device="cuda", **options).fill(work)
    options = {name: value for name, value in options.items() if name != "precision"}
    assert worst_psnr(made, on_cpu(**options).fill(work)) > PARITY_DB


@pytest.mark.parametrize("model", ["pyramid", "ma-vfi"])
def test_an_overflow_in_fp16_is_redone_in_a_wider_type_which_is_kept(cuda, model):
    work = gaps(SMALL, 2)

    def overflow(module, inputs, output):
        return output * float("inf") if output.dtype == torch.float16 else output

    with cuda.running():
        interpolator = Interpolator(model, device="cuda", precision="fp16")
        for layer in interpolator.network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                layer.register_forward_hook(overflow)
        made = [interpolator.fill([gap])[0] for gap in work]
    assert interpolator.dtype != torch.float16
    assert len(interpolator.notes) == 1 and "overflows in fp16" in interpolator.notes[0]
    assert worst_psnr(made, on_cpu(model).fill(work)) > PARITY_DB


@pytest.mark.cuda
def test_ma_vfi_s_own_overflow_in_fp16_never_reaches_the_picture():
    work = gaps((360, 640), 1)
    made = Interpolator("ma-vfi", device="cuda", precision="fp16").fill(work)
    assert worst_psnr(made, on_cpu("ma-vfi").fill(work)) > PARITY_DB


def test_float_planes_with_alpha_and_nan_give_the_cpu_s_picture(cuda):
    def picture(rgb):
        planes = np.moveaxis(np.dstack([rgb, rgb[..., 1]]), -1, 0).astype("f4") / 255
        planes[0, 5, 5] = np.nan
        return Picture(tuple(planes), Layout("rgb", 32, alpha=True, full_range=True))

    work = [Gap(*map(picture, frames(SMALL, 2)), [0.5])]
    with cuda.running():
        made = Interpolator(device="cuda").fill(work)
    assert worst_psnr(made, on_cpu().fill(work)) > PARITY_DB


def test_tensors_stay_on_the_gpu(cuda):
    rgb = frames(SMALL, 2)
    with cuda.running():
        ends = (torch.from_numpy(x).to("cuda:0").permute(2, 0, 1)[None].half() / 255 for x in rgb)
        (made,) = Interpolator(device="cuda").between(*ends)
        assert made.is_cuda and made.dtype == torch.float16
        made = (made[0].permute(1, 2, 0).float() * 255).round().byte().cpu()
    assert psnr(made.numpy(), on_cpu().between(*rgb)[0]) > PARITY_DB


@pytest.mark.usefixtures("pretend")
def test_ma_vfi_runs_in_fp32_on_a_gpu_without_bf16():
    with mock.patch.object(torch.cuda, "is_bf16_supported", lambda including_emulation: False):
        assert (
            device.choose_precision(None, device.choose_device(), fits_fp16=False) == torch.float32
        )
