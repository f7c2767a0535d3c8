"""Where the public data sets keep their frames, as users download them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from vfi_cli.errors import VfiError
from vfi_cli.video.paths import contents, is_image

type Triplet = tuple[Path, Path, Path]  # first, middle, last

SNU_FILM_LEVELS = ("easy", "medium", "hard", "extreme")
_UCF101_NAMES = ("frame_00.png", "frame_01_gt.png", "frame_02.png")


def read_rgb(path: Path) -> np.ndarray:
    """An image as uint8 RGB, (H, W, 3)."""
    try:
        with Image.open(path) as image:
            if image.mode.startswith("I;16"):  # Pillow would clip 16-bit grey, not scale it
                return np.dstack([np.rint(np.array(image) / 257).astype(np.uint8)] * 3)
            return np.array(image.convert("RGB"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise VfiError(f"Cannot read the image {path}: {error}") from error


def read_triplet(paths: Sequence[Path]) -> list[np.ndarray]:
    frames = [read_rgb(path) for path in paths]
    if len({frame.shape for frame in frames}) > 1:
        raise VfiError(f"{paths[1]} and its neighbours differ in size.")
    return frames


def read_list(path: Path) -> list[str]:
    """The lines of a list of paths, without blank ones and with forward slashes."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise VfiError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return [line.strip().replace("\\", "/") for line in text.splitlines() if line.strip()]


def find_near(root: Path, name: str) -> Path | None:
    """The file or folder `name`, in `root` or as deep as unpacking an archive there puts it."""
    found = (path for depth in range(3) for path in sorted(root.glob("*/" * depth + name)))
    return next(found, None)


def vimeo_triplets(root: Path, split: Literal["train", "test"]) -> list[Triplet]:
    """What Vimeo-90K's list names, whether or not it is all there. Empty if there is no list."""
    listing = find_near(root, f"tri_{split}list.txt")
    if listing is None:
        return []
    middles, ends = listing.with_name("sequences"), listing.with_name("sequences")
    if not middles.is_dir():
        middles, ends = listing.with_name("target"), listing.with_name("input")
        ends = ends if ends.is_dir() else middles
    return [
        (ends / name / "im1.png", middles / name / "im2.png", ends / name / "im3.png")
        for name in read_list(listing)
    ]


def ucf101_triplets(root: Path) -> list[Triplet]:
    first, middle, last = _UCF101_NAMES
    folders = sorted(path.parent for path in root.rglob(middle))
    return [(folder / first, folder / middle, folder / last) for folder in folders]


def middlebury_triplets(root: Path) -> list[Triplet]:
    truths, inputs = find_near(root, "other-gt-interp"), find_near(root, "other-data")
    if truths is None or inputs is None:
        return []
    if (truths / truths.name).is_dir():  # unpacked into a folder named after the archive
        truths /= truths.name
    return [
        (inputs / name / "frame10.png", truth, inputs / name / "frame11.png")
        for truth in sorted(truths.glob("*/frame10i11.png"))
        for name in [truth.parent.name]
    ]


def snu_film_triplets(root: Path, level: str) -> list[Triplet]:
    """What one of SNU-FILM's lists names. Empty if there is no such list."""
    listing = find_near(root, f"test-{level}.txt")
    if listing is None:
        return []
    rows = [[Path(word) for word in line.split()] for line in read_list(listing)]
    if wrong := [row for row in rows if len(row) != 3]:
        raise VfiError(f"{listing} needs three paths a line, not '{' '.join(map(str, wrong[0]))}'.")
    # The lists start with folders of their authors' own, such as data/SNU-FILM/.
    bases = (listing.parent, listing.parent.parent, root, root / "test")
    for row in rows:
        for base, skip in ((base, skip) for skip in range(len(row[0].parts)) for base in bases):
            if base.joinpath(*row[0].parts[skip:]).is_file():
                found = [[base.joinpath(*path.parts[skip:]) for path in row] for row in rows]
                return [(first, middle, last) for first, middle, last in found]
    return []


def folder_triplets(root: Path) -> list[Triplet]:
    """Middlebury's or UCF101's layout, or else every folder of exactly three images."""
    if known := middlebury_triplets(root) or ucf101_triplets(root):
        return known
    counts = Counter(
        path.parent for path in root.rglob("[!.]*") if is_image(path) and path.is_file()
    )
    found = (contents(folder)[1] for folder in sorted(counts) if counts[folder] == 3)
    return [(first, middle, last) for first, middle, last in found]


def adobe240_split(videos: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Videos to train on, and every tenth by name to test on. The papers list no split."""
    ordered = sorted(videos, key=lambda path: path.name)
    return [path for place, path in enumerate(ordered) if place % 10], ordered[::10]
