"""The pyramid model's losses, that it learns by them, and the optimiser."""

from dataclasses import replace

import pytest
import torch
from training_runs import tiny_job

from vfi_cli.models.base import Prediction
from vfi_cli.models.compose import compose
from vfi_cli.models.pyramid.cost_volume import OFFSETS
from vfi_cli.training.data.batch import Batch
from vfi_cli.training.data.synthetic import Scenes, SceneSettings
from vfi_cli.training.distributed import DistributedContext
from vfi_cli.training.losses.pyramid import PYRAMID_TERMS, pyramid_losses, stage_terms
from vfi_cli.training.muon import Muon
from vfi_cli.training.trainer import Trainer

CPU = torch.device("cpu")


def pan(pixels=8):
    """Blocks of noise that move right by `pixels` from the first frame to the second."""
    noise = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    picture = torch.nn.functional.interpolate(noise, (64, 64), mode="bilinear")
    frames = torch.stack([picture.roll(step * pixels // 2, 3) for step in range(3)], 2)
    flows = torch.tensor([-1.0, 0, 1, 0]).view(1, 4, 1, 1).expand(1, 4, 64, 64) * pixels
    known = torch.ones(1, 1, 1, 1)
    return Batch.unlabelled(frames, known / 2)._replace(
        flows=flows / 2,
        flows_known=known,
        end_flows=-flows[..., ::4, ::4],
        end_flows_known=known.expand(1, 2, 16, 16),
    )


def term(name, batch, frame=None, **parts):
    """Of a perfect prediction, but for the frame and the parts that are given."""
    half = torch.full((1, 1, 32, 32), 0.5)
    stage = Prediction(batch.flows[..., ::2, ::2], half, static_mask=0 * half)
    frame = batch.middle if frame is None else frame
    return stage_terms(replace(stage, **parts), frame, batch)[name]().item()


def checks(side):
    return (torch.arange(side)[:, None] + torch.arange(side)).remainder(2).float()[None, None]


def test_texture_sees_grain_and_mass_sees_a_shift_of_level():
    batch = pan()
    grainy, lifted = batch.middle + 0.1 * checks(64) - 0.05, batch.middle + 0.05
    assert term("texture", batch, grainy) > 0.3 and term("texture", batch, lifted) < 1e-6
    assert term("mass", batch, lifted) > 0.04 and term("mass", batch, grainy) < 1e-6


def test_log_rmse_rewards_halving_an_error_alike_whatever_its_size():
    batch = pan()
    a, b, c = (term("log_rmse", batch, batch.middle + error) for error in (0.4, 0.2, 0.1))
    assert [a - b, b - c] == pytest.approx([0.693, 0.693], abs=0.002)


def test_speckle_and_softness_see_a_rough_mask_and_the_soft_layer():
    batch = pan()
    assert (term("speckle", batch), term("speckle", batch, mask=checks(32))) == (0, 2)
    assert (term("softness", batch), term("softness", batch, soft_opacity=checks(32))) == (0, 0.5)


def test_rim_minds_a_small_thing_more_than_the_same_error_elsewhere():
    flows = torch.zeros(1, 4, 64, 64)
    flows[:, 2, :8, :8] = 16
    batch, true = pan()._replace(flows=flows), flows[..., ::2, ::2]
    lost, stray = 0 * true, true + true.flip(2, 3)
    assert term("rim", batch, flows=lost) > 5 * term("rim", batch, flows=stray)


def test_still_holds_only_what_is_at_rest_and_would_be_moved():
    at_rest, moving, held = pan(0), pan().flows[..., ::2, ::2], torch.ones(1, 1, 32, 32)
    assert term("still", at_rest, flows=moving) > 0.9
    assert term("still", at_rest, flows=moving, static_mask=held) == 0
    flat = at_rest._replace(flows=pan().flows)  # it moves, though its frames agree
    assert term("still", flat, static_mask=held) > 0.4 and term("still", flat) == 0


@torch.no_grad()
@pytest.mark.parametrize("name", ["flow", "jitter", "coarse", "choice", "volume"])
def test_the_levels_terms_are_least_for_the_true_motion(tmp_path, name):
    batch = pan()
    prediction = tiny_job(tmp_path, "pyramid").network()(batch.first, batch.second, batch.t)

    def loss(sign, batch=batch):
        """With every level moving the true way, or the opposite one."""
        levels = []
        for level in prediction.levels:
            cells = 8 * level.flow.shape[-1] / 64
            true = torch.tensor([[2.0, 0], [-2, 0]]).view(2, 2, 1, 1) * cells
            true = true.expand_as(level.flow)
            scores = torch.tensor([4.0, -4]).view(1, 2, 1, 1).expand_as(true) * sign
            search = level.search
            if search is not None:  # around the truth, with its peak on it or not
                centre = (torch.tensor(OFFSETS) == 0).all(1).view(1, -1, 1, 1)
                search = (sign * centre.expand_as(search[0]).float(), true)
            parts = {"candidates": torch.stack([true, -true], 2), "scores": scores}
            levels.append(level._replace(flow=sign * true, search=search, **parts))
        made = replace(prediction, levels=levels, flows=sign * batch.flows[..., ::2, ::2])
        return pyramid_losses(made, [batch.first] * 2, batch, [name])[name]

    assert loss(1) < 0.6 * loss(-1)
    unknown = batch._replace(flows_known=0 * batch.t, end_flows_known=0 * batch.end_flows_known)
    assert (loss(-1, unknown) == 0) == (name != "coarse")


def test_a_seeded_step_has_the_loss_that_it_had(tmp_path):
    """This pins the scenes, the starting weights and the terms together, against accidents."""
    job = tiny_job(tmp_path, "pyramid", {"losses": dict.fromkeys(PYRAMID_TERMS, 1)})
    trainer = Trainer(job.model, job.network(), job.recipe, DistributedContext(CPU))
    terms = trainer.step(Scenes([], SceneSettings(), CPU).batch(2, 64, 0), 0, 1)
    assert terms.keys() > set(PYRAMID_TERMS)
    assert terms["loss"].item() == pytest.approx(15.138, rel=0.002)


def test_pyramid_learns_motion_and_frames_that_it_has_not_seen(tmp_path):
    job = tiny_job(tmp_path, "pyramid", {"optimiser": {"rate": 1e-2}})
    trainer = Trainer(job.model, job.network(), job.recipe, DistributedContext(CPU))
    scenes = Scenes([], SceneSettings(objects=0, min_speed=4, max_speed=12, tripod_share=0), CPU)
    unseen = scenes.batch(16, 48, 1000)

    @torch.no_grad()
    def errors():
        prediction = trainer.network(unseen.first, unseen.second, unseen.t)
        frame = compose(unseen.first, unseen.second, prediction)
        flow_error = prediction.flows - unseen.flows[..., ::2, ::2]
        return torch.stack([flow_error.abs().mean(), (frame - unseen.middle).abs().mean()])

    before = errors()
    for step in range(40):
        trainer.step(scenes.batch(4, 48, step), step, 1 - step / 40)
    assert (errors() < 0.8 * before).all()


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_moves_a_matrix_as_torchs_own_does(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimisers = (
        Muon([ours], torch.tensor(0.02), weight_decay=0.1),
        torch.optim.Muon([theirs], 0.02, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(4):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.02 * (theirs - start).norm()  # torch's works in bf16
