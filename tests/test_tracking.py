"""Real footage that is labelled by following it through the middle frame."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from stage import terrain
from training_runs import no_curves, run, write_vimeo

from vfi_cli.models.compose import compose
from vfi_cli.training.data.batch import Batch
from vfi_cli.training.data.tracking import tracked
from vfi_cli.training.job import Job
from vfi_cli.weights import load_weights

INNER = (..., slice(8, -8), slice(8, -8))


@pytest.fixture(scope="module")
def network():
    return load_weights("pyramid").network


def uneven_pan(t, pixels):
    """A picture that moves left by `pixels` up to the time t, and by 16 in all."""
    world = terrain(128, 160, seed=1)
    frames = torch.from_numpy(np.stack([world[:, x : x + 128] for x in (0, pixels, 16)]))
    return Batch.unlabelled(frames.permute(3, 0, 1, 2)[None] / 255, torch.full((1, 1, 1, 1), t))


@pytest.mark.parametrize(
    ("t", "pixels", "acceleration"), [(0.5, 5, -24), (0.25, 4, 0), (0.75, 13, 10.7)]
)
def test_tracking_finds_the_whole_way_and_the_change_of_speed(network, t, pixels, acceleration):
    batch = tracked(network, uneven_pan(t, pixels))
    flows, found = (
        x[INNER].mean((0, 2, 3)).tolist() for x in (batch.end_flows, batch.accelerations)
    )
    assert flows == pytest.approx([-16, 0, 16, 0], abs=0.2)
    assert found == pytest.approx([acceleration, 0, acceleration, 0], abs=1)
    leaving, staying = batch.end_flows_known[:, 0, :, :2], batch.end_flows_known[INNER]
    assert leaving.mean() < 0.6 < staying.mean()


@torch.no_grad()
def test_a_network_that_is_told_the_acceleration_puts_things_in_their_place(network):
    batch = tracked(network, uneven_pan(0.5, 5))

    def error(*told):
        made = compose(
            batch.first, batch.second, network(batch.first, batch.second, batch.t, *told)
        )
        return (made - batch.middle)[..., 24:-24, 24:-24].abs().mean()

    assert error(batch.accelerations, batch.end_flows_known) < 0.2 * error()


@no_curves
def test_the_track_recipe_teaches_the_matcher_from_footage_alone(tmp_path):
    (tmp_path / "r.toml").write_text(
        'version = 3\nbase = "track"\nlosses = { vgg = 0, contextual = 0 }\n'
        "batch = { size = 2, crop = 32 }\nfootage = { share = 1, dressed_share = 0 }\n"
        "validation = { count = 1 }"
    )
    options = {"data": [write_vimeo(tmp_path / "data")], "out": tmp_path / "run", "steps": 1}
    run(Job.of(None, recipe=str(tmp_path / "r.toml"), init=Path("pyramid"), **options))
    rows = map(json.loads, (tmp_path / "run" / "metrics.jsonl").read_text().splitlines())
    assert next(row["choice"] for row in rows if "choice" in row) > 0
