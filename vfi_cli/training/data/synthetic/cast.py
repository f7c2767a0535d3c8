"""What is in each scene of a batch, and how it looks and moves."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from vfi_cli.training.data.bank import Bank
from vfi_cli.training.data.synthetic.materials import Kind, Materials, Paint, painted
from vfi_cli.training.data.synthetic.rng import BatchRng, each
from vfi_cli.training.data.synthetic.shot import Pose, Shot
from vfi_cli.training.scene_settings import SceneSettings

BALL_SPEED = 50.0  # beyond it, no level of a pyramid both sees a ball and reaches it
DRIFT_SPEEDS = (2.0, 24.0)  # of credits and of snow
MAX_SWING = 0.7  # radians that a limb turns by
type Layer = tuple[Tensor, Tensor]  # `Shot.film`'s views and flow


class Cast:
    """What is in each scene of one batch. Each flag is (N,) bool."""

    def __init__(
        self,
        materials: Materials,
        settings: SceneSettings,
        rng: BatchRng,
        size: int,
        t: Tensor,
        generated: Tensor,
        video_frames: Bank | None,
    ) -> None:
        self.materials, self.settings, self.rng, self.size = materials, settings, rng, size
        self.generated, self.video_frames = generated, video_frames
        self.sparse = rng.chance(settings.ball_share) & generated
        self.crisp = self.sparse & rng.chance(0.6)  # or most balls would be too faint to learn from
        self.overlaid, self.credits, self.snowy, self.figure, self.cartoon, calm = (
            rng.chance(getattr(settings, f"{name}_share")) & ~self.sparse
            for name in ("overlay", "credits", "snow", "figure", "cartoon", "calm")
        )
        blurred = rng.chance(settings.blur_share) & ~self.crisp & ~self.cartoon
        self.shot = Shot(rng, size, t, rng.uniform(0, 0.7) * blurred)
        tripod = (rng.chance(settings.tripod_share) & ~self.overlaid) | (
            self.sparse & rng.chance(0.4)
        )
        self.pace = torch.where(calm & ~self.overlaid, rng.log_uniform(0.06, 0.3), 1)[:, None]
        self.camera = self._velocity(self._speed()) * self.pace * (generated & ~tripod)[:, None]

    def backdrop(self) -> Layer:
        camera, never = self.camera, torch.zeros_like(self.sparse)
        bend = camera.any(1) * (self.settings.bend * 0.4)
        pose = Pose(camera, 0 * camera, self._zoom(never), bend, 0 * bend, never, never)
        return self.shot.film(self._texture(self.size + self.size // 4), pose)

    def objects(self) -> Iterator[Layer]:
        """From back to front."""
        rng, behind = self.rng, None
        for depth in range(self.settings.objects):
            last = depth == self.settings.objects - 1
            kind = self._kind(depth)
            graphic = kind >= Kind.SPECKS
            flat = rng.chance(0.3) | graphic | self.crisp | self.cartoon
            paint = self.materials.paint(
                rng, self._texture(self.size), flat, graphic & rng.chance(0.6)
            )
            pose = self._pose(kind, behind and behind[0])
            if behind:  # a limb looks like its body
                alike = each((kind == Kind.ARM) & rng.chance(0.7), paint.main)
                paint = Paint(torch.where(alike, behind[1].main, paint.main), paint.accent)
            behind = pose, paint

            shape = self.materials.shape(rng, kind, self.size)
            ink = (self.cartoon | (kind == Kind.LETTERING) | rng.chance(0.1)) * rng.uniform(0.7, 1)
            accent = torch.where(flat, 1, rng.uniform(0, 0.8))
            opacity = each(self._opacity(kind), shape)
            canvas, change = painted(shape[:, :3], paint, ink, accent) * opacity, None
            if last and self.settings.redrawn_share:
                after = painted(shape[:, 3:], paint, ink, accent) * opacity
                canvas, change = self._redrawn(canvas, after)
            yield self.shot.film(canvas, pose, change)

    def _kind(self, depth: int) -> Tensor:
        ahead = self.settings.objects - 1 - depth  # how many layers are in front
        kind = torch.where(self.sparse, Kind.BALL, Kind.THING)
        if ahead > 0:
            kind = torch.where(self.figure, Kind.ARM if depth else Kind.TORSO, kind)
        if ahead <= 1:
            kind = torch.where(self.snowy, Kind.SPECKS, kind)
        if ahead == 0:
            kind = torch.where(self.credits, Kind.CREDITS, kind)
            kind = torch.where(self.overlaid, Kind.LETTERING, kind)
        return kind

    def _pose(self, kind: Tensor, behind: Pose | None) -> Pose:
        rng, settings, graphic = self.rng, self.settings, kind >= Kind.SPECKS
        # A thing moves against the backdrop or the thing behind it, or the camera follows it.
        base = self.camera
        if behind is not None:
            base = torch.where((rng.chance(0.3) & ~self.sparse)[:, None], behind.velocity, base)
        limit = torch.where(self.sparse, min(settings.max_speed, BALL_SPEED), settings.max_speed)
        thrown = rng.chance(settings.thrown_share) | self.sparse
        own = self._velocity(torch.where(thrown, rng.uniform(0.2, 0.9) * limit, self._speed()))
        velocity = base * ~rng.chance(0.2)[:, None] + own * self.pace

        drift = self._velocity(rng.log_uniform(*DRIFT_SPEEDS))
        along_axis = drift * (drift.abs() >= drift.flip(1).abs())
        drift = torch.where((kind == Kind.CREDITS)[:, None], along_axis, drift)
        velocity = torch.where(
            graphic[:, None], drift * (kind != Kind.LETTERING)[:, None], velocity
        )
        pivot = rng.uniform(-0.3, 0.3, 2) * (self.size * (kind == Kind.TORSO)[:, None])
        zoom, arm = self._zoom(graphic | self.sparse), kind == Kind.ARM
        if behind is not None:
            velocity = torch.where(arm[:, None], behind.velocity, velocity)
            pivot = torch.where(arm[:, None], behind.pivot, pivot)
            zoom = torch.where(arm, behind.zoom, zoom)
        return Pose(
            velocity,
            pivot,
            zoom,
            bend=(kind < Kind.CREDITS) * settings.bend,
            spin=rng.uniform(-MAX_SWING, MAX_SWING) * rng.uniform(0.2, 1) * arm * self.pace[:, 0],
            plain=(kind >= Kind.CREDITS) | self.crisp | self.cartoon,
            alive=rng.chance(settings.alive_share) & ~self.sparse & ~graphic,
        )

    def _opacity(self, kind: Tensor) -> Tensor:
        """0 for an object that is left out, as most are over footage."""
        rng = self.rng
        likely = torch.where(self.generated, 0.85 - 0.1 * max(0, self.settings.objects - 2), 0.25)
        present = rng.chance(likely) | (kind >= Kind.TORSO)
        translucent = (kind == Kind.LETTERING) & rng.chance(self.settings.translucent_share)
        return torch.where(translucent, rng.uniform(0.2, 0.8), 1) * present

    def _redrawn(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """A canvas and its change. What has no match is to fade in place."""
        redrawn, fate = self.rng.chance(self.settings.redrawn_share), self.rng.uniform(0, 1)
        start = before * each(~(redrawn & (fate < 0.15)), before)
        return start, (after * each(fate < 0.85, after) - start) * each(redrawn, after)

    def _texture(self, side: int) -> Tensor:
        frames = self.video_frames
        filmed = self.rng.host.random() < self.settings.filmed_share
        usable = filmed and frames is not None and frames.device == self.rng.device
        return self.materials.texture(self.rng, side, frames if usable else None)

    def _zoom(self, fixed: Tensor) -> Tensor:
        zoom = self.rng.log_uniform(1 / self.settings.max_zoom, self.settings.max_zoom)
        return torch.where(fixed, 1, zoom.clamp(min=1))

    def _speed(self) -> Tensor:
        return self.rng.log_uniform(self.settings.min_speed, self.settings.max_speed)

    def _velocity(self, speed: Tensor) -> Tensor:
        angle = self.rng.uniform(0, 2 * math.pi)
        return torch.stack([angle.cos(), angle.sin()], 1) * speed[:, None]
