"""Between PyAV's frames and pictures."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import av
import numpy as np
from av.video.format import names as FORMAT_NAMES
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from vfi_cli.frame import RGB, Layout, Picture

# Numbers from ITU-T H.273, as FFmpeg uses them for matrix, primaries and transfer.
RGB_MATRIX, BT709, UNSPECIFIED, BT601 = 0, 1, 2, 6
MATRIX_COEFFICIENTS = {
    BT709: (0.2126, 0.0722),
    BT601: (0.299, 0.114),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
    10: (0.2627, 0.0593),
}
TRANSFER_CURVES = {8: "linear", 16: "pq", 18: "hlg"}  # the others are near a gamma of 2.2
SUBSAMPLINGS = {
    (1, 1): "444",
    (2, 1): "422",
    (2, 2): "420",
    (1, 2): "440",
    (4, 1): "411",
    (4, 4): "410",
}
CAREFUL_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_GBR_TO_RGB, _RGB_TO_GBR = (2, 0, 1, 3), (1, 2, 0, 3)


def layout_of_format(name: str) -> Layout:
    """The planes that hold a pixel format without loss. Matrix and range are defaults."""
    pixels = av.VideoFormat(name)
    alpha = pixels.has_palette or any(part.is_alpha for part in pixels.components)
    depth = max(part.bits for part in pixels.components)
    step = (4 // pixels.chroma_width(4), 4 // pixels.chroma_height(4))
    colours: Literal["yuv", "rgb", "grey"] = "yuv"
    if pixels.is_rgb or pixels.has_palette or len(pixels.components) == 2:
        colours = "rgb"  # FFmpeg has no planar format for grey with alpha
    elif len(pixels.components) == 1:
        colours = "grey"
    floating = "f16" in name or "f32" in name
    return _deep_enough(Layout(colours, 32 if floating else min(depth, 16), alpha, step))


def holding_all(layouts: Sequence[Layout]) -> Layout:
    """A layout that loses nothing of any of these."""
    bits, alpha = max(layout.bits for layout in layouts), any(layout.alpha for layout in layouts)
    first, *others = [layout for layout in layouts if layout.colours != "grey"] or layouts
    if any(other.colours != first.colours for other in others):
        first = RGB
    return _deep_enough(replace(first, bits=bits, alpha=alpha))


def _deep_enough(layout: Layout) -> Layout:
    """With the least depth, from its own up, that FFmpeg has a format for."""
    deeper = (
        replace(layout, bits=bits) for bits in (8, 9, 10, 12, 14, 16, 32) if bits >= layout.bits
    )
    return next(one for one in deeper if format_name(one) in FORMAT_NAMES)


def layout_of(frame: av.VideoFrame) -> Layout:
    ranges = {int(ColorRange.MPEG): False, int(ColorRange.JPEG): True}
    full_range = frame.format.name.startswith("yuvj") or ranges.get(frame.color_range)
    size = frame.height, frame.width
    return tagged(layout_of_format(frame.format.name), size, frame.colorspace, full_range)


def tagged(layout: Layout, size: tuple[int, int], matrix: int, full_range: bool | None) -> Layout:
    """Untagged frames are read as players read them: BT.709 from 720p up, else BT.601."""
    if layout.colours != "yuv":
        return replace(layout, full_range=layout.colours == "rgb" or full_range is not False)
    usual = BT709 if size[1] >= 1280 or size[0] > 576 else BT601
    coefficients = MATRIX_COEFFICIENTS.get(matrix, MATRIX_COEFFICIENTS[usual])
    return replace(layout, matrix_coefficients=coefficients, full_range=bool(full_range))


def format_name(layout: Layout) -> str:
    alpha = "a" if layout.alpha else ""
    family = {
        "yuv": f"yuv{alpha}{SUBSAMPLINGS[layout.chroma_subsampling]}p",
        "rgb": f"gbr{alpha}p",
        "grey": "gray",
    }[layout.colours]
    return family + {8: "", 32: "f32le"}.get(layout.bits, f"{layout.bits}le")


def matrix_of(layout: Layout) -> int:
    if layout.colours == "rgb":
        return RGB_MATRIX
    return next(tag for tag, x in MATRIX_COEFFICIENTS.items() if x == layout.matrix_coefficients)


def range_of(layout: Layout) -> ColorRange:
    return ColorRange.JPEG if layout.full_range else ColorRange.MPEG


def to_picture(
    frame: av.VideoFrame, layout: Layout | None = None, size: tuple[int, int] | None = None
) -> Picture:
    """A view of the frame's planes. It is converted only if it has another layout or size."""
    layout = layout or layout_of(frame)
    height, width = size or (frame.height, frame.width)
    stored = frame.format.name.replace("yuvj", "yuv").replace("f16", "f32")
    if (stored, frame.height, frame.width) != (format_name(layout), height, width):
        frame = reformat(frame, format_name(layout), layout, (height, width))
    planes = _planes(frame)
    if layout.bits == 32:
        planes = [plane.astype(np.float32, copy=False) for plane in planes]
    if layout.colours == "rgb":
        planes = [planes[place] for place in _GBR_TO_RGB[: len(planes)]]
    return Picture(tuple(planes), layout)


