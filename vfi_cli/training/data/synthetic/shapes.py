"""The outlines of things that move, and of what is laid over the picture.

Each function draws on a canvas of three channels: opacity, ink and a second paint. It is called
twice for a shape, with the same `rng` and different `varied`: before and after it is redrawn.
"""

import string
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator, default_rng

from vfi_cli.training.data.synthetic.drawing import bars, blob, log_uniform, point

SHAPE_SIDE = 240
SOLID, INK, ACCENT = (255, 0, 0), (255, 255, 0), (255, 0, 255)
CENTRE = np.full(2, SHAPE_SIDE / 2)
LETTERS = list(string.ascii_letters + string.digits + " " * 9)
type Draw = Callable[[np.ndarray, Generator, Generator], None]


def shape(draw: Draw, seed: int) -> np.ndarray:
    """Both states side by side, (SHAPE_SIDE, SHAPE_SIDE, 6) uint8."""
    states = np.zeros((2, SHAPE_SIDE, SHAPE_SIDE, 3), np.uint8)
    for state, canvas in enumerate(states):
        draw(canvas, default_rng(seed), default_rng([seed, state + 1]))
    return np.concatenate(states, 2)


def bodies(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    if rng.random() < 0.5:
        limbs(canvas, rng, varied)
    for _ in range(rng.integers(1, 4)):
        _body(canvas, rng, varied, point(rng, SHAPE_SIDE), log_uniform(rng, 14, 90))


def torso(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    """Around the centre, where an `arm` starts."""
    radius = log_uniform(rng, 12, 55)
    for spread in (1, 0.3):
        _body(canvas, rng, varied, CENTRE + rng.normal(0, radius * spread, 2), radius)


def _body(
    canvas: np.ndarray, rng: Generator, varied: Generator, centre: np.ndarray, radius: float
) -> None:
    """A patch with marks on it. Like a mouth or an eye, a mark may change or go."""
    blob(canvas, rng, centre, radius, SOLID, INK)
    for _ in range(rng.integers(0, 5)):
        place, size = centre + rng.normal(0, radius * 0.35, 2), radius * rng.uniform(0.08, 0.35)
        own = default_rng(rng.integers(1 << 32))
        own = varied if rng.random() < 0.5 else own
        if own.random() < 0.8:
            blob(canvas, own, place, size * own.uniform(0.4, 1.3), ACCENT, INK)


def arm(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    """Two bones from the centre outwards, and a hand."""
    angles = rng.uniform(0, 7) + np.array([0, rng.normal(0, 0.7)])
    bones = rng.uniform(20, 55) * np.stack([np.cos(angles), np.sin(angles)], 1)
    joints, thickness = np.cumsum([CENTRE, *bones], 0), log_uniform(rng, 3, 24)
    for _ in range(rng.choice([0, 4])):
        finger = joints[-1] + bones[1] * 0.3 + rng.normal(0, thickness * 0.5, 2)
        _stroke(canvas, np.array([joints[-1], finger]), thickness / 4)
    _stroke(canvas, joints, thickness)
    blob(canvas, rng, joints[-1], thickness * rng.uniform(0.4, 0.9), ACCENT, INK)


def limbs(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    for _ in range(rng.integers(1, 4)):
        joints = point(rng, SHAPE_SIDE) + rng.normal(0, 30, (rng.integers(2, 5), 2)).cumsum(0)
        _stroke(canvas, joints, log_uniform(rng, 1, 28))


def _stroke(canvas: np.ndarray, joints: np.ndarray, thickness: float) -> None:
    for colour, width in ((INK, thickness + 1), (SOLID, thickness - 2)):
        if width >= 1:
            line = [joints.astype(np.int32)]
            cv2.polylines(canvas, line, False, colour, round(width), cv2.LINE_AA)


def balls(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    for _ in range(rng.choice([2, 2, 3, 3, 4, 9])):
        blob(canvas, rng, point(rng, SHAPE_SIDE), log_uniform(rng, 3, 9), SOLID, None)


def fence(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    bars(canvas, rng, SOLID)


def foliage(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    """Ragged patches with holes in them, perhaps drawn out like grass or tree trunks."""
    stretch, roughness = rng.choice([1, 1, 3, 8]), rng.uniform(0.4, 1.3)
    noise = np.zeros(canvas.shape[:2])
    for side in (3, 6, 12, 24, 48):
        grain = rng.normal(0, 1, (side // stretch + 2, side))
        noise += cv2.resize(grain / side**roughness, noise.shape, interpolation=cv2.INTER_CUBIC)
    above = noise - np.quantile(noise, rng.uniform(0.5, 0.85))
    pixels = above / np.abs(np.diff(noise)).mean()  # roughly, from the edge
    canvas[..., 0] = 255 * pixels.clip(0, 1)
    canvas[..., 1] = canvas[..., 0] * (2.5 - pixels).clip(0, 1)


def specks(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    """Snow, rain or sparks."""
    radius = log_uniform(rng, 0.7, 3)
    for _ in range(round(log_uniform(rng, 20, 350) / radius)):
        centre = rng.integers(0, 16 * SHAPE_SIDE, 2).tolist()
        cv2.circle(canvas, centre, round(16 * radius * rng.uniform(0.5, 1.3)), SOLID, -1, 16, 4)


def credits(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    size, font, left = log_uniform(rng, 0.3, 0.9), int(rng.integers(5)), int(rng.integers(-20, 80))
    for top in range(10, SHAPE_SIDE, round(size * rng.uniform(32, 70))):
        text = "".join(rng.choice(LETTERS, rng.integers(5, 30)))
        cv2.putText(canvas, text, (left, top), font, size, SOLID, 1 + (size > 0.7), cv2.LINE_AA)


def lettering(canvas: np.ndarray, rng: Generator, varied: Generator) -> None:
    """Subtitles, a counter, a logo, a panel or a game's gauges."""
    if rng.random() < 0.3:
        start, end = (point(rng, SHAPE_SIDE) + rng.normal(0, 70, (2, 2))).astype(int).tolist()
        cv2.rectangle(canvas, start, end, ACCENT, -1)
    for _ in range(rng.integers(1, 4)):
        strokes = np.zeros(canvas.shape[:2], np.uint8)
        (_gauge if rng.random() < 0.3 else _words)(strokes, rng, varied)
        rim = cv2.dilate(strokes, np.ones((3, 3), np.uint8), iterations=int(rng.integers(0, 3)))
        canvas[..., 0] |= rim
        canvas[..., 1] |= rim - strokes
        canvas[..., 2] &= 255 - rim.astype(np.uint8)
    if rng.random() < 0.3:
        blob(canvas, rng, point(rng, SHAPE_SIDE), log_uniform(rng, 5, 25), SOLID, INK)


def _words(strokes: np.ndarray, rng: Generator, varied: Generator) -> None:
    kept, changed = rng.choice([0, 0, 0, 3, 6]), rng.integers(2, 22)
    text = "".join([*rng.choice(LETTERS, kept), *varied.choice(LETTERS, changed)])
    x, y = (int(v) for v in point(rng, SHAPE_SIDE) - (80, 0))
    size, font = log_uniform(rng, 0.35, 2), int(rng.integers(0, 5))
    weight = int(rng.integers(1, int(2 + 3 * size)))
    cv2.putText(strokes, text, (x, y), font, size, 255, weight, cv2.LINE_AA)


def _gauge(strokes: np.ndarray, rng: Generator, varied: Generator) -> None:
    """A thin frame or ring."""
    centre, half = point(rng, SHAPE_SIDE).astype(int), rng.integers(4, 50, 2)
    weight = int(rng.integers(1, 4))
    if rng.random() < 0.7:
        cv2.rectangle(strokes, (centre - half).tolist(), (centre + half).tolist(), 255, weight)
    else:
        cv2.circle(strokes, centre.tolist(), int(half[0]), 255, weight, cv2.LINE_AA)
