"""Run a network on frames of any size: scaled, padded, batched and, if need be, in tiles."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.engine.alignment import ZOOM, aligned
from vfi_cli.engine.device import autocast, is_gpu
from vfi_cli.engine.frames import DeviceFrame, FramePair, PairContext, Size, model_input
from vfi_cli.engine.gpu import graphed
from vfi_cli.engine.int8 import set_int8
from vfi_cli.engine.tiles import in_tiles
from vfi_cli.frame import Layout
from vfi_cli.models.base import Features, Fields, Neighbour, Network, Prediction, Shared
from vfi_cli.models.ops import luma, resize

HOST_MEMORY_BYTES = 2 << 30  # the most that a network is given, where memory is the host's
LATEST_TIME = 1 - 1e-6  # a later one could round to 1 in float32, where its logit is infinite
FAST_PIXELS = 192 * 108  # the most that a network sees at the fast quality
FAST_FIELDS = ("flows", "mask")  # at that size, the others add next to nothing


class Estimator:
    """A network on its device, with the memory that it may use there."""

    def __init__(
        self,
        network: Network,
        device: torch.device,
        dtype: torch.dtype,
        scale: float | None,
        owned: bool = False,
    ) -> None:
        """If the network is `owned`, nobody else uses it, and its weights' type may change."""
        self.network, self.spec = network, network.spec
        self.device, self.scale, self.fast = device, scale, network.quality == "fast"
        self._full_weights = {
            layer: dict(layer.named_parameters())
            for layer in network.modules()
            if owned and isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)
        }
        self.set_precision(dtype)
        self._sums: list[Tensor] = []
        if is_gpu(device):
            self.memory_bytes = torch.get_device_module(device).mem_get_info(device)[0] // 2
        else:
            self.memory_bytes = min(HOST_MEMORY_BYTES, psutil.virtual_memory().total // 4)

    def set_precision(self, dtype: torch.dtype) -> None:
        """Graphs that were recorded in another are dropped."""
        self.dtype = dtype
        stored = dtype if dtype.is_floating_point else torch.float32
        for layer, weights in self._full_weights.items():
            for name, weight in weights.items():  # or autocast would cast them at every use
                setattr(layer, name, nn.Parameter(weight.detach().to(stored)))
            set_int8(layer, dtype == torch.int8)
        self._run_encode = graphed(self._encode, self.device)
        self._run_match = graphed(self._match, self.device)
        self._run_refine = graphed(self._refine, self.device)
        self._run_predict = graphed(self._predict_for, self.device)

    def take_checksum(self) -> Tensor:
        """A number on the device, finite only if all predictions since the last call were."""
        sums, self._sums = self._sums, []
        return torch.stack(sums).sum() if sums else torch.zeros((), device=self.device)

    def working_size(self, size: Size) -> Size:
        """The size at which the network sees a picture."""
        pixels = self.spec.motion_pixels or math.inf
        room = (min(pixels / 4, FAST_PIXELS) if self.fast else pixels) / math.prod(size)
        offered = (scale / 2**n for n in itertools.count() for scale in self.spec.scales)
        scale = self.scale or next(scale for scale in offered if scale**2 <= room)
        return math.ceil(size[0] * scale), math.ceil(size[1] * scale)

    def working_bytes(self, size: Size) -> int:
        return math.prod(self.working_size(size)) * self.spec.bytes_per_pixel

    def encode(self, frames: Sequence[DeviceFrame]) -> None:
        """Give frames their features. Tiles are encoded as they are used."""
        features, lumas = self._run_encode([x.stacks for x in frames], frames[0].layout)
        for index, frame in enumerate(frames):
            frame.features = [x.chunk(len(frames))[index] for x in features]
            frame.luma = None if lumas is None else lumas.chunk(len(frames))[index]

    def match(self, pairs: Sequence[FramePair]) -> None:
        """Give pairs of encoded frames what their times share."""
        shared = self._run_match(*_batched_features(pairs))
        for pair, part in zip(pairs, _split(shared, len(pairs)), strict=True):
            pair.matched.update(part)

    def refine(self, context: PairContext) -> None:
        """Join a pair's motion to its neighbours', if it has any. All of them are matched."""
        before, after = (
            x and [self.network.motion(x.shared), self._filled(1, float(x.duration))]
            for x in (context.before, context.after)
        )
        matched = context.pair.matched
        context.refined = matched | self._run_refine(self.network.motion(matched), before, after)

    def predict(self, requests: Sequence[tuple[PairContext, float]]) -> list[Fields]:
        """A prediction for each matched pair and time, with flows in its frames' pixels."""
        frame = requests[0][0].pair.first
        times = (min(time, LATEST_TIME) for _, time in requests)
        t = _cat([self._filled(len(frame.stacks[0]), time) for time in times])
        pairs = [context.pair for context, _ in requests]
        first, second = ([], []) if self.spec.matches else _batched_features(pairs)
        parts = [context.refined for context, _ in requests]
        shared = {name: _cat([part[name] for part in parts]) for name in parts[0]}
        lumas = _batched_lumas(pairs)
        run = self._predict_for if self._is_tiled(frame.size) else self._run_predict
        fields, checksum = run(frame.size, first, second, shared, lumas, t)
        self._sums.append(checksum)
        return _split(fields, len(requests))

    def _filled(self, count: int, value: float) -> Tensor:
        """A number as a tensor, so that a graph does not keep it as a constant."""
        return torch.full((count, 1, 1, 1), value, device=self.device)

    def _is_tiled(self, size: Size) -> bool:
        return self.spec.tile_margin is not None and self.working_bytes(size) > self.memory_bytes

    def _encode(self, stacks: list[list[Tensor]], layout: Layout) -> list[Any]:
        """The features, and at the fast quality the luma that flows are aligned on."""
        frames = [DeviceFrame(each, layout) for each in stacks]
        size = frames[0].size
        height, width = self.working_size(size)
        zoom = ZOOM if self.fast and height < size[0] else 1
        multiple = self.spec.size_multiple
        seen = _cat([model_input(frame, (zoom * height, zoom * width)) for frame in frames])
        rgb = resize(seen, (height, width))
        if height % multiple or width % multiple:
            rgb = functional.pad(rgb, (0, -width % multiple, 0, -height % multiple), "replicate")
        with autocast(self.device, self.dtype):
            features = [rgb] if self._is_tiled(size) else self.network.encode(rgb)
        return [features, luma(seen) if self.fast else None]

    def _match(self, first: Features, second: Features) -> Shared:
        with autocast(self.device, self.dtype):
            return self.network.match(first, second)

    def _refine(self, motion: Shared, *beside: list | None) -> Shared:
        before, after = (Neighbour(*x) if x else None for x in beside)
        return self.network.refine_with_neighbours(motion, before, after)

    def _predict_for(
        self,
        picture: Size,
        first: Features,
        second: Features,
        shared: Shared,
        lumas: list[Tensor],
        t: Tensor,
    ) -> list[Any]:
        """The fields for a picture of this size, and their sum."""
        if self._is_tiled(picture):
            pixels = self.memory_bytes // self.spec.bytes_per_pixel
            fields = in_tiles(self._predict_tile, first[0], second[0], t, self.spec, pixels)
        else:
            fields = self._predict(first, second, shared, t)
        checksum = torch.stack([field.sum() for field in fields.values()]).sum()
        size = self.working_size(picture)
        height, width = (n + -n % self.spec.size_multiple for n in size)
        fields = {name: _crop(field, (height, width), size) for name, field in fields.items()}
        if "soft_opacity" in fields:  # its grid is the soft layer's, whatever the cut did to it
            fields["soft_opacity"] = resize(fields["soft_opacity"], [-(-n // 2) for n in size])
        if lumas and "flows" in fields:
            zoom = lumas[0].shape[-1] / size[1]
            fields["flows"] = aligned(fields["flows"] * zoom, lumas[0], lumas[1], t) / zoom
        across, down = picture[1] / size[1], picture[0] / size[0]
        return [Prediction.of(fields).with_flows_scaled(across, down).fields(), checksum]

    def _predict(self, first: Features, second: Features, shared: Shared, t: Tensor) -> Fields:
        with autocast(self.device, self.dtype):
            made = self.network.predict(first, second, shared, t)
        kept = (x for x in made.fields().items() if not self.fast or x[0] in FAST_FIELDS)
        return {name: x.float().contiguous() for name, x in kept}

    def _predict_tile(self, first: Tensor, second: Tensor, t: Tensor) -> Fields:
        with autocast(self.device, self.dtype):
            features = self.network.encode(first), self.network.encode(second)
        return self._predict(*features, {}, t)


def _cat(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(tensors)) if len(tensors) > 1 else tensors[0]


def _batched_features(pairs: Sequence[FramePair]) -> Iterator[Features]:
    """The first frames' features as one batch, and then the second frames'."""
    for frames in ([pair.first for pair in pairs], [pair.second for pair in pairs]):
        yield list(map(_cat, zip(*(frame.features or [] for frame in frames), strict=True)))


def _batched_lumas(pairs: Sequence[FramePair]) -> list[Tensor]:
    """Likewise, if they have any."""
    sides = [pair.first.luma for pair in pairs], [pair.second.luma for pair in pairs]
    return [_cat(side) for side in sides if side[0] is not None]  # type: ignore[arg-type]


def _split(batch: dict[str, Tensor], count: int) -> list[dict[str, Tensor]]:
    columns = (tensor.chunk(count) for tensor in batch.values())
    return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]


def _crop(field: Tensor, whole: Size, kept: Size) -> Tensor:
    """The part of a field that covers the top left of its picture. Sizes are the picture's."""
    if kept == whole:
        return field
    if any(k * n % w for k, n, w in zip(kept, field.shape[-2:], whole, strict=True)):
        field = resize(field, whole)  # the cut would fall inside a cell
    height, width = (k * n // w for k, n, w in zip(kept, field.shape[-2:], whole, strict=True))
    return field[..., :height, :width]
