"""The weights that a run starts from: `--init`'s, their mean, widened, or a structured init."""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vfi_cli.errors import VfiError
from vfi_cli.models import MODELS
from vfi_cli.models.base import Network
from vfi_cli.models.layers import DIFFERENCE_GAIN, JoiningConv
from vfi_cli.models.ma_vfi import STATE_CHANNELS, FlowBlock, MaVfi
from vfi_cli.weights import Weights, load_weights

SHIFTS = ((0, 1), (0, -1), (1, 0), (-1, 0))  # (dy, dx)
RANDOM_SHARE = 0.1  # of the random weights, which stay to tell the channels apart


def load_init(model: str | None, sources: Sequence[Path]) -> list[Weights]:
    """Files, or the shipped weights of models that are named. All must be of one network."""
    loaded: list[Weights] = []
    for source in sources:
        name = str(source).lower()
        shipped = name in MODELS and not source.is_file()
        weights = load_weights(name) if shipped else load_weights(None, source)
        model = model or weights.model
        if weights.model != model:
            raise VfiError(f"--init {source} gives weights for {weights.model}, not for {model}.")
        if loaded and weights.network.settings != loaded[0].network.settings:
            raise VfiError(f"{sources[0]} and {source} are different networks, and have no mean.")
        loaded.append(weights)
    return loaded


def mean_network(weights: Sequence[Weights]) -> Network:
    network, states = copy.deepcopy(weights[0].network), [x.network.state_dict() for x in weights]
    network.load_state_dict(
        {name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]}
    )
    return network


def joint_provenance(weights: Sequence[Weights]) -> dict[str, Any]:
    """Every stage once. A mean also has each file's hash and the numbers of its stages, from 1."""
    if len(weights) == 1:
        return {"stages": []} | weights[0].provenance
    stages: list[dict[str, Any]] = []
    parts = []
    for each in weights:
        own = each.provenance.get("stages", [])
        stages += [stage for stage in own if stage not in stages]
        parts.append({"sha256": each.sha256, "stages": [stages.index(x) + 1 for x in own]})
    return {"stages": stages, "mean_of": parts}


def start_from(trained: Network, network: Network) -> None:
    """Make `network` compute what `trained` does."""
    old, new = asdict(trained.settings), asdict(network.settings)
    for name in old:
        widened = isinstance(network, MaVfi) and name == "width" and new[name] > old[name]
        if new[name] != old[name] and not widened:
            raise VfiError(
                f"The recipe has network.{name} = {new[name]}, but the --init weights have "
                f"{old[name]}. Give a recipe file that sets it as they do."
            )
    if old == new:
        network.load_state_dict(trained.state_dict())
    else:
        _widen(trained, network)


def freeze_all_but(network: Network, names: Sequence[str]) -> None:
    """With no names, nothing is frozen."""
    network.requires_grad_(not names)
    for name in names:
        try:
            network.get_submodule(name).requires_grad_(True)
        except AttributeError:
            choices = ", ".join(name for name, _ in network.named_children())
            raise VfiError(f"The recipe's optimiser.only has {name!r}. Use {choices}.") from None


@torch.no_grad()
def _widen(narrow: nn.Module, wide: nn.Module) -> None:
    """As in Net2Net. Weights from new channels to old ones are 0, so the output is unchanged."""
    for source, target in zip(narrow.modules(), wide.modules(), strict=True):
        for name, weight in source.named_parameters(recurse=False):
            room = target.get_parameter(name)
            if name == "weight" and isinstance(source, nn.ConvTranspose2d):
                _place(weight.transpose(0, 1), room.transpose(0, 1))
            elif name == "weight" and isinstance(source, JoiningConv):
                assert isinstance(target, JoiningConv)
                parts = weight.split(source.parts, 1), room.split(target.parts, 1)
                for part, part_room in zip(*parts, strict=True):
                    _place(part, part_room)
            else:
                _place(weight, room)


def _place(weight: Tensor, room: Tensor) -> None:
    """Copy `weight` into a corner of `room`. Both have their output channels on axis 0."""
    room[: len(weight)] = 0
    room[tuple(map(slice, weight.shape))] = weight


@torch.no_grad()
def structured_init(network: nn.Module) -> None:
    """Make a new MA-VFI compare its frames, which takes thousands of steps from random weights."""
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
    weight[:, -STATE_CHANNELS:] = 0  # t has no effect unless training varies it
    *features, _ = weight.split(block.entry.parts, 1)
    mean, difference = features[2:4] if len(features) >= 4 else features[:2]  # warped, if given
    projections = torch.randn(len(weight) // len(SHIFTS), channels) * 4 / channels**0.5
    for index, (dy, dx) in enumerate(SHIFTS):
        units = slice(index, None, len(SHIFTS))
        mean[units, :, 1 + dy, 1 + dx] += projections / 2
        mean[units, :, 1 - dy, 1 - dx] -= projections / 2
        difference[units, :, 1, 1] += projections / DIFFERENCE_GAIN
    block.activation.weight.fill_(-1)  # which makes PReLU the absolute value
    block.body[-2].get_parameter("weight").mul_(0.3)
