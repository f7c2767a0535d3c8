"""Things that have no match in the other frame, on the shipped default model."""

import cv2
import numpy as np
import pytest
import torch
from stage import pan, terrain

from vfi_cli import Interpolator
from vfi_cli.metrics import psnr
from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.phase_correlation import correlation_peaks

SIZE = (288, 512)
WORLD = terrain(SIZE[0] + 30, SIZE[1] + 30, seed=3)
PAINTS = np.array([(250, 220, 40), (20, 20, 20), (240, 240, 250), (200, 30, 60)], np.uint8)
INSIDE = np.s_[110:180, 220:290]


@pytest.fixture(scope="module")
def between():
    return Interpolator(device="cpu", precision="fp32").between


def drawing(seed):
    """Flat patches of paint on a still background, unlike those of any other seed."""
    frame, rng = pan(WORLD, SIZE, (0, 0), 0).copy(), np.random.default_rng(seed)
    blobs = cv2.GaussianBlur(rng.normal(size=(90, 90, 4)), (0, 0), 3).argmax(2)
    frame[100:190, 210:300] = PAINTS[blobs]
    return frame


def pure_share(frame):
    """Of the pixels that are one paint, and no mixture of two."""
    return (np.abs(frame[INSIDE][:, :, None].astype(int) - PAINTS).sum(3).min(2) < 40).mean()


@pytest.mark.parametrize("t", [0.25, 0.5, 0.75])
def test_a_redrawn_thing_is_shown_whole_from_the_nearer_frame(between, t):
    first, second = drawing(0), drawing(1)
    (made,) = between(first, second, [t])
    assert pure_share(made) > 0.7
    lead = psnr(made[INSIDE], first[INSIDE]) - psnr(made[INSIDE], second[INSIDE])
    assert {0.25: lead, 0.5: abs(lead), 0.75: -lead}[t] > 3
    assert psnr(made[:, :120], first[:, :120]) > 45


def test_a_time_that_rounds_to_one_gives_the_second_frame(between):
    first, second = drawing(0), drawing(1)
    assert psnr(between(first, second, [1 - 1e-9])[0], second) > 45


def test_a_flash_leaves_no_blotches(between):
    first = cv2.convertScaleAbs(pan(WORLD, SIZE, (8, 0), 0), alpha=0.6)
    second = cv2.convertScaleAbs(pan(WORLD, SIZE, (8, 0), 1), alpha=0.6, beta=70)
    truth = cv2.convertScaleAbs(pan(WORLD, SIZE, (8, 0), 0.5), alpha=0.6, beta=35)
    error = cv2.blur(between(first, second)[0].astype("f4") - truth, (31, 31))
    assert np.ptp(error[20:-20, 30:-30]) < 15  # a patch of one frame alone would be 35 off


def test_phase_correlation_finds_both_layers_and_nothing_in_noise():
    near, far, noise = torch.randn(3, 1, 1, 128, 160, generator=torch.Generator().manual_seed(0))
    moved = near.roll((5, -3), (2, 3)) + 0.9 * far.roll((0, 11), (2, 3))
    shifts, is_clear = correlation_peaks(grid.paired(near + 0.9 * far, moved))
    assert is_clear.tolist() == [[True, True, False]]
    assert shifts[0, :, :2].T.flatten().tolist() == pytest.approx([-3, 5, 11, 0], abs=0.1)
    assert not correlation_peaks(grid.paired(near, noise))[1].any()


def test_a_background_does_not_wobble_beside_a_thing_that_is_shown_whole(between):
    def scene(t, seed):
        frame = pan(WORLD, SIZE, (0, 0), 0).copy()
        left = round(170 + 80 * t)
        frame[100:190, left : left + 90] = drawing(seed)[100:190, 210:300]
        frame[100:190, left : left + 90][::30] = frame[100:190, left : left + 90][:, ::30] = 255
        return frame

    first, second = scene(0, 0), scene(1, 1)
    (made,) = between(first, second)
    for beside in (np.s_[72:88, 170:340], np.s_[202:218, 170:340]):
        assert psnr(made[beside], first[beside]) > 50
