"""The last step: from one motion for each 4x4 pixels to the flows and the blend."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.models import kernels
from vfi_cli.models.base import Prediction
from vfi_cli.models.pyramid import cells
from vfi_cli.models.pyramid.carrier import Carried, ends
from vfi_cli.models.pyramid.evidence import gradient_step, measuring, squash
from vfi_cli.models.pyramid.moving import sample
from vfi_cli.models.pyramid.trunk import Trunk
from vfi_cli.models.warp import agreement

INPUTS = {"luma": 43, "colour": 16, "stillness": 24, "motion": 11}
OUTPUTS = {"change": 2, "shift": 2, "lead": 1, "still": 1, "lean": 2}


class View(NamedTuple):
    """What the polisher looks at, whatever the time."""

    lumas: Tensor  # (2N, 1, H, W)
    tints: Tensor  # (2N, 3, H / 2, W / 2): U, V and `unchanged`
    unchanged: Tensor  # (N, 16, H / 4, W / 4): where the lumas agree as they are, edges most

    @classmethod
    def of(cls, lumas: Tensor, chromas: Tensor) -> "View":
        left, right = cells.sides(lumas)
        across, down = cells.slopes(left + right)
        slope = across.abs_().add_(down.abs_())
        # Flat places agree by chance. An edge that stays is an overlay's mark.
        unchanged = agreement(left - right).mul_(squash(slope, 0.8).mul_(4).add_(0.8))
        tints = torch.cat([chromas, cells.pool(unchanged).repeat_interleave(2, 0)], 1)
        return cls(lumas, tints, functional.pixel_unshuffle(unchanged, 4))


def firm(share: Tensor) -> Tensor:
    """Exactly 0 or 1 where a share is nearly so, with the gradient left as it was."""
    return share + ((share * 1.4 - 0.2).clamp(0, 1) - share).detach()


def for_overlays(still: Tensor, motion: Tensor) -> Tensor:
    """Widen `still` where most of the surroundings move, and drop it where few do.

    An overlay needs the margin, since its edges fall between cells. Around a lone moving thing,
    holding the background would only eat into the thing's rim.
    """
    moving = cells.span(motion.detach()).clamp(max=1)
    amid_motion = (cells.surroundings(moving, 2) * 6 - 0.75).clamp(0, 1)
    return cells.dilate(still) * kernels.resize(amid_motion, still.shape[-2:])


class Polisher(nn.Module):
    """Looks at the warped frames pixel by pixel to correct both flows and to blend the frames."""

    def __init__(self, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.trunk = Trunk(sum(INPUTS.values()), width, dilations, 4 * sum(OUTPUTS.values()))

    def forward(self, view: View, carried: Carried, t: Tensor) -> Prediction:
        half = view.tints.shape[-2:]
        # At an edge, a blend of two motions is neither, so the one in front gets more of it.
        weight = (carried.weight + 0.01).sqrt()
        votes = cells.double(torch.cat([carried.motion * (2 * weight), weight], 1), half)
        smooth, detour = votes[:, :2] / votes[:, 2:], cells.double(2 * carried.detour, half)
        with measuring(t):
            ways = ends(smooth, detour, t)
            shown = [*_lumas(view, ways), *_tints(view, ways), *_motions(carried, t)]
        outputs = self.trunk(shown, carried.memory)
        outputs = outputs.to(torch.float32, memory_format=torch.contiguous_format)
        outputs = functional.pixel_shuffle(outputs, 2).split(list(OUTPUTS.values()), 1)
        change, shift, lead, still, lean = outputs
        motion = kernels.warp(smooth, 4 * lean, "bilinear") + change
        detour = torch.addcmul(detour, shift, 2 * t * (t - 1))
        return Prediction(
            flows=cells.side_by_side(ends(motion, detour, t)),
            mask=torch.sigmoid(lead + cells.double(carried.lead - t.logit(), half)),
            still=for_overlays(firm(torch.sigmoid(4 * still - 2)), carried.motion),
        )


def _lumas(view: View, ways: Tensor) -> list[Tensor]:
    flows = kernels.resize(ways, view.lumas.shape[-2:])
    left, right = cells.sides(kernels.warp(view.lumas, flows, "bilinear"))
    mean, difference = left.lerp(right, 0.5), left - right
    blocks = functional.pixel_unshuffle(mean, 4)
    brightness = blocks.mean(1, keepdim=True)
    return [
        3 * brightness - 1.5,
        squash(blocks.sub_(brightness), 0.05),
        functional.pixel_unshuffle(squash(difference, 0.04), 4),
        gradient_step(mean, difference),
    ]


def _tints(view: View, ways: Tensor) -> list[Tensor]:
    # A flow that ends on what has not changed has probably run into an overlay.
    chromas, blocked = functional.pixel_unshuffle(sample(view.tints, ways), 2).split([8, 4], 1)
    left, right = cells.sides(chromas)
    mean = left.lerp(right, 0.5).unflatten(1, (2, 4))
    return [
        squash(mean.sub_(mean.mean(2, keepdim=True), alpha=0.8), 0.03).flatten(1, 2),
        squash(left - right, 0.03),
        view.unchanged,
        *cells.sides(blocked),
    ]


def _motions(carried: Carried, t: Tensor) -> list[Tensor]:
    motion = carried.motion
    return [
        (2 * t - 1).expand_as(carried.lead),
        squash(motion - cells.box(motion), 0.25),
        squash(motion, 0.5),
        *(squash(slope, 2) for slope in cells.slopes(motion)),
        squash(carried.crowds, 0.5),
    ]
