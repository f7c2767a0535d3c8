"""Finding out what the folders given as training data hold."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vfi_cli.datasets.layouts import Triplet, adobe240_split, vimeo_triplets
from vfi_cli.errors import VfiError
from vfi_cli.video.paths import is_video

# Fewer than a conversion takes: stills are read by Pillow, which has no DPX or EXR.
STILL_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
VIMEO_TRAIN_LIST, VIMEO_TEST_LIST = "tri_trainlist.txt", "tri_testlist.txt"
ADOBE240_NAMES = ("adobe240", "original_high_fps_videos")  # ours, and the download's


@dataclass
class Sources:
    stills: list[Path] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    triplets: list[Triplet] = field(default_factory=list)  # Vimeo-90K's

    def counts(self) -> dict[str, int]:
        return {kind: len(paths) for kind, paths in vars(self).items()}


def find_sources(paths: Sequence[Path], skip: Sequence[Path] = ()) -> Sources:
    """Everything to train on under `paths`, in a fixed order, but for what is in `skip`."""
    sources = Sources()
    for path in paths:
        if not path.exists():
            raise VfiError(f"There is no file or folder {path}.")
        before = sources.counts()
        _add(sources, path, {each.resolve() for each in skip})
        if sources.counts() == before:
            raise VfiError(f"{path} holds no videos, stills or Vimeo-90K training triplets.")
    return sources


def _add(sources: Sources, path: Path, skip: set[Path]) -> None:
    if path.is_file():
        _add_file(sources, path)
    elif (path.parent / VIMEO_TRAIN_LIST).is_file() and path.name == "sequences":
        sources.triplets += _vimeo_triplets(path.parent)
    else:
        _add_folder(sources, path, skip)


def _add_folder(sources: Sources, top: Path, skip: set[Path]) -> None:
    for name, children, files in os.walk(top, followlinks=True):
        folder = Path(name)
        if VIMEO_TRAIN_LIST in files:
            sources.triplets += _vimeo_triplets(folder)
        if VIMEO_TRAIN_LIST in files or VIMEO_TEST_LIST in files:
            children.clear()  # its pictures are no stills, and the test set is among them
            continue
        children[:] = sorted(
            child
            for child in children
            if not child.startswith(".") and (folder / child).resolve() not in skip
        )
        known = len(sources.videos)
        for file in sorted(files):
            if not file.startswith(".") and (folder / file).resolve() not in skip:
                _add_file(sources, folder / file)
        if _is_adobe240(folder):  # leave out what `vfi bench` tests on
            sources.videos[known:], _ = adobe240_split(sources.videos[known:])


def _add_file(sources: Sources, path: Path) -> None:
    if path.suffix.lower() in STILL_SUFFIXES:
        sources.stills.append(path)
    elif is_video(path):
        sources.videos.append(path)


def _vimeo_triplets(root: Path) -> list[Triplet]:
    triplets = vimeo_triplets(root, "train")
    for _, middle, _ in triplets:
        if not middle.is_file():
            raise VfiError(f"{root / VIMEO_TRAIN_LIST} names {middle}, which is missing.")
    return triplets


def _is_adobe240(folder: Path) -> bool:
    return any(
        name in part.lower() for part in folder.resolve().parts[-2:] for name in ADOBE240_NAMES
    )
