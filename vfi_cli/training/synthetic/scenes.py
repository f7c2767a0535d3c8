"""Layers of texture that slide, turn and bend over one another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.training.batch import Batch
from vfi_cli.training.synthetic.dice import Dice
from vfi_cli.training.synthetic.materials import Materials
from vfi_cli.training.synthetic.motion import Motion

CONTROL_POINTS = 17  # a side: motion is smooth, so it is worked out on these and enlarged


@dataclass(frozen=True)
class SceneSettings:
    objects: int = 2  # layers in front of the background
    min_speed: float = 0.7  # pixels from the first frame to the second; log-uniform
    max_speed: float = 40.0
    thrown_share: float = 0.0  # of objects that have a high speed instead
    dissolve_share: float = 0.0  # of scenes that fade into another
    bend: float = 1.0  # how far motion departs from sliding
    tripod_share: float = 0.25  # of scenes whose background is still
    drawn_share: float = 0.12  # of textures that are drawn, though there are stills
    overlay_share: float = 0.15  # of scenes under lettering that does not move
    blur_share: float = 0.4  # of scenes with motion blur
    noise: float = 0.012  # the largest standard deviation
    middle_share: float = 0.5  # of scenes with t = 0.5


def blur(canvases: Tensor, streak: Tensor, softness: Tensor) -> Tensor:
    """Smear each (C, S, S) canvas along its streak (2,) and by a Gaussian, both in pixels."""
    side = canvases.shape[-1]
    across = torch.fft.rfftfreq(side, device=canvases.device)
    down = torch.fft.fftfreq(side, device=canvases.device)[:, None]
    response = torch.sinc(across * streak[:, 0, None, None] + down * streak[:, 1, None, None])
    response *= torch.exp(-2 * (math.pi * softness[:, None, None]) ** 2 * (across**2 + down**2))
    return torch.fft.irfft2(torch.fft.rfft2(canvases) * response[:, None], (side, side))


def enlarge(points: Tensor, size: int) -> Tensor:
    """Interpolate control points, on the last two axes, to every pixel."""
    pixels = torch.linspace(0, CONTROL_POINTS - 1, size, device=points.device)[:, None]
    weights = (1 - (pixels - torch.arange(CONTROL_POINTS, device=points.device)).abs()).relu()
    return weights @ points @ weights.T


class Scenes:
    """Makes batches on a device, from stills or, where there are none, from drawn textures."""

    def __init__(
        self, stills: Sequence[Path], settings: SceneSettings, device: torch.device
    ) -> None:
        self.settings = settings
        self.device = device
        self.materials = Materials(stills, settings.drawn_share, device)

    @torch.no_grad()
    def batch(
        self, count: int, size: int, generator: torch.Generator, middle_only: bool = False
    ) -> Batch:
        """`count` scenes of `size` pixels a side, which depend only on the generator's state."""
        dice, settings = Dice(generator, count, self.device), self.settings
        middle = dice.chance(1 if middle_only else settings.middle_share)
        t = torch.where(middle, 0.5, dice.uniform(0.04, 0.96)).view(-1, 1, 1, 1)
        shutter = dice.uniform(0, 0.7) * dice.chance(settings.blur_share)
        overlaid = dice.chance(settings.overlay_share)
        camera = self._velocity(dice) * ~dice.chance(settings.tripod_share)[:, None]

        velocity = camera
        for depth in range(settings.objects + 1):
            fixed = overlaid & (depth == settings.objects > 0)
            if depth:
                # A thing moves against the camera's motion, or with the thing behind it, or is
                # followed by the camera.
                base = torch.where(dice.chance(0.3)[:, None], velocity, camera)
                own = self._velocity(dice, settings.thrown_share)
                velocity = base * ~dice.chance(0.2)[:, None] + own
            velocity = velocity * ~fixed[:, None]
            bend = settings.bend * (1 if depth else 0.4) * velocity.any(1)
            canvas = (
                self.materials.thing(dice, size, fixed)
                if depth
                else self.materials.backdrop(dice, size)
            )
            softness = dice.log_uniform(0.3, 2.0) * (dice.chance(0.35) & ~fixed)
            canvas = blur(canvas, velocity * shutter[:, None], softness)
            views, flow = self._views(canvas, Motion(dice, velocity, bend, size), t, size, dice)
            drift = dice.normal(0.04, 3, 1, 1) * (dice.chance(0.3) & ~fixed).view(-1, 1, 1, 1)
            drift = drift * 0.3 + drift[:, :1]
            light = 1 + torch.stack([-t, 0 * t, 1 - t], 2) * drift[:, :, None]
            if depth == 0:
                frames, motion = views.mul_(light), flow
                continue
            shown = (dice.chance(0.85) | fixed).view(-1, 1, 1, 1, 1)
            opacity = views[:, 3:].clamp_(0, 1).mul_(shown)
            frames.mul_(1 - opacity).add_(views[:, :3].mul_(light * shown))
            motion = torch.where(opacity[:, :, 1] > 0.4, flow, motion)

        frames = self._dissolved(frames, t, dice)
        grain = dice.noise(1, 3, size, size) * (dice.uniform(0, 1) ** 3).view(-1, 1, 1, 1, 1)
        grain[:, :, 1] = 0  # noise in the truth would teach nothing
        frames = frames.add_(grain, alpha=settings.noise).clamp_(0, 1).mul_(255).round_() / 255
        first, middle, second = (frame.contiguous() for frame in frames.unbind(2))
        return Batch(first, middle, second, t, torch.cat([-t * motion, (1 - t) * motion], 1))

    def _dissolved(self, frames: Tensor, t: Tensor, dice: Dice) -> Tensor:
        """Some scenes (N, 3, 3, S, S) give way to a view of another, which nothing can match."""
        depth = dice.uniform(0.1, 1) * dice.chance(self.settings.dissolve_share)
        share = torch.stack([0 * t, t, 0 * t + 1], 2) * depth.view(-1, 1, 1, 1, 1)
        return frames.lerp_(frames[:, :, 1:2].roll(1, 0), share)

    def _velocity(self, dice: Dice, thrown_share: float = 0) -> Tensor:
        angle = dice.uniform(0, 2 * math.pi)
        speed = dice.log_uniform(self.settings.min_speed, self.settings.max_speed)
        thrown = dice.uniform(0.2, 0.9) * self.settings.max_speed
        speed = torch.where(dice.chance(thrown_share), thrown, speed)
        return torch.stack([angle.cos(), angle.sin()], 1) * speed[:, None]

    def _views(
        self, canvas: Tensor, motion: Motion, t: Tensor, size: int, dice: Dice
    ) -> tuple[Tensor, Tensor]:
        """A layer in the three frames, (N, C, 3, S, S), and its motion on the middle one's grid."""
        axis = torch.linspace((1 - size) / 2, (size - 1) / 2, CONTROL_POINTS, device=self.device)
        here = torch.stack(torch.meshgrid(axis, axis, indexing="xy")).expand(len(t), -1, -1, -1)
        origins = [motion.origin(here, -t), here, motion.origin(here, 1 - t)]
        # The jitter makes the middle frame as soft as the others, which fall between pixels too.
        jitter = dice.uniform(-0.5, 0.5, 2, 1, 1)
        places = [(origin + jitter) * (2 / canvas.shape[-1]) for origin in origins]
        grid = enlarge(torch.stack(places, 2), size).flatten(2, 3).permute(0, 2, 3, 1)
        views = functional.grid_sample(canvas, grid, padding_mode="reflection", align_corners=False)
        return views.unflatten(2, (3, size)), enlarge(motion.at(here), size)
