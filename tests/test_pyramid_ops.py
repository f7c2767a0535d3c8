"""The quick ways to compute a thing give what its formula gives."""

import pytest
import torch
from torch.nn import functional

from vfi_cli.models import layouts, ops
from vfi_cli.models.base import Prediction
from vfi_cli.models.pyramid import cost_volume, features, grid, levels
from vfi_cli.models.pyramid.refiner import soft_only_at_seams


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


# By torch, by OpenCV, and on a lattice too large to be kept whole.
@pytest.mark.parametrize("size", [(5, 7), (60, 81), (257, 257)])
def test_each_of_several_flows_samples_where_it_leads(size):
    columns, rows = torch.meshgrid(*(torch.arange(float(n)) for n in size[::-1]), indexing="xy")
    places = torch.stack([columns, rows])[None]
    flows = 4 * noise(1, 2, 3, *size)
    last = places[..., -1:, -1:, None]
    expected = (places[:, :, None] + flows / 2).clamp(min=0).minimum(last)
    torch.testing.assert_close(grid.sample(places, flows), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("gradients", [False, True])
def test_the_volume_holds_the_shifted_products(gradients):
    own, other = noise(2, 2, 3, 9, 11).requires_grad_(gradients)
    padded = functional.pad(other, (5,) * 4)
    shifted = (padded[..., 5 + y : 14 + y, 5 + x : 16 + x] for x, y in cost_volume.OFFSETS)
    expected = torch.stack([(own * each).sum(1) for each in shifted], 1)
    torch.testing.assert_close(cost_volume.correlate(cost_volume.tiled(own), other), expected)


@pytest.mark.parametrize("level", [-0.9, 0, 0.9])
def test_the_soft_argmax_is_a_softmax_s_mean_offset(level):
    volume = (level + noise(2, len(cost_volume.OFFSETS), 3, 4) / 10).clamp(-1, 1)
    weights = (volume * cost_volume.INVERSE_TEMPERATURE).softmax(1)
    offsets = ops.constant(cost_volume.OFFSETS, volume.device)
    expected = 2 * torch.einsum("nkhw,kc->nchw", weights, offsets)
    torch.testing.assert_close(cost_volume.soft_argmax(volume), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (2, 9), (17, 30)])
@pytest.mark.parametrize("halvings", [0, 1, 3])
def test_the_wide_blur_pools_takes_two_box_means_and_enlarges(halvings, size, gradients):
    expected = x = noise(2, 3, *size).requires_grad_(gradients)
    for _ in range(halvings):
        expected = grid.pool(expected)
    expected = functional.interpolate(grid.box(grid.box(expected)), size, mode="bilinear")
    torch.testing.assert_close(grid.wide_blur(x, halvings), expected)


def test_interleaved_values_are_sampled_as_planar_ones_are():
    values, flow = noise(2, 32, 9, 11), 4 * noise(2, 2, 9, 11)
    found = grid.sample(layouts.interleaved(values), flow)
    torch.testing.assert_close(found, grid.sample(values, flow), atol=0.1, rtol=0)


def splatted(x):
    return grid.splat(x, x[:, :2].clamp(-1.9, 1.9))


def blurred(x):
    return grid.wide_blur(x, 1)


def logarithm(x):
    return levels.log_cost(x.abs())


@pytest.mark.parametrize(
    "function", [features.halve, features.describe, grid.l1_norm, splatted, blurred, logarithm]
)
@pytest.mark.parametrize("size", [(8, 12), (6, 10), (1, 7)])
def test_a_gpu_s_fewer_kernels_give_the_cpu_s_numbers(function, size):
    if torch.cuda.is_available():
        made = function(noise(2, 3, *size).cuda()).cpu()
    else:
        with pytest.importorskip("pretend_gpu", exc_type=ImportError).pretend_gpu():
            made = function(noise(2, 3, *size).to("cuda:0")).cpu()
    torch.testing.assert_close(made, function(noise(2, 3, *size)))


def test_the_soft_layer_stays_at_a_seam_and_leaves_smooth_motion():
    flows, ones = torch.zeros(1, 4, 32, 64), torch.ones(1, 1, 32, 64)
    flows[:, 2] = torch.arange(64) / 4 + 20 * (torch.arange(64) >= 32)
    opacity = soft_only_at_seams(Prediction(flows, ones / 2, soft_opacity=ones)).soft_opacity
    assert opacity[..., 31:33].min() > 0.9
    assert opacity[..., :24].max() == opacity[..., 40:].max() == 0
