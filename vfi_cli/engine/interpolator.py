"""New frames between two others: arrays, tensors or a video's own planes."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Self, SupportsFloat

import cv2
import numpy as np
import torch
from torch import Tensor

from vfi_cli._system import tune_malloc
from vfi_cli.engine.device import (
    choose_device,
    choose_precision,
    describe_device,
    precision_name,
    safer_precision,
    unused_gpu_note,
)
from vfi_cli.engine.estimator import Estimator
from vfi_cli.engine.frames import FramePair, PairContext, finite, rgb_frame
from vfi_cli.engine.gpu import Transfer
from vfi_cli.engine.options import ModelOptions
from vfi_cli.engine.scheduler import BatchScheduler, one_core
from vfi_cli.errors import VfiError
from vfi_cli.frame import RGB, Gap, Picture
from vfi_cli.models.base import Neighbour, Network
from vfi_cli.weights import Weights, load_weights

RANGE_MARGIN = 0.5  # tensors may overshoot [0, 1] by this, as a sharp resize does
CACHED_KERNELS = 256
type Ends = tuple[Picture, Picture]


class Interpolator:
    """A model on a device. Whatever is left as None is chosen by itself. Use it from one thread."""

    def __init__(
        self,
        model: str | None = None,
        *,
        weights: str | PathLike[str] | Weights | None = None,
        mode: str | None = None,
        scale: float | None = None,
        device: str | torch.device | None = None,
        precision: str | None = None,
        batch_size: int | None = None,
        quality: str | None = None,
    ) -> None:
        loaded = weights if isinstance(weights, Weights) else None
        path = None if weights is None or isinstance(weights, Weights) else Path(weights)
        options = ModelOptions(
            model, path, mode, scale, str(device or ""), precision, batch_size, quality
        )
        self.device = choose_device(options.device)
        note = unused_gpu_note(options.device, self.device)
        self.notes = [note] if note else []  # for the user; work may add to them
        owned = loaded is None
        if loaded is None:
            _limit_kernel_caches()
            with one_core():
                loaded = load_weights(options.model, options.weights)
                loaded.network.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.name, self.network = loaded.model, loaded.network
        self.parameters = sum(parameter.numel() for parameter in self.network.parameters())

        spec = self.network.spec
        modes = [offered for offered in spec.modes if options.mode in (None, offered)]
        if not modes:
            raise VfiError(f"{self.name} has no mode {mode!r}: use {' or '.join(spec.modes)}.")
        if not spec.allows_scale(scale):
            raise VfiError(f"{self.name} estimates no motion, so it has no scale to set.")
        self.mode, self.quality = modes[0], options.quality or "balanced"
        if self.quality not in self.network.qualities:
            offered = " or ".join(self.network.qualities)
            raise VfiError(f"These {self.name} weights have no quality {quality!r}: use {offered}.")
        self.network.quality = self.quality

        tune_malloc()
        fits_int8 = spec.fits_int8 and owned
        dtype = choose_precision(options.precision, self.device, spec.fits_fp16, fits_int8)
        with one_core():
            self._estimator = Estimator(self.network, self.device, dtype, scale, owned)
        self._scheduler = BatchScheduler(self._estimator, self.mode, batch_size)
        self._transfer = Transfer(self.device, self._estimator.fast)
        self._recent: dict[Ends, FramePair] = {}
        self._last_array: tuple[np.ndarray, Picture] | None = None

    @classmethod
    def from_options(cls, options: ModelOptions) -> Self:
        return cls(**vars(options))

    @classmethod
    def of(cls, network: Network, device: str | torch.device | None = None) -> Self:
        """Use a network as it is, such as one in training."""
        return cls(weights=Weights(type(network).__name__, network, "", {}), device=device)

    @property
    def device_name(self) -> str:
        return describe_device(self.device)

    @property
    def dtype(self) -> torch.dtype:
        return self._estimator.dtype

    def between[Image: (np.ndarray, Tensor)](
        self, first: Image, second: Image, times: Sequence[SupportsFloat] = (0.5,)
    ) -> list[Image]:
        """The frames at `times` in [0, 1], in the form that the inputs have.

        Arrays are (H, W, 3) uint8 RGB. Tensors are (N, 3, H, W) in [0, 1], and the results have
        their device and type. NaN in them counts as black, and infinity as white.
        """
        _check_images(first, second)
        floats = [float(t) for t in times]
        if not all(0 <= t <= 1 for t in floats):
            raise VfiError(f"Times must be from 0 to 1, not {floats}.")
        inner = [t for t in floats if 0 < t < 1]
        if isinstance(first, Tensor):
            made, copy = iter(self._between_tensors(first, second, inner)), torch.clone
        else:
            made, copy = iter(self._between_arrays(first, second, inner)), np.copy
        return [next(made) if 0 < t < 1 else copy(second if t else first) for t in floats]

    def batch_size(self, picture: Picture) -> int:
        """How many new frames like this one to ask of `fill` at once."""
        return self._scheduler.capacity(picture.size)

    def fill(self, gaps: Sequence[Gap]) -> list[list[Picture]]:
        """Each gap's new pictures. Work on the last gap's pictures is kept for the next call."""
        return self._fill(gaps, repeatable=True)

    @torch.inference_mode()
    def _fill(self, gaps: Sequence[Gap], repeatable: bool) -> list[list[Picture]]:
        moving = [gap for gap in gaps if gap.times and not _same(gap.first, gap.second)]

        def make() -> list[Picture]:
            contexts = zip(self._contexts(moving), moving, strict=True)
            requests = [(context, float(t)) for context, gap in contexts for t in gap.times]
            return self._scheduler.make(requests, self._transfer.download, repeatable)

        made = self._in_safe_precision(make)
        if made and made[0].layout.alpha and not self.network.spec.has_motion:
            moved = itertools.chain(*self._alpha_mover.fill(moving))
            made = [_with_alpha(*both) for both in zip(made, moved, strict=True)]

        pictures, moved_gaps = iter(made), set(map(id, moving))
        return [
            [next(pictures) if id(gap) in moved_gaps else gap.first for _ in gap.times]
            for gap in gaps
        ]

    def _in_safe_precision[Output](self, work: Callable[[], Output]) -> Output:
        """Wait for the work. If the model overflowed, redo it in a wider type, and keep to that."""
        while True:
            made = work()
            checksum = self._transfer.to_host(self._estimator.take_checksum())
            self._transfer.wait()  # the one wait, for the pictures and the checksum together
            if checksum.isfinite():
                return made
            self._recent = {}
            if self.dtype == torch.float32:
                raise VfiError(
                    f"{self.name} gives non-finite numbers even in fp32: check its weights."
                )
            failed = precision_name(self.dtype)
            self._estimator.set_precision(safer_precision(self.dtype, self.device))
            self.notes.append(
                f"{self.name} overflows in {failed}, so it runs in {precision_name(self.dtype)}."
            )

    def _contexts(self, gaps: Sequence[Gap]) -> list[PairContext]:
        """The last gap's pairs are kept, for its further times and for the gap after it."""
        frames = {
            picture: frame
            for ends, pair in self._recent.items()
            for picture, frame in zip(ends, (pair.first, pair.second), strict=True)
        }
        gaps = [self._with_useful_neighbours(gap) for gap in gaps]
        runs = [_pictures(gap) for gap in gaps]
        new = [x for x in dict.fromkeys(itertools.chain(*runs)) if x not in frames]
        if new:
            uploaded = self._scheduler.pool(new[0].size).map(self._transfer.upload, new)
            frames.update(zip(new, uploaded, strict=True))
        pairs = {
            ends: self._recent.get(ends) or FramePair(frames[ends[0]], frames[ends[1]])
            for run in runs
            for ends in itertools.pairwise(run)
        }
        self._recent = {ends: pairs[ends] for run in runs[-1:] for ends in itertools.pairwise(run)}
        return [
            PairContext(
                pairs[first, second],
                before and Neighbour(pairs[before.picture, first].matched, before.distance),
                after and Neighbour(pairs[second, after.picture].matched, after.distance),
                [pairs[ends] for ends in itertools.pairwise(run) if ends != (first, second)],
            )
            for (first, second, _, before, after), run in zip(gaps, runs, strict=True)
        ]

    def _with_useful_neighbours(self, gap: Gap) -> Gap:
        """An exact repeat says nothing of speed."""
        refines = self.mode == "direct" and self.network.spec.matches
        before, after = (
            beyond if refines and beyond and not _same(beyond.picture, end) else None
            for beyond, end in ((gap.before, gap.first), (gap.after, gap.second))
        )
        return gap._replace(before=before, after=after)

    @functools.cached_property
    def _alpha_mover(self) -> "Interpolator":
        return Interpolator(device=self.device)

    def _between_arrays(
        self, first: np.ndarray, second: np.ndarray, times: list[float]
    ) -> list[np.ndarray]:
        # The last frame is known by its content, because callers refill their buffers.
        last = self._last_array
        left = last[1] if last and np.array_equal(last[0], first) else _split(first)
        right = _split(second)
        self._last_array = second.copy(), right
        (pictures,) = self._fill([Gap(left, right, times)], repeatable=False)
        return [cv2.merge(picture.planes) for picture in pictures]

    def _between_tensors(self, first: Tensor, second: Tensor, times: list[float]) -> list[Tensor]:
        first, second = map(_checked_samples, (first, second))

        @torch.inference_mode()
        def make() -> list[Tensor]:
            left, right = (rgb_frame(image.to(self.device)) for image in (first, second))
            context = PairContext(FramePair(left, right))
            return self._scheduler.make(
                [(context, t) for t in times], lambda frame: frame.stacks[0]
            )

        made = self._in_safe_precision(make)
        same = (first == second).flatten(1).all(1).view(-1, 1, 1, 1)
        return [torch.where(same, first, x.clamp(0, 1).to(first)) for x in made]


