"""Audio that cannot be copied: converted to another codec, or retimed with its pitch kept."""

import re
from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.filter import Graph

from vfi_cli.timeline.speed import TimeMap
from vfi_cli.video.filters import Chain, link, ready
from vfi_cli.video.output.containers import Container
from vfi_cli.video.output.wsola import Wsola

_ENCODERS = {"opus": "libopus", "mp3": "libmp3lame"}
_OWN_ENCODERS = ("aac", "ac3", "eac3", "mp2", "flac", "alac", "pcm_s", "pcm_f", "pcm_u")
_BITS_PER_SECOND_AND_CHANNEL = 96_000
_PADDING_SECONDS = 1
_MP3_BLOCKS = (1, 576, 1152)  # what AVI files state in place of a size in bytes


def add_audio_stream(
    output: OutputContainer, source: av.AudioStream, container: Container, same_codec: bool
) -> av.AudioStream | None:
    """A stream with the first encoder that opens: lossless for lossless audio, where possible."""
    decoder = source.codec_context
    codec, channels = decoder.codec.canonical_name, decoder.layout.nb_channels
    own = _ENCODERS.get(codec, codec if codec.startswith(_OWN_ENCODERS) else None)
    encoders = [
        own if same_codec else None,
        container.lossless_audio if not decoder.codec.lossy else None,
        *container.audio_encoders,
    ]
    if not channels or not decoder.sample_rate:
        return None
    for layouts in ((decoder.layout.name, f"{channels}c"), ("5.1", "stereo")):
        for encoder in filter(None, encoders):
            for layout in layouts:
                try:
                    _configure(av.Codec(encoder, "w").create("audio"), decoder, layout).open()
                except (av.FFmpegError, ValueError):
                    continue
                stream = output.add_stream(encoder)
                assert isinstance(stream, av.AudioStream)
                stream.time_base = _configure(stream.codec_context, decoder, layout).time_base
                return stream
    return None


def add_framed_stream(output: OutputContainer, source: av.AudioStream) -> av.AudioStream | None:
    """A stream for copied sound whose block or frame size would make AVI count its time wrongly.

    PyAV cannot set those of a copy, so an encoder that is given no sound writes the header.
    """
    decoder = source.codec_context
    codec = decoder.codec.canonical_name
    misleads = {
        "ac3": decoder.block_align,
        "mp3": decoder.block_align in _MP3_BLOCKS,
        "aac": decoder.block_align and decoder.profile in ("LC", None),
    }
    if not misleads.get(codec):
        return None
    stream = output.add_stream(_ENCODERS.get(codec, codec))
    assert isinstance(stream, av.AudioStream)
    encoder = _configure(stream.codec_context, decoder, f"{decoder.layout.nb_channels}c")
    encoder.bit_rate = decoder.bit_rate or encoder.bit_rate
    return stream


def _configure(
    encoder: av.AudioCodecContext, decoder: av.AudioCodecContext, layout: str
) -> av.AudioCodecContext:
    rates = encoder.codec.audio_rates or [decoder.sample_rate]
    encoder.sample_rate = min(
        (rate for rate in rates if rate >= decoder.sample_rate), default=max(rates)
    )
    encoder.time_base = Fraction(1, encoder.sample_rate)
    encoder.layout = layout
    formats = encoder.codec.audio_formats or []
    bits = decoder.format.bits if decoder.format else 16
    encoder.format = min(formats, key=lambda offered: abs(offered.bits - bits))
    if encoder.codec.lossy:
        encoder.bit_rate = min(_BITS_PER_SECOND_AND_CHANNEL * encoder.layout.nb_channels, 640_000)
    return encoder


