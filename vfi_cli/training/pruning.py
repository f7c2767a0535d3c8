"""Structured pruning (Li et al., 2017): start a small `pyramid` from a larger one's weights.

Whole channels and layers are dropped, so the result needs training before it is of any use.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vfi_cli.errors import VfiError
from vfi_cli.models.pyramid.trunk import Hourglass, Trunk

type Kept = Tensor | slice  # channels
ALL = slice(None)


@torch.no_grad()
def prune(large: nn.Module, small: nn.Module) -> None:
    """Give `small` the strongest channels of `large`, and the first layers of each dilation."""
    sources, targets = (
        {name: x for name, x in network.named_modules() if isinstance(x, Trunk | Hourglass)}
        for network in (large, small)
    )
    if not targets or not targets.keys() <= sources.keys():
        raise VfiError("Only pyramid weights that have all of the recipe's parts can be pruned.")
    channels: dict[str, Tensor] = {}
    for name, target in targets.items():
        source, (parent, _, last) = sources[name], name.rpartition(".")
        layers = _paired_layers(name, source, target)
        kept = channels[name] = _strongest(name, *zip(*layers, strict=True))
        for wide, narrow in layers:
            _copy(wide, narrow, kept, kept)
        if isinstance(source, Hourglass):
            _copy(source.down, target.down, kept, channels[parent])
            _copy(source.up, target.up, channels[parent], kept)
            continue
        _copy(source.enter, target.enter, kept, ALL)
        _copy(source.head, target.head, ALL, kept)
        if source.recall is not None:  # a later stage of the refiner reads the one before
            recalled = channels[f"{parent}.{int(last) - 1}"] if last.isdigit() else ALL
            _copy(source.recall, target.recall, kept, recalled)


def _paired_layers(name: str, source: nn.Module, target: nn.Module) -> list[tuple]:
    """Each residual layer of `target`, after the next one of `source` that has its dilation."""
    offered, wanted = (
        [layer for x in part.children() if isinstance(x, nn.ModuleList) for layer in x]
        for part in (source, target)
    )
    rest = iter(offered)
    try:
        return [(next(x for x in rest if x.dilation == own.dilation), own) for own in wanted]
    except StopIteration:
        raise VfiError(f"The --init weights' {name} lacks the recipe's dilations.") from None


def _strongest(name: str, sources: Sequence[nn.Conv2d], targets: Sequence[nn.Conv2d]) -> Tensor:
    """The channels whose weights in, times their weights out, are greatest."""
    squares = sum(layer.weight.square().sum((2, 3)) for layer in sources)
    assert isinstance(squares, Tensor)
    if (count := targets[0].out_channels) > len(squares):
        raise VfiError(f"The --init weights' {name} is narrower than the recipe's.")
    return (squares.sum(0) * squares.sum(1)).topk(count).indices.sort().values


def _copy(source: nn.Module, target: object, outputs: Kept, inputs: Kept) -> None:
    assert isinstance(target, nn.Module)
    for name, weight in source.state_dict().items():
        kept = weight[outputs]
        target.get_parameter(name).copy_(kept[:, inputs] if kept.ndim > 1 else kept)
