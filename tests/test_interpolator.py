import dataclasses
import gc
import threading

import cv2
import numpy as np
import pytest
import torch
from stage import centroid, pan, terrain, to_yuv, with_ball

from vfi_cli import Interpolator, VfiError
from vfi_cli.engine import estimator
from vfi_cli.frame import Gap, Layout, NeighbourPicture, Picture
from vfi_cli.metrics import psnr
from vfi_cli.models import MODELS, blur, layouts, ops, sampling
from vfi_cli.models.base import Prediction
from vfi_cli.models.compose import compose
from vfi_cli.models.pyramid.network import Pyramid, PyramidSettings
from vfi_cli.weights import Weights, load_weights

SIZE = (64, 96)
WORLD = terrain(400, 400)


def view(t, size=SIZE):
    return pan(WORLD, size, (8, 0), t)


def tensor(rgb):
    return torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255


def middle(interpolator, first, second):
    return interpolator.fill([Gap(first, second, [0.5])])[0][0]


@pytest.fixture(scope="module")
def default():
    return Interpolator(device="cpu", precision="fp32")


@pytest.fixture(scope="module", params=MODELS)
def every_model(request):
    return Interpolator(request.param, device="cpu", precision="fp32")


@pytest.mark.parametrize("mode", ["direct", "recursive"])
def test_frames_land_at_their_times(mode):
    times = [0.75, 0, 0.25, 1, 0.5, 0.375]
    made = Interpolator(mode=mode, device="cpu", precision="fp32").between(view(0), view(1), times)
    assert min(psnr(frame, view(t)) for frame, t in zip(made, times, strict=True)) > 35
    assert np.array_equal(made[1], view(0)) and np.array_equal(made[3], view(1))


def test_a_pair_is_matched_once_however_its_times_are_asked_for(monkeypatch):
    interpolator, matched = Interpolator(device="cpu"), []
    match = interpolator.network.match

    def counted(first, second):
        matched.append(len(first[0]))
        return match(first, second)

    monkeypatch.setattr(interpolator.network, "match", counted)
    first, second, third = (to_yuv(view(t)) for t in (0, 0.5, 1))
    interpolator.fill([Gap(first, second, [0.25, 0.5, 0.75]), Gap(second, third, [0.25])])
    interpolator.fill([Gap(second, third, [0.5, 0.75])])
    assert sum(matched) == 2

    pictures = [to_yuv(view(t)) for t in range(6)]
    for before, first, second, after in (pictures[n : n + 4] for n in range(3)):
        for times in ([0.25], [0.5, 0.75]):
            interpolator.fill(
                [Gap(first, second, times, NeighbourPicture(before), NeighbourPicture(after))]
            )
    assert sum(matched) == 2 + 5  # though most also serve the gaps beside them


def test_a_frame_does_not_depend_on_the_times_made_with_it(default):
    first, second = (to_yuv(with_ball(view(t), 30 + 20 * t, 30)) for t in (0, 1))
    times = [0.125, 0.5, 0.6, 0.75, 0.9]
    (together,) = default.fill([Gap(first, second, times)])
    for t, made in zip(times, together, strict=True):
        ((alone,),) = Interpolator(device="cpu", precision="fp32").fill([Gap(first, second, [t])])
        assert all(map(np.array_equal, made.planes, alone.planes))


@pytest.mark.parametrize(("scale", "least_db"), [(1, 55), (0.5, 55), (0.75, 50), (0.375, 50)])
def test_torch_s_ops_which_gpus_use_give_opencv_s_picture(monkeypatch, scale, least_db):
    views = (with_ball(view(t, (128, 192)), 30 + 6 * t * t, 30) for t in range(4))
    pictures = [to_yuv(rgb, step=(2, 2)) for rgb in views]
    gaps = [
        Gap(*pictures[1:3], [0.3], NeighbourPicture(pictures[0]), NeighbourPicture(pictures[3]))
    ]
    ((expected,),) = Interpolator(device="cpu", precision="fp32", scale=scale).fill(gaps)
    for module in (ops, sampling, blur):
        monkeypatch.setattr(module, "suits_opencv", lambda *tensors: False)
    ((made,),) = Interpolator(device="cpu", precision="fp32", scale=scale).fill(gaps)
    assert min(map(psnr, made.planes, expected.planes)) > least_db


