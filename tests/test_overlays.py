"""Things that lie over a moving picture, on the shipped default model."""

import cv2
import numpy as np
import pytest
from stage import pan, terrain

from vfi_cli import Interpolator
from vfi_cli.metrics import psnr

SIZE = (288, 512)
WORLD = terrain(SIZE[0] + 30, SIZE[1] + 30, seed=8)


@pytest.fixture(scope="module")
def score():
    between = Interpolator(device="cpu", precision="fp32").between

    def of(scene, region=np.s_[:]):
        """The middle frame's PSNR, and a cross-fade's."""
        first, truth, second = scene(0), scene(0.5)[region], scene(1)
        frames = between(first, second)[0], cv2.addWeighted(first, 0.5, second, 0.5, 0)
        return [psnr(frame[region], truth) for frame in frames]

    return of


def written(frame, text, place, scale, colour, weight):
    return cv2.putText(frame.copy(), text, place, 0, scale, (colour,) * 3, weight, cv2.LINE_AA)


def test_a_changing_subtitle_dissolves_in_place(score):
    def scene(t):
        lines = []
        for text in ("Where is the bicycle?", "I thought you had it"):
            outlined = written(pan(WORLD, SIZE, (16, 0), t), text, (90, 240), 1, 0, 6)
            lines.append(written(outlined, text, (90, 240), 1, 255, 2))
        return cv2.addWeighted(lines[0], 1 - t, lines[1], t, 0)

    made, faded = score(scene, np.s_[212:250, 80:440])
    assert made > faded + 3  # shredded letters score 5 dB under a cross-fade


def test_black_bars_stay_out_of_the_picture(score):
    def scene(t):
        frame = pan(WORLD, SIZE, (12, 24), t)
        frame[:37] = frame[-37:] = 0
        return frame

    for edge in (np.s_[37:53, 20:-20], np.s_[-53:-37, 20:-20]):
        made, _ = score(scene, edge)
        assert made > 33


@pytest.mark.xfail(strict=True, reason="some flakes fade or double")
def test_snow_falls(score):
    flakes = np.random.default_rng(0).uniform(0, SIZE[::-1], (2, 60, 2))

    def scene(t):
        frame = cv2.convertScaleAbs(pan(WORLD, SIZE, (2, 0), t), alpha=0.6)
        for places, speed in zip(flakes, (8, 14), strict=True):
            for x, y in places:
                centre = round(16 * x), round(16 * (y + speed * t))
                cv2.circle(frame, centre, 32, (255, 255, 255), -1, cv2.LINE_AA, 4)
        return frame

    made, _ = score(scene)
    assert made > 30


def test_a_see_through_watermark_holds_together(score):
    def scene(t):
        frame = pan(WORLD, SIZE, (20, 4), t)
        marked = written(frame, "NEWS 24", (130, 160), 1.8, 255, 5)
        return cv2.addWeighted(frame, 0.55, marked, 0.45, 0)

    made, faded = score(scene, np.s_[110:170, 120:400])
    assert made > faded + 5


def test_credits_scroll_over_a_pan(score):
    def scene(t):
        frame = cv2.convertScaleAbs(pan(WORLD, SIZE, (10, 0), t), alpha=0.7)
        for line in range(12):
            text = f"Unit {line * 31 % 17}   Take {line * 7919 % 1000}"
            frame = written(frame, text, (160, 24 * line + 20 - round(8 * t)), 0.5, 255, 1)
        return frame

    made, faded = score(scene, np.s_[30:260, 150:320])
    assert made > faded + 5
