import hashlib
import json
import pickle
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file

from vfi_cli import VfiError, weights
from vfi_cli.models import MODELS, UNTRAINED
from vfi_cli.models.pyramid.network import Pyramid, PyramidSettings

SETTINGS = PyramidSettings(
    width=8, dilations=(2,), finest_width=8, polish_width=8, polish_dilations=(1,)
)


@pytest.fixture
def saved(tmp_path):
    network, path = Pyramid(SETTINGS), tmp_path / "small.safetensors"
    weights.save_weights(path, "pyramid", network, {"stages": [{"seed": 7}]})
    return network, path


def test_a_file_brings_its_own_settings_and_history(saved):
    network, path = saved
    loaded = weights.load_weights(None, path)
    assert (loaded.model, loaded.network.settings) == ("pyramid", SETTINGS)
    assert loaded.provenance == {"stages": [{"seed": 7}]}
    for key, value in network.state_dict().items():
        assert torch.equal(loaded.network.state_dict()[key], value.half().float())


def test_weights_for_another_model_are_refused(saved):
    with pytest.raises(VfiError, match="for pyramid, not for ma-vfi"):
        weights.load_weights("ma-vfi", saved[1])


def test_other_files_are_refused(tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps({"weights": [1.0] * 50}))
    save_file({"x": torch.ones(1)}, tmp_path / "foreign")
    save_file({"x": torch.ones(1)}, tmp_path / "newer", {"vfi": json.dumps({"version": 99})})
    header = {"version": 1, "model": "pyramid", "settings": {}}
    save_file({"x": torch.ones(1)}, tmp_path / "unfit", {"vfi": json.dumps(header)})
    causes = {
        "unfit": "do not fit this version's pyramid",
        "pickled": "not a weights",
        "foreign": "not a weights",
        "newer": "newer",
        "no": "Cannot",
    }
    for name, cause in causes.items():
        with pytest.raises(VfiError, match=cause):
            weights.load_weights(None, tmp_path / name)


def test_non_finite_weights_never_replace_a_file(saved):
    network, path = saved
    before = path.read_bytes()
    next(network.parameters()).data[0] = 1e9  # too large for half precision
    with pytest.raises(VfiError, match="not finite"):
        weights.save_weights(path, "pyramid", network, {})
    assert path.read_bytes() == before


def test_shipped_weights_are_checked_on_load(saved, tmp_path, monkeypatch):
    shutil.copy(weights.SHIPPED / "manifest.json", tmp_path)
    monkeypatch.setattr(weights, "SHIPPED", tmp_path)
    weights.ship(saved[1])
    assert weights.load_weights().network.settings == SETTINGS
    shipped = tmp_path / "pyramid.safetensors"
    shipped.write_bytes(shipped.read_bytes()[:-1] + b"\x01")
    with pytest.raises(VfiError, match="damaged"):
        weights.load_weights()


def test_the_manifest_describes_every_trained_model():
    listed = weights.manifest()["models"]
    assert listed.keys() == MODELS.keys() - UNTRAINED
    for entry in listed.values():
        data = (weights.SHIPPED / entry["file"]).read_bytes()
        assert hashlib.sha256(data).hexdigest() == entry["sha256"]
        assert entry["scores"] and all(stage["steps"] > 0 for stage in entry["stages"])
    assert sum(path.stat().st_size for path in weights.SHIPPED.iterdir()) < 45e6


def test_no_model_imports_the_compiler_of_torch():
    script = f"""
import sys, numpy, vfi_cli
first, second = numpy.random.default_rng(0).integers(0, 255, (2, 32, 32, 3), "u1")
for model in {list(MODELS)}:
    vfi_cli.Interpolator(model, device="cpu").between(first, second)
print("sympy" in sys.modules, "torch._dynamo" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"False"]