@pytest.mark.parametrize("scale", [0.25, 0.375, 0.5, 0.75, 2])
def test_torch_s_resize_leaves_things_where_opencv_s_does(monkeypatch, scale):
    ramp = torch.arange(96.0).expand(1, 1, 64, 96).contiguous()
    size = round(64 * scale), round(96 * scale)
    expected = ops.resize(ramp, size)
    monkeypatch.setattr(ops, "suits_opencv", lambda *tensors: False)
    assert (ops.resize(ramp, size) - expected)[..., 1:-1].abs().max() < 0.12  # of a pixel


def test_a_picture_wider_than_opencv_s_limit_is_warped():
    image = torch.arange(sampling.REMAP_LIMIT + 1.0).expand(1, 1, 2, -1)
    warped = sampling.warp(image, torch.ones(1, 2, *image.shape[2:]), "bilinear")
    assert (warped - image)[..., :-1].sub(1).abs().max() < 0.01


def test_bf16_gives_fp32_s_picture(every_model):
    first, second = (with_ball(view(t / 2), 30 + 4 * t, 30) for t in (0, 1))
    (made,) = Interpolator(every_model.name, device="cpu", precision="bf16").between(first, second)
    assert psnr(made, every_model.between(first, second)[0]) > 45


def test_recursion_takes_the_nearest_sixteenth():
    black, white = np.zeros((8, 8, 3), np.uint8), np.full((8, 8, 3), 160, np.uint8)
    made = Interpolator("blend", mode="recursive").between(black, white, [0.01, 0.3, 0.45, 0.99])
    assert [frame[0, 0, 0] for frame in made] == [0, 50, 70, 160]


def test_planes_and_rgb_give_the_same_picture(every_model):
    (rgb,) = every_model.between(view(0), view(1), [0.5])
    made = middle(every_model, to_yuv(view(0), 16), to_yuv(view(1), 16))
    for plane, expected in zip(made.planes, to_yuv(rgb, 16).planes, strict=True):
        assert np.abs(plane / 256 - expected / 256).mean() < 0.3


def test_new_frames_keep_their_neighbours_level(every_model):
    first, truth, second = (to_yuv(view(t), 10, (2, 2)) for t in (0, 0.125, 0.25))
    for plane, true in zip(middle(every_model, first, second).planes, truth.planes, strict=True):
        assert plane.mean() / 4 == pytest.approx(true.mean() / 4, abs=0.3)


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (17, 33)])
def test_any_size_works(every_model, size):
    first, second = (to_yuv(view(t, size), step=(2, 2)) for t in (0, 0.25))
    made = middle(every_model, first, second)
    assert [(p.shape, p.dtype) for p in made.planes] == [(p.shape, p.dtype) for p in first.planes]
    assert made.planes[0].mean() == pytest.approx(first.planes[0].mean(), abs=15)


def test_a_still_picture_is_untouched(every_model):
    assert np.array_equal(every_model.between(view(0), view(0), [0.3])[0], view(0))
    assert torch.equal(every_model.between(tensor(view(0)), tensor(view(0)))[0], tensor(view(0)))


@pytest.mark.parametrize(("bits", "step"), [(8, (2, 2)), (10, (2, 1)), (12, (4, 1))])
def test_subsampled_chroma_moves_with_luma(default, bits, step):
    first, truth, second = (to_yuv(view(t), bits, step) for t in (0, 0.5, 1))
    made = middle(default, first, second)
    for plane, true, unmoved in zip(made.planes, truth.planes, first.planes, strict=True):
        assert (
            np.abs(plane - true.astype(int)).mean() < np.abs(unmoved - true.astype(int)).mean() / 4
        )


def test_grey_keeps_its_depth(default):
    layout = Layout("grey", 16, full_range=True)
    first, truth, second = (view(t)[..., 1].astype("u2") * 200 + 77 for t in (0, 0.5, 1))
    (made,) = middle(default, Picture((first,), layout), Picture((second,), layout)).planes
    assert made.dtype == np.uint16 and np.abs(made - truth.astype(int)).mean() < 200
    assert len(np.unique(made)) > 256


