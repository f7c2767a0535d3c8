"""Convolutions in 8-bit integers, for x86 processors without bf16, which do twice as many of them.

They are oneDNN's, by the operators that torch's own compiler uses for quantised models.
"""

import cv2
import torch
from torch import Tensor, nn

LARGEST_WEIGHT = 63  # with more, AVX2's sums of two products would saturate
ZERO_POINT = 48  # of 255: after a leaky ReLU, little is negative
LEAST_PRODUCTS = 1 << 23  # in one picture: for fewer, quantising costs what it saves


def set_int8(layer: nn.Module, wanted: bool) -> None:
    """Only a plain 3x3 convolution changes: the others' time goes more to memory than to sums."""
    vars(layer).pop("forward", None)
    if wanted and isinstance(layer, nn.Conv2d) and layer.kernel_size + layer.stride == (3, 3, 1, 1):
        vars(layer)["forward"] = Int8Convolution(layer)


class Int8Convolution:
    """Takes the place of a layer's `forward`, from float32 to float32.

    Weights have a step for each output channel. Inputs have one for each picture, from its own
    range, so nothing is calibrated and a result does not depend on the rest of its batch.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        assert layer.bias is not None and not isinstance(layer.padding, str)
        weight, self._layer, self._margins = layer.weight.detach(), layer, layer.padding
        self._steps = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / LARGEST_WEIGHT
        integers = (weight / self._steps[:, None, None, None]).round()
        self._bias = layer.bias.detach()[:, None, None]
        # oneDNN is slower at taking the zero point off than at adding this.
        self._correction = -ZERO_POINT * self._steps * integers.sum((1, 2, 3))
        self._geometry = [1, 1], [0, 0], list(layer.dilation), 1
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._packed = torch.ops.onednn.qconv_prepack(
            integers.to(torch.int8).contiguous(), self._steps, 1.0, 0, *self._geometry, None
        )

    def __call__(self, x: Tensor) -> Tensor:
        count, channels, height, width = x.shape
        if height * width * self._layer.weight.numel() < LEAST_PRODUCTS:
            return nn.Conv2d.forward(self._layer, x)
        # q = round(x / step) + ZERO_POINT, and the result is step conv(q - ZERO_POINT) + bias
        x = x.permute(0, 2, 3, 1).contiguous()
        least, most = x.amin((1, 2, 3), True), x.amax((1, 2, 3), True)
        step = torch.maximum(least / -ZERO_POINT, most / (255 - ZERO_POINT)).clamp_(min=1e-12)
        down, across = self._margins
        shape = (count, height + 2 * down, width + 2 * across, channels)
        q = torch.full(shape, ZERO_POINT, dtype=torch.uint8)
        inside = q[:, down : down + height, across : across + width]
        rows = (each.flatten(2).numpy() for each in (x, inside))
        for source, target, size in zip(*rows, step.flatten().tolist(), strict=True):
            cv2.convertScaleAbs(source, target, 1 / size, ZERO_POINT)  # one pass, not torch's three
        sums = torch.ops.onednn.qconv_pointwise(
            *(q.permute(0, 3, 1, 2), 1.0, 0),
            *(self._packed, self._steps, self._zeros, self._correction),
            *self._geometry,
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        return torch.addcmul(self._bias, sums, step, out=sums)
