"""The few fields that PyAV has no way to set, written into its output."""

import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

TITLE_PADDING = " " * 32  # room in a Matroska track's header, which `set_display_size` takes back
_SEGMENT, _TRACKS, _TRACK, _NAME = b"\x18\x53\x80\x67", b"\x16\x54\xae\x6b", b"\xae", b"\x53\x6e"
_VIDEO, _VOID = b"\xe0", b"\xec"
_DISPLAY_WIDTH, _DISPLAY_HEIGHT, _DISPLAY_UNIT = b"\x54\xb0", b"\x54\xba", b"\x54\xb2"
_HEADER_BYTES = 1 << 20


class _Element(NamedTuple):
    name: bytes
    start: int
    body: int
    end: int


def set_display_size(path: Path, size: tuple[int, int], pixel_shape: Fraction) -> None:
    """Give a Matroska file's first track its pixel shape. Its title must end in TITLE_PADDING."""
    height, width = size
    shape = pixel_shape * width / height
    with path.open("rb+") as file:
        data = file.read(_HEADER_BYTES)
        track = _Element(b"", 0, 0, len(data))
        for name in (_SEGMENT, _TRACKS, _TRACK):
            track = next(child for child in _children(data, track) if child.name == name)
        body = b""
        for child in _children(data, track):
            if child.name == _NAME:
                title = data[child.body : child.end - len(TITLE_PADDING)]
                body += _element(_NAME, title) if title else b""
            elif child.name == _VIDEO:
                kept = (one for one in _children(data, child) if one.name != _DISPLAY_UNIT)
                scale = max(round(height / shape.denominator), 1)
                video = b"".join(data[one.start : one.end] for one in kept)
                video += _element(_DISPLAY_WIDTH, (shape.numerator * scale).to_bytes(4))
                video += _element(_DISPLAY_HEIGHT, (shape.denominator * scale).to_bytes(4))
                body += _element(_VIDEO, video)
            else:
                body += data[child.start : child.end]
        file.seek(track.body)
        file.write(body + _element(_VOID, bytes(track.end - track.body - len(body) - 4)))


def _children(data: bytes, parent: _Element) -> Iterator[_Element]:
    start = parent.body
    while start < parent.end:
        size_at = start + 9 - data[start].bit_length()
        body = size_at + 9 - data[size_at].bit_length()
        end = body + int.from_bytes(data[size_at:body]) - (1 << 7 * (body - size_at))
        yield _Element(data[start:size_at], start, body, end)
        start = end


def _element(name: bytes, body: bytes) -> bytes:
    return name + (1 << 21 | len(body)).to_bytes(3) + body


def gif_loops(path: Path) -> int:
    """As FFmpeg's muxer takes it: 0 for ever, -1 for no loop."""
    from PIL import Image

    with Image.open(path, formats=["GIF"]) as image:
        return image.info.get("loop", -1)


def add_gif_comment(path: Path, text: str) -> None:
    """Before the first frame, because FFmpeg counts a comment after the last as one more."""
    data = path.read_bytes()
    palette_bytes = 6 << (data[10] & 7) if data[10] & 0x80 else 0
    first_frame = data.index(b"!\xf9\x04", 13 + palette_bytes)
    comment = b"!\xfe" + bytes([len(text)]) + text.encode() + b"\0"
    path.write_bytes(data[:first_frame] + comment + data[first_frame:])


def add_mpeg_comment(path: Path, text: str) -> None:
    """A program stream has no tags, but players skip a padding packet whatever it holds."""
    with path.open("ab") as file:
        file.write(b"\0\0\x01\xbe" + len(text).to_bytes(2) + text.encode())


class Y4mFile:
    """A file for the Y4M muxer, which completes the header as that goes by."""

    def __init__(self, file: BinaryIO, pixel_shape: Fraction, comment: str | None) -> None:
        self._file, self._pixel_shape, self._comment = file, pixel_shape, comment
        self._started = False

    def write(self, data: bytes) -> int:
        self._file.write(data if self._started else self._with_header(data))
        self._file.flush()
        self._started = True
        return len(data)

    def _with_header(self, data: bytes) -> bytes:
        header, _, frames = data.partition(b"\n")
        if self._pixel_shape != 1:
            header = header.replace(b" A0:0 ", b" A%d:%d " % self._pixel_shape.as_integer_ratio())
        if self._comment:  # readers limit the header's length, and XYSCSS only repeats C
            header = re.sub(rb" XYSCSS=\S+", b"", header) + f" X{self._comment}".encode()
        return header + b"\n" + frames