@pytest.mark.parametrize("model", ["pyramid", "fi-msagan"])
def test_alpha_moves_with_the_picture(model):
    def disc(t):
        alpha = cv2.circle(np.zeros(SIZE), (40 + round(8 * t), 30), 16, 1, -1)
        return to_yuv(view(1 - t) // 3, alpha=alpha)

    alpha = (
        middle(Interpolator(model, device="cpu", precision="fp32"), disc(0), disc(1))
        .planes[3]
        .astype("f4")
    )
    assert centroid(alpha) == pytest.approx((44, 30), abs=0.7)
    assert np.abs(alpha - disc(0.5).planes[3]).mean() < 5  # a cross-fade gives 10


def test_tensors_keep_their_type_and_batch(default):
    first, second = (torch.cat([tensor(view(t)), tensor(view(1 - t))]).double() for t in (0, 1))
    (made,) = default.between(first, second, [0.25])
    truth = torch.cat([tensor(view(0.25)), tensor(view(0.75))])
    assert made.dtype == torch.float64 and (made - truth).abs().mean() < 0.01
    made += 1  # it is an ordinary tensor, the caller's own


def test_a_refilled_buffer_is_not_mistaken_for_the_last_frame(default):
    buffer = view(1)
    default.between(view(0), buffer)
    buffer[:] = view(0)
    assert psnr(default.between(buffer, view(1))[0], view(0.5)) > 35


def test_rendering_is_what_training_optimises(every_model):
    first, second = tensor(view(0)), tensor(view(1))
    network, t = every_model.network, torch.full((1, 1, 1, 1), 0.5)
    ends = network.encode(first), network.encode(second)
    trained = compose(first, second, network.predict(*ends, network.match(*ends), t)).clamp(0, 1)
    assert (every_model.between(first, second)[0] - trained).abs().mean() < 0.01 / 255


def test_opencv_warps_as_torch_does():
    image = tensor(view(0))
    flow = 5 * torch.randn(1, 2, *SIZE, generator=torch.Generator().manual_seed(0))
    difference = sampling.warp(image, flow) - sampling.grid_warp(image, flow, "bicubic")
    assert difference.abs().max() < 1 / 255


def test_batching_changes_only_rounding(default):
    pictures = [to_yuv(view(t), step=(2, 2)) for t in (0, 0.5, 1)]
    gaps = [
        Gap(*pictures[:2], [0.25, 0.5]),
        Gap(pictures[1], pictures[1], [0.5]),
        Gap(*pictures[1:], [0.75]),
    ]
    plain = Interpolator(device="cpu", precision="fp32", batch_size=1).fill(gaps)
    for expected, made in zip(plain, default.fill(gaps), strict=True):
        assert min(psnr(a.planes[0], b.planes[0]) for a, b in zip(expected, made, strict=True)) > 50


def test_the_rendering_formula_has_gradients_for_every_part():
    flows, mask, residual, static = (torch.rand(1, n, *SIZE).requires_grad_() for n in (4, 1, 3, 1))
    frame = compose(tensor(view(0)), tensor(view(1)), Prediction(flows, mask, residual, static))
    (frame - tensor(view(0.5))).square().sum().backward()
    assert all(part.grad.abs().sum() > 0 for part in (flows, mask, residual, static))


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf")])
def test_a_non_finite_sample_does_not_spread(every_model, value):
    def planes(rgb):
        return Picture(tuple(rgb[0].numpy()), Layout("rgb", 32, full_range=True))

    first, second = tensor(view(0, (40, 56))), tensor(view(0.25, (40, 56)))
    (clean,) = every_model.between(first, second)
    first[0, :, 20, 30] = value
    from_planes = np.stack(middle(every_model, planes(first), planes(second)).planes)
    for made in (every_model.between(first, second)[0], torch.from_numpy(from_planes)[None]):
        assert made.isfinite().all()
        assert ((made - clean).abs().amax(1) > 0.1).sum() <= 25


def test_a_model_that_is_not_finite_even_in_fp32_is_an_error():
    weights = load_weights(None, None)
    for weight in weights.network.parameters():
        weight.data.fill_(float("nan"))
    interpolator = Interpolator(weights=weights, device="cpu", precision="bf16")
    with pytest.raises(VfiError, match="non-finite numbers even in fp32"):
        interpolator.between(view(0), view(1))


@pytest.mark.parametrize(("gain", "offset"), [(255, 0), (2, -1)])
def test_tensors_of_another_range_are_refused(default, gain, offset):
    first, second = tensor(view(0)), tensor(view(1))
    first[..., 0, :2] = torch.tensor([-0.1, 1.1])  # overshoot is allowed
    default.between(first, second)
    with pytest.raises(VfiError, match=r"in \[0, 1\]"):
        default.between(first * gain + offset, second * gain + offset)


def test_a_discarded_interpolator_s_threads_end():
    cores, before = torch.get_num_threads(), set(threading.enumerate())
    torch.set_num_threads(2)
    try:
        interpolator = Interpolator("blend", device="cpu")
        middle(interpolator, to_yuv(view(0)), to_yuv(view(1)))
    finally:
        torch.set_num_threads(cores)
    started = set(threading.enumerate()) - before
    del interpolator
    gc.collect()
    for thread in started:
        thread.join(10)
    assert started and not any(thread.is_alive() for thread in started)


@pytest.mark.parametrize(
    ("options", "size", "seen"),
    [
        ({}, (576, 1024), (576, 1024)),
        ({}, (720, 1280), (540, 960)),
        ({}, (1920, 1080), (960, 540)),
        ({"scale": 0.5}, (1080, 1920), (540, 960)),
        ({"quality": "fast"}, (1080, 1920), (102, 180)),
    ],
)
def test_the_working_size_follows_the_picture_and_the_quality(options, size, seen):
    weights = Weights("pyramid", Pyramid(PyramidSettings(refiner_widths=(8,))), "", {})
    interpolator = Interpolator(weights=weights, device="cpu", **options)
    assert interpolator._estimator.working_size(size) == seen


def test_small_pictures_get_more_threads_than_large_ones(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 32)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)  # or 32 would outlast the test
    scheduler = Interpolator(device="cpu")._scheduler
    small, large, huge = (scheduler.pool((n * 9, n * 16)).count for n in (30, 120, 240))
    assert small > large == 4 > huge


