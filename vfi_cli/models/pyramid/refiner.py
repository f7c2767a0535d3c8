"""From the splatted flow to a prediction: U-Nets on the new frame's grid.

They see several hundred pixels each way, so a thing can be treated as a whole. Trained weights
depend on every number here but `SEAM_PIXELS`.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from vfi_cli.models import ops, sampling
from vfi_cli.models.base import Prediction
from vfi_cli.models.layouts import pixel_shuffle, pixel_unshuffle, planar
from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.evidence import (
    CHANNELS,
    RefinerInputs,
    evidence,
    for_overlays,
    straight_through_clamp,
    upsampled,
)
from vfi_cli.models.pyramid.grid import softsign
from vfi_cli.models.pyramid.splatting import SPLATTED_CHANNELS, SplattedFlow, flows_to_ends
from vfi_cli.models.pyramid.trunk import Hourglass, Trunk

UNWARPED_CHANNELS = 16 + 4
STEERING = (2, 2, 2, 1, 1, 1)  # the channels that `_steer` reads
# Output channels for each 4x4 pixels: the sharp layer's steering, the static mask and the soft
# layer's opacity for each 2x2 of them, the soft layer's steering, and a residual for each pixel.
OUTPUTS = (4 * (sum(STEERING) + 2), sum(STEERING), 16)
RESAMPLE_PIXELS = 8
RESIDUAL_GAIN = 0.02
SEAM_PIXELS = (4, 12)  # a ramp: the change of flow across two cells


def unwarped(lumas: Tensor) -> Tensor:
    """The frames' mean detail and their difference in place, in which overlays show."""
    left, right = grid.sides(lumas)
    mean = left.lerp(right, 0.5)
    detail = pixel_unshuffle(softsign(mean - grid.wide_blur(mean, 1), 0.05), 4)
    change = pixel_unshuffle(softsign(grid.pool(left - right), 0.06), 2)
    return torch.cat([detail, change], 1)


class Refiner(nn.Module):
    """Each stage sees the frames as the one before warped them, and adds to its outputs."""

    def __init__(self, stage_widths: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.stages, hidden = nn.ModuleList(), 0
        inputs = CHANNELS + SPLATTED_CHANNELS + UNWARPED_CHANNELS + 2
        for depth, (width, *lower) in enumerate(stage_widths, 1):
            hourglass = Hourglass(width, lower, depth) if lower else None
            self.stages.append(
                Trunk(inputs, hidden, width, [1] * (2 * depth + 1), sum(OUTPUTS), hourglass)
            )
            hidden = width

    def forward(
        self,
        inputs: RefinerInputs,
        in_place: Tensor,
        splatted: SplattedFlow,
        t: Tensor,
        wanted: range,
    ) -> list[Prediction]:
        """The predictions of the `wanted` stages."""
        half = inputs.chromas.shape[-2:]
        flow, offset = upsampled(splatted, half)
        coarse, coarse_offset = 2 * splatted.flow, 2 * splatted.offset
        blurred, logit = grid.wide_blur(coarse, 2), splatted.mask_logit - t.logit()
        fine_blurred, fine_logit = (grid.upsample2x(x, half) for x in (blurred, logit))
        known = [splatted.hidden, in_place, softsign((coarse - blurred).detach(), 8)]

        to_ends, hidden, outputs, predictions = flows_to_ends(flow, offset, t), None, None, []
        for index, stage in enumerate(list(self.stages)[: wanted.stop]):
            assert isinstance(stage, Trunk)
            shown = [*evidence(inputs, splatted, to_ends, t), *known]
            hidden = stage.activations(shown, hidden)
            outputs = planar(
                stage.head(hidden) if outputs is None else stage.head(hidden) + outputs
            )
            per_2x2, soft, residual = outputs.split(OUTPUTS, 1)
            static, opacity, sharp = pixel_shuffle(per_2x2, 2).tensor_split([1, 2], 1)
            to_ends, mask = _steer(sharp, flow, fine_blurred, offset, fine_logit, t, spacing=2)
            if index not in wanted:
                continue
            soft_ends, soft_mask = _steer(soft, coarse, blurred, coarse_offset, logit, t, spacing=4)
            static = straight_through_clamp(torch.sigmoid(grid.affine(static, 4, -2)))
            predictions.append(
                Prediction(
                    flows=grid.side_by_side(to_ends),
                    mask=mask,
                    residual=pixel_shuffle(residual * RESIDUAL_GAIN, 4),
                    static_mask=for_overlays(static, splatted.flow),
                    soft_flows=grid.side_by_side(soft_ends),
                    soft_mask=soft_mask,
                    soft_opacity=_gate(opacity, bias=-1.5),
                )
            )
        return predictions


def soft_only_at_seams(made: Prediction) -> Prediction:
    """Where the flow is smooth there are no shreds to hide, and grass or water would only blur."""
    assert made.flows is not None and made.soft_opacity is not None
    flow = grid.pool(made.flows[:, 2:] - made.flows[:, :2])
    seams = grid.ramp(grid.box(grid.l1_norm(torch.cat(grid.gradients(flow), 1))), SEAM_PIXELS)
    opacity = made.soft_opacity * ops.resize(seams, made.soft_opacity.shape[-2:])
    return replace(made, soft_opacity=opacity)


def _gate(logit: Tensor, bias: float) -> Tensor:
    """A sigmoid that reaches 0, so that where it is shut it does nothing at all."""
    return straight_through_clamp(torch.sigmoid(grid.affine(logit, 2, bias)), margin=0.02)


def _steer(
    steering: Tensor,
    flow: Tensor,
    blurred: Tensor,
    offset: Tensor,
    mask_logit: Tensor,
    t: Tensor,
    spacing: int,
) -> tuple[Tensor, Tensor]:
    """A layer's flows to both frames and its mask, on a grid of `spacing` pixels.

    flow' = (1 - hold) lerp(flow(x + resample), blurred, smooth) + change

    Taking the flow from a little way off sharpens a motion boundary. The blurred flow bends a thing
    whole where the matches are torn. Holding makes what has no match fade in place.
    """
    change, shift, resample, smooth, hold, logit = steering.split(STEERING, 1)
    flow = sampling.warp(flow, resample * (RESAMPLE_PIXELS / spacing), "bilinear")
    moving = 1 - _gate(hold, bias=-3)
    flow = torch.addcmul(change, flow.lerp(blurred, _gate(smooth, bias=-3)), moving)
    offset = torch.addcmul(offset * moving, shift, 2 * t * (t - 1))
    # A fade in place owes nothing to the occlusions that the splatted flow suggested.
    prior = torch.lerp(-t.logit(), mask_logit, moving)
    return flows_to_ends(flow, offset, t), torch.sigmoid(prior.add(logit, alpha=2))
