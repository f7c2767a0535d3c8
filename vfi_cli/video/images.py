"""A folder of numbered images as a clip."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av

from vfi_cli.video.decoding import Damage, Timed
from vfi_cli.video.inputs import IMAGE_CODECS


def decode_images(images: Sequence[Path], rate: Fraction, first: int = 0) -> Iterator[Timed]:
    for number in range(first, len(images)):
        path = images[number]
        decoder = av.Codec(IMAGE_CODECS[path.suffix.lower()]).create("video")
        decoder.options = {"err_detect": "explode"}
        try:
            data = path.read_bytes()
            packet = av.Packet(len(data))  # padded, as decoders need
            packet.update(data)
            frames = decoder.decode(packet)
        except (av.FFmpegError, OSError):
            frames = []
        if not frames:
            raise Damage(number / rate, f"{path.name} cannot be decoded")
        yield Timed(frames[0], number / rate, 1 / rate)
