"""Options' values, from text or Python to exact numbers. `option` names them in errors."""

import os
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

from vfi_cli.errors import HIGHEST_FACTOR, HIGHEST_RATE, LOWEST_RATE, MOST_SPEEDS, VfiError
from vfi_cli.video.input.clock import nearest_ntsc
from vfi_cli.video.input.fields import CHOICES as FIELD_CHOICES

type Number = int | float | str | Fraction
_NUMBER = r"(\d{1,20}(\.\d{0,20})?|\.\d{1,20})"
_LARGEST_LIST_BYTES = 10**7


def parse_factor(option: str, value: Number) -> Fraction:
    factor = _number(option, str(value).lower().removesuffix("x"), "4 or 2.5")
    check_range(option, factor, 1, HIGHEST_FACTOR)
    return factor


def parse_rate(option: str, value: Number) -> Fraction:
    """59.94, 23.976 and 23.98 mean the NTSC rates that they are rounded from."""
    text = str(value).strip()
    rate = _number(option, text, "60, 59.94 or 60000/1001")
    check_range(option, rate, LOWEST_RATE, HIGHEST_RATE)
    decimals = len(text.partition(".")[2].rstrip("0"))
    ntsc = nearest_ntsc(rate)
    if decimals >= 2 and abs(ntsc - rate) < Fraction(1, 10 ** min(decimals, 6)):
        return ntsc
    return rate


def parse_time(option: str, value: Number) -> Fraction:
    """Seconds, from 90, 1:30 or 0:01:30.0."""
    *larger, seconds = str(value).strip().split(":")
    if len(larger) > 2 or not all(re.fullmatch(r"\d{1,9}", part) for part in larger):
        larger, seconds = [], str(value)
    minutes = sum(int(part) * 60**place for place, part in enumerate(reversed(larger)))
    return 60 * minutes + _number(option, seconds, "90, 1:30 or 0:01:30.5")


def parse_fields(option: str, value: Number) -> str:
    if (text := str(value).strip().lower()) not in FIELD_CHOICES:
        raise VfiError(f"{option} takes one of {', '.join(FIELD_CHOICES)}, not {value!r}.")
    return text


def parse_speed(option: str, value: Any) -> tuple[tuple[Fraction, Fraction], ...]:
    """Source times and the speed at each, from 0.25, "1=1,2=0.25" or {1: 1, 2: 0.25}."""
    is_ramp = "=" in value if isinstance(value, str) else isinstance(value, Iterable)
    pairs = _pairs(option, value, "0.25 or 1=1,2=0.25", ",") if is_ramp else [("0", str(value))]
    if not 1 <= len(pairs) <= MOST_SPEEDS:
        raise VfiError(f"{option} takes from 1 to {MOST_SPEEDS} speeds, not {len(pairs)}.")
    speeds = []
    for time, text in pairs:
        speed = _number(option, text.lower().removesuffix("x"), "0.25 or 1=1,2=0.25")
        check_range(option, speed, 1 / HIGHEST_FACTOR, HIGHEST_FACTOR)
        speeds.append((parse_time(option, time), speed))
    for (earlier, _), (later, _) in pairwise(speeds):
        if later <= earlier:
            raise VfiError(
                f"The times of {option} must rise, and {float(later):g} follows {float(earlier):g}."
            )
    return tuple(speeds)


def parse_shutter(option: str, value: Number) -> Fraction:
    degrees = _number(option, str(value), "180")
    check_range(option, degrees, 0, 360)
    return degrees


def parse_frame_numbers(option: str, value: Any) -> tuple[range, ...]:
    """Rising ranges that do not touch, from "120,300-304" or [120, range(300, 305)]."""
    ranges = []
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    for part in value if is_list else str(value).split(","):
        text = f"{part[0]}-{part[-1]}" if isinstance(part, range) and part else str(part)
        found = re.fullmatch(r"\s*(\d{1,12})\s*(?:-\s*(\d{1,12})\s*)?", text)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise VfiError(f"{option} takes frame numbers such as 120,300-304, not {text!r}.")
        ranges.append((int(found[1]), int(found[2] or found[1]) + 1))
    merged: list[range] = []
    for start, stop in sorted(ranges):
        if merged and start <= merged[-1].stop:
            start, stop = merged[-1].start, max(merged.pop().stop, stop)
        merged.append(range(start, stop))
    return tuple(merged)


def parse_cuts(option: str, value: Any) -> tuple[Fraction, ...] | None:
    """Rising times, from "none", a file with one on each line, or a list. None for "auto"."""
    if isinstance(value, str) and value.strip().lower() in ("auto", "none"):
        return None if value.strip().lower() == "auto" else ()
    if not isinstance(value, str | os.PathLike):
        times = value if isinstance(value, Iterable) else [value]
        return tuple(sorted(parse_time(option, time) for time in times))
    path = Path(value)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_LIST_BYTES)
    except OSError as error:
        raise VfiError(f"{option} takes auto, none or a file. {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise VfiError(f"{path} is not UTF-8 text. Save it as that, with a time a line.") from error
    if len(text) == _LARGEST_LIST_BYTES:
        raise VfiError(f"{path} is past the limit of {_LARGEST_LIST_BYTES // 10**6} MB.")
    lines = enumerate((line.partition("#")[0].strip() for line in text.splitlines()), 1)
    return tuple(sorted(parse_time(f"Line {n} of {path}", line) for n, line in lines if line))


def parse_codec_options(option: str, value: Any) -> tuple[tuple[str, str], ...]:
    """From "b=8M", a list of such, or a dict. The ffmpeg program's "-b:v" is "b" too."""
    pairs = _pairs(option, value, "b=8M", None)
    return tuple({name.lstrip("-").removesuffix(":v"): text for name, text in pairs}.items())


def parse_name(option: str, value: Any) -> str:
    return str(value).strip().lower()


def _pairs(option: str, value: Any, examples: str, between: str | None) -> list[tuple[str, str]]:
    """From KEY=VALUE texts, or a mapping, or pairs."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = str(value).split(between) if between else [str(value)]
    pairs = []
    for item in value.items() if isinstance(value, Mapping) else value:
        parts = item if isinstance(item, tuple | list) else str(item).split("=", 1)
        texts = [str(part).strip() for part in parts]
        if len(texts) != 2 or not all(texts):
            raise VfiError(f"{option} takes a value such as {examples}, not {item!r}.")
        pairs.append((texts[0], texts[1]))
    return pairs


def _number(option: str, text: str, examples: str) -> Fraction:
    text = text.strip()
    if not re.fullmatch(rf"{_NUMBER}|\d{{1,20}}/0*[1-9]\d{{0,19}}", text):
        raise VfiError(f"{option} takes a value such as {examples}, not {text!r}.")
    return Fraction(text).limit_denominator(10**6)


def check_range(option: str, value: Fraction | int, lowest: float, highest: float) -> None:
    if not lowest <= float(value) <= highest:
        raise VfiError(f"{option} must be from {lowest} to {highest}, not {float(value):g}.")
