"""Each encoder's options: by default fast, at a quality where loss is not visible."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

import av
from av.video.format import names as FORMAT_NAMES

from vfi_cli.errors import VfiError
from vfi_cli.frame import Layout
from vfi_cli.video.properties import VideoProperties

CARRY_HDR10 = ("libx264", "libx265", "libsvtav1")
_PRIVATE_PARAMETERS = {
    "libx264": "x264-params",
    "libx264rgb": "x264-params",
    "libx265": "x265-params",
    "libsvtav1": "svtav1-params",
}
# Each frame that an encoder looks ahead costs it several times the picture's size in memory.
_SHORT_LOOKAHEADS = {
    "libx264": {"rc-lookahead": "10", "x264-params": "sync-lookahead=0"},
    "libx265": {"bf": "2", "x265-params": "rc-lookahead=3"},
}
_PROFILES = {
    "prores_ks": {"Proxy": "proxy", "LT": "lt", "Standard": "standard", "XQ": "4444xq"},
    "dnxhd": {"DNXHR LB": "dnxhr_lb", "DNXHR SQ": "dnxhr_sq"},
}
_RATE_OPTIONS = {"b", "qp", "crf", "cq", "global_quality"}  # each picks a way to spend bits
_NVENC_MAXRATES = (25_000_000, 160_000_000)  # bits a second; between them, one for each pixel
_LAMBDA_PER_QUANTISER = 118  # FF_QP2LAMBDA


@dataclass(frozen=True)
class EncoderOptions:
    """What the user asked of the encoder."""

    codec: str | None = None
    crf: float | None = None
    preset: str | None = None
    lossless: bool = False
    pix_fmt: str | None = None
    codec_option: tuple[tuple[str, str], ...] = ()  # names and values, as FFmpeg has them

    def __post_init__(self) -> None:
        if self.lossless and self.crf is not None:
            raise VfiError("--lossless and --crf cannot be used together.")
        if self.crf is not None and not 0 <= self.crf < math.inf:
            raise VfiError(f"--crf must be a number from 0 up, not {self.crf:g}.")
        if self.pix_fmt is not None and self.pix_fmt not in FORMAT_NAMES:
            raise VfiError(f"--pix-fmt takes a format such as yuv420p, not {self.pix_fmt!r}.")
        if self.lossless and (clash := dict(self.codec_option).keys() & _RATE_OPTIONS):
            raise VfiError(f"--lossless and --codec-option {min(clash)} cannot be used together.")


@dataclass(frozen=True)
class _RateControl:
    """An encoder's own names for --crf and --preset, and their defaults."""

    crf: tuple[str, float, float]  # name, default and highest value
    preset: tuple[str, str] | None = None
    lossless: dict[str, str] | None = None
    always: dict[str, str] | None = None


_X264 = _RateControl(("crf", 16, 51), ("preset", "faster"), {"qp": "0"})
_VPX = {"b": "0", "deadline": "good"}
_QUANTISER = _RateControl(("global_quality", 2, 31), always={"flags": "+qscale", "qmin": "1"})
_CQ = {"rc": "vbr", "b": "0"}
_NVENC = _RateControl(("cq", 17, 51), ("preset", "p5"), {"tune": "lossless"}, _CQ)
_RATE_CONTROLS = {
    "libx264": _X264,
    "libx264rgb": _X264,
    "libx265": _RateControl(("crf", 14, 51), ("preset", "veryfast"), {"x265-params": "lossless=1"}),
    "libsvtav1": _RateControl(("crf", 18, 63), ("preset", "9")),
    "libvpx-vp9": _RateControl(
        ("crf", 16, 63), ("cpu-used", "5"), {"lossless": "1"}, _VPX | {"row-mt": "1"}
    ),
    "libvpx": _RateControl(("crf", 6, 63), ("cpu-used", "4"), None, _VPX | {"b": "200M"}),
    "h264_nvenc": _NVENC,
    "hevc_nvenc": replace(_NVENC, always=_CQ | {"tier": "high"}),  # more bits at the same level
    "av1_nvenc": _RateControl(("cq", 22, 63), _NVENC.preset, None, _CQ),
    **dict.fromkeys(
        ("h264_qsv", "hevc_qsv"), _RateControl(("global_quality", 17, 51), ("preset", "fast"))
    ),
}
_QUANTISED = ("mpeg1video", "mpeg2video", "mpeg4", "msmpeg4", "msmpeg4v2", "wmv2", "flv", "mjpeg")
_RATE_CONTROLS |= dict.fromkeys(_QUANTISED, _QUANTISER)


def is_always_lossless(codec: av.Codec) -> bool:
    return (codec.lossless and not codec.lossy and codec.name != "gif") or codec.name == "exr"


def can_be_lossless(codec: av.Codec) -> bool:
    control = _RATE_CONTROLS.get(codec.name)
    has_mode = codec.name == "libwebp" or bool(control and control.lossless)
    return is_always_lossless(codec) or has_mode


