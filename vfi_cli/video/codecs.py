"""Choose the encoder and pixel format that keep the most of a source in a container."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction

import av

from vfi_cli.errors import VfiError
from vfi_cli.picture import Layout
from vfi_cli.video import settings
from vfi_cli.video.containers import GIF, IMAGE_SUFFIXES, IMAGES, Y4M, Container
from vfi_cli.video.encoder import Encoding
from vfi_cli.video.filters import Chain
from vfi_cli.video.look import Look
from vfi_cli.video.pixels import (
    BT709,
    UNSPECIFIED,
    format_name,
    layout_of_format,
    matrix_of,
    range_of,
)
from vfi_cli.video.settings import Quality

_ENCODERS = {
    "h264": "libx264",
    "hevc": "libx265",
    "av1": "libsvtav1",
    "vp8": "libvpx",
    "vp9": "libvpx-vp9",
    "prores": "prores_ks",
}
_LOSSLESS_SOURCES = (
    "ffv1",
    "huffyuv",
    "ffvhuff",
    "utvideo",
    "magicyuv",
    "rawvideo",
    "v210",
    "qtrle",
    "png",
)
_OWN_ENCODERS = ("mpeg2video", "mpeg4", "dnxhd", "cfhd", *IMAGE_SUFFIXES)
_LOSSLESS_ENCODERS = ("libx264", "libx264rgb", "libx265", "qtrle", "png", "ffv1", "libvpx-vp9")
_LIMITED_RANGE_ONLY = ("mpeg1video", "mpeg2video", "mpeg4", "prores", "dnxhd", "vp8", "cfhd")
_EVEN_SIZES_ONLY = ("h264", "hevc", "av1")
_FINE_TICKS_PER_SECOND = 30_000  # twice this is still within MPEG-4 part 2's 16 bits
_TURNS: dict[tuple[int, ...], Chain] = {  # by the signs of the display matrix's a, b, c and d
    (0, -1, 1, 0): [("transpose", "cclock")],
    (0, 1, -1, 0): [("transpose", "clock")],
    (0, 1, 1, 0): [("transpose", "cclock_flip")],
    (0, -1, -1, 0): [("transpose", "clock_flip")],
    (-1, 0, 0, -1): [("hflip", None), ("vflip", None)],
    (-1, 0, 0, 1): [("hflip", None)],
    (1, 0, 0, -1): [("vflip", None)],
}


@dataclass(frozen=True)
class Request:
    """What is to be encoded, and where it goes."""

    look: Look
    container: Container
    rate: Fraction
    quality: Quality = field(default_factory=Quality)
    source_codec: str = ""  # to follow
    source_profile: str | None = None
    uneven_tick: Fraction | None = None  # the source's own tick, if the output's rate varies
    b_frames: bool = True
    nvenc: bool = False  # whether to try it first


def choose_encoding(request: Request) -> tuple[Encoding, list[str]]:
    """An encoding that really opens, and a line for each thing that it does not keep."""
    quality, container = request.quality, request.container
    encodings = [_encoding(codec, request) for codec in _candidates(request)]
    encodings.sort(key=lambda encoding: len(_losses(encoding, request)))
    exact = quality.lossless and container is not IMAGES
    failure = ""
    for encoding in encodings:
        losses = _losses(encoding, request)
        if exact and (losses or encoding.layout != request.look.layout):
            continue
        try:
            encoding.open()
        except (av.FFmpegError, ValueError) as error:
            failure = failure or _failure(encoding, quality, error)
            continue
        return encoding, [f"The output ({encoding.codec}) {loss}." for loss in losses]
    height, width = request.look.size
    wanted = f"{width}x{height} {format_name(request.look.layout)}"
    raise VfiError(
        failure
        or f"{quality.codec or container.name} cannot hold {wanted} without loss. "
        "Write an MKV file, and leave out --codec."
    )


def _failure(encoding: Encoding, quality: Quality, error: Exception) -> str:
    height, width = encoding.size
    preset = f" with --preset {quality.preset}" if quality.preset else ""
    return (
        f"The encoder {encoding.codec} does not open for {width}x{height} {encoding.pixel_format} "
        f"at {float(encoding.rate):g} fps{preset}: {getattr(error, 'strerror', error)}."
    )


def _candidates(request: Request) -> Iterator[av.Codec]:
    quality, container = request.quality, request.container
    if quality.codec:
        yield _named_encoder(quality, container)
        return
    names = [*_followers(request), *container.encoders]
    if quality.lossless:
        names += _LOSSLESS_ENCODERS
    if request.nvenc and not (request.look.mastering or request.look.light_levels):
        names = [*{"libx264": ["h264_nvenc"], "libx265": ["hevc_nvenc"]}.get(names[0], []), *names]
    codecs = [av.Codec(name, "w") for name in dict.fromkeys(names) if name in av.codecs_available]
    codecs = [codec for codec in codecs if container.holds_video(codec)]
    if not any(settings.takes(codec, quality) for codec in codecs):
        raise VfiError(f"--crf and --preset do not apply to {container.name}.")
    for codec in codecs:
        if settings.takes(codec, quality) and (
            settings.can_be_lossless(codec) or not quality.lossless
        ):
            yield codec


def _followers(request: Request) -> list[str]:
    codec, follows = request.source_codec, request.container.follows
    if follows is not None and codec not in follows:
        return []
    if codec == "h264" and request.look.layout.colours == "rgb":
        return ["libx264rgb"]
    if codec in _LOSSLESS_SOURCES:
        return [codec, "ffv1"] if follows is None else [codec]
    return [codec] if codec in _OWN_ENCODERS else [_ENCODERS[codec]] if codec in _ENCODERS else []


def _named_encoder(quality: Quality, container: Container) -> av.Codec:
    name = (quality.codec or "").lower()
    name = {"h265": "hevc", "jpg": "mjpeg", "jpeg": "mjpeg"}.get(name, name)
    try:
        codec = av.Codec(_ENCODERS.get(name, name), "w")
    except ValueError:
        codec = None
    if codec is None or codec.type != "video":
        raise VfiError(f"There is no video encoder {quality.codec!r}. `vfi models` lists some.")
    if not container.holds_video(codec):
        raise VfiError(f"{container.name} cannot hold {codec.name}. Change --codec or the output.")
    if quality.lossless and not settings.can_be_lossless(codec):
        raise VfiError(f"{codec.name} has no lossless mode. Leave out --codec or --lossless.")
    if not settings.takes(codec, quality):
        raise VfiError(f"{codec.name} has no use for --crf or --preset.")
    return codec


def _encoding(codec: av.Codec, request: Request) -> Encoding:
    look, container = request.look, request.container
    pixel_format = _pixel_format(codec, request)
    layout = _output_layout(pixel_format, codec, look.layout)
    size, shape, turn = look.size, look.pixel_shape, _turn(request)
    sideways = bool(turn) and turn[0][0] == "transpose"
    if codec.canonical_name in _EVEN_SIZES_ONLY:
        across, down = layout.chroma_step[:: -1 if sideways else 1]
        size = (size[0] + size[0] % down, size[1] + size[1] % across)
    options = settings.encoder_options(
        codec, request.quality, look, layout, request.rate, request.source_profile
    )
    if not request.b_frames and not codec.intra_only:
        options["bf"] = "0"
    return Encoding(
        codec.name,
        options,
        pixel_format,
        layout,
        (size[1], size[0]) if sideways else size,
        request.rate,
        _tick(request),
        _colour_tags(look, layout),
        1 / shape if sideways else shape,
        size,
        turn,
        bool(av.ContainerFormat(container.muxer, "w").flags & av.format.Flags.global_header.value),
    )


def _wanted_layout(codec: av.Codec, request: Request) -> Layout:
    """The source's, except that pictures on their way to a delivery codec become 4:2:0."""
    look = request.look
    layout = look.layout
    as_it_is = request.quality.lossless or settings.is_always_lossless(codec) or codec.name == "gif"
    if as_it_is or layout.colours == "yuv" or codec.name in _followers(request):
        return layout
    if layout.colours == "grey" and not request.container.is_quicktime:
        return layout
    alpha = layout.alpha and not look.idle_alpha
    return Layout("yuv", min(layout.bits, 10), alpha, chroma_step=(2, 2))


