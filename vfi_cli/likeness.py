"""How alike two pictures are."""

from dataclasses import dataclass

import cv2
import numpy as np

from vfi_cli.picture import Picture


class Thumbnail:
    def __init__(self, picture: Picture) -> None:
        white = 1 if picture.layout.bits == 32 else 2**picture.layout.bits - 1
        luma = cv2.resize(picture.planes[0], (128, 72), interpolation=cv2.INTER_AREA)
        self.luma = luma.astype(np.float32) * (255 / white)


@dataclass(frozen=True)
class Change:
    peak: float
    may_be_cut: bool

    @property
    def is_motion(self) -> bool:
        return self.peak > 12

    @property
    def may_be_copy(self) -> bool:
        return self.peak < 12


def change(first: Thumbnail, second: Thumbnail) -> Change:
    difference = cv2.absdiff(first.luma, second.luma)
    return Change(float(cv2.blur(difference, (3, 3)).max()), bool(difference.mean() > 20))


def are_copies(copies: list[Change], moves: list[Change]) -> bool:
    least = min(move.peak for move in moves)
    return least > 12 and all(copy.peak < least / 5 for copy in copies)


def mismatch(first: Thumbnail, second: Thumbnail) -> float:
    middle = first.luma[12:-12, 24:-24]
    if middle.std() < 1:
        return float(abs(first.luma.mean() - second.luma.mean()) > 60)
    return 1 - float(cv2.matchTemplate(second.luma, middle, cv2.TM_CCOEFF_NORMED).max())
