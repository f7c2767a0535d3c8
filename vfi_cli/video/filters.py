"""FFmpeg's filters, as iterators."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import av
from av.filter import Graph
from av.filter.context import FilterContext

type Chain = Sequence[tuple[str, str | None]]  # each filter's name and arguments


def filtered(frames: Iterable[av.VideoFrame], chain: Chain) -> Iterator[av.VideoFrame]:
    """Run frames of one size and format, which have `pts` and `time_base`, through filters."""
    graph = None
    for frame in frames:
        if graph is None:
            graph = Graph()
            link(graph, video_input(graph, frame), [*chain, ("buffersink", None)])
            graph.configure()
        graph.push(frame)
        yield from ready(graph)
    if graph is not None:
        graph.push(None)
        yield from ready(graph)


def video_input(graph: Graph, frame: av.VideoFrame) -> FilterContext:
    return graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base=str(frame.time_base or Fraction(1)),
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )


def link(graph: Graph, first: FilterContext, chain: Chain) -> FilterContext:
    """Add filters after `first`, and return the last."""
    nodes = [first, *(graph.add(name, arguments) for name, arguments in chain)]
    graph.link_nodes(*nodes)
    return nodes[-1]


def ready(graph: Graph) -> Iterator[Any]:
    """The frames that the graph can give without more input."""
    while True:
        try:
            yield graph.pull()
        except (av.BlockingIOError, av.EOFError):
            return