def _pixel_format(codec: av.Codec, request: Request) -> str:
    wanted = _wanted_layout(codec, request)
    names = [offered.name for offered in codec.video_formats or [] if offered.components]
    if codec.name == "gif":
        return "pal8"
    if request.container is Y4M:
        colours = "yuv" if wanted.colours == "rgb" else wanted.colours
        return format_name(Layout(colours, min(wanted.bits, 16), False, wanted.chroma_step))
    if not names and wanted.colours == "rgb" and wanted.bits == 8:
        return "bgra" if wanted.alpha else "bgr24"  # raw RGB is known everywhere only when packed
    if codec.name == "libx265" or (
        codec.name.startswith("libvpx") and not request.container.is_matroska
    ):
        names = [name for name in names if not layout_of_format(name).alpha]  # few could play it
    elif codec.name.startswith("libvpx"):
        names = [name for name in names if name == "yuva420p" or not layout_of_format(name).alpha]
    # Only JPEG needs the formats that stand for full range. The others have a tag for it.
    names = [name for name in names if name.startswith("yuvj") == (codec.name == "mjpeg")]
    names = [name for name in names if name != "pal8" and "msb" not in name]
    if not names or format_name(wanted) in names:
        return format_name(wanted)
    return min(names, key=lambda name: _distance(wanted, name))


