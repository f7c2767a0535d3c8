"""Pictures of many sizes in one tensor, so that a whole batch of crops is a single gather."""

import numpy as np
import torch
from torch import Tensor

from vfi_cli._system import release_freed_memory

RELEASE_PICTURES = 256
FLIP_ROWS, FLIP_COLUMNS, TRANSPOSE = 1, 2, 4  # the bits of an orientation, applied in this order


class Bank:
    def __init__(self, pictures: list[np.ndarray], device: torch.device) -> None:
        """Pictures are (H, W, C). The list is emptied meanwhile, so that none is held twice."""
        self.shapes = np.array([picture.shape[:2] for picture in pictures])
        starts = np.cumsum([0, *self.shapes.prod(1)])
        dtype, channels = getattr(torch, pictures[0].dtype.name), pictures[0].shape[2]
        self._pixels = torch.empty(starts[-1], channels, dtype=dtype, device=device)
        while pictures:
            start, end = starts[len(pictures) - 1 :][:2]
            pixels = np.require(pictures.pop(), requirements=("C", "W")).reshape(-1, channels)
            self._pixels[start:end] = torch.from_numpy(pixels)
            if len(pictures) % RELEASE_PICTURES == RELEASE_PICTURES - 1:
                release_freed_memory()
        self._starts = torch.tensor(starts, device=device)
        self.sizes = torch.tensor(self.shapes, device=device)  # (pictures, 2): height and width
        self.device = device

    def __len__(self) -> int:
        return len(self.shapes)

    def crop(
        self, index: Tensor, corner: Tensor, side: int, orientation: Tensor, step: int = 1
    ) -> Tensor:
        """Squares (N, C, side, side) in float32, of every `step`th pixel. Edges are mirrors.

        index (N,) chooses the pictures, and corner (N, 2) is each square's top and left.
        """
        sizes, turns = self.sizes[index][:, :, None], orientation[:, None]
        along = torch.arange(0, side * step, step, device=self.device)
        flipped = torch.stack([turns & FLIP_ROWS, turns & FLIP_COLUMNS], 1) > 0
        places = (corner[:, :, None] + torch.where(flipped, along.flip(0), along)) % (2 * sizes)
        rows, columns = places.minimum(2 * sizes - 1 - places).unbind(1)
        rows, transposed = rows * sizes[:, 1] + self._starts[index, None], turns & TRANSPOSE > 0
        down, across = (
            torch.where(transposed, columns, rows),
            torch.where(transposed, rows, columns),
        )
        squares = self._pixels[down[:, :, None] + across[:, None]].permute(0, 3, 1, 2)
        return squares.to(torch.float32, memory_format=torch.contiguous_format)
