"""Layers that the two papers' networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

# Neighbouring frames differ by little, so a network finds motion sooner in their mean and their
# enlarged difference. A convolution over those two can do just what one over the frames can.
DIFFERENCE_GAIN = 4.0


def mean_and_difference(first: Tensor, second: Tensor) -> list[Tensor]:
    return [(first + second) * 0.5, (second - first) * DIFFERENCE_GAIN]


class JoiningConv(nn.Conv2d):
    """A 3x3 convolution over several inputs, side by side."""

    def __init__(self, parts: Sequence[int], channels: int) -> None:
        super().__init__(sum(parts), channels, 3, padding=1)
        self.parts = list(parts)

    def join(self, inputs: Sequence[Tensor]) -> Tensor:
        return self(torch.cat(list(inputs), 1))


class DetailConv(nn.Conv2d):
    """A first convolution whose kernels are stored so that edges outweigh flat colour.

    It can express the same filters as a plain one, but learns the useful ones sooner.
    """

    def forward(self, image: Tensor) -> Tensor:
        weight = 4 * (self.weight - 0.9 * self.weight.mean((2, 3), keepdim=True))
        return functional.conv2d(image, weight, self.bias, self.stride, self.padding)


def initialise(network: nn.Module, outputs: Sequence[nn.Conv2d | nn.ConvTranspose2d]) -> None:
    """Keep the signal's size from layer to layer, and start the outputs near zero."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight, a=0.25)
            nn.init.zeros_(layer.bias)
    for layer in outputs:
        nn.init.normal_(layer.weight, std=1e-4)