def _distance(wanted: Layout, name: str) -> tuple[int, ...]:
    offered = layout_of_format(name)
    bits = (
        min(part.bits for part in av.VideoFormat(name).components)
        if offered.bits == 8
        else offered.bits
    )
    samples, wanted_samples = math.prod(offered.chroma_step), math.prod(wanted.chroma_step)
    if wanted.colours == "grey" != offered.colours:
        wanted_samples = 4
    return (
        offered.colours == "grey" and wanted.colours != "grey",
        wanted.alpha and not offered.alpha,
        max(wanted.bits - bits, 0),
        max(samples - wanted_samples, 0),
        offered.colours != wanted.colours,
        offered.alpha != wanted.alpha,
        abs(samples - wanted_samples),
        bits,
    )


def _output_layout(pixel_format: str, codec: av.Codec, source: Layout) -> Layout:
    layout = layout_of_format(pixel_format)
    if layout.colours == "rgb" or (layout.colours == "grey" and source.colours != "grey"):
        return replace(layout, full_range=True)
    if codec.name == "mjpeg":
        bt601 = (0.299, 0.114)  # JPEG files have no other matrix
        return replace(layout, full_range=True, luma_weights=bt601)
    if layout.colours != source.colours:
        return layout
    full_range = source.full_range and codec.canonical_name not in _LIMITED_RANGE_ONLY
    return replace(layout, luma_weights=source.luma_weights, full_range=full_range)


def _colour_tags(look: Look, layout: Layout) -> tuple[int, int, int, int]:
    """The source's, where they are still true."""
    matrix, primaries, transfer, levels = look.colour_tags
    source = look.layout
    if (layout.colours, layout.luma_weights) != (source.colours, source.luma_weights):
        matrix = matrix_of(layout)
    if layout.colours == "yuv" and source.colours != "yuv":
        primaries, transfer = (
            BT709 if tag == UNSPECIFIED else tag for tag in (primaries, transfer)
        )
    if layout.full_range or layout.full_range != source.full_range:
        levels = range_of(layout)
    return matrix, primaries, transfer, int(levels)


def _losses(encoding: Encoding, request: Request) -> list[str]:
    codec = av.Codec(encoding.codec, "w")
    wanted, got = _wanted_layout(codec, request), encoding.layout
    losses = []
    if wanted.alpha and not got.alpha:
        losses.append("has no alpha, so transparency is lost")
    if (
        wanted.alpha
        and codec.name == "gif"
        and not (request.source_codec == "gif" or request.look.idle_alpha)
    ):
        losses.append("has no partial transparency, so alpha is rounded to on or off")
    # ProRes 4444 is decoded to 12 bits whatever it was made from.
    bits = request.look.layout.bits
    if got.bits < bits and not (request.source_codec == codec.canonical_name == "prores"):
        losses.append(f"has {got.bits} bits, where the source has {bits}")
    if wanted.colours != "grey" and math.prod(got.chroma_step) > math.prod(wanted.chroma_step):
        losses.append(f"has less chroma detail than the source ({encoding.pixel_format})")
    if encoding.padded_size != request.look.size:
        height, width = encoding.size
        losses.append(f"needs an even size, so the edge is repeated to make {width}x{height}")
    return losses


def _turn(request: Request) -> Chain:
    """Players honour the display matrix only in MP4 and MOV. Elsewhere the pixels are turned."""
    matrix, container = request.look.display_matrix, request.container
    if not matrix or container.is_quicktime or (container.is_matroska and request.quality.lossless):
        return ()
    signs = tuple(round(matrix[place] / 65536) for place in (0, 1, 3, 4))
    return _TURNS.get(signs, ())


def _tick(request: Request) -> Fraction:
    if request.container is GIF:
        return Fraction(1, 100)
    if request.uneven_tick is None:
        return 1 / request.rate
    per_second = request.uneven_tick.denominator
    if per_second > 4 * _FINE_TICKS_PER_SECOND:
        return Fraction(1, 90_000)
    return Fraction(1, per_second * math.ceil(_FINE_TICKS_PER_SECOND / per_second))
