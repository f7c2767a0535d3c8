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
from vfi_cli.training.synthetic.shot import Shot, enlarge

BALL_SPEED = 50.0  # beyond it, no level of a pyramid both sees a ball and reaches it


@dataclass(frozen=True)
class SceneSettings:
    objects: int = 2  # layers in front of the background
    min_speed: float = 0.7  # pixels from the first frame to the second; log-uniform
    max_speed: float = 40.0
    thrown_share: float = 0.0  # of objects that have a high speed instead
    ball_share: float = 0.0  # of scenes with nothing in them but small, fast things
    calm_share: float = 0.0  # of scenes in which everything is slow
    dissolve_share: float = 0.0  # of scenes that fade into another
    alive_share: float = 0.0  # of objects that flex and catch the light, as limbs do
    bend: float = 1.0  # how far motion departs from sliding
    tripod_share: float = 0.25  # of scenes whose background is still
    drawn_share: float = 0.12  # of textures that are drawn, though there are stills
    overlay_share: float = 0.15  # of scenes under lettering that does not move
    blur_share: float = 0.4  # of scenes with motion blur
    dim_share: float = 0.0  # of scenes that are dark or hazy as a whole
    noise: float = 0.012  # the largest standard deviation
    middle_share: float = 0.5  # of scenes with t = 0.5

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            highest = 1 if name.endswith("_share") else 1000
            if not 0 <= value <= highest:
                raise ValueError(f"{name} must be from 0 to {highest}")
        if not 0 < self.min_speed <= self.max_speed:
            raise ValueError("min_speed must be above 0, and no more than max_speed")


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
        sparse = dice.chance(settings.ball_share)
        crisp = sparse & dice.chance(0.6)  # or most balls would be too faint to learn from
        shutter = dice.uniform(0, 0.7) * (dice.chance(settings.blur_share) & ~crisp)
        overlaid = dice.chance(settings.overlay_share) & ~sparse
        tripod = (dice.chance(settings.tripod_share) & ~overlaid) | (sparse & dice.chance(0.4))
        calm = dice.chance(settings.calm_share) & ~sparse & ~overlaid
        pace = torch.where(calm, dice.log_uniform(0.06, 0.3), 1)[:, None]
        camera = self._velocity(dice) * pace * ~tripod[:, None]

        nothing = torch.zeros_like(sparse)
        shot = Shot(dice, size, t, shutter)
        backdrop = self.materials.backdrop(dice, size)
        frames, points = shot.film(
            backdrop, camera, settings.bend * 0.4, plain=nothing, alive=nothing
        )
        (motion, blocks), velocity = _motions(points, size), camera
        for depth in range(1, settings.objects + 1):
            overlay = overlaid if depth == settings.objects else nothing
            # A thing moves against the backdrop or the thing behind it, or the camera follows it.
            base = torch.where((dice.chance(0.3) & ~sparse)[:, None], velocity, camera)
            own = self._velocity(dice, dice.chance(settings.thrown_share) | sparse, sparse)
            velocity = (base * ~dice.chance(0.2)[:, None] + own * pace) * ~overlay[:, None]
            canvas = self.materials.thing(dice, size, overlay, sparse, crisp)
            alive = dice.chance(settings.alive_share) & ~sparse
            views, points = shot.film(
                canvas, velocity, settings.bend, plain=overlay | crisp, alive=alive
            )
            views *= (dice.chance(0.85) | overlay).view(-1, 1, 1, 1, 1)
            opacity = views[:, 3:].clamp_(0, 1)
            frames.mul_(1 - opacity).add_(views[:, :3])
            its_motion, its_blocks = _motions(points, size)
            motion = torch.where(opacity[:, :, 1] > 0.4, its_motion, motion)
            touched = functional.max_pool2d(opacity[:, 0, ::2], 4)[:, None] > 0.5
            blocks = torch.where(touched, its_blocks, blocks)

        frames = self._recorded(self._dissolved(frames, t, dice), dice)
        first, middle, second = (frame.contiguous() for frame in frames.unbind(2))
        flows = torch.cat([-t * motion, (1 - t) * motion], 1)
        crossings = torch.cat([blocks[:, :, 0], -blocks[:, :, 1]], 1)
        return Batch(first, middle, second, t, flows, crossings)

    def _recorded(self, frames: Tensor, dice: Dice) -> Tensor:
        """In its light, with a sensor's noise, in 8 bits."""
        loss = (dice.uniform(0.3, 0.85) * dice.chance(self.settings.dim_share)).view(-1, 1, 1, 1, 1)
        frames.lerp_(dice.uniform(0, 1, 1, 1, 1, 1) ** 3, loss)
        strength = dice.uniform(-0.25, 1, 1, 1, 1, 1).relu() ** 3 * self.settings.noise
        grain = dice.noise(1, *frames.shape[2:]) * strength
        grain[:, :, 1] = 0  # noise in the truth would teach nothing
        return frames.add_(grain).clamp_(0, 1).mul_(255).round_() / 255

    def _dissolved(self, frames: Tensor, t: Tensor, dice: Dice) -> Tensor:
        """Some scenes (N, 3, 3, S, S) give way to a view of another, which nothing can match."""
        depth = dice.uniform(0.1, 1) * dice.chance(self.settings.dissolve_share)
        share = torch.stack([0 * t, t, 0 * t + 1], 2) * depth.view(-1, 1, 1, 1, 1)
        return frames.lerp_(frames[:, :, 1:2].roll(1, 0), share)

    def _velocity(
        self, dice: Dice, thrown: Tensor | None = None, small: Tensor | None = None
    ) -> Tensor:
        angle, highest = dice.uniform(0, 2 * math.pi), self.settings.max_speed
        speed = dice.log_uniform(self.settings.min_speed, highest)
        if thrown is not None and small is not None:
            limit = torch.where(small, min(highest, BALL_SPEED), highest)
            speed = torch.where(thrown, dice.uniform(0.2, 0.9) * limit, speed)
        return torch.stack([angle.cos(), angle.sin()], 1) * speed[:, None]


def _motions(points: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """A layer's motion at the middle frame's pixels, and at the other two frames' 4x4 blocks."""
    return enlarge(points[:, :, 1], size), enlarge(points[:, :, ::2], size, 4)
