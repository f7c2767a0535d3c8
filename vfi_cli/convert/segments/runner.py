"""Get a job's missing segments made, in this process or by workers."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, count
from typing import TYPE_CHECKING

from vfi_cli.convert.job import ConversionJob
from vfi_cli.convert.options import Options
from vfi_cli.convert.segments.plan import Chunk, chunks, coverage
from vfi_cli.convert.segments.saving import convert_chunk
from vfi_cli.convert.segments.store import Segment, Store
from vfi_cli.convert.segments.workers import Pool, cluster_pool, local_pool
from vfi_cli.errors import VfiError, setup_errors

if TYPE_CHECKING:
    from vfi_cli.engine.interpolator import Interpolator

type Note = Callable[[str], object]
_POLL_SECONDS = 0.5


class Runner:
    """Holds the model, or the workers, from when they are first needed until it is closed."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._interpolator: Interpolator | None = None
        self._pool: Pool | None = None
        self._resources = ExitStack()

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def interpolator(self, note: Note) -> Iterator[Callable[[], "Interpolator"]]:
        """A way to get the model. Its notes are told when it is loaded, and after its work."""

        def load() -> "Interpolator":
            self._interpolator = self._interpolator or self.options.model.load()
            for text in self._interpolator.notes:
                note(text)
            return self._interpolator

        yield load
        load()

    def complete(
        self, job: ConversionJob, store: Store, on_frames: Callable[[int], object], note: Note
    ) -> list[Segment]:
        """The job's segments in order. `on_frames` is told how many frames are done."""
        while gaps := coverage(store.segments())[1]:
            self._pool = self._pool or self._start_pool(note)
            if self._pool:
                _distribute(self._pool, job, store, gaps, on_frames, note)
                continue
            done = count(saved_frames(store) + 1)
            with self.interpolator(note) as load:
                convert_chunk(job, store, gaps[0], load, lambda: on_frames(next(done)))  # noqa: B023
        return coverage(store.segments())[0]

    @setup_errors()
    def _start_pool(self, note: Note) -> Pool | None:
        if self.options.cluster:
            return self._resources.enter_context(cluster_pool(self.options.cluster, note))
        devices = self.options.model.devices(self.options.workers)
        return self._resources.enter_context(local_pool(devices)) if len(devices) > 1 else None


def _distribute(
    pool: Pool,
    job: ConversionJob,
    store: Store,
    gaps: list[Chunk],
    on_frames: Callable[[int], object],
    note: Note,
) -> None:
    source = job.source
    images = tuple(image.absolute() for image in source.images)
    portable = replace(job, source=replace(source, path=source.path.absolute(), images=images))
    pieces = chunks(gaps, source.frame_seconds, pool.size)
    running = {pool.submit(portable, store.folder.parent, chunk) for chunk in pieces}
    try:
        # Damage ends the job early, and then later chunks are not needed.
        while running and coverage(store.segments())[1]:
            finished, running = wait(running, _POLL_SECONDS, FIRST_EXCEPTION)
            for text in chain.from_iterable(future.result() for future in finished):
                note(text)
            on_frames(saved_frames(store))
    except (VfiError, OSError):
        raise
    except Exception as error:
        raise VfiError(f"A worker failed: {type(error).__name__}: {error}") from error
    finally:
        for future in running:
            future.cancel()


def saved_frames(store: Store) -> int:
    return sum(segment.counts.frames for segment in coverage(store.segments())[0])