def cropped(picture: Picture, crop: tuple[int, ...]) -> Picture:
    """A view without so many rows and columns at the top, bottom, left and right."""
    top, bottom, left, right = crop
    height, width = picture.size[0] - top - bottom, picture.size[1] - left - right
    planes = []
    for plane in picture.planes:
        across, down = (1, 1) if plane.shape == picture.size else picture.layout.chroma_subsampling
        planes.append(
            plane[top // down :, left // across :][: -(-height // down), : -(-width // across)]
        )
    return Picture(tuple(planes), picture.layout)


def to_frame(picture: Picture, size: tuple[int, int] | None = None) -> av.VideoFrame:
    """A tagged copy of the picture. A larger `size` repeats its last row and column."""
    layout, planes = picture.layout, picture.planes
    height, width = size or picture.size
    frame = av.VideoFrame(width, height, format_name(layout))
    frame.colorspace, frame.color_range = matrix_of(layout), range_of(layout)
    if layout.colours == "rgb":
        planes = tuple(planes[place] for place in _RGB_TO_GBR[: len(planes)])
    for plane, copy in zip(planes, _planes(frame), strict=True):
        rows, columns = plane.shape
        copy[:rows, :columns] = plane
        copy[:rows, columns:] = plane[:, -1:]
        copy[rows:] = copy[rows - 1]
    return frame


def reformat(
    frame: av.VideoFrame,
    pixel_format: str,
    layout: Layout,
    size: tuple[int, int] | None = None,
    scaler: VideoReformatter | None = None,
) -> av.VideoFrame:
    """The frame in `pixel_format`, with the matrix and range of `layout`."""
    height, width = size or (frame.height, frame.width)
    own = layout_of(frame)
    frame.colorspace, frame.color_range = matrix_of(own), range_of(own)
    matrix = {BT709: "itu709", BT601: "itu601", 4: "fcc", 7: "smpte240m", 9: "bt2020"}
    return (scaler or VideoReformatter()).reformat(
        frame,
        width,
        height,
        pixel_format,
        dst_colorspace=matrix.get(matrix_of(layout)),
        dst_color_range=range_of(layout),
        interpolation=CAREFUL_SCALING,
    )


def to_rgb(picture: Picture) -> np.ndarray:
    """(H, W, 3) uint8."""
    return reformat(to_frame(picture), "rgb24", RGB).to_ndarray()


def from_rgb(array: np.ndarray) -> Picture:
    """From (H, W, 3) uint8."""
    planes = np.ascontiguousarray(array.transpose(2, 0, 1))
    return Picture(tuple(planes), RGB)


def _planes(frame: av.VideoFrame) -> list[np.ndarray]:
    name, bits = frame.format.name, frame.format.components[0].bits
    sample = "<f4" if "f32" in name else "<f2" if "f16" in name else "<u2" if bits > 8 else "u1"
    arrays = []
    for plane in frame.planes:
        rows = np.frombuffer(plane, sample).reshape(plane.height, -1)
        arrays.append(rows[:: 1 if plane.line_size > 0 else -1, : plane.width])
    return arrays
