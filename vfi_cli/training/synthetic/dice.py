"""Random numbers for a batch, one for each scene."""

import math

import torch
from torch import Tensor


class Dice:
    """Draws from a CPU generator, so that a seed means the same scenes on every device."""

    def __init__(self, generator: torch.Generator, count: int, device: torch.device) -> None:
        self.generator, self.count, self.device = generator, count, device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        drawn = torch.empty(self.count, *shape).uniform_(low, high, generator=self.generator)
        return drawn.to(self.device, non_blocking=True)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, spread: float, *shape: int) -> Tensor:
        drawn = torch.randn(self.count, *shape, generator=self.generator) * spread
        return drawn.to(self.device, non_blocking=True)

    def chance(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability

    def fractions(self, each: int) -> list[list[float]]:
        """Numbers in [0, 1) for decisions that are taken on the host."""
        return torch.rand(self.count, each, generator=self.generator).tolist()

    def noise(self, *shape: int) -> Tensor:
        """Like `normal`, but drawn on the device, for whole pictures."""
        seed = int(torch.randint(1 << 62, (), generator=self.generator))
        generator = torch.Generator(self.device).manual_seed(seed)
        return torch.randn(self.count, *shape, generator=generator, device=self.device)
