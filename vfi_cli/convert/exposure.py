"""Motion blur: the mean of pictures in linear light, as a sensor would have gathered it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from vfi_cli.engine.frames import coding, finite, mix
from vfi_cli.frame import Picture

type Curve = Callable[[Tensor], Tensor]  # takes values from 0 up, and may work in place
_GAMMA = 2.2
_M1, _M2 = 2610 / 16384, 2523 / 32  # PQ and HLG, from ITU-R BT.2100
_C1, _C2, _C3 = 107 / 128, 2413 / 128, 2392 / 128
_A, _B, _C = 0.17883277, 0.28466892, 0.55991073


def _from_pq(signal: Tensor) -> Tensor:
    root = signal.clamp_(max=1.5).pow_(1 / _M2)  # the curve has a pole near 2
    return ((root - _C1).clamp_(min=0) / (_C2 - _C3 * root)).pow_(1 / _M1)


def _to_pq(light: Tensor) -> Tensor:
    root = light.pow_(_M1)
    return ((_C1 + _C2 * root) / (1 + _C3 * root)).pow_(_M2)


def _from_hlg(signal: Tensor) -> Tensor:
    return torch.where(signal <= 0.5, signal**2 / 3, (((signal - _C) / _A).exp() + _B) / 12)


def _to_hlg(light: Tensor) -> Tensor:
    return torch.where(light <= 1 / 12, (3 * light).sqrt(), _A * (12 * light - _B).log() + _C)


_CURVES: dict[str, tuple[Curve, Curve]] = {  # to light, and back
    "gamma": (lambda signal: signal.pow_(_GAMMA), lambda light: light.pow_(1 / _GAMMA)),
    "linear": (lambda signal: signal, lambda light: light),
    "pq": (_from_pq, _to_pq),
    "hlg": (_from_hlg, _to_hlg),
}


class Exposure:
    """Gathers pictures of one size and layout. What is the same in all of them is unchanged.

    That holds because chroma is repeated and then averaged again, and because the curves are
    mirrored below black, so that colours outside the gamut are not clipped.
    """

    def __init__(self, transfer: str, device: torch.device) -> None:
        self._to_light, self._to_signal = _CURVES[transfer]
        self._device = device
        self._first: Picture | None = None
        self._light: Tensor | float = 0.0  # the sum of light x weight
        self._weight: Tensor | float = 0.0  # of each pixel: its opacity, summed
        self.count = 0

    def add(self, picture: Picture) -> None:
        layout, self._first = picture.layout, self._first or picture
        planes = [self._at_full_size(plane, picture) for plane in picture.planes]
        matrix, offsets = coding(layout)
        inverse = np.linalg.inv(matrix) if len(matrix) == 3 else 1 / matrix.sum(1, keepdims=True)
        signal = mix(planes[: len(matrix)], inverse, -inverse @ offsets)
        light = self._to_light(signal.abs()).copysign_(signal)
        # Never 0, so that a pixel that is clear throughout keeps a colour.
        weight = planes[-1].div_(layout.peak).clamp_(min=1e-9) if layout.alpha else 1.0
        self._light = (light.mul_(weight) if layout.alpha else light).add_(self._light)
        self._weight = self._weight + weight
        self.count += 1

    def picture(self) -> Picture:
        assert self._first is not None and isinstance(self._light, Tensor)
        layout, light = self._first.layout, self._light / self._weight
        matrix, offsets = coding(layout)
        matrix = matrix if len(matrix) == 3 else matrix.sum(1, keepdims=True)
        signal = self._to_signal(light.abs()).copysign_(light)
        planes = list(mix(signal.split(1, 1), matrix, offsets).split(1, 1))
        if isinstance(self._weight, Tensor):
            planes.append(self._weight * (layout.peak / self.count))
        return Picture(tuple(map(self._stored, planes, self._first.planes)), layout)

    def _at_full_size(self, plane: np.ndarray, picture: Picture) -> Tensor:
        """(1, 1, H, W) float32."""
        samples = torch.from_numpy(plane.astype(np.float32)).to(self._device)
        if plane.shape != picture.size:
            (across, down), (height, width) = picture.layout.chroma_subsampling, picture.size
            wide = torch.stack([samples] * across, dim=2).flatten(1)
            samples = wide[:, None].expand(-1, down, -1).flatten(0, 1)[:height, :width]
        return (finite(samples) if picture.layout.bits == 32 else samples)[None, None]

    def _stored(self, plane: Tensor, like: np.ndarray) -> np.ndarray:
        assert self._first is not None
        layout = self._first.layout
        if plane.shape[-2:] != like.shape:
            block = layout.chroma_subsampling[::-1]
            plane = torch.nn.functional.avg_pool2d(plane, block, ceil_mode=True)
        if layout.bits != 32:
            plane = plane.clamp_(0, layout.peak).round_()
        return plane[0, 0].cpu().numpy().astype(like.dtype)