def _limit_kernel_caches() -> None:
    """On a CPU, torch compiles convolutions for each shape, and by default keeps 1,024 of them.

    That is hundreds of megabytes. The limits are read once, at a process's first convolution.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(CACHED_KERNELS))


def _checked_samples(image: Tensor) -> Tensor:
    image = finite(image.detach())
    least, most = torch.stack(image.aminmax()).cpu().tolist()
    if least < -RANGE_MARGIN or most > 1 + RANGE_MARGIN:
        raise VfiError(f"Tensors must be in [0, 1], and this one runs from {least:g} to {most:g}.")
    return image


def _check_images(first: object, second: object) -> None:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        sizes = tuple(first.shape), tuple(second.shape)
        valid = all(
            x.ndim == 4 and x.shape[1] == 3 and x.is_floating_point() for x in (first, second)
        )
    elif isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        sizes = first.shape, second.shape
        valid = all(
            x.ndim == 3 and x.shape[2] == 3 and x.dtype == np.uint8 for x in (first, second)
        )
    else:
        valid = False
    if not valid or 0 in sizes[0]:
        raise VfiError(
            "Frames must be two (H, W, 3) uint8 arrays or two (N, 3, H, W) float tensors."
        )
    if sizes[0] != sizes[1]:
        raise VfiError(f"The frames differ in shape: {sizes[0]} and {sizes[1]}.")


def _split(rgb: np.ndarray) -> Picture:
    return Picture(tuple(cv2.split(rgb)), RGB)


def _pictures(gap: Gap) -> list[Picture]:
    before, after = ([beyond.picture] if beyond else [] for beyond in (gap.before, gap.after))
    return [*before, gap.first, gap.second, *after]


def _same(first: Picture, second: Picture) -> bool:
    """A few rows are tried first, since no other thread has work meanwhile."""
    planes = list(zip(first.planes, second.planes, strict=True))
    return all(np.array_equal(a[::step], b[::step]) for step in (64, 1) for a, b in planes)


def _with_alpha(picture: Picture, donor: Picture) -> Picture:
    return Picture((*picture.planes[:-1], donor.planes[-1]), picture.layout)
