"""The map between source time and output time. Pictures, sound and subtitles all follow it."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate, pairwise
from operator import itemgetter

type Speeds = Sequence[tuple[Fraction, Fraction]]  # rising source times, and the speed at each
_RAMP_PIECES = 128
_NANOSECONDS = 10**9


@dataclass(frozen=True)
class TimeMap:
    """Exact and piecewise linear, in seconds. A speed is source seconds for each output second."""

    first_speed: Fraction = Fraction(1)  # before the knots
    last_speed: Fraction = Fraction(1)  # after them
    knots: tuple[tuple[Fraction, Fraction], ...] = ((Fraction(0), Fraction(0)),)  # source, output

    @classmethod
    def constant(cls, speed: Fraction) -> "TimeMap":
        return cls(speed, speed)

    @classmethod
    def eased(cls, speeds: Speeds, source_rate: Fraction, output_rate: Fraction) -> "TimeMap":
        """Smoothstep from each speed to the next, and constant outside them.

        A ramp into a constant speed is fitted to put the next source frame on an output frame.
        Otherwise, back at normal speed, every frame to the end would have to be made anew.
        """
        if len({speed for _, speed in speeds}) == 1:
            return cls.constant(speeds[0][1])
        ramps = [_ramp(*ends) for ends in pairwise(speeds)]
        ideal = cls._joined(speeds, ramps)
        drift = Fraction(0)  # from `ideal`; it stays within a frame however many ramps there are
        for place, ((_, before), (time, speed)) in enumerate(pairwise(speeds)):
            settles = speeds[min(place + 2, len(speeds) - 1)][1] == speed != before
            if settles and speeds[place][0] >= 0:
                wait = (math.ceil(time * source_rate) / source_rate - time) / speed
                frames = (ideal.to_output(time) + wait) * output_rate
                change = (round(frames) - frames) / output_rate - drift
                if change < -sum(seconds for _, seconds in ramps[place]) / 3:
                    change %= 1 / output_rate
                ramps[place], drift = _lengthened(ramps[place], change), drift + change
        return cls._joined(speeds, ramps)

    @classmethod
    def _joined(cls, speeds: Speeds, ramps: list[list[tuple[Fraction, Fraction]]]) -> "TimeMap":
        pieces = [(speeds[0][0], Fraction(0)), *(piece for ramp in ramps for piece in ramp)]
        sources, outputs = map(accumulate, zip(*pieces, strict=True))
        knots = tuple(zip(sources, outputs, strict=True))
        return cls(speeds[0][1], speeds[-1][1], knots).counted_from(Fraction(0))

    @property
    def is_identity(self) -> bool:
        return len(self.knots) == 1 and self.first_speed == 1

    @property
    def top_speed(self) -> Fraction:
        inner = ((s1 - s0) / (o1 - o0) for (s0, o0), (s1, o1) in pairwise(self.knots))
        return max(self.first_speed, self.last_speed, *inner)

    def to_output(self, source_seconds: Fraction) -> Fraction:
        (source, output), speed = self._piece(source_seconds, side=0)
        return output + (source_seconds - source) / speed

    def to_source(self, output_seconds: Fraction) -> Fraction:
        (source, output), speed = self._piece(output_seconds, side=1)
        return source + (output_seconds - output) * speed

    def counted_from(self, source_seconds: Fraction) -> "TimeMap":
        """The same map, with both clocks at 0 at that instant."""
        zero = self.to_output(source_seconds)
        knots = tuple((source - source_seconds, output - zero) for source, output in self.knots)
        return replace(self, knots=knots)

    def _piece(self, seconds: Fraction, side: int) -> tuple[tuple[Fraction, Fraction], Fraction]:
        """A knot of the piece that holds a time, and the piece's speed."""
        place = bisect_right(self.knots, seconds, key=itemgetter(side))
        if place == 0:
            return self.knots[0], self.first_speed
        if place == len(self.knots):
            return self.knots[-1], self.last_speed
        (s0, o0), (s1, o1) = self.knots[place - 1 : place + 1]
        return (s0, o0), (s1 - s0) / (o1 - o0)


NORMAL_SPEED = TimeMap()


def _ramp(
    first: tuple[Fraction, Fraction], last: tuple[Fraction, Fraction]
) -> list[tuple[Fraction, Fraction]]:
    """Short pieces of constant speed, each as its seconds of source and of output."""
    (start, before), (end, after) = first, last
    if before == after:
        return [(end - start, (end - start) / before)]
    seconds = (end - start) / _RAMP_PIECES
    middles = (Fraction(2 * piece + 1, 2 * _RAMP_PIECES) for piece in range(_RAMP_PIECES))
    eased = (before + (after - before) * u * u * (3 - 2 * u) for u in middles)
    # Rounded, or the sums' denominators would grow with every piece.
    return [(seconds, Fraction(math.ceil(seconds / x * _NANOSECONDS), _NANOSECONDS)) for x in eased]


def _lengthened(
    pieces: list[tuple[Fraction, Fraction]], seconds: Fraction
) -> list[tuple[Fraction, Fraction]]:
    """Mostly in the middle of its output, so that the speed at each end stays."""
    total = sum(output for _, output in pieces)
    # Output time u in [0, 1] of the ramp moves by smoothstep(u) of the change.
    places = (time / total for time in accumulate((x for _, x in pieces), initial=Fraction(0)))
    moves = pairwise(seconds * u * u * (3 - 2 * u) for u in places)
    return [
        (source, output + end - start)
        for (source, output), (start, end) in zip(pieces, moves, strict=True)
    ]
