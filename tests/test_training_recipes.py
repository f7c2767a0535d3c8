"""Recipes, and the errors that they can hold."""

import tomllib
from types import SimpleNamespace

import pytest
import torch
from training_runs import run, tiny_job

from vfi_cli import VfiError
from vfi_cli.training.data.batches import fit_batch
from vfi_cli.training.distributed import DistributedContext
from vfi_cli.training.job import Job
from vfi_cli.training.losses.terms import check_losses
from vfi_cli.training.recipe import RECIPES, VERSION, ScheduleTable, load_recipe
from vfi_cli.training.trainer import lr_scale


@pytest.mark.parametrize(
    "path", sorted(RECIPES.rglob("*.toml")), ids=lambda path: str(path.relative_to(RECIPES))
)
def test_every_named_recipe_loads(path):
    model, *earlier = path.relative_to(RECIPES).parts[:-1]
    version = int(earlier[0].removeprefix("version-")) if earlier else VERSION
    recipe = load_recipe(model, path.stem, version=version)
    assert recipe.version == tomllib.loads(path.read_text())["version"] <= version
    check_losses(model, recipe)


def test_ma_vfis_paper_recipe_is_the_papers_schedule():
    recipe = load_recipe("ma-vfi", "paper")
    optimiser, schedule = recipe.optimiser, recipe.schedule
    assert (optimiser.name, optimiser.weight_decay, recipe.batch.size) == ("adamw", 1e-4, 6)
    assert schedule.steps == 300 * 51_313 / 6
    rates = [optimiser.rate * lr_scale(schedule, 0, progress) for progress in (0, 0.25, 1)]
    assert rates == pytest.approx([3e-4, 2.6046e-4, 3e-5], rel=1e-4)
    assert recipe.network == type(recipe.network)()


def test_the_rate_warms_up_holds_and_falls():
    schedule = ScheduleTable(warm_up=3, hold=0.5)
    shares = [lr_scale(schedule, step, step / 8) for step in range(8)]
    assert shares == [0.25, 0.5, 0.75, 1, 1, 0.75, 0.5, 0.25]


def test_a_file_changes_only_what_it_names_however_it_was_saved(tmp_path):
    path = tmp_path / "Mine.TOML"
    path.write_bytes('\ufeffversion = 2\r\nbase = "Paper"\r\n\r\n[batch]\r\nsize = 12\r\n'.encode())
    paper, mine = load_recipe("ma-vfi", "PAPER"), load_recipe("ma-vfi", str(path))
    assert mine == paper.model_copy(update={"batch": paper.batch.model_copy(update={"size": 12})})


@pytest.mark.parametrize("header", ["", "version = 1"])
def test_a_version_1_file_keeps_the_base_that_it_was_written_for(tmp_path, header):
    (tmp_path / "r.toml").write_text(f"{header}\n[optimiser]\nclip = 0.5")
    recipe = load_recipe("pyramid", str(tmp_path / "r.toml"))
    assert (recipe.network.width, recipe.network.refiner_widths) == (48, ())
    assert (recipe.batch.size, recipe.batch.crop, recipe.batch.fit) == (8, 160, False)
    assert (recipe.optimiser.rate, recipe.optimiser.clip) == (1.5e-3, 0.5)


@pytest.mark.parametrize(
    ("gpu_gb", "batch"), [(None, (4, 160)), (1, (4, 176)), (8, (15, 256)), (80, (48, 256))]
)
def test_a_named_recipes_batch_shrinks_to_suit_the_device(monkeypatch, gpu_gb, batch):
    backend = SimpleNamespace(mem_get_info=lambda _: (0, gpu_gb * 10**9))
    monkeypatch.setattr(torch, "get_device_module", lambda _: backend)
    context = DistributedContext(torch.device("cuda" if gpu_gb else "cpu"))
    fitted = fit_batch(load_recipe("pyramid", "default"), context).batch
    assert (fitted.size, fitted.crop) == batch


def test_a_papers_batch_and_a_users_own_are_kept(tmp_path):
    (tmp_path / "r.toml").write_text("version = 2\n[batch]\nsize = 64")
    for source in ("paper", str(tmp_path / "r.toml")):
        recipe = load_recipe("ma-vfi", source)
        assert fit_batch(recipe, DistributedContext(torch.device("cpu"))) == recipe


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("stepz = 3", "unknown key, stepz"),
        ("[optimiser]\nlearning_rate = 1", "unknown key, optimiser.learning_rate"),
        ("[network]\nblock = 3", "unknown key, network.block"),
        ("[scenes]\nspeed = 3", "unknown key, scenes.speed"),
        ("[network]\nblocks = 9", "blocks must be from 1 to 5"),
        ("[scenes]\nmin_speed = 0", "min_speed must be above 0"),
        ("[batch]\ncrop = 50", "batch.crop"),
        ("[optimiser]\nrate = nan", "optimiser.rate"),
        ("[losses]\nl1 = -1", "losses.l1"),
        ("version = 4", "version"),
        ('base = "none"', "base 'none'"),
        ('base = "ablation"', "Add version = 3"),
        ("[batch", "Cannot read recipe"),
    ],
)
def test_a_fault_in_a_recipe_is_named(tmp_path, text, named):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(VfiError, match=named):
        load_recipe("ma-vfi", str(tmp_path / "r.toml"))


def test_another_models_loss_is_named_before_anything_is_written(tmp_path):
    with pytest.raises(VfiError, match=r"losses\.flow"):
        run(tiny_job(tmp_path, "fi-msagan", {"losses": {"flow": 1}}))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("model", "options", "named"),
    [
        ("blend", {}, "nothing to train"),
        ("ma-vfi", {"recipe": "quick"}, "default, narrow, paper"),
        ("pyramid", {"recipe": "finetune"}, "--init pyramid"),
        ("pyramid", {"recipe": "track"}, "--init pyramid"),
        ("ma-vfi", {"steps": 0}, "--steps"),
        ("ma-vfi", {"minutes": float("nan")}, "--minutes"),
        ("ma-vfi", {"data": [RECIPES]}, "no videos, stills"),
        ("ma-vfi", {"data": [RECIPES / "absent"]}, "absent"),
    ],
)
def test_a_bad_option_is_named(model, options, named):
    with pytest.raises(VfiError, match=named):
        Job.of(model, **options)
