"""One input, from its name to a finished output."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from vfi_cli.convert.destination import Destination, check_output, partial_name
from vfi_cli.convert.job import ConversionJob, plan_job
from vfi_cli.convert.pipeline import PipelineItem, RenderedFrame, RunReport, run_pipeline, tally
from vfi_cli.convert.publishing import publish
from vfi_cli.convert.segments.runner import Note, Runner, saved_frames
from vfi_cli.convert.segments.store import Store, work_folder, work_folder_of
from vfi_cli.errors import VfiError, VideoError, cause_of, is_closed_pipe
from vfi_cli.results import DamagedInput, FrameCounts, Result
from vfi_cli.video.input.clock import clock_text
from vfi_cli.video.input.probe import probe
from vfi_cli.video.output.encoder import Encoder
from vfi_cli.video.output.tags import job_key_of
from vfi_cli.video.output.writer import Writer
from vfi_cli.video.paths import STDIO

# Frames done, and frames expected if that is known.
type Progress = Callable[[int, int | None], object]


@dataclass
class Conversion:
    input: Path
    destination: Destination
    runner: Runner
    progress: Progress
    on_note: Note
    batch_inputs: Sequence[Path] = ()  # in a batch, an output that this job finished is skipped
    stills: Sequence[Path] = ()  # the clip's frames, if `input` is only the first of them

    def __post_init__(self) -> None:
        self._result = Result(self.input, self.destination.path)
        self._images: Sequence[Path] = ()

    def run(self) -> Result:
        started = time.monotonic()
        try:
            damage = self._run()
        except (OSError, VideoError) as error:
            if self.destination.path != STDIO or not is_closed_pipe(error):
                raise VfiError(self._explain(error)) from error
            damage = None  # the reader has all that it wants
        result = self._result
        result.seconds = time.monotonic() - started
        errors = [self._describe_stretches()] if result.damaged else []
        if damage:
            kept = f" What came before is in {result.output}." if result.output != STDIO else ""
            errors.append(damage + kept)
        if errors:
            result.status, result.error = "partial" if damage else "damaged", " ".join(errors)
            raise DamagedInput(result)
        return result

    def _run(self) -> str | None:
        """Returns where the input breaks off, if it does."""
        output, overwrite = self.destination.path, self.runner.options.overwrite
        finished_key = job_key_of(output) if output.is_file() else None
        # A run that was killed just after naming its output has left its segments too.
        if not (self.batch_inputs or (work_folder_of(output) / str(finished_key)).is_dir()):
            finished_key = None
        if not self.destination.new_folder:
            self._check_output(overwrite or finished_key is not None)
        inode = self._inode()
        job = plan_job(self.input, self.destination, self.runner.options, self.stills)
        self._images = job.source.images
        self._result.fps, self._result.codec = job.target.output_rate, job.encoding.codec
        if self.destination.new_folder:
            output.parent.mkdir(parents=True, exist_ok=True)
        with nullcontext() if output == STDIO else work_folder(output) as work:
            if work and finished_key == job.key and not job.source.pipe and _is_whole(output, job):
                Store(work, job.key).remove()
                self._result.status, self._result.reason = "skipped", "it is already converted"
                return None
            self._check_output(overwrite)
            self._note(*job.notes)
            if job.source.damage:
                self._note(f"{job.source.describe(job.source.damage)} Converting up to there.")
            if work is None:
                damage = self._stream(job, STDIO)
                job.source.check_unchanged()
                return damage
            store = Store(work, job.key)
            for other in store.others():
                self._note(f"An unfinished job with other settings or input is kept in {other}.")
            scratch = work / f"output{'' if self.destination.images else output.suffix}"
            live = job.source.pipe or not job.container.resumable
            damage = self._stream(job, scratch) if live else self._in_segments(job, work, scratch)
            if self._inode() != inode:  # a copy can have the old file's size and time
                store.remove()
                raise job.source.changed_error()
            job.source.check_unchanged()
            if not self._result.frames:
                store.remove()
                raise VfiError(damage or f"No frame of {job.source.name} lies in that range.")
            if damage:
                images = self.destination.images
                self._result.output = partial_name(output, images, self.input, job.key)
            else:
                self._check_output(overwrite)
            publish(scratch, self._result.output or output)
            store.remove()
            return damage

    def _inode(self) -> int | None:
        return self.input.stat().st_ino if self.input.is_file() else None

    def _describe_stretches(self) -> str:
        first, *others = self._result.damaged
        start, end = clock_text(first["start_seconds"]), clock_text(first["end_seconds"])
        more = f", and in {len(others)} more places that --json lists" if others else ""
        return (
            f"{self.input} is damaged at {start} to {end} ({first['cause']}){more}. "
            f"{self._result.output} has no new frames there."
        )

    def _stream(self, job: ConversionJob, path: Path) -> str | None:
        """Straight into the output, with nothing saved on the way."""
        if self.runner.options.cluster or (self.runner.options.workers or 1) > 1:
            kind = "pipe" if job.container.resumable else job.container.name
            self._note(f"A {kind} is converted in one process, without workers.")
        report, encoder = RunReport(), Encoder(job.encoding)
        with self._writer(job, path) as writer, self.runner.interpolator(self._note) as load:
            sink = _Stream(encoder, writer, self._result)

            def on_frame() -> None:
                self.progress(self._result.frames, job.expected_frames)

            try:
                run_pipeline(job, load, sink, report, on_frame)
            finally:
                self._result.device = report.device
            writer.write(encoder.flush())
            return self._finish(writer, report.notes, report.damage)

    def _in_segments(self, job: ConversionJob, work: Path, scratch: Path) -> str | None:
        with self._writer(job, work / "trial") as trial:
            trial.try_tracks()  # whatever the output cannot hold is found now, and not hours later
        store = Store(work, job.key)
        store.folder.mkdir(exist_ok=True)
        store.drop_damaged()
        self._result.resumed_frames = saved = saved_frames(store)
        if saved:
            self._note(f"Resuming: {saved} of {job.expected_frames} frames are already done.")
        self.progress(saved, job.expected_frames)
        segments = self.runner.complete(
            job, store, lambda done: self.progress(done, job.expected_frames), self._note
        )
        with self._writer(job, scratch) as writer:
            for segment in segments:
                writer.write(store.packets(segment))
                self._result.add(segment.counts)
            devices = sorted({segment.device for segment in segments})
            self._result.device = ", ".join(devices)
            notes = [note for segment in segments for note in segment.notes]
            return self._finish(writer, notes, segments[-1].damage)

    def _writer(self, job: ConversionJob, path: Path) -> Writer:
        time_map = job.target.time_map
        return Writer(path, job.container, job.encoding, job.source, time_map, job.key, self._note)

    def _finish(self, writer: Writer, notes: list[str], damage: str | None) -> str | None:
        self._note(*notes)
        writer.finish(cut_short=damage is not None)
        self.progress(self._result.frames, self._result.frames)
        return damage

    def _check_output(self, overwrite: bool) -> None:
        inputs = [self.input, *self.stills, *self._images, *self.batch_inputs]
        check_output(self.destination.path, inputs, overwrite, self.destination.images)

    def _note(self, *notes: str) -> None:
        for note in notes:
            if note not in self._result.notes:
                self._result.notes.append(note)
                self.on_note(note)

    def _explain(self, error: OSError | VideoError) -> str:
        output = self.destination.path
        name = "standard output" if output == STDIO else output
        saved = output != STDIO and any(work_folder_of(output).glob("*/*.segment"))
        way_out = " Run the same command again to carry on." if saved else ""
        return f"Cannot convert {self.input} to {name}: {cause_of(error)}.{way_out}"


def _is_whole(output: Path, job: ConversionJob) -> bool:
    """Whether a file that has the job's tag has not been cut or damaged since."""
    try:
        made = probe(output)
    except VfiError:
        return False
    # Up to the last source frame, which may be shown for less than its time.
    wanted = job.target.time_map.to_output((job.source.duration_seconds or 0) - 1 / job.source.rate)
    is_short = (made.duration_seconds or 0) < wanted - 1 / made.rate
    return not (made.damage or made.faults.causes or is_short)


@dataclass
class _Stream:
    encoder: Encoder
    writer: Writer
    counts: FrameCounts

    def write(self, item: PipelineItem) -> None:
        if isinstance(item, RenderedFrame):
            self.writer.write(self.encoder.encode(item))
        tally(self.counts, item)
