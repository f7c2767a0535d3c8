"""Layers and starting values that the networks share."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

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


class NoRandomValues(TorchFunctionMode):
    """For a network that is built on the meta device, only to receive stored weights.

    Drawing values there imports torch's compiler, which slows every start.
    """

    def __torch_function__(
        self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        if func.__name__.endswith(("uniform_", "normal_")):
            return None
        return func(*args, **kwargs or {})


def initialise(network: nn.Module, outputs: Sequence[nn.Conv2d | nn.ConvTranspose2d]) -> None:
    """Keep the signal's size from layer to layer, and start the outputs near zero."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.kaiming_normal_(layer.weight, a=0.25)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    for layer in outputs:
        nn.init.normal_(layer.weight, std=1e-4)