class AudioConverter:
    """Times are seconds from the output's origin, before they are retimed."""

    def __init__(self, stream: av.AudioStream, origin: Fraction, time_map: TimeMap) -> None:
        self._stream, self._origin, self._time_map = stream, origin, time_map
        self._wsola: Wsola | None = None
        self.has_sound = False
        self.lost_packets = 0  # since there has been sound, if there has been any
        self._graph: Graph | None = None
        self._kind: tuple[str, str, int] | None = None
        self._reached = Fraction(0)  # the end of what has been decoded
        self._next_sample = 0  # of the output

    def convert(self, packet: av.Packet, end: Fraction | None) -> Iterator[av.Packet]:
        try:
            frames = packet.decode()
        except av.FFmpegError:  # some decoders have error codes of their own
            self.lost_packets += 1
            return  # the resampler fills the hole with silence
        if frames and not self.has_sound:  # a capture may begin anywhere
            self.has_sound, self.lost_packets = True, 0
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            time = (
                self._reached if frame.pts is None else frame.pts * packet.time_base - self._origin
            )
            until = time + Fraction(frame.samples, frame.sample_rate)
            if until <= 0 or (end is not None and time >= end):
                continue
            kind = (frame.format.name, frame.layout.name, frame.sample_rate)
            if kind != self._kind:
                yield from self._drain(end)
                self._kind, self._graph = kind, self._build(frame, max(time, Fraction(0)))
            assert self._graph is not None
            frame.pts, frame.time_base = round(time * kind[2]), Fraction(1, kind[2])
            self._reached = until
            self._graph.push(frame)
            yield from self._encode(end)

    def flush(self, end: Fraction | None) -> Iterator[av.Packet]:
        yield from self._drain(end)
        yield from self._stream.encode(None)

    def _build(self, frame: av.AudioFrame, start: Fraction) -> Graph:
        rate, encoder = frame.sample_rate, self._stream.codec_context
        self._next_sample = max(
            round(self._time_map.to_output(start) * encoder.sample_rate), self._next_sample
        )
        assert encoder.format is not None
        sample_format = encoder.format.name
        if not self._time_map.is_identity:
            channels, sample_format = encoder.layout.nb_channels, "flt"
            self._wsola = Wsola(self._time_map, start, encoder.sample_rate, channels)
        layout = re.sub(" channels$", "c", frame.layout.name)  # an unnamed layout is the usual one
        graph = Graph()
        first = graph.add_abuffer(
            sample_rate=rate, format=frame.format, layout=layout, time_base=Fraction(1, rate)
        )
        chain: Chain = [
            ("atrim", "start=0"),
            ("aresample", f"async=1:first_pts={round(start * rate)}"),
            ("apad", f"pad_dur={_PADDING_SECONDS}"),  # retiming reads ahead; the rest is cut off
            (
                "aformat",
                f"f={sample_format}:r={encoder.sample_rate}:cl={encoder.layout.name}",
            ),
        ]
        link(graph, first, [*chain, ("abuffersink", None)])
        graph.configure()
        return graph

    def _drain(self, end: Fraction | None) -> Iterator[av.Packet]:
        if self._graph is not None:
            self._graph.push(None)
            yield from self._encode(self._reached if end is None else min(end, self._reached))

    def _encode(self, end: Fraction | None) -> Iterator[av.Packet]:
        assert self._graph is not None
        rate = self._stream.codec_context.sample_rate
        frames = ready(self._graph)
        for frame in _retimed(frames, self._wsola) if self._wsola else frames:
            if end is not None:
                room = round(self._time_map.to_output(end) * rate) - self._next_sample
                if room <= 0:
                    return
                if room < frame.samples:
                    frame = _shortened(frame, room)
            frame.pts, frame.time_base = self._next_sample, Fraction(1, rate)
            self._next_sample += frame.samples
            yield from self._stream.encode(frame)


def _retimed(frames: Iterator[av.AudioFrame], wsola: Wsola) -> Iterator[av.AudioFrame]:
    """Frames of packed floats."""
    for frame in frames:
        for block in wsola.push(frame.to_ndarray().reshape(frame.samples, -1)):
            made = av.AudioFrame("flt", frame.layout, len(block))
            made.sample_rate = frame.sample_rate
            np.frombuffer(made.planes[0], np.float32, block.size)[:] = block.ravel()
            yield made


def _shortened(frame: av.AudioFrame, samples: int) -> av.AudioFrame:
    queue = av.AudioFifo()
    frame.pts = None
    queue.write(frame)
    short = queue.read(samples)
    assert short is not None
    return short
