"""The last step: from one motion for each 4x4 pixels to the flows and the blend."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.models import kernels
from vfi_cli.models.base import Prediction
from vfi_cli.models.pyramid import cells, evidence
from vfi_cli.models.pyramid.carrier import Carried
from vfi_cli.models.pyramid.chooser import MATCH_CHANNELS, Match, lead_of
from vfi_cli.models.pyramid.evidence import squash
from vfi_cli.models.pyramid.trunk import Trunk
from vfi_cli.models.warp import agreement, backward_warp

OUTPUTS = {"change": 2, "shift": 2, "lead": 1, "still": 1, "lean": 2}


def firm(share: Tensor) -> Tensor:
    """Exactly 0 or 1 where a share is nearly so, with the gradient left as it was."""
    return share + ((share * 1.4 - 0.2).clamp(0, 1) - share).detach()


def for_overlays(still: Tensor, motion: Tensor) -> Tensor:
    """Widen `still` where most of the surroundings move, and drop it where few do.

    An overlay needs the margin, since its edges fall between cells. Around a lone moving thing,
    holding the background would only eat into the thing's rim.
    """
    moving = motion.detach().abs().sum(1, keepdim=True).clamp(max=1)
    amid_motion = (cells.surroundings(moving, 4) * 6 - 0.75).clamp(0, 1)
    return functional.max_pool2d(still, 3, 1, 1) * kernels.resize(amid_motion, still.shape[-2:])


class Polisher(nn.Module):
    """Looks at warped luma pixel by pixel to correct both flows and to blend the frames."""

    def __init__(self, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        inputs = MATCH_CHANNELS + 1 + 3 * 16 + 10 + 2 + 2 + 4 + 1 + 8  # in the order of `_measure`
        self.trunk = Trunk(inputs, width, dilations, 4 * sum(OUTPUTS.values()))

    def forward(self, lumas: Tensor, descriptors: Tensor, t: Tensor, level: Carried) -> Prediction:
        half = (lumas.shape[-2] // 2, lumas.shape[-1] // 2)
        smooth = cells.double(2 * level.motion, half)
        with torch.no_grad(), torch.autocast(t.device.type, enabled=False):
            measurements = self._measure(lumas, descriptors, t, level, smooth)
        outputs = self.trunk(measurements, level.memory).float().contiguous()
        outputs = functional.pixel_shuffle(outputs, 2).split(list(OUTPUTS.values()), 1)
        change, shift, lead, still, lean = outputs
        # At an edge, a blend of two motions is neither, so a place may take that of one side.
        motion = backward_warp(smooth, 4 * lean) + change
        lead = lead + cells.double(lead_of(level.memory).contiguous(), half)
        shift = shift * (2 * t * (1 - t))
        return Prediction(
            flows=torch.cat([shift - t * motion, shift + (1 - t) * motion], 1),
            mask=torch.sigmoid(lead - t.logit()),
            still=for_overlays(firm(torch.sigmoid(4 * still - 2)), level.motion),
        )

    @staticmethod
    def _measure(
        lumas: Tensor, descriptors: Tensor, t: Tensor, level: Carried, smooth: Tensor
    ) -> list[Tensor]:
        flows = kernels.resize(torch.cat([-t * smooth, (1 - t) * smooth]), lumas.shape[-2:])
        left, right = kernels.warp(lumas, flows, "bilinear").chunk(2)
        mean, difference = (left + right) / 2, left - right
        unmoved = agreement(torch.sub(*lumas.chunk(2)))
        # A flow that ends on what has not changed has probably run into an overlay.
        ends = cells.reach(smooth[:, :, None], t)
        (blocked,) = cells.sample_channels(cells.pool(unmoved).repeat(2, 1, 1, 1), ends)
        blocks = functional.pixel_unshuffle(mean, 4)
        padded = functional.pad(level.motion, (1, 1, 1, 1), "replicate")
        return [
            *Match(descriptors, level.motion, t).measurements,
            (2 * t - 1).expand_as(level.crowd),
            squash(blocks - blocks.mean(1, keepdim=True), 0.05),
            functional.pixel_unshuffle(squash(difference, 0.04), 4),
            functional.pixel_unshuffle(unmoved, 4),
            evidence.gradient_step(mean, difference),
            squash(level.motion - cells.box(level.motion), 0.25),
            squash(level.motion, 0.5),
            squash(padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], 2),
            squash(padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1], 2),
            squash(level.crowd, 0.5),
            *functional.pixel_unshuffle(blocked, 2).chunk(2),
        ]
