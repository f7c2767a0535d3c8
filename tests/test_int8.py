"""Convolutions in 8-bit integers."""

from unittest import mock

import pytest
import torch
from stage import pan, terrain, with_ball
from torch import nn

from vfi_cli import Interpolator, VfiError
from vfi_cli.engine.int8 import Int8Convolution
from vfi_cli.metrics import psnr
from vfi_cli.weights import load_weights, save_weights

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs AVX2")
WORLD = terrain(200, 400)
FIRST, TRUTH, SECOND = (
    with_ball(pan(WORLD, (180, 320), (8, 0), t), 90 + 10 * t, 70) for t in (0, 0.5, 1)
)


@pytest.mark.parametrize("dilation", [1, 4])
@torch.inference_mode()
def test_each_picture_is_convolved_to_its_own_scale_whatever_its_batch(dilation):
    torch.manual_seed(0)
    layer = nn.Conv2d(48, 48, 3, 1, dilation, dilation)
    gains = torch.tensor([0.1, 1000, 0]).view(3, 1, 1, 1)
    x = nn.functional.leaky_relu(torch.randn(3, 48, 30, 41), 0.15) * gains
    quantised = Int8Convolution(layer)
    made, true = quantised(x), layer(x)
    errors = (made - true).abs().amax((1, 2, 3))
    assert (errors <= 0.03 * gains.flatten() + 1e-6).all() and errors[0] > 1e-4
    assert torch.equal(quantised(x[:1]), made[:1])


def test_int8_is_as_near_the_truth_as_fp32():
    quantised, exact = (
        Interpolator(device="cpu", precision=name).between(FIRST, SECOND)[0]
        for name in ("int8", "fp32")
    )
    assert psnr(quantised, exact) > 45 and (quantised != exact).any()
    assert psnr(quantised, TRUTH) > psnr(exact, TRUTH) - 0.5


@pytest.mark.parametrize(
    ("model", "cpu", "dtype"),
    [
        ("pyramid", ["avx2"], torch.int8),
        ("pyramid", ["avx2", "avx512_bf16"], torch.bfloat16),
        ("pyramid", [], torch.float32),
        ("fi-msagan", ["avx2"], torch.float32),
    ],
)
def test_it_is_chosen_only_where_it_is_the_fastest_and_the_model_bears_it(model, cpu, dtype):
    with mock.patch.object(torch.cpu, "get_capabilities", lambda: dict.fromkeys(cpu, True)):
        assert Interpolator(model, device="cpu").dtype == dtype


def test_another_model_refuses_it():
    with pytest.raises(VfiError, match="int8 is only for"):
        Interpolator("fi-msagan", device="cpu", precision="int8")


def test_an_overflow_is_not_rounded_away(tmp_path):
    network, path = load_weights().network, tmp_path / "huge.safetensors"
    for weight in network.parameters():
        weight.data.fill_(6e4)
    save_weights(path, "pyramid", network, {})
    with pytest.raises(VfiError, match="non-finite numbers even in fp32"):
        Interpolator(weights=path, device="cpu", precision="int8").between(FIRST, SECOND)
