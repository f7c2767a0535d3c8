"""A layer's motion, as a formula that holds outside the picture too."""

import math

import torch
from torch import Tensor

from vfi_cli.training.synthetic.dice import Dice

WAVES = 3
MAX_STRAIN = 0.5  # below 1, so that a layer never folds and `origin` converges


class Motion:
    """Sliding, turning, stretching and rippling. Places are (N, 2, h, w) pixels from the centre."""

    def __init__(self, dice: Dice, velocity: Tensor, bend: Tensor, size: int) -> None:
        self.velocity = velocity[..., None, None]
        strain = bend * (velocity.norm(dim=1) + 1) / size * dice.log_uniform(0.1, 2.5)
        strain = strain.clamp(max=MAX_STRAIN / 2).view(-1, 1, 1)
        zoom, turn = dice.uniform(-0.5, 0.5), dice.uniform(-1, 1)
        rigid = torch.stack([zoom, -turn, turn, zoom], 1).view(-1, 2, 2)
        self.linear = strain * (rigid + dice.uniform(-0.3, 0.3, 2, 2))
        self.frequencies = dice.uniform(-1, 1, WAVES, 2) * (5 * math.pi / size)
        self.phases = dice.uniform(0, 2 * math.pi, WAVES, 1)
        ripple = dice.uniform(-1, 1, 2, WAVES) * dice.chance(0.6).view(-1, 1, 1)
        self.amplitudes = strain * ripple * (size / (8 * math.pi))

    def at(self, places: Tensor) -> Tensor:
        """The way from the first frame to the second, of what is at `places` in the middle one."""
        flat = places.flatten(2)
        ripples = self.amplitudes @ (self.frequencies @ flat + self.phases).sin()
        return self.velocity + (self.linear @ flat + ripples).view_as(places)

    def origin(self, places: Tensor, elapsed: Tensor) -> Tensor:
        """Where in the middle frame the points were that are at `places` after `elapsed`."""
        origin = places - elapsed * self.velocity
        for _ in range(6):
            origin = places - elapsed * self.at(origin)
        return origin
