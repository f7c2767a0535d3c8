"""Label real footage by following each cell through the middle frame.

Two short steps are easier to match than one long one, so a network can teach itself the long one.
They also show how a thing changed speed. A network that is not told so learns to blur whatever
might be early or late (Zhong et al., 2024).
"""

import torch
from torch import Tensor

from vfi_cli.models.base import Network
from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.splatting import SplatInputs
from vfi_cli.training.data.batch import Batch


@torch.no_grad()
def tracked(tracker: Network, batch: Batch) -> Batch:
    """With end flows and accelerations, as a `pyramid` network sees them."""
    first, middle, second = map(tracker.encode, batch[:3])
    early, late = (
        SplatInputs.within(tracker.match(*x)) for x in ((first, middle), (middle, second))
    )
    (flow_0t, flow_t0), (flow_t1, flow_1t) = _outward(early), _outward(late)
    inward, inward_trust = grid.paired(flow_0t, flow_1t).split([2, 1], 1)
    onward, onward_trust = grid.sample(grid.paired(flow_t1, flow_t0), inward).split([2, 1], 1)
    # flow_01(x) = flow_0t(x) + flow_t1(x + flow_0t(x)), and flow_0t = t flow_01 + a t (t - 1) / 2
    flow, t = inward + onward, grid.paired(batch.t, 1 - batch.t)
    acceleration = (inward - t * flow) * 2 / (t * (t - 1))
    return batch._replace(
        end_flows=grid.side_by_side(2 * flow),
        end_flows_known=grid.side_by_side(inward_trust * onward_trust),
        accelerations=grid.side_by_side(2 * acceleration),
    )


def _outward(matched: SplatInputs) -> tuple[Tensor, Tensor]:
    """Each frame's flow to the other, and the trust in it: (N, 3, h, w) twice."""
    return grid.sides(torch.cat([matched.outward_flow, matched.trust], 1))
