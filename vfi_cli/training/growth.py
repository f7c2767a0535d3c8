"""Starting a network from a file's weights, which for MA-VFI may be narrower than it is."""

from dataclasses import asdict

import torch
from torch import Tensor, nn

from vfi_cli.errors import VfiError
from vfi_cli.models.base import Network
from vfi_cli.models.layers import JoiningConv
from vfi_cli.models.ma_vfi import MaVfi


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


@torch.no_grad()
def _widen(narrow: nn.Module, wide: nn.Module) -> None:
    """New channels keep their own inputs, so they can learn at once; no old one hears them yet."""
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
    """Both have their output channels first."""
    room[: len(weight)] = 0
    room[tuple(map(slice, weight.shape))] = weight
