"""MA-VFI, from the paper "Motion-Aware Video Frame Interpolation".

Equation numbers are the paper's. docs/papers.md lists what it leaves open and what we chose.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.models.base import Features, Network, Prediction, Shared, Spec
from vfi_cli.models.layers import JoiningConv, initialise, mean_and_difference
from vfi_cli.models.ops import resize_bilinear
from vfi_cli.models.sampling import grid_warp

# Fine to coarse. Only Fig. 9's fifth block uses the last of each.
CHANNELS = (64, 96, 144, 192, 256)
BLOCK_WIDTHS = (128, 192, 288, 368, 512)  # not in the paper: these give its parameter count
TIME_CHANNELS = 3  # t is repeated up to a count that convolves quickly
STATE_CHANNELS = 5 + TIME_CHANNELS  # with the flows and the guide map
GROUP_CHANNELS = 16
OUTPUT_GAIN = 0.2  # or one step of the optimiser would move the flow by whole pixels
SHIFT_GAIN = 0.25
RESIDUAL_GAIN = 0.1


@dataclass(frozen=True)
class MaVfiSettings:
    width: float = 1.0  # times the paper's channel counts
    blocks: int = 4  # Fig. 9
    frame_features: bool = True  # Table III, FF
    intermediate_feature: bool = True  # Table III, IF
    residual_flow: bool = True  # Table III's "residual", read as the Up() terms of Eq. 6 and 7
    residual_map: bool = True  # the same, read as R in Eq. 9
    normalise: bool = False  # not in the paper: see `even_contrast`

    def __post_init__(self) -> None:
        if not 1 <= self.blocks <= len(CHANNELS):
            raise ValueError(f"blocks must be from 1 to {len(CHANNELS)}")
        if not 0 < self.width <= 4:
            raise ValueError("width must be above 0 and at most 4")

    def scaled(self, counts: tuple[int, ...], multiple: int) -> list[int]:
        counts = counts[: self.blocks]
        return [multiple * max(1, round(count * self.width / multiple)) for count in counts]


class PReLU(nn.PReLU):
    def forward(self, hidden: Tensor) -> Tensor:
        if not hidden.requires_grad or hidden.is_cuda:
            return super().forward(hidden)
        # The same function; torch's own backward pass for it is five times slower on a CPU.
        return torch.lerp(hidden.relu(), hidden, self.weight.to(hidden.dtype)[:, None, None])


class DetailConv(nn.Conv2d):
    """A first convolution whose kernels are stored so that edges outweigh flat colour.

    It can express the same filters as a plain one, but learns the useful ones sooner.
    """

    def forward(self, image: Tensor) -> Tensor:
        weight = 4 * (self.weight - 0.9 * self.weight.mean((2, 3), keepdim=True))
        return functional.conv2d(image, weight, self.bias, self.stride, self.padding)


def pyramid_level(inputs: int, channels: int) -> nn.Sequential:
    """Eq. 1 and 2: two convolutions, with strides 2 and 1."""
    halve = (
        DetailConv(3, channels, 7, 2, 3) if inputs == 3 else nn.Conv2d(inputs, channels, 3, 2, 1)
    )
    return nn.Sequential(
        halve, PReLU(channels), nn.Conv2d(channels, channels, 3, padding=1), PReLU(channels)
    )


def even_contrast(hidden: Tensor) -> Tensor:
    """Bring each group of channels at each pixel to one size. It has no parameters.

    Faint and strong texture then show their motion alike, which a short run cannot learn by itself.
    """
    groups = hidden.permute(0, 2, 3, 1).unflatten(3, (-1, GROUP_CHANNELS))
    groups = groups * (4 * groups.square().mean(4, keepdim=True) + 4e-3).rsqrt()
    return groups.flatten(3).permute(0, 3, 1, 2)


class FlowBlock(nn.Module):
    """Fig. 5: six convolutions with a skip, and a deconvolution that doubles the size."""

    def __init__(
        self, channels: int, width: int, feature_count: int, outputs: int, normalise: bool
    ) -> None:
        super().__init__()
        self.normalise = normalise
        self.entry = JoiningConv([channels] * feature_count + [STATE_CHANNELS], width)
        self.activation = PReLU(width)
        self.body = nn.Sequential()
        for _ in range(5):
            self.body.extend([nn.Conv2d(width, width, 3, padding=1), PReLU(width)])
        self.output = nn.ConvTranspose2d(width, outputs, 4, 2, 1)

    def forward(self, features: list[Tensor], state: Tensor) -> Tensor:
        state = state.to(features[0].dtype, memory_format=torch.channels_last)
        hidden = self.activation(self.entry.join([*features, state]))
        if self.normalise:
            hidden = even_contrast(hidden)
        return self.output(hidden + self.body(hidden)).float().contiguous() * OUTPUT_GAIN


class MaVfi(Network):
    """`stages` holds each block's flows, coarse to fine, in the input's pixels."""

    spec = Spec(
        size_multiple=16,
        fits_fp16=False,
        motion_pixels=640 * 480,
        bytes_per_pixel=1100,
        tile_margin=128,
    )
    Settings = MaVfiSettings

    def __init__(self, settings: MaVfiSettings) -> None:
        super().__init__(settings)
        channels, widths = (
            settings.scaled(CHANNELS, 8),
            settings.scaled(BLOCK_WIDTHS, GROUP_CHANNELS),
        )
        self.pyramid = nn.ModuleList(map(pyramid_level, [3, *channels], channels))
        refining = 2 + 2 * settings.frame_features + settings.intermediate_feature
        blocks = [
            FlowBlock(
                channels[level],
                widths[level],
                feature_count=2 if level == settings.blocks - 1 else refining,
                outputs=8 if level == 0 and settings.residual_map else 5,
                normalise=settings.normalise,
            )
            for level in range(settings.blocks)
        ]
        self.blocks = nn.ModuleList(blocks)
        initialise(self, [block.output for block in blocks])

    def encode(self, frame: Tensor) -> Features:
        features = [(frame - 0.5).contiguous(memory_format=torch.channels_last)]
        for level in self.pyramid:
            features.append(level(features[-1]))
        return features[1:]

    def predict(self, first: Features, second: Features, shared: Shared, t: Tensor) -> Prediction:
        flows, logit = t.new_zeros(len(t), 5, *first[-1].shape[-2:]).split([4, 1], 1)
        prior = torch.logit(1 - t, eps=1e-3)
        stages: list[Tensor] = []
        for level in reversed(range(len(self.blocks))):
            size = first[level].shape[-2:]
            # Only the fifth block's size can be odd, and so differ.
            flows, logit = resize_bilinear(flows, size), resize_bilinear(logit, size)
            local = flows / 2 ** (level + 1)  # in this level's pixels
            features = mean_and_difference(first[level], second[level])
            if stages:
                guide = (logit + prior).sigmoid()
                features += self._aligned(first[level], second[level], local, guide)
            times = (2 * t - 1).expand(-1, TIME_CHANNELS, *size)
            output = self.blocks[level](features, torch.cat([local / 2, logit / 2, times], 1))
            motion, shift, logit, residual = output.tensor_split([2, 4, 5], 1)
            update = _flows(motion, shift, t) * 2**level
            if self.settings.residual_flow:
                update = update + resize_bilinear(flows, update.shape[-2:])
            flows = update
            stages.append(flows)
        mask = (logit + prior).sigmoid()
        if not self.settings.residual_map:
            return Prediction(flows, mask, stages=stages)
        return Prediction(flows, mask, residual * RESIDUAL_GAIN, stages=stages)

    def _aligned(self, first: Tensor, second: Tensor, flows: Tensor, guide: Tensor) -> list[Tensor]:
        """Eq. 4 and 5: both frames' features warped to t, and their blend."""
        if not (self.settings.frame_features or self.settings.intermediate_feature):
            return []
        first, second = (
            grid_warp(features, flow).to(features.dtype, memory_format=torch.channels_last)
            for features, flow in ((first, flows[:, :2]), (second, flows[:, 2:]))
        )
        aligned = mean_and_difference(first, second) if self.settings.frame_features else []
        if self.settings.intermediate_feature:
            aligned.append(second + (first - second) * guide.to(first.dtype))
        return aligned


def _flows(motion: Tensor, shift: Tensor, t: Tensor) -> Tensor:
    """Flows to both inputs, from a straight motion and a shift off that line.

    Any pair of flows can be written so, and the motion is the same whatever t is.
    """
    shift = shift * (SHIFT_GAIN * t * (1 - t))
    return torch.cat([shift - t * motion, shift + (1 - t) * motion], 1)