@pytest.mark.parametrize("shape", [(2, 32, 4, 8), (1, 16, 4, 4)])
@pytest.mark.parametrize("side", [2, 4])
def test_opencv_changes_layouts_as_torch_does(shape, side):
    x = torch.rand(shape)
    assert torch.equal(layouts.pixel_shuffle(x, side), torch.pixel_shuffle(x, side))
    assert torch.equal(layouts.pixel_unshuffle(x, side), torch.pixel_unshuffle(x, side))
    part = x.to(torch.bfloat16, memory_format=torch.channels_last)[:, side:]
    assert torch.equal(layouts.planar(part), part.float()) and layouts.planar(part).is_contiguous()


@pytest.mark.parametrize("scale", [0.5, 0.37, 2])
def test_motion_can_be_estimated_at_another_scale(scale):
    first, truth, second = (view(t, (150, 203)) for t in (0, 0.5, 1))
    assert (
        psnr(
            Interpolator(scale=scale, device="cpu", precision="fp32").between(first, second)[0],
            truth,
        )
        > 35
    )


@pytest.mark.parametrize("model", ["ma-vfi", "fi-msagan"])
def test_tiles_leave_no_seams(model, monkeypatch):
    whole = Interpolator(model, device="cpu", precision="fp32")
    spec = dataclasses.replace(whole.network.spec, tile_margin=64)
    monkeypatch.setattr(type(whole.network), "spec", spec)
    monkeypatch.setattr(estimator, "HOST_MEMORY_BYTES", spec.bytes_per_pixel * 150**2)
    first, second = (view(t, (96, 330)) for t in (0, 0.5))
    (tiled,), (plain,) = (
        i.between(first, second)
        for i in (Interpolator(model, device="cpu", precision="fp32"), whole)
    )
    assert not np.array_equal(tiled, plain) and psnr(tiled, plain) > 42


def test_a_batch_is_halved_when_memory_runs_out(monkeypatch):
    interpolator, room = Interpolator("blend", device="cpu", batch_size=8), 2
    predict = interpolator.network.predict

    def cramped(first, second, shared, t):
        if len(t) > room:
            raise torch.OutOfMemoryError
        return predict(first, second, shared, t)

    monkeypatch.setattr(interpolator.network, "predict", cramped)
    black, white = np.zeros((8, 8, 3), np.uint8), np.full((8, 8, 3), 160, np.uint8)
    made = interpolator.between(black, white, [step / 16 for step in range(1, 16)])
    assert [frame[0, 0, 0] for frame in made] == list(range(10, 160, 10))
    room = 0
    with pytest.raises(VfiError, match="out of memory"):
        interpolator.between(black, white)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "rife"}, "no model 'rife'"),
        ({"device": "tpu"}, "no device"),
        ({"device": "cuda:99"}, "not available"),
        ({"precision": "int3"}, "no precision"),
        ({"scale": float("nan")}, "scale"),
        ({"batch_size": 0}, "batch size"),
        ({"model": "fi-msagan", "mode": "direct"}, "no mode 'direct'"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(VfiError, match=cause):
        Interpolator(**options)


@pytest.mark.parametrize(
    ("second", "times", "cause"),
    [
        (view(1)[1:], [0.5], "differ in shape"),
        (view(1) / 255, [0.5], "uint8"),
        (tensor(view(1)), [0.5], "two"),
        (view(1), [1.5], "from 0 to 1"),
    ],
)
def test_bad_frames_are_named(default, second, times, cause):
    with pytest.raises(VfiError, match=cause):
        default.between(view(0), second, times)
