"""Read, interpolate and encode a range of a job's frames, each stage on its own thread."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple, Protocol

from vfi_cli.convert.job import ConversionJob
from vfi_cli.convert.threads import few_opencv_threads, read_ahead, write_behind
from vfi_cli.frame import Frame, Gap, Picture
from vfi_cli.results import DamagedStretch, FrameCounts
from vfi_cli.timeline.analysis import Event
from vfi_cli.timeline.retime import OutputFrame, Span, retime_range
from vfi_cli.video.input.reader import DamagedError, read_frames

if TYPE_CHECKING:
    from vfi_cli.engine.interpolator import Interpolator

_QUEUE_PIXELS = 6 * 1920 * 1080
_SHORTEST_QUEUE, _LONGEST_QUEUE = 2, 8
_MOST_PICTURES_AT_ONCE = 16  # at a high factor, one pair's frames are made in several goes


class SourceMarker(NamedTuple):
    """The frames that follow take the place of the source frame that this names."""

    source: Frame
    event: Event | None
    player_seconds: float  # its time as a player shows it
    damage: DamagedStretch | None = None


@dataclass(frozen=True, eq=False)
class RenderedFrame(Frame):
    is_new: bool  # made by the model


type PipelineItem = SourceMarker | RenderedFrame


@dataclass
class RunReport:
    """What was found during the work, and could not be known before it."""

    notes: list[str] = field(default_factory=list)
    damage: str | None = None
    device: str = ""


class Sink(Protocol):
    def write(self, item: PipelineItem) -> None: ...


def tally(counts: FrameCounts, item: PipelineItem) -> None:
    if isinstance(item, RenderedFrame):
        counts.frames += 1
        counts.new_frames += item.is_new
    else:
        counts.source_frames += 1 + len(item.source.marks.replaced)
        counts.cuts += item.event == "cut"
        counts.flashes += item.event == "flash"
        counts.repeats += item.event == "repeat"
        counts.cut_times += [item.player_seconds] * (item.event == "cut")
        counts.repeat_times += [item.player_seconds] * (item.event == "repeat")
        if item.damage:
            counts.add_damage(item.damage)


def run_pipeline(
    job: ConversionJob,
    interpolator: Callable[[], "Interpolator"],
    sink: Sink,
    report: RunReport,
    on_frame: Callable[[], object] = lambda: None,
    start: Fraction = Fraction(0),
    end: Fraction | None = None,
) -> None:
    """Convert the source frames in [start, end). Decoding starts while the model loads.

    The model runs on the calling thread, where Ctrl-C can reach it.
    """
    height, width = job.source.size
    depth = min(max(_QUEUE_PIXELS // (height * width), _SHORTEST_QUEUE), _LONGEST_QUEUE)
    with (
        few_opencv_threads(),
        read_ahead(_spans(job, start, end, report), depth) as spans,
        write_behind(sink.write, 2 * depth) as write,  # markers take places too
    ):
        model = interpolator()
        report.device = model.device_name
        for item in render_spans(
            spans, model, job.source.player_offset_seconds, job.source.transfer
        ):
            write(item)
            if isinstance(item, RenderedFrame):
                on_frame()


def render_spans(
    spans: Iterable[Span],
    interpolator: "Interpolator",
    offset_seconds: Fraction = Fraction(0),
    transfer: str = "gamma",
) -> Iterator[PipelineItem]:
    """For each span, a marker and then its pictures. Markers are timed from `offset_seconds`."""
    from vfi_cli.convert.exposure import Exposure  # which imports torch, as the model has by now

    exposure = None
    for batch in _batches(spans, interpolator.batch_size, offset_seconds):
        pictures = _new_pictures(batch, interpolator)
        for item in batch:
            if isinstance(item, SourceMarker):
                yield item
                continue
            picture = next(pictures) if item.t else item.left.picture
            if blurred := item.exposure_samples > 1:
                exposure = exposure or Exposure(transfer, interpolator.device)
                exposure.add(picture)
                if exposure.count < item.exposure_samples:
                    continue
                picture, exposure = exposure.picture(), None
            is_new = blurred or bool(item.t)
            yield RenderedFrame(picture, item.time_seconds, item.duration_seconds, is_new)


def _spans(
    job: ConversionJob, start: Fraction, end: Fraction | None, report: RunReport
) -> Generator[Span, None, None]:
    def read(since: Fraction, context_frames: int) -> Generator[Frame, None, None]:
        try:
            yield from read_frames(
                job.source, since, context_frames, note=report.notes.append, past_damage=True
            )
        except DamagedError as damage:
            if end is None or damage.seconds <= end:
                report.damage = str(damage)

    return retime_range(read, job.target, start, end)


def _batches(
    spans: Iterable[Span], batch_size: Callable[[Picture], int], offset_seconds: Fraction
) -> Iterator[list[SourceMarker | OutputFrame]]:
    """Runs of output, each with as many pairs as the model takes at once, within a limit."""
    batch: list[SourceMarker | OutputFrame] = []
    wanted = new = pairs = 0
    for span in spans:
        wanted = wanted or batch_size(span.source.picture)
        most = max(wanted, _MOST_PICTURES_AT_ONCE)
        batch.append(_marker(span, offset_seconds))
        for frame in span.frames:
            batch.append(frame)
            new += bool(frame.t)
            if new >= most:
                yield batch
                batch, new, pairs = [], 0, 0
        pairs += new > 0 and any(frame.t for frame in span.frames)
        if pairs % wanted == 0 or len(batch) > 4 * most:
            yield batch
            batch, new, pairs = [], 0, 0
    yield batch


def _marker(span: Span, offset_seconds: Fraction) -> SourceMarker:
    frame, stretch = span.source, None
    start = offset_seconds + frame.time_seconds
    first, last = (round(float(time), 3) for time in (start, start + frame.duration_seconds))
    if frame.damage:
        stretch = DamagedStretch(start_seconds=first, end_seconds=last, cause=frame.damage)
    return SourceMarker(frame, span.event, first, stretch)


def _new_pictures(
    batch: list[SourceMarker | OutputFrame], interpolator: "Interpolator"
) -> Iterator[Picture]:
    new = (item for item in batch if isinstance(item, OutputFrame) and item.t)
    gaps = [_gap(list(frames)) for _, frames in groupby(new, lambda x: (x.left, x.right))]
    return (picture for gap in (interpolator.fill(gaps) if gaps else []) for picture in gap)


def _gap(frames: list[OutputFrame]) -> Gap:
    """The model's task for new frames that all lie between the same two source frames."""
    some, times = frames[0], [float(frame.t) for frame in frames]
    return Gap(some.left.picture, some.right.picture, times, some.before, some.after)
