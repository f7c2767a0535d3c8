"""Cuts, flashes and repeated frames, each decided from the frames around it alone.

Step `i` is the passage from frame `i - 1` to frame `i`. A drawing is a frame that is not a repeat.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import wraps
from typing import Any, Generic, Literal, TypeVar

from vfi_cli import likeness
from vfi_cli.window import CONTEXT_FRAMES, Frame, Window

Event = Literal["cut", "flash", "repeat"]
Answer = TypeVar("Answer")

LONGEST_HOLD_FRAMES = 6
LONGEST_HOLD_SECONDS = Fraction(7, 40)  # fours at 24 frames a second; threes pass at any rate
LONGEST_FLASH_FRAMES = 3
PAUSE_SECONDS = Fraction(1, 2)


def _remembered(method: Callable[[Any, int], Answer]) -> Callable[[Any, int], Answer]:
    """Work a method out once for each index, while that index is within the window."""

    @wraps(method)
    def remembering(self: "Scenes", index: int) -> Answer:
        answers = self.answers.setdefault(index, {})
        if method not in answers:
            answers[method] = method(self, index)
        return answers[method]

    return remembering


class Scenes(Generic[Frame]):
    def __init__(self, window: Window[Frame], find_repeats: bool = True) -> None:
        self.window = window
        self.find_repeats = find_repeats
        self.answers: dict[int, dict[object, Any]] = {}

    def advance(self, index: int) -> None:
        """Let go of what the frames after `index` do not need."""
        self.window.release(index + 1 - LONGEST_HOLD_FRAMES)
        self.answers.pop(index - CONTEXT_FRAMES, None)

    def event(self, index: int) -> Event | None:
        """What happens at a frame. The end of a flash is no event."""
        if self.is_repeat(index):
            return "repeat"
        if not self._is_cut(index):
            return None
        lengths = range(1, LONGEST_FLASH_FRAMES + 1)
        if any(self._is_flash(index - length, index) for length in lengths):
            return None
        return "flash" if any(self._is_flash(index, index + n) for n in lengths) else "cut"

    def is_repeat(self, index: int) -> bool:
        return self.drawing(index) != index

    @_remembered
    def drawing(self, index: int) -> int:
        """The frame that this one repeats, or else itself."""
        starts = range(max(0, index + 1 - LONGEST_HOLD_FRAMES), index)
        return next((start for start in starts if start + self.hold(start) > index), index)

    def previous_drawing(self, drawing: int) -> int | None:
        """The drawing that this one moves from, if any."""
        return self.drawing(drawing - 1) if self._flows(drawing) else None

    def next_drawing(self, drawing: int) -> int | None:
        """The drawing that this one moves to, if any."""
        after = drawing + self.hold(drawing)
        return after if self._flows(after) else None

    @_remembered
    def hold(self, index: int) -> int:
        """How many frames show this one: itself and its repeats."""
        window = self.window
        if not self.find_repeats or (index > 0 and not self._change(index).is_motion):
            return 1
        for after in range(index + 2, index + LONGEST_HOLD_FRAMES + 1):
            if not window.has(after) or not self._change(after - 1).may_be_copy:
                break
            seconds = window.time(after) - window.time(index)
            if seconds > (PAUSE_SECONDS if after - index <= 3 else LONGEST_HOLD_SECONDS):
                break
            moves = [self._change(step) for step in (index, after) if step > 0]
            copies = [self._change(step) for step in range(index + 1, after)]
            if likeness.are_copies(copies, moves):
                return after - index if self._flows(after) else 1
        return 1

    def _flows(self, step: int) -> bool:
        """Whether frames may be made within a step."""
        return self._has_step(step) and not self._is_pause(step) and not self._is_cut(step)

    def _has_step(self, step: int) -> bool:
        return step > 0 and self.window.has(step)

    def _seconds(self, step: int) -> Fraction:
        return self.window.time(step) - self.window.time(step - 1)

    def _is_pause(self, step: int) -> bool:
        """Whether the recording stood still, as against running at a low rate throughout."""
        seconds = self._seconds(step)
        return seconds > PAUSE_SECONDS and any(
            seconds > 4 * self._seconds(other)
            for other in (step - 1, step + 1)
            if self._has_step(other)
        )

    @_remembered
    def _is_cut(self, step: int) -> bool:
        if not self._has_step(step) or not self._change(step).may_be_cut:
            return False
        return self._mismatch(step) > 0.6

    def _is_flash(self, start: int, stop: int) -> bool:
        """Whether the shot that is cut off at `start` carries on at `stop`."""
        if not (self._is_cut(start) and self._is_cut(stop)):
            return False
        return likeness.mismatch(*map(self.window.thumbnail, (start - 1, stop))) < 0.6

    @_remembered
    def _change(self, step: int) -> likeness.Change:
        return likeness.change(self.window.thumbnail(step - 1), self.window.thumbnail(step))

    @_remembered
    def _mismatch(self, step: int) -> float:
        return likeness.mismatch(self.window.thumbnail(step - 1), self.window.thumbnail(step))
