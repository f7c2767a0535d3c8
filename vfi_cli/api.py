"""What `vfi upsample` does, for Python programs: to files, and to frames in memory."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from vfi_cli.convert.arrays import ArrayClip
from vfi_cli.convert.batch import run_batch
from vfi_cli.convert.destination import destination_of
from vfi_cli.convert.memory import MemoryClip
from vfi_cli.convert.options import Options
from vfi_cli.convert.run import Conversion, Progress
from vfi_cli.convert.segments.runner import Note, Runner
from vfi_cli.convert.threads import few_opencv_threads
from vfi_cli.convert.values import Number
from vfi_cli.errors import VfiError
from vfi_cli.frame import Picture
from vfi_cli.results import Result
from vfi_cli.video.input.clock import DEFAULT_RATE
from vfi_cli.video.paths import is_still

type Name = str | os.PathLike[str]
_log_note = logging.getLogger("vfi_cli").warning


def _ignore(*_: object) -> None:
    pass


def upsample(
    input: Name | Sequence[Name],
    output: Name | None = None,
    *,
    progress: Progress | None = None,
    note: Note | None = None,
    **options: Any,
) -> Result:
    """Convert a video, a folder of images or a list of stills, with the command's `options`.

    `progress(done, total)` is called with counts of frames, and `note(text)` with each thing that
    the output changes or lacks; by default that is logged. Raises VfiError.
    """
    paths = [Path(input)] if isinstance(input, str | os.PathLike) else list(map(Path, input))
    stills = paths if len(paths) > 1 else []
    if not paths or not all(map(is_still, stills)):
        raise VfiError("A list must name still images. For several videos, call upsample_many.")
    with closing(Runner(Options.parse(**options))) as runner:
        destination = destination_of(paths[0], output, runner.options)
        progress, note = progress or _ignore, note or _log_note
        return Conversion(paths[0], destination, runner, progress, note, stills=stills).run()


def interpolate[Frames](
    frames: Frames,
    factor: Number | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Frames:
    """A whole clip at `factor` times its rate (by default 2), in the form that it came in.

    That is a list of PIL images, arrays or tensors, or an (N, H, W, 3) array or tensor, in uint8 or
    floats in [0, 1]. N frames give (N - 1) x factor + 1, or N x factor with `loop=True`. `options`
    are those of `upsample` for timing and the model. Raises VfiError.
    """
    parsed = Options.parse_for_frames(factor=factor, **options)
    if parsed.fps and not parsed.input_fps:
        raise VfiError("fps needs input_fps, since frames in memory have no rate.")
    given, rate = ArrayClip(frames), parsed.input_fps or DEFAULT_RATE
    clip = MemoryClip(given.picture, len(given), rate, parsed, holds_last=bool(parsed.loop))

    def counted() -> Iterator[Picture | int]:
        for made in clip.frames():
            yield made.source_number if made.picture is made.source_picture else made.picture
            (progress or _ignore)(made.number + 1, clip.frame_count)

    with few_opencv_threads():
        result = given.gathered(counted(), clip.frame_count)
    for note in clip.interpolator.notes:
        _log_note(note)
    return result


def upsample_many(
    inputs: Iterable[Name],
    folder: Name | None = None,
    *,
    progress: Progress | None = None,
    note: Note | None = None,
    starting: Callable[[Path, int, int], object] | None = None,
    **options: Any,
) -> Iterator[Result]:
    """Convert videos, or folders of them, with one model, and yield a result for each.

    A bad input fails alone. `starting(input, number, count)` is called before each.
    """
    with closing(Runner(Options.parse(**options))) as runner:
        parent = None if folder is None else Path(folder)
        callbacks = progress or _ignore, note or _log_note, starting or _ignore
        yield from run_batch(map(Path, inputs), parent, runner, *callbacks)
