"""Runs of near-copies between moving frames."""

from fractions import Fraction
from typing import NamedTuple

from vfi_cli.scenes.window import Window

LONGEST_HOLD_FRAMES = 6
LONGEST_HOLD_SECONDS = Fraction(7, 40)  # fours at 24 frames a second
LONGEST_THREES_SECONDS = Fraction(1, 2)  # twos and threes pass at lower rates too
LEAST_MOVE_LEVELS = 5
MOST_NOISE_LEVELS = 24  # more than this is no copy, however large the moves around it
CLEAR_LEVELS, CLEAR_SHARE = 2, 0.2  # how much of a move must be more than slow movement

# How much the copies may change, as a share of the smaller of the moves on each side. Real motion
# can stop for one frame, so a lone hold needs better evidence than one in a cadence.
ALONE_SHARE = 0.15
LEADING_SHARE = 0.25
FOLLOWING_SHARE = 0.4


class Hold(NamedTuple):
    """A frame and its likely copies."""

    frames: int
    noise: float  # the copies' largest change
    share: float
    moves_clearly: bool

    def is_sure(self, share: float) -> bool:
        return self.moves_clearly and self.share < share


def likely_hold(window: Window, index: int) -> Hold | None:
    """The hold that starts at a frame, judged by itself."""
    entry = [window.likeness(index - 1, index)] if index > 0 else []
    found, noise = None, 0.0
    for after in range(index + 2, index + LONGEST_HOLD_FRAMES + 1):
        if not window.has(after):
            break
        noise = max(noise, window.likeness(after - 2, after - 1).peak)
        longest = LONGEST_THREES_SECONDS if after - index <= 3 else LONGEST_HOLD_SECONDS
        if window.time(after) - window.time(index) > longest:
            break
        needed = max(LEAST_MOVE_LEVELS, noise / FOLLOWING_SHARE)
        if noise > MOST_NOISE_LEVELS or any(move.peak < needed for move in entry):
            break
        moves = [*entry, window.likeness(after - 1, after)]
        least = min(move.peak for move in moves)
        if least >= needed:
            clear = [
                move.clear_change >= max(CLEAR_LEVELS, CLEAR_SHARE * move.peak) for move in moves
            ]
            found = Hold(after - index, noise, noise / least, all(clear))
            if clear[-1]:
                break
    return found


def in_cadence(hold: Hold, nearby: list[Hold]) -> bool:
    """Whether the holds nearby bear out one that is not sure by itself."""
    if not nearby or not any(other.is_sure(LEADING_SHARE) for other in [hold, *nearby]):
        return False
    # Copies change as much as other copies do. Motion that merely slows down changes more.
    return hold.share < ALONE_SHARE or hold.noise <= 2 * max(x.noise for x in nearby) + 2
