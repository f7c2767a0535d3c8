"""CUDA graphs, which launch a network's many small kernels as one."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from vfi_cli.engine.fields import Fields

WARM_UP_CALLS = 2  # a shape seen less often is not worth recording
MAX_GRAPHS = 3  # each keeps its working memory for good


class Recording(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    inputs: list[Tensor]
    outputs: Fields


class Replayer:
    """Calls a function of CUDA tensors, from a recording once their shapes have come up enough."""

    def __init__(self, function: Callable[..., Fields]) -> None:
        self.function = function
        self.calls: Counter[tuple] = Counter()
        self.recordings: dict[tuple, Recording] = {}

    def __call__(self, *inputs: Tensor, **named: Tensor) -> Fields:
        tensors = [*inputs, *named.values()]
        shapes = tuple(tensor.shape for tensor in tensors)
        self.calls[shapes] += 1
        with torch.cuda.device(inputs[0].device):
            if self.calls[shapes] == WARM_UP_CALLS + 1 and len(self.recordings) < MAX_GRAPHS:
                self.recordings[shapes] = self._record(
                    [x.clone() for x in inputs], {name: x.clone() for name, x in named.items()}
                )
            if (recording := self.recordings.get(shapes)) is None:
                return self.function(*inputs, **named)
            for fixed, given in zip(recording.inputs, tensors, strict=True):
                fixed.copy_(given)
            recording.graph.replay()
            return {name: output.clone() for name, output in recording.outputs.items()}

    def _record(self, inputs: list[Tensor], named: dict[str, Tensor]) -> Recording:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self.function(*inputs, **named)  # libraries set up their workspaces for each stream
        # Other threads go on using the GPU meanwhile, for hardware decoding and encoding.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = self.function(*inputs, **named)
        return Recording(graph, [*inputs, *named.values()], outputs)
