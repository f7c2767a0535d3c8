"""What the user overrules, marked on the source's frames: cuts, frames to replace, and a loop."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import Any

from vfi_cli.frame import Frame
from vfi_cli.timeline.window import CONTEXT_FRAMES

# The frames from a time on, after at least so many earlier ones if there are any.
type Read = Callable[[Fraction, int], Generator[Frame, None, None]]


@dataclass(frozen=True)
class Edits:
    """Times are the frames' own, in seconds."""

    cuts: tuple[Fraction, ...] | None = None  # rising; None: they are detected
    replaced: tuple[Fraction, ...] = ()  # rising: the start and the end of each stretch in turn
    replaced_frames: int = 0
    loop_seconds: Fraction | None = None  # the clip's length, if its first frame follows its last
    judge_seam: bool = False  # whether that step may be a cut


def edited_frames(read: Read, edits: Edits, start: Fraction) -> Generator[Frame, None, None]:
    """The frames from `start` on, with their context. A loop's context is its other end."""
    with closing(_lap(read, edits, start)) as lap:
        if edits.loop_seconds is None:
            yield from lap
            return
        if (last := next(lap, None)) is None:
            return
        if last.start_seconds == 0:
            before = _borrowed(read, edits, edits.loop_seconds, -edits.loop_seconds)
            yield from (frame for frame in before if frame.time_seconds < 0)
        for last in chain([last], lap):  # noqa: B020
            yield last
    yield from _borrowed(read, edits, Fraction(0), last.time_seconds + last.duration_seconds)


def _lap(read: Read, edits: Edits, start: Fraction) -> Generator[Frame, None, None]:
    with closing(read(start, CONTEXT_FRAMES + edits.replaced_frames)) as source:
        frames = _without_replaced(source, edits.replaced) if edits.replaced else source
        for frame in frames if edits.cuts is None else _with_cuts(frames, edits.cuts):
            if edits.loop_seconds is None or frame.start_seconds:
                yield frame
            else:
                is_cut = frame.marks.is_cut if edits.judge_seam else False
                yield _marked(frame, is_cut=is_cut, follows_seam=True)


def _borrowed(read: Read, edits: Edits, start: Fraction, shift: Fraction) -> Iterator[Frame]:
    with closing(_lap(read, edits, start)) as lap:
        for frame in lap:
            replaced = tuple(time + shift for time in frame.marks.replaced)
            moved = replace(frame, time_seconds=frame.time_seconds + shift)
            yield _marked(moved, replaced=replaced, is_borrowed=True)


def _without_replaced(frames: Iterable[Frame], edges: tuple[Fraction, ...]) -> Iterator[Frame]:
    """Each good frame stands for the replaced ones after it, and the first for those before."""
    good: Frame | None = None
    replaced: list[Fraction] = []
    end = Fraction(0)

    def standing_in(good: Frame) -> Frame:
        longer = replace(good, duration_seconds=end - good.time_seconds)
        return _marked(longer, replaced=tuple(replaced))

    for frame in frames:
        if bisect_right(edges, frame.time_seconds) % 2:
            replaced.append(frame.time_seconds)
        else:
            if good:
                yield standing_in(good)
                replaced = []
            good = frame
        end = frame.time_seconds + frame.duration_seconds
    if good:
        yield standing_in(good)


def _with_cuts(frames: Iterable[Frame], cuts: tuple[Fraction, ...]) -> Iterator[Frame]:
    """A shot starts at the frame that is nearest to its time."""
    since = None
    for frame in frames:
        until = frame.time_seconds + frame.duration_seconds / 2
        since = frame.time_seconds if since is None else since
        yield _marked(frame, is_cut=bisect_left(cuts, since) < bisect_left(cuts, until))
        since = until


def _marked(frame: Frame, **marks: Any) -> Frame:
    return replace(frame, marks=frame.marks._replace(**marks))
