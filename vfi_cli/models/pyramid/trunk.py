"""The convolutions that every learned part is made of."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.models.layouts import interleaved

FEW_CELLS = 5000  # for fewer, a call costs more than a pass over the values
LEAK = 0.15  # with none, a third of the units die in a long run


class Trunk(nn.Module):
    """Residual convolutions over measurements and a hidden state. Outputs start near zero.

    With a `lower` half after its first convolution, it is a U-Net.
    """

    def __init__(
        self,
        inputs: int,
        hidden: int,
        width: int,
        dilations: Sequence[int],
        outputs: int,
        lower: "Hourglass | None" = None,
    ) -> None:
        super().__init__()
        self.enter = nn.Conv2d(inputs, width, 1)
        self.recall = nn.Conv2d(hidden, width, 1, bias=False) if hidden else None
        self.layers, self.lower = _convolutions(width, dilations), lower
        self.head = nn.Conv2d(width, outputs, 1)
        for parameter in self.head.parameters():
            nn.init.normal_(parameter, std=0.004)

    def forward(self, measurements: list[Tensor], hidden: Tensor | None = None) -> Tensor:
        """Each input and the result is (N, C, h, w)."""
        return self.head(self.activations(measurements, hidden))

    def activations(self, measurements: list[Tensor], hidden: Tensor | None) -> Tensor:
        """What the head reads."""
        x = self._entered(_joined(measurements))
        if hidden is not None and self.recall is not None:
            x = self.recall(hidden).add_(x)
        first, *rest = self.layers
        x = _residual(x, [first])
        x = _residual(x if self.lower is None else self.lower(x), rest)
        return functional.leaky_relu(x, LEAK, inplace=not x.requires_grad)

    def _entered(self, planes: Tensor) -> Tensor:
        if planes.is_cpu and not torch.is_grad_enabled():
            return self.enter(interleaved(planes))
        # As a matrix product, the convolution also turns the planes channels-last for free.
        weight = self.enter.weight.flatten(1).T.expand(len(planes), -1, -1)
        x = torch.baddbmm(self.enter.get_parameter("bias"), planes.flatten(2).mT, weight)
        return x.unflatten(1, planes.shape[2:]).permute(0, 3, 1, 2)


class Hourglass(nn.Module):
    """A U-Net's lower levels: each halves the size, and adds what it finds to the one above."""

    def __init__(self, outer: int, widths: Sequence[int], depth: int) -> None:
        super().__init__()
        width, *deeper = widths
        self.down, self.up = nn.Conv2d(outer, width, 3, 2, 1), nn.Conv2d(width, outer, 1)
        self.before, self.after = (_convolutions(width, [1] * depth) for _ in range(2))
        self.lower = Hourglass(width, deeper, depth) if deeper else None

    def forward(self, outer: Tensor) -> Tensor:
        x = _residual(self.down(_activate(outer)), self.before)
        x = _residual(x if self.lower is None else self.lower(x), self.after)
        return outer + enlarge(self.up(_activate(x)), outer.shape[-2:])


def enlarge(activations: Tensor, size: Sequence[int]) -> Tensor:
    """`grid.upsample2x` for many channels, which stay in their type and memory layout."""
    with torch.autocast(activations.device.type, enabled=False):
        doubled = functional.interpolate(activations, scale_factor=2.0, mode="bilinear")
    return doubled if doubled.shape[-2:] == tuple(size) else doubled[..., : size[0], : size[1]]


def autocast_dtype(x: Tensor) -> torch.dtype:
    """The type in which a convolution or a matrix product would take it."""
    kind = x.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype


def _activate(x: Tensor) -> Tensor:
    return functional.leaky_relu(x, LEAK)


def _convolutions(width: int, dilations: Iterable[int]) -> nn.ModuleList:
    return nn.ModuleList(nn.Conv2d(width, width, 3, 1, d, d) for d in dilations)


def _residual(x: Tensor, layers: Iterable[nn.Module]) -> Tensor:
    for layer in layers:
        x = layer(_activate(x)).add_(x)
    return x


def _joined(measurements: list[Tensor]) -> Tensor:
    """Straight into the type that the convolutions use, which saves a pass over all."""
    first = measurements[0]
    dtype = autocast_dtype(first)
    if torch.is_grad_enabled() or len(first) * first.shape[2:].numel() < FEW_CELLS:
        return (torch.cat(measurements, 1) if len(measurements) > 1 else first).to(dtype)
    channels = [part.shape[1] for part in measurements]
    planes = first.new_empty(len(first), sum(channels), *first.shape[2:], dtype=dtype)
    for target, part in zip(planes.split(channels, 1), measurements, strict=True):
        target.copy_(part)
    return planes
