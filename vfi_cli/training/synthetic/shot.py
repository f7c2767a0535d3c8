"""Film one layer of a scene at the three frames' times."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.training.synthetic.dice import Dice
from vfi_cli.training.synthetic.motion import Motion

CONTROL_POINTS = 17  # a side: motion is smooth, so it is worked out on these and enlarged


def blur(canvases: Tensor, streak: Tensor, softness: Tensor) -> Tensor:
    """Smear each (C, S, S) canvas along its streak (2,) and by a Gaussian, both in pixels."""
    side = canvases.shape[-1]
    across = torch.fft.rfftfreq(side, device=canvases.device)
    down = torch.fft.fftfreq(side, device=canvases.device)[:, None]
    response = torch.sinc(across * streak[:, 0, None, None] + down * streak[:, 1, None, None])
    response *= torch.exp(-2 * (math.pi * softness[:, None, None]) ** 2 * (across**2 + down**2))
    return torch.fft.irfft2(torch.fft.rfft2(canvases) * response[:, None], (side, side))


def enlarge(points: Tensor, size: int, block: int = 1) -> Tensor:
    """Interpolate control points, on the last two axes, to the centre of every block of pixels."""
    centres = torch.arange(size // block, device=points.device) * block + (block - 1) / 2
    pixels = centres[:, None] * ((CONTROL_POINTS - 1) / (size - 1))
    weights = (1 - (pixels - torch.arange(CONTROL_POINTS, device=points.device)).abs()).relu()
    return weights @ points @ weights.T


@dataclass
class Shot:
    """What the layers of a batch of scenes share."""

    dice: Dice
    size: int
    t: Tensor  # (N, 1, 1, 1)
    shutter: Tensor  # (N,): the share of a layer's motion that blurs it

    def film(
        self, canvas: Tensor, velocity: Tensor, bend: float, plain: Tensor, alive: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A layer in the three frames, (N, C, 3, S, S), and its motion at their control points.

        Unless it is `plain`, it may be out of focus, and its light may change. If it is `alive`,
        its shape and shading also change in ways that its motion does not account for.
        """
        dice, t = self.dice, self.t
        softness = dice.log_uniform(0.3, 2.0) * (dice.chance(0.35) & ~plain)
        canvas = blur(canvas, velocity * self.shutter[:, None], softness)
        life = (velocity.norm(dim=1) / 25).clamp(max=1) * dice.uniform(0.2, 1) * alive
        motion = Motion(dice, velocity, bend * velocity.any(1), self.size)
        views, flow = self._views(canvas, motion, self._unrest(1.6 * life, 2))
        drift = dice.normal(0.04, 3, 1, 1) * (dice.chance(0.3) & ~plain).view(-1, 1, 1, 1)
        drift = drift * 0.3 + drift[:, :1]
        shading = enlarge(self._unrest(0.12 * life, 1), self.size)
        views[:, :3] *= shading + (1 + torch.stack([-t, 0 * t, 1 - t], 2) * drift[:, :, None])
        return views, flow

    def _unrest(self, spread: Tensor, channels: int) -> Tensor:
        """Noise on the control points of the three frames, which grows away from the middle one."""
        noise = self.dice.normal(1, channels, 3, CONTROL_POINTS, CONTROL_POINTS)
        away = torch.stack([self.t, 0 * self.t, 1 - self.t], 2)
        return noise * away * (2 * spread.view(-1, 1, 1, 1, 1))

    def _views(self, canvas: Tensor, motion: Motion, wobble: Tensor) -> tuple[Tensor, Tensor]:
        size, t = self.size, self.t
        axis = torch.linspace((1 - size) / 2, (size - 1) / 2, CONTROL_POINTS, device=t.device)
        here = torch.stack(torch.meshgrid(axis, axis, indexing="xy")).expand(len(t), -1, -1, -1)
        origins = [motion.origin(here, -t), here, motion.origin(here, 1 - t)]
        # The jitter makes the middle frame as soft as the others, which fall between pixels too.
        jitter = self.dice.uniform(-0.5, 0.5, 2, 1, 1)
        places = (torch.stack(origins, 2) + jitter[:, :, None] + wobble) * (2 / canvas.shape[-1])
        grid = enlarge(places, size).flatten(2, 3).permute(0, 2, 3, 1)
        views = functional.grid_sample(canvas, grid, padding_mode="reflection", align_corners=False)
        return views.unflatten(2, (3, size)), torch.stack([motion.at(x) for x in origins], 2)
