"""Starting weights with which MA-VFI already compares its two frames.

From random weights, a stack of convolutions takes thousands of steps to discover matching.
"""

import torch
from torch import Tensor, nn

from vfi_cli.models.layers import DIFFERENCE_GAIN
from vfi_cli.models.ma_vfi import STATE_CHANNELS, FlowBlock, MaVfi

STEPS = ((0, 1), (0, -1), (1, 0), (-1, 0))  # (dy, dx)
RANDOM_SHARE = 0.1  # of the random weights, which stay to tell the channels apart


@torch.no_grad()
def prime(network: nn.Module) -> None:
    if not isinstance(network, MaVfi):
        return
    for level in network.pyramid:
        assert isinstance(level, nn.Sequential)
        _pass_picture_on(*level)
    for block in network.blocks:
        assert isinstance(block, FlowBlock)
        _measure_mismatch(block)


def _pass_picture_on(halve: nn.Module, bend: nn.Module, mix: nn.Module, end: nn.Module) -> None:
    """Make a level nearly linear and free of aliasing, so that its features move with the frame."""
    if halve.get_parameter("weight").shape[-1] == 3:
        _mix_channels(halve.get_parameter("weight"), taps=[0.33, 0.65, 0.33])
    _mix_channels(mix.get_parameter("weight"), taps=[0, 1.1, 0])
    bend.get_parameter("weight").fill_(0.7)
    end.get_parameter("weight").fill_(1)


def _mix_channels(weight: Tensor, taps: list[float]) -> None:
    mixture = nn.init.orthogonal_(torch.empty(weight.shape[:2]))
    kernel = torch.outer(torch.tensor(taps), torch.tensor(taps))
    weight.mul_(RANDOM_SHARE).add_(mixture[..., None, None] * kernel)


def _measure_mismatch(block: FlowBlock) -> None:
    """Make each first unit about |p . (second(x + d/2) - first(x - d/2))|, for some p and d."""
    weight, channels = block.entry.weight, block.entry.parts[0]
    weight.mul_(2 * RANDOM_SHARE)
    weight[:, -STATE_CHANNELS:] = 0  # so training on middle frames alone leaves t unheard
    *features, _ = weight.split(block.entry.parts, 1)
    mean, difference = features[2:4] if len(features) >= 4 else features[:2]  # warped, if given
    projections = torch.randn(len(weight) // len(STEPS), channels) * 4 / channels**0.5
    for index, (dy, dx) in enumerate(STEPS):
        units = slice(index, None, len(STEPS))
        mean[units, :, 1 + dy, 1 + dx] += projections / 2
        mean[units, :, 1 - dy, 1 - dx] -= projections / 2
        difference[units, :, 1, 1] += projections / DIFFERENCE_GAIN
    block.activation.weight.fill_(-1)  # which makes PReLU the absolute value
    block.body[-2].get_parameter("weight").mul_(0.3)
