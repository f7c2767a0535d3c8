"""Whole pictures from frames whose fields may be film, video, or one picture already."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import chain, groupby, repeat

import av

from vfi_cli.video.filters import filtered
from vfi_cli.video.input.combing import LEAST_ROWS, Combing, luma_columns
from vfi_cli.video.input.decoding import DecodedFrame
from vfi_cli.video.input.field_pattern import REACH_FRAMES, Verdict, judge
from vfi_cli.video.pixels import to_frame, to_picture

CHOICES = ("auto", "progressive", "interlaced", "telecined")
CONTEXT_FRAMES = REACH_FRAMES + 3  # combing and the deinterlacer each read a frame further
_NOTES = {
    "interlaced": "The video is interlaced, so each field is made into a frame first.",
    "telecined": "The video is telecined, so the film's frames are put together again first.",
}


def progressive(
    frames: Iterable[DecodedFrame], asked: str, parity: str | None, note: Callable[[str], object]
) -> Iterator[DecodedFrame]:
    """`parity` is the container's, where the codec has none. Film keeps its frames' durations."""

    def form(timed: DecodedFrame) -> tuple[int, int, str]:
        return timed.frame.height, timed.frame.width, timed.frame.format.name

    for (height, width, _), run in groupby(frames, form):
        if asked == "progressive" or height < LEAST_ROWS or width < 8:
            yield from run
            continue
        judged = _judged(run, asked, bool(parity))
        for (kind, first), alike in groupby(judged, lambda pair: pair[1][:2]):
            if kind in _NOTES:
                note(_NOTES[kind])
            stretch = (timed for timed, _ in alike)
            order = parity or "auto" if first is None else ("tff", "bff")[first]
            yield from _deinterlaced(stretch, order) if kind == "interlaced" else stretch


def _around[Item](items: Iterable[Item], reach: int) -> Iterator[tuple[list[Item], int]]:
    """For each item, those within reach of it and its place among them."""
    window: deque[Item | None] = deque([None] * (2 * reach), 2 * reach + 1)
    for item in chain(items, repeat(None, reach)):
        window.append(item)
        if window[reach] is not None:
            start = next(place for place, one in enumerate(window) if one is not None)
            yield [one for one in window if one is not None], reach - start


def _judged(
    frames: Iterable[DecodedFrame], asked: str, all_flagged: bool
) -> Iterator[tuple[DecodedFrame, Verdict]]:
    waiting: deque[DecodedFrame] = deque()  # apart from the measures, which are kept far longer

    def measures() -> Iterator[Combing]:
        sampled = ((timed, luma_columns(to_picture(timed.frame))) for timed in frames)
        for near, here in _around(sampled, 1):
            waiting.append(near[here][0])
            before = near[0] if here else near[-1]  # the first frame looks ahead instead
            yield Combing(before[1], near[here][1], near[-1][1])

    previous = None
    for near, here in _around(measures(), REACH_FRAMES):
        timed = waiting.popleft()
        verdict = judge(near, here, all_flagged or timed.frame.interlaced_frame, asked)
        made = timed
        if verdict.partner:
            other = waiting[0] if verdict.partner > 0 else previous or timed
            # The next frame gives its first field, and the one before its second.
            rows = (verdict.first_field or 0) ^ (verdict.partner < 0)
            woven = _woven(timed.frame, other.frame, rows)
            made = timed._replace(frame=woven, damage=timed.damage or other.damage)
        if verdict.partner is not None:
            delay = timed.duration_seconds * verdict.quarters_late / 4 if here else 0
            yield made._replace(time_seconds=timed.time_seconds + delay), verdict
        previous = timed


def _woven(frame: av.VideoFrame, other: av.VideoFrame, first_row: int) -> av.VideoFrame:
    """A copy of `frame` with every second row taken from `other`."""
    woven = to_frame(to_picture(frame))
    for plane, rows in zip(to_picture(woven).planes, to_picture(other).planes, strict=True):
        plane[first_row::2] = rows[first_row::2]
    return woven


def _deinterlaced(frames: Iterable[DecodedFrame], parity: str) -> Iterator[DecodedFrame]:
    halves: deque[tuple[Fraction, Fraction, str | None]] = deque()

    def numbered() -> Iterator[av.VideoFrame]:
        for number, (frame, time, duration, damage) in enumerate(frames):
            halves.extend((start, duration / 2, damage) for start in (time, time + duration / 2))
            frame.pts, frame.time_base = number, Fraction(1)
            yield frame

    for field in filtered(numbered(), [("bwdif", f"mode=send_field:parity={parity}")]):
        yield DecodedFrame(field, *halves.popleft())
