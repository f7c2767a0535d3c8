"""Drawn textures, and the strokes that they share with shapes."""

import cv2
import numpy as np
from numpy.random import Generator

TEXTURE_SIDE = 256
type Colour = tuple[int, ...]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def point(rng: Generator, side: int) -> np.ndarray:
    return rng.uniform(0.1, 0.9, 2) * side


def blob(
    canvas: np.ndarray,
    rng: Generator,
    centre: np.ndarray,
    radius: float,
    colour: Colour,
    ink: Colour | None,
) -> None:
    """A rounded or many-cornered patch, perhaps outlined."""
    angles = np.linspace(0, 2 * np.pi, rng.choice([4, 5, 7, 48, 48, 48]), endpoint=False)
    waves = np.arange(2, 8)[:, None]
    wobble = rng.normal(0, rng.uniform(0, 0.5), (6, 1)) / waves
    radii = radius * np.exp((wobble * np.cos(waves * angles + rng.uniform(0, 7, (6, 1)))).sum(0))
    angles += rng.uniform(0, 7)
    outline = centre + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
    corners = [(outline * 16).astype(np.int32)]
    cv2.fillPoly(canvas, corners, colour, cv2.LINE_AA, 4)
    if ink is not None:
        cv2.polylines(canvas, corners, True, ink, int(rng.integers(1, 3)), cv2.LINE_AA, 4)


def bars(canvas: np.ndarray, rng: Generator, colour: Colour) -> None:
    """A fence, blinds or a grid, over the whole canvas."""
    period, side = log_uniform(rng, 6, 48), len(canvas)
    thickness = max(1, round(period * rng.uniform(0.08, 0.5)))
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    for turn in range(1 + (rng.random() < 0.3)):
        along = np.array([np.cos(angle + turn * np.pi / 2), np.sin(angle + turn * np.pi / 2)])
        middles = side / 2 + np.arange(-side, side, period)[:, None] * along[::-1] * (1, -1)
        ends = (np.stack([middles - along * side, middles + along * side], 1) * 16).astype(np.int32)
        cv2.polylines(canvas, list(ends), False, colour, thickness, cv2.LINE_AA, 4)


def texture(rng: Generator) -> np.ndarray:
    """Clouds, a cartoon, heaped leaves or a repeating pattern, as uint8 RGB."""
    size = (TEXTURE_SIDE, TEXTURE_SIDE)

    def colour() -> Colour:
        return tuple(int(v) for v in (rng.uniform(20, 235) + rng.normal(0, 35, 3)).clip(0, 255))

    def clouds(strength: float) -> np.ndarray:
        roughness = rng.uniform(0.2, 0.9)
        total = np.zeros((*size, 3), np.float32)
        for side in (4, 8, 16, 32, 64, 128):
            noise = rng.normal(0, 1, (side, side, 1)) + rng.normal(0, 0.3, (side, side, 3))
            total += (
                cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC) * (4 / side) ** roughness
            )
        return total * strength

    kind = rng.choice(["clouds", "cartoon", "leaves", "pattern"])
    canvas = np.full((*size, 3), colour(), np.uint8)
    if kind in ("cartoon", "leaves"):
        for _ in range(25 if kind == "cartoon" else 120):
            ink = (20, 15, 15) if kind == "cartoon" else None
            blob(canvas, rng, point(rng, TEXTURE_SIDE), log_uniform(rng, 4, 70), colour(), ink)
    elif kind == "pattern":
        bars(canvas, rng, colour())
        for _ in range(rng.integers(0, 5)):
            blob(canvas, rng, point(rng, TEXTURE_SIDE), log_uniform(rng, 8, 50), colour(), None)
    strength = {"clouds": 30, "cartoon": 0}.get(kind, rng.uniform(0, 10))
    return (canvas + clouds(strength)).clip(0, 255).astype(np.uint8)
