"""Starting a narrow pyramid from a wide one."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from training_runs import no_curves, run, tiny_job, tiny_recipe

from vfi_cli import VfiError
from vfi_cli.models.pyramid.network import Pyramid, PyramidSettings
from vfi_cli.training.job import Job
from vfi_cli.training.pruning import prune
from vfi_cli.weights import load_weights

WIDE = PyramidSettings(
    width=16, dilations=(1, 2, 4, 1), finest_width=8, refiner_widths=(16, 24, 8), best_widths=(8, 8)
)


def test_dropping_channels_and_layers_that_do_nothing_keeps_the_result():
    torch.manual_seed(0)
    wide = Pyramid(WIDE).requires_grad_(False)
    matcher, (first, second) = wide.coarse.trunk, wide.refiner.stages
    for weight in matcher.layers[1].parameters():
        weight.zero_()
    readers = [
        *[*matcher.layers, matcher.head],
        *[*wide.coarse_encoder.trunk.layers, wide.coarse_encoder.trunk.head],
        *[*first.layers, first.lower.down, first.head, second.recall],
        *[*first.lower.before, *first.lower.after, first.lower.up, first.lower.lower.down],
    ]
    for layer in readers:
        layer.weight[:, 1::4] = 0
    narrow = Pyramid(replace(WIDE, width=12, dilations=(1, 4, 1), refiner_widths=(12, 18, 8)))
    prune(wide, narrow)

    def results(network):
        trunks = network.coarse.trunk, *network.refiner.stages
        torch.manual_seed(1)
        shown = [torch.randn(1, x.enter.in_channels, 12, 12) for x in trunks]
        recalled = torch.randn(1, trunks[0].recall.in_channels, 12, 12)
        hidden = trunks[1].activations([shown[1]], None)
        return [
            *network.encode(torch.rand(1, 3, 32, 32)),
            trunks[0]([shown[0]], recalled),
            trunks[1].head(hidden),
            trunks[2]([shown[2]], hidden),
        ]

    torch.testing.assert_close(results(narrow), results(wide), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"width": 24}, "coarse_encoder.trunk is narrower"),
        ({"dilations": (4, 2)}, "coarse.trunk lacks the recipe's dilations"),
        ({"refiner_widths": (8, 8, 8, 8)}, "all of the recipe's parts"),
    ],
)
def test_what_the_weights_lack_is_named(change, cause):
    with pytest.raises(VfiError, match=cause):
        prune(Pyramid(WIDE), Pyramid(replace(WIDE, **change)))


@no_curves
def test_a_recipe_that_prunes_sets_the_network(tmp_path):
    wide = tiny_job(tmp_path, "pyramid", steps=1)
    run(wide)
    recipe = Path(tiny_recipe(tmp_path, "pyramid", network={"width": 12}))
    recipe.write_text("prune = true\n" + recipe.read_text())
    job = Job.of(None, recipe=str(recipe), init=wide.weights_path, out=tmp_path / "narrow", steps=1)
    run(job)
    settings = load_weights(path=job.weights_path).network.settings
    assert settings == replace(wide.recipe.network, width=12) != wide.recipe.network
