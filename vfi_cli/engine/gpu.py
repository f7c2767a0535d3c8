"""What keeps a GPU busy: copies on a stream of their own, and CUDA graphs."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vfi_cli.engine.device import is_gpu
from vfi_cli.engine.frames import DeviceFrame, finite, rounded
from vfi_cli.frame import Picture

WARM_UP_CALLS = 2  # a shape seen less often is not worth recording
MAX_GRAPHS = 3  # each keeps its working memory for good


class Transfer:
    """Pictures to the device and back. To a GPU they go unconverted, through pinned memory."""

    def __init__(self, device: torch.device, fast: bool = False) -> None:
        """If `fast`, a CPU works on 8-bit planes without converting them."""
        self.device, self._keeps_bytes = device, fast and device.type == "cpu"
        self.backend = torch.get_device_module(device)
        self.stream = self.backend.Stream(device) if is_gpu(device) else None

    def upload(self, picture: Picture) -> DeviceFrame:
        layout = picture.layout
        groups = [list(planes) for _, planes in itertools.groupby(picture.planes, key=np.shape)]
        if self._keeps_bytes and layout.bits == 8:
            return DeviceFrame([torch.from_numpy(np.stack(x))[None] for x in groups], layout)
        stacks = map(self._upload, groups)
        return DeviceFrame(list(map(finite, stacks) if layout.bits == 32 else stacks), layout)

    def download(self, frame: DeviceFrame) -> Picture:
        """The picture, whose samples may be read only after `wait`."""
        stacks = [self.to_host(stack[0]) for stack in rounded(frame)]
        return Picture(tuple(plane for stack in stacks for plane in stack.numpy()), frame.layout)

    def wait(self) -> None:
        if self.stream is not None:
            self.stream.synchronize()

    def _upload(self, planes: Sequence[np.ndarray]) -> Tensor:
        if self.stream is None:
            return torch.from_numpy(np.stack(planes, dtype=np.float32))[None].to(self.device)
        dtype = getattr(torch, planes[0].dtype.name)
        pinned = torch.empty((len(planes), *planes[0].shape), dtype=dtype, pin_memory=True)
        np.stack(planes, out=pinned.numpy())
        compute = self.backend.current_stream(self.device)
        with self.backend.stream(self.stream):
            stack = pinned.to(self.device, non_blocking=True)
        compute.wait_stream(self.stream)
        stack.record_stream(compute)
        return stack[None].float()

    def to_host(self, stack: Tensor) -> Tensor:
        """A copy, which may be read only after `wait`."""
        if self.stream is None:
            return stack.cpu()
        pinned = torch.empty(stack.shape, dtype=stack.dtype, pin_memory=True)
        self.stream.wait_stream(self.backend.current_stream(self.device))
        with self.backend.stream(self.stream):
            pinned.copy_(stack, non_blocking=True)
        stack.record_stream(self.stream)
        return pinned


class Recording(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    inputs: list[Tensor]
    outputs: Any


def graphed[Output](function: Callable[..., Output], device: torch.device) -> Callable[..., Output]:
    return CudaGraphCache(function) if device.type == "cuda" else function


class CudaGraphCache[Output]:
    """Launches a function's many small kernels as one, once its input shapes have recurred.

    Inputs and outputs are tensors, perhaps in lists and dicts. Any other input is a constant.
    """

    def __init__(self, function: Callable[..., Output]) -> None:
        self.function = function
        self.calls: Counter[tuple] = Counter()
        self.recordings: dict[tuple, Recording] = {}

    def __call__(self, *inputs: Any) -> Output:
        leaves = _leaves(inputs)
        tensors = [x for x in leaves if isinstance(x, Tensor)]
        key = tuple(x.shape if isinstance(x, Tensor) else x for x in leaves)
        self.calls[key] += 1
        with torch.cuda.device(tensors[0].device):
            if self.calls[key] == WARM_UP_CALLS + 1 and len(self.recordings) < MAX_GRAPHS:
                self.recordings[key] = self._record(_cloned(list(inputs)))
            if (recording := self.recordings.get(key)) is None:
                return self.function(*inputs)
            for fixed, given in zip(recording.inputs, tensors, strict=True):
                fixed.copy_(given)
            recording.graph.replay()
            return _cloned(recording.outputs)

    def _record(self, inputs: list[Any]) -> Recording:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self.function(*inputs)  # libraries set up their workspaces for each stream
        # Other threads go on using the GPU meanwhile, for hardware decoding and encoding.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = self.function(*inputs)
        return Recording(graph, [x for x in _leaves(inputs) if isinstance(x, Tensor)], outputs)


def _leaves(values: Iterable[Any]) -> list[Hashable]:
    """All that is inside lists and dicts, in order, with the dicts' keys."""
    found: list[Hashable] = []
    for value in values:
        if isinstance(value, dict):
            found += [*value, *_leaves(value.values())]
        else:
            found += _leaves(value) if isinstance(value, list) else [value]
    return found


def _cloned(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _cloned(x) for name, x in value.items()}
    if isinstance(value, list):
        return list(map(_cloned, value))
    return value.clone() if isinstance(value, Tensor) else value
