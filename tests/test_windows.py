"""Drawing a layer only where it shows gives the same picture as drawing it everywhere."""

import pytest
import torch

from vfi_cli.models import compose
from vfi_cli.models.base import Prediction
from vfi_cli.models.windows import WHOLE, windows


def noise(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def patches(height, width):
    """In two corners, and across the middle, where two bands meet."""
    weight = torch.zeros(1, 1, height, width)
    weight[..., :2, :3] = weight[..., -1, -1] = 1
    weight[..., height // 2 - 4 : height // 2 + 5, 30:41] = noise(9, 11)
    return weight


# A grid of a quarter, of three eighths and of the same size, and one with no common measure.
@pytest.mark.parametrize("grid", [(72, 128), (108, 192), (288, 512), (101, 179)])
def test_windows_give_the_whole_picture_s_frame(monkeypatch, grid):
    first = noise(1, 3, 288, 512)
    second = first + noise(1, 3, 288, 512, seed=1) / 50
    prediction = Prediction(
        flows=8 * noise(1, 4, *grid),
        mask=noise(1, 1, *grid),
        static_mask=patches(*grid).flip(3),
        soft_flows=-8 * noise(1, 4, *grid),
        soft_mask=noise(1, 1, *grid),
        soft_opacity=patches(*grid),
    )
    made = compose.compose(first, second, prediction)
    monkeypatch.setattr(compose, "windows", lambda *_: [WHOLE])
    torch.testing.assert_close(made, compose.compose(first, second, prediction), atol=1e-4, rtol=0)


def test_windows_cover_little_more_than_the_weight():
    covered = torch.zeros(288, 512)
    for window in windows(patches(72, 128), covered.shape):
        window.of(covered).add_(1)
    assert covered.max() == 1 and covered.mean() < 0.03
    assert not windows(torch.zeros(1, 1, 72, 128), covered.shape)
