import numpy as np
import pytest
import torch
from PIL import Image

from vfi_cli import VfiError
from vfi_cli.models.ops import resize_bilinear
from vfi_cli.models.sampling import grid_warp
from vfi_cli.training.data.synthetic import Scenes, SceneSettings

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def scenes():
    return Scenes([], SceneSettings(min_speed=4, max_speed=10, noise=0, tripod_share=0), CPU)


def test_the_flow_leads_from_the_middle_frame_to_both_others(scenes):
    batch = scenes.batch(96, 96, 0)
    for frame, flow in zip((batch.first, batch.second), batch.flows.chunk(2, 1), strict=True):
        errors = [(grid_warp(frame, flow * k) - batch.middle).abs() for k in (1, 0.8, 1.2, 0)]
        exact, short, long, unmoved = (error[..., 10:-10, 10:-10].mean() for error in errors)
        assert exact < min(short, long) and exact < unmoved / 3


def test_end_flows_lead_from_each_end_frame_to_the_other(scenes):
    batch = scenes.batch(24, 96, 0)
    ends = (batch.first, batch.second)
    for frame, other, ways in zip(ends, ends[::-1], batch.end_flows.chunk(2, 1), strict=True):
        flow = resize_bilinear(ways, (96, 96))
        errors = [(grid_warp(other, flow * k) - frame).abs() for k in (1, 0.8, 1.2, 0)]
        exact, short, long, unmoved = (error[..., 10:-10, 10:-10].mean() for error in errors)
        assert exact < min(short, long) and exact < unmoved / 2


def staged(**settings):
    """Objects before a still background, with nothing left to chance but what is asked for."""
    plain = {"objects": 1, "tripod_share": 1, "overlay_share": 0, "blur_share": 0, "noise": 0}
    return Scenes([], SceneSettings(**plain | settings), CPU).batch(24, 64, 0, middle_only=True)


def misfit(batch, scale=1):
    warped = grid_warp(batch.second, batch.flows[:, 2:] * scale)
    return (warped - batch.middle)[..., 8:-8, 8:-8].abs().mean()


def test_limbs_turn_and_their_flow_fits():
    slow = {"objects": 3, "bend": 0, "min_speed": 0.01, "max_speed": 0.01}
    assert staged(**slow).flows.abs().max() < 0.1
    batch = staged(figure_share=1, **slow)
    across, down = batch.flows[:, 2:].unbind(1)
    curl = down.diff(dim=2)[:, 1:] - across.diff(dim=1)[..., 1:]
    assert curl[across[:, 1:, 1:].abs() > 1].abs().median() > 0.1
    assert misfit(batch) < min(misfit(batch, 0.7), misfit(batch, 1.3))


def test_bars_are_black_and_still():
    batch = staged(bars_share=1, tripod_share=0)
    black = torch.cat(batch[:3], 1).amax(1, keepdim=True) == 0
    bars = black.all(2, keepdim=True) | black.all(3, keepdim=True)
    assert bars.float().mean() > 0.1 and batch.flows.any()
    assert not (batch.flows * bars).any()


@pytest.mark.parametrize(
    ("share", "along_an_axis"), [("credits_share", True), ("snow_share", False)]
)
def test_credits_scroll_and_snow_drifts(share, along_an_axis):
    batch = staged(min_speed=0.01, max_speed=0.01, **{share: 1})
    speeds = batch.flows[:, 2:].abs()
    moving = speeds.amax(1) > 0.5
    assert 0.002 < moving.float().mean() < 0.5
    assert (speeds.amin(1)[moving].median() < 1e-3) == along_an_axis
    assert misfit(batch) < min(misfit(batch, 0.7), misfit(batch, 1.3))


def test_a_translucent_overlay_lets_the_moving_picture_through():
    opaque, translucent = (staged(overlay_share=1, translucent_share=x) for x in (0, 1))
    letters = (opaque.flows == 0).all(1) & (translucent.flows == 0).all(1)
    changes = [(x.first - x.second).abs().mean(1)[letters].mean() for x in (opaque, translucent)]
    assert changes[1] > 2 * changes[0]


def test_a_redrawn_overlay_fades_in_place():
    slow = {"overlay_share": 1, "min_speed": 0.01, "max_speed": 0.01, "bend": 0}
    kept, redrawn = (staged(redrawn_share=x, **slow) for x in (0, 1))
    changed = (redrawn.first - redrawn.second).abs() > 0.25
    assert changed.any() and not ((kept.first - kept.second).abs() > 0.25).any()
    assert redrawn.flows.abs().max() < 0.1
    assert ((redrawn.first + redrawn.second) / 2 - redrawn.middle)[changed].abs().mean() < 0.01


def test_a_batch_depends_only_on_the_seed(scenes):
    first, other, again = (scenes.batch(2, 64, seed) for seed in (1, 2, 1))
    assert all(map(torch.equal, first, again))
    assert not torch.equal(first.middle, other.middle)


def test_middle_only_scenes_are_at_half_time(scenes):
    assert (scenes.batch(8, 32, 3, middle_only=True).t == 0.5).all()


def test_stills_of_any_size_are_the_textures(tmp_path):
    Image.fromarray(np.full((5, 9, 3), (0, 255, 0), np.uint8)).save(tmp_path / "green.png")
    settings = SceneSettings(objects=0, drawn_share=0)
    red, green, _ = Scenes([tmp_path / "green.png"], settings, CPU).batch(4, 48, 0).middle.unbind(1)
    assert (green > red + 0.05).all()


def test_an_unreadable_still_is_named(tmp_path):
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    with pytest.raises(VfiError, match=r"broken\.png"):
        Scenes([tmp_path / "broken.png"], SceneSettings(), CPU)
