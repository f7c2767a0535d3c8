"""VMAF, by FFmpeg's filter."""

import gc
import json
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.filter import Graph

from vfi_cli.video.filters import ready, video_input

_LEAST_SIDE = 64  # libvmaf's coarsest scale needs about this much


class Vmaf:
    """Scores the frames of one clip. Images are uint8 RGB, (H, W, 3)."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "vmaf.json")
        self._graph: Graph | None = None
        self._inputs: list[av.filter.context.FilterContext] = []
        self._count = 0

    def add(self, made: np.ndarray, truth: np.ndarray) -> None:
        if "libvmaf" not in av.filter.filters_available or min(made.shape[:2]) < _LEAST_SIDE:
            return
        frames = [self._frame(image) for image in (made, truth)]
        self._graph = self._graph or self._build(frames[0])
        for place, frame in zip(self._inputs, frames, strict=True):
            place.push(frame)
        list(ready(self._graph))
        self._count += 1

    def finish(self) -> list[float]:
        """Each frame's score; none if the frames are too small or PyAV was built without VMAF."""
        with self._folder:
            if self._graph is None:
                return []
            # The filter writes its scores only as it is freed, and a graph has reference cycles.
            self._graph, self._inputs = None, []
            gc.collect()
            return [
                frame["metrics"]["vmaf"] for frame in json.loads(self._log.read_text())["frames"]
            ]

    def _frame(self, image: np.ndarray) -> av.VideoFrame:
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        frame = frame.reformat(format="yuv420p", dst_colorspace="itu709", dst_color_range="MPEG")
        frame.pts, frame.time_base = self._count, Fraction(1)
        return frame

    def _build(self, frame: av.VideoFrame) -> Graph:
        graph = Graph()
        scorer = graph.add("libvmaf", log_fmt="json", log_path=str(self._log))
        self._inputs = [video_input(graph, frame) for _ in range(2)]
        for pad, place in enumerate(self._inputs):
            place.link_to(scorer, 0, pad)
        scorer.link_to(graph.add("buffersink"))
        graph.configure()
        return graph
