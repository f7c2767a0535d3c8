"""FI-MSAGAN's generator: multi-scale dense attention, with no optical flow.

Equation numbers are the paper's. docs/papers.md lists what it leaves open and what we chose. The
discriminators are in training/adversary.py.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.models.base import Features, Network, Prediction, Shared, Spec
from vfi_cli.models.layers import DIFFERENCE_GAIN, initialise, mean_and_difference

RESIDUAL_BLOCKS = (4, 6, 6, 8)  # coarse to fine
BRANCH_GAIN = 0.3  # keeps a deep stack without normalisation near the identity at first
SYNTHESIS_GAIN = 0.05
ATTENTION_BIAS = 5.0  # attention starts near 1, which makes the untrained network a cross-fade


@dataclass(frozen=True)
class FiMsaganSettings:
    widths: tuple[int, int, int, int] = (64, 64, 64, 64)  # coarse to fine
    multi_scale: bool = True  # False: the finest generator alone
    attention: bool = True
    gated: bool = False  # not in the paper: see `ResidualBlock`

    def __post_init__(self) -> None:
        if not all(1 <= width <= 512 for width in self.widths):
            raise ValueError("widths must be from 1 to 512")

    @property
    def scales(self) -> int:
        return len(RESIDUAL_BLOCKS) if self.multi_scale else 1


class EntryConv(nn.Conv2d):
    """Sees the first three channels' edges and not their flat colour, which would drown them.

    With no biases after it either, a flat, still area stays exactly as it is.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        colour, changes = self.weight.tensor_split([3], 1)
        edges = 4 * (colour - colour.mean((2, 3), keepdim=True))
        inputs = functional.pad(inputs, [self.kernel_size[0] // 2] * 4, "replicate")
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        return functional.conv2d(inputs, torch.cat([edges, changes], 1))


class ResidualBlock(nn.Module):
    """Two convolutions with a ReLU between them or, if gated, a product with the block's input.

    Moving a picture multiplies its gradient by a motion, which a gate learns sooner than a ReLU.
    """

    def __init__(self, width: int, gated: bool) -> None:
        super().__init__()
        self.gated = gated
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        inner = self.first(hidden)
        if self.gated:
            inner = hidden * inner * (inner.square().mean(1, keepdim=True) + 1e-3).rsqrt()
        else:
            inner = inner.relu_()
        return hidden.add(self.second(inner), alpha=BRANCH_GAIN)


class Branch(nn.Module):
    """A synthesis or attention module: residual blocks at one size, and a skip over them all."""

    def __init__(self, width: int, blocks: int, outputs: int, gated: bool) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(ResidualBlock(width, gated) for _ in range(blocks)))
        self.output = nn.Conv2d(width, outputs, 3, padding=1, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.output(hidden + self.blocks(hidden)).float()


class Generator(nn.Module):
    """Eq. 2 and 3 at one scale. It takes and gives frames as changes to the inputs' mean."""

    def __init__(self, width: int, blocks: int, settings: FiMsaganSettings) -> None:
        super().__init__()
        self.entry = EntryConv(9, width, 5, bias=False)
        self.synthesis = Branch(width, blocks, 3, settings.gated)
        self.attention = Branch(width, 1, 1, gated=False) if settings.attention else None

    def forward(self, first: Tensor, second: Tensor, coarse: Tensor) -> Tensor:
        inputs = torch.cat([*mean_and_difference(first, second), coarse * DIFFERENCE_GAIN], 1)
        hidden = self.entry(inputs)
        synthesis = coarse + SYNTHESIS_GAIN * self.synthesis(hidden)
        if self.attention is None:
            return synthesis
        attention = (self.attention(hidden) + ATTENTION_BIAS).sigmoid()
        return torch.lerp((first - second) / 2, synthesis, attention)


class FiMsagan(Network):
    """`stages` holds each generator's frame, coarse to fine. It makes middle frames only."""

    spec = Spec(
        modes=("recursive",),
        size_multiple=8,
        has_motion=False,
        bytes_per_pixel=1400,
        tile_margin=96,
    )
    Settings = FiMsaganSettings

    def __init__(self, settings: FiMsaganSettings) -> None:
        super().__init__(settings)
        sizes = list(zip(settings.widths, RESIDUAL_BLOCKS, strict=True))[-settings.scales :]
        generators = [Generator(width, blocks, settings) for width, blocks in sizes]
        self.generators = nn.ModuleList(generators)
        initialise(self, [part.output for part in self.modules() if isinstance(part, Branch)])

    def encode(self, frame: Tensor) -> Features:
        scales = [frame - 0.5]
        while len(scales) < len(self.generators):
            scales.insert(0, functional.avg_pool2d(scales[0], 2))
        return scales

    def predict(self, first: Features, second: Features, shared: Shared, t: Tensor) -> Prediction:
        change = torch.zeros_like(first[0])
        stages: list[Tensor] = []
        for generator, before, after in zip(self.generators, first, second, strict=True):
            if stages:
                change = functional.interpolate(change, scale_factor=2, mode="bilinear")
            change = generator(before, after, change)
            stages.append((before + after + 1) / 2 + change)
        return Prediction(None, torch.full_like(change[:, :1], 0.5), change, stages=stages)
