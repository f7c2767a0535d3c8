"""Layers of texture that slide, turn and bend over one another."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.training.data.bank import Bank
from vfi_cli.training.data.batch import Batch
from vfi_cli.training.data.synthetic import effects
from vfi_cli.training.data.synthetic.cast import Cast
from vfi_cli.training.data.synthetic.materials import Materials
from vfi_cli.training.data.synthetic.rng import BatchRng, each
from vfi_cli.training.data.synthetic.shot import enlarge
from vfi_cli.training.scene_settings import SceneSettings


class Scenes:
    """Makes batches on a device, from stills or, where there are none, from drawn textures."""

    def __init__(
        self, stills: Sequence[Path], settings: SceneSettings, device: torch.device
    ) -> None:
        self.settings, self.device = settings, device
        self.materials = Materials(stills, settings.drawn_share, device)

    @torch.no_grad()
    def batch(
        self,
        count: int,
        size: int,
        seed: int,
        middle_only: bool = False,
        footage: Batch | None = None,
        video_frames: Bank | None = None,
    ) -> Batch:
        """`count` scenes of `size` pixels a side, and after them one over each of `footage`."""
        settings, filmed = self.settings, 0 if footage is None else len(footage.t)
        rng = BatchRng(seed, count + filmed, self.device)
        middle = rng.chance(1 if middle_only else settings.middle_share)
        t = torch.where(middle, 0.5, rng.uniform(0.04, 0.96)).view(-1, 1, 1, 1)
        generated = torch.arange(rng.count, device=self.device) < count
        if footage is not None:
            t[count:] = footage.t
        cast = Cast(self.materials, settings, rng, size, t, generated, video_frames)

        frames, points = cast.backdrop()
        if footage is not None:
            frames[count:] = torch.stack(footage[:3], 2)
        if settings.cartoon_share:
            frames = effects.cartoon(frames, rng, cast.cartoon & (rng.chance(0.5) | ~generated))
        flow, blocks = _flows(points, size)
        for views, points in cast.objects():
            opacity = views[:, 3:].clamp_(0, 1)
            frames.mul_(1 - opacity).add_(views[:, :3])
            its_flow, its_blocks = _flows(points, size)
            flow = torch.where(opacity[:, :, 1] > 0.4, its_flow, flow)
            touched = functional.max_pool2d(opacity[:, 0, ::2], 4)[:, None] > 0.5
            blocks = torch.where(touched, its_blocks, blocks)

        frames = effects.dissolve(frames, cast.shot.times, rng, settings.dissolve_share)
        frames = effects.record(frames, rng, settings.dim_share, settings.noise)
        if settings.bars_share:
            shown = ~effects.bars(rng, size, settings.bars_share)
            frames, flow = frames * shown[:, :, None], flow * shown
            blocks = blocks * shown[:, :, None, 2::4, 2::4]
        known = each(generated.float(), t)
        return Batch.unlabelled(frames, t)._replace(
            flows=torch.cat([-t * flow, (1 - t) * flow], 1),
            flows_known=known,
            end_flows=torch.cat([blocks[:, :, 0], -blocks[:, :, 1]], 1),
            end_flows_known=known.expand_as(blocks[:, :, 0]),
        )


def _flows(points: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """A layer's flow at the middle frame's pixels, and at the other two frames' 4x4 blocks."""
    return enlarge(points[:, :, 1], size), enlarge(points[:, :, ::2], size, 4)