def takes(codec: av.Codec, asked: EncoderOptions) -> bool:
    """Whether the encoder has a use for the --crf and --preset that were given."""
    control = _RATE_CONTROLS.get(codec.name)
    has_preset = control.preset is not None if control else "preset" in _option_names(codec.name)
    return (asked.crf is None or control is not None) and (asked.preset is None or has_preset)


def check_crf(encoder: str, asked: EncoderOptions) -> None:
    if asked.crf is not None and asked.crf > (highest := _RATE_CONTROLS[encoder].crf[2]):
        raise VfiError(f"--crf for {encoder} must be from 0 to {highest}, not {asked.crf:g}.")


def encoder_options(
    codec: av.Codec,
    asked: EncoderOptions,
    properties: VideoProperties,
    layout: Layout,
    rate: Fraction,
    profile: str | None,
) -> dict[str, str]:
    """`layout` is what the encoder is given, and `profile` is the source's."""
    options, own = _quality_options(codec.name, asked), dict(asked.codec_option)
    if own.keys() & _RATE_OPTIONS and asked.crf is None:  # the default quality would overrule it
        options = {name: text for name, text in options.items() if name not in _RATE_OPTIONS}
        if "b" in own:
            options.pop("flags", None)
    pixels_per_second = math.prod(properties.size) * min(rate, Fraction(120))
    if codec.name not in _RATE_CONTROLS and codec.lossy and not codec.intra_only:
        options["b"] = str(round(pixels_per_second / 3))
    if "cq" in options:  # NVENC would keep to the lowest level's bitrate, whatever the quality
        least, most = _NVENC_MAXRATES
        options["maxrate"] = str(min(max(round(pixels_per_second), least), most))
    if properties.chroma_location and layout.chroma_subsampling != (1, 1):
        options["chroma_sample_location"] = str(properties.chroma_location)
    if key := _PRIVATE_PARAMETERS.get(codec.name):
        # Segments are joined under one header, so it must not depend on their contents.
        fixed = {"x264-params": "stitchable=1", "x265-params": "log-level=none"}.get(key)
        parameters = [fixed, options.get(key), *_hdr10(codec.name, properties), own.pop(key, None)]
        options[key] = ":".join(filter(None, parameters))
    return options | _format_options(codec.name, layout, profile) | own


def _quality_options(encoder: str, asked: EncoderOptions) -> dict[str, str]:
    control = _RATE_CONTROLS.get(encoder)
    if control is None:
        options = {"preset": asked.preset} if asked.preset else {}
        if encoder == "libwebp":
            options |= {"lossless": "1"} if asked.lossless else {"quality": "90"}
        return options
    options = dict(control.always or {})
    if control.preset:
        options[control.preset[0]] = (asked.preset or control.preset[1]).lower()
    if not asked.preset:
        options |= _SHORT_LOOKAHEADS.get(encoder, {})
    if asked.lossless:
        return options | (control.lossless or {})
    name, usual, _ = control.crf
    crf = usual if asked.crf is None else asked.crf
    scale = _LAMBDA_PER_QUANTISER if control is _QUANTISER else 1
    return options | {name: f"{crf * scale:g}"}


def _format_options(encoder: str, layout: Layout, profile: str | None) -> dict[str, str]:
    full_chroma = layout.chroma_subsampling == (1, 1)
    same = _PROFILES.get(encoder, {}).get(profile or "")
    if encoder == "prores_ks":
        return {"profile": same or ("4444" if full_chroma else "hq"), "vendor": "apl0"}
    if encoder == "dnxhd":
        deep = "dnxhr_444" if full_chroma else "dnxhr_hqx"
        return {"profile": deep if layout.bits > 8 else same or "dnxhr_hq"}
    if encoder == "libvpx" and layout.alpha:
        return {"auto-alt-ref": "0"}
    return {
        "ffv1": {"g": "1", "slicecrc": "1"},
        "png": {"compression_level": "3"},
        "apng": {"compression_level": "3"},
        "tiff": {"compression_algo": "lzw"},
        "exr": {"compression": "zip16"},
    }.get(encoder, {})


def _hdr10(encoder: str, properties: VideoProperties) -> list[str]:
    if encoder not in CARRY_HDR10:
        return []
    display, light = {
        "libx264": ("mastering-display", "cll"),
        "libx265": ("master-display", "max-cll"),
        "libsvtav1": ("mastering-display", "content-light"),
    }[encoder]
    parameters = []
    if properties.mastering:
        *points, least, most = properties.mastering
        numbers = [*points, most, least]
        if encoder != "libsvtav1":
            units = [50_000] * 8 + [10_000] * 2
            numbers = [round(number * unit) for number, unit in zip(numbers, units, strict=True)]
        text = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({8},{9})".format(*numbers)
        parameters.append(f"{display}={text}")
    if properties.light_levels:
        parameters.append("{}={},{}".format(light, *properties.light_levels))
    return parameters


@cache
def _option_names(encoder: str) -> set[str]:
    return {option.name for option in av.Codec(encoder, "w").create().supported_options.private}
