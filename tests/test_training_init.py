"""Starting from trained weights, and what a run says of them."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from clips import write_clip
from training_runs import no_curves, run, texture, tiny_job, tiny_recipe
from typer.testing import CliRunner

from vfi_cli import VfiError
from vfi_cli.cli import app
from vfi_cli.training.job import Job
from vfi_cli.weights import load_weights, weights_hash

STORED = Path(__file__).with_name("stored") / "0.1.0"


def train(*arguments):
    done = CliRunner().invoke(app, ["train", "--device", "cpu", *map(str, arguments)])
    assert done.exit_code == 0, done.output
    return done.output


@pytest.fixture
def clip(tmp_path):
    frames = [texture(1)[:, 2 * step : 2 * step + 64].copy() for step in range(20)]
    return write_clip(tmp_path / "a.mp4", frames)


def test_a_models_name_gives_its_shipped_weights_and_chooses_the_model(tmp_path):
    job = Job.of(None, init=[Path("FI-MSAGAN")], out=tmp_path)
    assert (job.model, job.init[0].sha256) == ("fi-msagan", weights_hash("fi-msagan", None))
    shipped = load_weights("fi-msagan").network.state_dict()
    torch.testing.assert_close(job.network().state_dict(), shipped, rtol=0, atol=0)
    with pytest.raises(VfiError, match="for fi-msagan, not for pyramid"):
        Job.of("pyramid", init=[Path("fi-msagan")], out=tmp_path)


@no_curves
def test_the_weights_settings_win_over_a_named_recipes_but_not_over_the_users(tmp_path, clip):
    released = STORED / "pyramid" / "weights.safetensors"
    train("--init", released, "--data", clip, "--steps", 1, "--out", tmp_path / "old")
    trained = load_weights(path=tmp_path / "old" / "pyramid.safetensors")
    assert trained.network.settings == load_weights(path=released).network.settings
    with pytest.raises(VfiError, match=r"network\.width = 16"):
        tiny_job(tmp_path, "pyramid", init=released).network()


def test_a_named_recipe_still_widens_ma_vfi(tmp_path):
    narrower = STORED / "ma-vfi" / "weights.safetensors"
    job = Job.of(None, recipe="narrow", init=narrower, out=tmp_path)
    assert job.recipe.network == replace(load_weights(path=narrower).network.settings, width=0.25)


@no_curves
def test_the_closing_line_says_whether_the_starting_weights_were_beaten(tmp_path):
    tables = {"scenes": {"max_speed": 3}, "optimiser": {"rate": 0.02}}
    job = tiny_job(tmp_path, "fi-msagan", tables, steps=1)
    assert "blending" in run(job)[-1]
    for rate, steps, verdict in ((0.2, 1, "does not beat"), (0.01, 3, "beats")):
        options = {"init": job.weights_path, "out": tmp_path / str(rate), "steps": steps}
        job = tiny_job(tmp_path, "fi-msagan", tables | {"optimiser": {"rate": rate}}, **options)
        *_, validation, closing = run(job)
        stages = load_weights(path=job.weights_path).provenance["stages"]
        before, after = (stage["validation"]["psnr scenes"] for stage in stages[-2:])
        assert after["start"] == pytest.approx(before["model"], abs=0.05)
        shown = float(validation.removesuffix(")").split("start ")[1])
        assert shown == pytest.approx(after["start"], abs=0.006)
        assert f"{verdict} the starting weights" in closing
        assert (after["model"] > after["start"]) == (verdict == "beats")


@no_curves
def test_repeated_init_is_a_mean_which_no_steps_write_with_its_provenance(tmp_path):
    first = tiny_job(tmp_path, "fi-msagan", steps=1)
    run(first)
    second = tiny_job(tmp_path, "fi-msagan", init=first.weights_path, out=tmp_path / "2", seed=1)
    run(second)
    a, b = paths = [first.weights_path, second.weights_path]
    recipe = tiny_recipe(tmp_path, "fi-msagan")
    options = ("--init", a, "--init", b, "--recipe", recipe, "--out", tmp_path / "mean")
    assert "start 2" in train(*options, "--steps", 0)
    one, two, mean = (load_weights(path=x) for x in (*paths, tmp_path / "mean" / a.name))
    for x, y, z in zip(*(each.network.parameters() for each in (one, two, mean)), strict=True):
        assert torch.equal(((x + y) / 2).half(), z.half())
    parts = [{"sha256": one.sha256, "stages": [1]}, {"sha256": two.sha256, "stages": [1, 2]}]
    assert mean.provenance == {"stages": two.provenance["stages"], "mean_of": parts}

    train(*options, "--steps", 1)
    *_, stage = load_weights(path=tmp_path / "mean" / a.name).provenance["stages"]
    assert stage["started_from_mean_of"] == parts
    with pytest.raises(VfiError, match="different networks"):
        Job.of(None, init=[a, STORED / "fi-msagan" / "weights.safetensors"])


@no_curves
def test_frames_are_held_out_unless_the_run_has_already_trained_on_them(tmp_path, clip):
    job = tiny_job(tmp_path, "fi-msagan", data=[clip], steps=1)
    options = ("--model", "fi-msagan", "--recipe", tmp_path / "recipe-0.toml", "--data", clip)
    assert "dB on held-out" in train(*options, "--steps", 1, "--out", tmp_path / "new")
    run(job)
    assert "dB on scenes" in train(*options, "--steps", 2, "--out", job.out)


@no_curves
def test_a_run_keeps_its_fitted_batch_on_another_device(tmp_path, clip):
    weights = STORED / "fi-msagan" / "weights.safetensors"
    job = Job.of(None, init=weights, out=tmp_path, steps=0, validation=[clip])
    run(replace(job, recipe=job.recipe.fitted(2, 32)))
    options = ("--init", weights, "--out", tmp_path, "--val", clip)
    assert "batches of 2 at 32x32" in train(*options, "--steps", 1)


@no_curves
def test_a_run_of_a_named_recipe_from_0_1_0_resumes(tmp_path, clip):
    """That release wrote it after one step of `default`, from its stored weights."""
    shutil.copy(STORED / "named-recipe" / "checkpoint.pt", tmp_path)
    options = ("--init", STORED / "pyramid" / "weights.safetensors", "--val", clip)
    assert "Resuming from step 1." in train(*options, "--out", tmp_path, "--steps", 2)


@no_curves
@pytest.mark.parametrize("refiner_widths", [[16, 16], []])
def test_only_the_named_modules_learn(tmp_path, refiner_widths):
    network = {"refiner_widths": refiner_widths, "best_widths": []}
    job = tiny_job(tmp_path, "pyramid", {"network": network, "optimiser": {"only": ["refiner"]}})
    before = job.network().half().state_dict()
    run(job)
    after = load_weights(None, job.weights_path).network.half().state_dict()
    changed = {name.split(".")[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"refiner" if refiner_widths else "polisher"}


def test_an_unknown_module_to_train_is_named(tmp_path):
    with pytest.raises(VfiError, match=r"optimiser\.only has 'head'.*refiner"):
        tiny_job(tmp_path, "pyramid", {"optimiser": {"only": ["head"]}}).network()
