"""Starting a network from the weights of a narrower one."""

import torch
from torch import Tensor, nn

from vfi_cli.errors import VfiError
from vfi_cli.models.layers import JoiningConv


@torch.no_grad()
def grow(narrow: nn.Module, wide: nn.Module) -> None:
    """Make `wide` compute what `narrow` does. They may also be of one width.

    New channels keep their random inputs, so they can learn at once, but no old one hears them yet.
    """
    old, new = dict(narrow.named_parameters()), dict(wide.named_parameters())
    if old.keys() != new.keys() or not all(_fits(old[name], new[name]) for name in old):
        raise VfiError(_MISFIT)
    for source, target in zip(narrow.modules(), wide.modules(), strict=True):
        for name, weight in source.named_parameters(recurse=False):
            room = target.get_parameter(name)
            if isinstance(source, nn.ConvTranspose2d) and name == "weight":
                weight, room = weight.transpose(0, 1), room.transpose(0, 1)
            if (
                isinstance(source, JoiningConv)
                and isinstance(target, JoiningConv)
                and room.ndim > 1
            ):
                if len(source.parts) != len(target.parts):
                    raise VfiError(_MISFIT)
                for pair in zip(
                    weight.split(source.parts, 1), room.split(target.parts, 1), strict=True
                ):
                    _place(*pair)
            else:
                _place(weight, room)


_MISFIT = "The --init weights do not fit the recipe's [network], which may only be wider than they."


def _fits(weight: Tensor, room: Tensor) -> bool:
    sides = zip(weight.shape[:2], room.shape[:2], strict=True)
    return weight.shape[2:] == room.shape[2:] and all(old <= new for old, new in sides)


def _place(weight: Tensor, room: Tensor) -> None:
    room[: len(weight)] = 0
    room[tuple(map(slice, weight.shape))] = weight
