"""What each frame is, and which frames it moves between.

Step `i` is the passage from frame `i - 1` to frame `i`. A unique frame is one that is no repeat.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import wraps
from typing import Any, Literal

from vfi_cli.timeline import cuts, repeats
from vfi_cli.timeline.repeats import LONGEST_HOLD_FRAMES
from vfi_cli.timeline.window import CONTEXT_FRAMES, Window

type Event = Literal["cut", "flash", "repeat"]

LONGEST_FLASH_FRAMES = 3
PAUSE_SECONDS = Fraction(1, 2)


def _memoised[Answer](method: Callable[[Any, int], Answer]) -> Callable[[Any, int], Answer]:
    """Work a method out once for each index, while that index is within the window."""

    @wraps(method)
    def memoised(self: "SceneAnalysis", index: int) -> Answer:
        answers = self.answers.setdefault(index, {})
        if method not in answers:
            answers[method] = method(self, index)
        return answers[method]

    return memoised


class SceneAnalysis:
    """Cuts, flashes and repeats by frame number. Each is decided once, from nearby frames."""

    def __init__(self, window: Window, find_repeats: bool = True) -> None:
        self.window = window
        self.find_repeats = find_repeats
        self.answers: dict[int, dict[object, Any]] = {}

    def advance(self, index: int, judged: bool) -> None:
        """Let go of what the frames after `index` do not need: more, once it has been judged."""
        # Two unique frames are kept: one may start a pair, and the other lead into it.
        if judged:
            self.window.release(self.unique(max(self.unique(index) - 1, 0)))
        else:
            self.window.release(index + 1 - 2 * LONGEST_HOLD_FRAMES)
        self.answers.pop(index - CONTEXT_FRAMES, None)

    def event(self, index: int) -> Event | None:
        """What happens at a frame. The end of a flash is no event."""
        if self.is_repeat(index):
            return "repeat"
        marks = self.window.marks(index)
        if marks.follows_seam or not self._is_cut(index):
            return None
        if marks.is_cut:
            return "cut"
        lengths = range(1, LONGEST_FLASH_FRAMES + 1)
        if any(self._is_flash(index - length, index) for length in lengths):
            return None
        return "flash" if any(self._is_flash(index, index + n) for n in lengths) else "cut"

    def is_repeat(self, index: int) -> bool:
        return self.unique(index) != index

    @_memoised
    def unique(self, index: int) -> int:
        """The frame that this one repeats, or else itself."""
        starts = range(max(0, index + 1 - LONGEST_HOLD_FRAMES), index)
        return next((start for start in starts if start + self.hold(start) > index), index)

    def previous_unique(self, unique: int) -> int | None:
        """The unique frame that this one moves from, if any."""
        return self.unique(unique - 1) if self._can_interpolate(unique) else None

    def next_unique(self, unique: int) -> int | None:
        """The unique frame that this one moves to, if any."""
        after = unique + self.hold(unique)
        return after if self._can_interpolate(after) else None

    @_memoised
    def hold(self, index: int) -> int:
        """How many frames show this one: itself and its repeats."""
        if not self.find_repeats or (hold := self._likely_hold(index)) is None:
            return 1
        if not (hold.is_sure and self._can_interpolate(index)):
            others = range(index - LONGEST_HOLD_FRAMES, index + LONGEST_HOLD_FRAMES + 1)
            nearby = [self._likely_hold(other) for other in others if other != index]
            if not repeats.in_cadence(hold, [other for other in nearby if other]):
                return 1
        if any(map(self.window.is_damaged, range(index, index + hold.frames))):
            return 1
        if any(self.window.marks(copy).is_cut for copy in range(index + 1, index + hold.frames)):
            return 1
        return hold.frames if self._can_interpolate(index + hold.frames) else 1

    @_memoised
    def _likely_hold(self, index: int) -> repeats.Hold | None:
        if not self.window.has(index):
            return None
        return repeats.likely_hold(self.window, index) or repeats.freeze(self.window, index)

    def _can_interpolate(self, step: int) -> bool:
        """Whether frames may be made within a step."""
        return self._has_step(step) and not self.is_pause(step) and not self._is_cut(step)

    def _has_step(self, step: int) -> bool:
        """Whether there is a sound frame on each side."""
        window = self.window
        return step > 0 and window.has(step) and not any(map(window.is_damaged, (step - 1, step)))

    def _seconds(self, step: int) -> Fraction:
        return self.window.start_times(step)[0] - self.window.start_times(step - 1)[-1]

    def is_pause(self, step: int) -> bool:
        """Whether the recording stood still, as against running at a low rate throughout."""
        seconds = self._seconds(step)
        return seconds > PAUSE_SECONDS and any(
            seconds > 4 * self._seconds(other)
            for other in (step - 1, step + 1)
            if self._has_step(other)
        )

    @_memoised
    def _is_cut(self, step: int) -> bool:
        if not self._has_step(step):
            return False
        window, marks = self.window, self.window.marks(step)
        if marks.is_cut is not None:
            return marks.is_cut
        if marks.follows_seam and cuts.jumps_back(window, step):
            return True
        # Across replaced frames things move further than in the steps around, which is no sign.
        bridges = window.start_times(step - 1)[-1] > window.time(step - 1)
        if bridges and window.similarity(step - 1, step).matches_within(cuts.UNRELATED):
            return False
        return cuts.is_cut(window, step, is_long=self._seconds(step) >= PAUSE_SECONDS)

    def _is_flash(self, start: int, stop: int) -> bool:
        """Whether the shot that is cut off at `start` carries on at `stop`."""
        if not (self._is_cut(start) and self._is_cut(stop)):
            return False
        return self.window.similarity(start - 1, stop).mismatch < cuts.UNRELATED
