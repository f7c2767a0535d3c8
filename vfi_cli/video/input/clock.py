"""From timestamps, which may be rounded, missing or reset, to exact times."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import av
import numpy as np

from vfi_cli.video.properties import exact

type Discontinuities = Sequence[tuple[int, Fraction]]  # from this byte on, add so many seconds
DEFAULT_RATE = Fraction(24)
_FILM, _NTSC = Fraction(24000, 1001), Fraction(30000, 1001)
_STANDARD_RATES = (
    *map(Fraction, (24, 25, 30, 48, 50, 60, 100, 120, 240)),
    *(_FILM, _NTSC, 2 * _NTSC, 4 * _NTSC),
)
_PULLDOWN_SECONDS = Fraction(1, 100)  # 3:2 pulldown flags put film frames up to 8.3 ms off time


@dataclass(frozen=True)
class Clock:
    """Seconds since the first frame."""

    timestamp: Literal["pts", "dts"] | None  # the field of a frame to trust; None: count the frames
    time_base: Fraction
    zero: int  # the first frame's timestamp
    rate: Fraction  # the usual rate, where it varies
    rounding_seconds: Fraction = Fraction(0)  # a time this near a multiple of 1 / rate means it
    constant: bool = False

    def seconds(self, timestamp: int) -> Fraction:
        return self.snapped((timestamp - self.zero) * self.time_base)

    def snapped(self, seconds: Fraction) -> Fraction:
        nearest = round(seconds * self.rate) / self.rate
        return nearest if abs(nearest - seconds) <= self.rounding_seconds else seconds

    def timestamp_at(self, seconds: Fraction) -> int:
        return self.zero + round(seconds / self.time_base)

    @classmethod
    def counting(cls, rate: Fraction) -> "Clock":
        return cls(None, 1 / rate, 0, rate, constant=True)


def nearest_ntsc(rate: Fraction) -> Fraction:
    return Fraction(1000 * round(rate * Fraction(1001, 1000)), 1001)


def standard_rate(rate: Fraction, tolerance: float = 2e-5) -> Fraction:
    """The whole or NTSC rate that `rate` stands for, as 7001/146 does for 48000/1001."""
    nearest = min(Fraction(round(rate)), nearest_ntsc(rate), key=lambda one: abs(one - rate))
    return nearest if abs(nearest - rate) <= rate * Fraction(tolerance) else rate


def nearest_standard_rate(rate: Fraction, is_even: bool) -> Fraction:
    """The rate that an editor would give a clip. An even whole or NTSC rate stays as it is."""
    if is_even and (rate.denominator == 1 or rate == nearest_ntsc(rate)):
        return rate
    nearest = min(_STANDARD_RATES, key=lambda one: max(one / rate, rate / one))
    return nearest if abs(nearest / rate - 1) < Fraction(1, 8) else Fraction(max(round(rate), 1))


def declared_rates(video: av.VideoStream) -> list[Fraction]:
    rates = (video.guessed_rate, video.codec_context.framerate, video.average_rate)
    return [standard_rate(exact(rate)) for rate in rates if rate] or [DEFAULT_RATE]


def rounding_of(time_base: Fraction) -> Fraction:
    """A millisecond at least, since files of any kind may have been Matroska before."""
    return time_base if Fraction(1, 1000) < time_base < Fraction(1, 500) else Fraction(1, 1000)


def fit(
    timestamp: Literal["pts", "dts"],
    time_base: Fraction,
    timestamps: np.ndarray,
    last_ticks: int,
    declared: Sequence[Fraction],
) -> Clock:
    """The clock that explains rising `timestamps`, the last lasting `last_ticks` (0: unknown)."""
    zero, gaps = int(timestamps[0]), np.diff(timestamps)
    if not len(gaps):
        rate = 1 / (last_ticks * time_base) if last_ticks else declared[0]
        rate = declared[0] if abs(1 / rate - 1 / declared[0]) <= rounding_of(time_base) else rate
        return Clock(timestamp, time_base, zero, rate, constant=True)
    median = np.sort(gaps)[(len(gaps) - 1) // 2]
    usual = gaps[abs(gaps - median) <= max(median / 8, rounding_of(time_base) / time_base)]
    measured = len(usual) / (int(usual.sum()) * time_base)
    rates = [*declared, standard_rate(measured, 0.01), measured.limit_denominator(10_000)]
    rates.sort(key=lambda rate: rate.denominator not in (1, 1001))
    guesses = [(rate, rounding_of(time_base)) for rate in rates if abs(rate / measured - 1) < 0.05]
    if _NTSC in declared or 2 * _NTSC in declared:
        guesses.append((_FILM, _PULLDOWN_SECONDS))
    for rate, rounding in guesses:
        frames = (timestamps - zero) * float(time_base * rate)
        steps = np.diff(frames.round())
        on_grid = abs(frames - frames.round()).max() <= float(rounding * rate) + 1e-6
        if on_grid and steps.min() >= 1 and (rounding < _PULLDOWN_SECONDS or steps.max() == 1):
            constant = steps.max() == 1 and last_ticks * time_base * rate < 1.5
            return Clock(timestamp, time_base, zero, rate, rounding, bool(constant))
    rate = standard_rate(measured, 0.01).limit_denominator(10_000)
    return Clock(timestamp, time_base, zero, rate)


def continuous(
    packets: Iterable[av.Packet], discontinuities: Discontinuities
) -> Iterator[av.Packet]:
    """Shift timestamps so that recordings joined end to end run on from each other."""
    positions = [position for position, _ in discontinuities]
    offsets: dict[int, Fraction] = {}
    for packet in packets:
        # A packet has no position when it shares its container packet with the one before it.
        if packet.pos is not None and (passed := bisect_right(positions, packet.pos)):
            offsets[packet.stream_index] = discontinuities[passed - 1][1]
        if packet.size and packet.stream_index in offsets:
            shift(packet, round(offsets[packet.stream_index] / packet.time_base))
        yield packet


def shift(packet: av.Packet, ticks: int) -> None:
    packet.pts = None if packet.pts is None else packet.pts + ticks
    packet.dts = None if packet.dts is None else packet.dts + ticks


def clock_text(seconds: Fraction | float) -> str:
    minutes, milliseconds = divmod(round(max(seconds, 0) * 1000), 60_000)
    return f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
