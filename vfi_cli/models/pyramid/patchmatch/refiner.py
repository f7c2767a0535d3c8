"""The last step: from one flow for each 4x4 pixels to the flows and the blend."""

import torch
from torch import Tensor, nn

from vfi_cli.models import sampling
from vfi_cli.models.base import Prediction
from vfi_cli.models.layouts import pixel_shuffle, planar
from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.evidence import (
    CHANNELS,
    RefinerInputs,
    evidence,
    for_overlays,
    straight_through_clamp,
    upsampled,
)
from vfi_cli.models.pyramid.splatting import SPLATTED_CHANNELS, SplattedFlow, flows_to_ends
from vfi_cli.models.pyramid.trunk import Trunk

OUTPUTS = {"change": 2, "shift": 2, "mask_logit": 1, "static_mask": 1, "resample": 2}


class FlowRefiner(nn.Module):
    """Looks at the warped frames pixel by pixel to correct both flows and to blend the frames."""

    def __init__(self, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.trunk = Trunk(CHANNELS, SPLATTED_CHANNELS, width, dilations, 4 * sum(OUTPUTS.values()))

    def forward(self, inputs: RefinerInputs, splatted: SplattedFlow, t: Tensor) -> Prediction:
        half = inputs.chromas.shape[-2:]
        smooth, offset = upsampled(splatted, half)
        shown = evidence(inputs, splatted, flows_to_ends(smooth, offset, t), t)
        outputs = planar(self.trunk(shown, splatted.hidden))
        outputs = pixel_shuffle(outputs, 2).split(list(OUTPUTS.values()), 1)
        change, shift, mask_logit, static_mask, resample = outputs
        # Taking the flow from a little way off sharpens a motion boundary.
        flow = sampling.warp(smooth, 4 * resample, "bilinear") + change
        offset = torch.addcmul(offset, shift, 2 * t * (t - 1))
        return Prediction(
            flows=grid.side_by_side(flows_to_ends(flow, offset, t)),
            mask=torch.sigmoid(mask_logit + grid.upsample2x(splatted.mask_logit - t.logit(), half)),
            static_mask=for_overlays(
                straight_through_clamp(torch.sigmoid(4 * static_mask - 2)), splatted.flow
            ),
        )
