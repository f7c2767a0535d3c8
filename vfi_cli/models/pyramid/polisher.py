"""The last step: from one motion for each 4x4 pixels to the flows and the blend."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.models.base import Prediction
from vfi_cli.models.pyramid import cells, evidence
from vfi_cli.models.pyramid.chooser import MATCH_CHANNELS, Level, Match
from vfi_cli.models.pyramid.evidence import squash
from vfi_cli.models.pyramid.trunk import Trunk
from vfi_cli.models.warp import agreement, backward_warp, resize


def firm(share: Tensor) -> Tensor:
    """Exactly 0 or 1 where a share is nearly so, with the gradient left as it was."""
    return share + ((share * 1.4 - 0.2).clamp(0, 1) - share).detach()


def for_overlays(still: Tensor, motion: Tensor) -> Tensor:
    """Widen `still` where most of the surroundings move, and drop it where few do.

    An overlay needs the margin, since its edges fall between cells. Around a lone moving thing,
    holding the background would only eat into the thing's rim.
    """
    moving = motion.abs().sum(1, keepdim=True).clamp(max=1)
    share = cells.box(cells.box(functional.avg_pool2d(moving, 4, ceil_mode=True)))
    amid_motion = resize((share * 6 - 0.75).clamp(0, 1), still.shape[-2:])
    return functional.max_pool2d(still, 3, 1, 1) * amid_motion


class Polisher(nn.Module):
    """Looks at warped luma pixel by pixel to correct both flows and to blend the frames."""

    def __init__(self, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        inputs = MATCH_CHANNELS + 3 * 16 + 10 + 2 + 2  # in the order of `measurements`
        self.trunk = Trunk(inputs, width, dilations, 4 * 6)

    def forward(self, lumas: Tensor, descriptors: Tensor, t: Tensor, level: Level) -> Prediction:
        height, width = lumas.shape[-2:]
        half = (height // 2, width // 2)
        motion = cells.double(2 * level.motion, half)
        with torch.no_grad(), torch.autocast(t.device.type, enabled=False):
            measurements = Match(descriptors, level.motion, t).measurements
            full = resize(motion, (height, width))
            flows = torch.cat([-t * full, (1 - t) * full])
            left, right = backward_warp(lumas, flows).chunk(2)
            mean, difference = (left + right) / 2, left - right
            unmoved = agreement(torch.sub(*lumas.chunk(2)))
            blocks = functional.pixel_unshuffle(mean, 4)
            measurements += [
                squash(blocks - blocks.mean(1, keepdim=True), 0.05),
                functional.pixel_unshuffle(squash(difference, 0.04), 4),
                functional.pixel_unshuffle(unmoved, 4),
                evidence.gradient_step(mean, difference),
                squash(level.motion - cells.box(level.motion), 0.25),
                squash(level.motion, 0.5),
            ]
        outputs = self.trunk(measurements, level.memory).float().contiguous()
        change, shift, lead, still = functional.pixel_shuffle(outputs, 2).split([2, 2, 1, 1], 1)
        lead = lead + cells.double(level.lead.contiguous(), half)
        motion, shift = motion + change, shift * (2 * t * (1 - t))
        still = firm(torch.sigmoid(4 * still - 2))
        if not self.training:
            still = for_overlays(still, level.motion)
        return Prediction(
            flows=torch.cat([shift - t * motion, shift + (1 - t) * motion], 1),
            mask=torch.sigmoid(lead - t.logit()),
            still=still,
        )
