"""Find, check, load and save weights. Importing this module does not import torch.

`python -m vfi_cli.weights FILE` makes FILE the weights that ship for its model.
"""

import dataclasses
import hashlib
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vfi_cli._system import atomic_write
from vfi_cli.errors import VfiError
from vfi_cli.models import DEFAULT_MODEL, UNTRAINED, model_name, network_class

if TYPE_CHECKING:
    from torch import Tensor

    from vfi_cli.models.base import Network

FORMAT_VERSION = 1
_IN_WHEEL = Path(__file__).with_name("shipped")
SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parent.with_name("weights")


@dataclass(frozen=True)
class Weights:
    model: str
    network: "Network"
    sha256: str
    provenance: dict[str, Any]  # {"stages": [...]}: how they were trained


def manifest() -> dict[str, Any]:
    """Its "models" gives each shipped model's file, hash, settings, training and scores."""
    return json.loads((SHIPPED / "manifest.json").read_text(encoding="utf-8"))


def weights_hash(model: str | None, path: Path | None) -> str:
    """The SHA-256 of a file, or that which the model's shipped file should have."""
    name = model_name(model or DEFAULT_MODEL)
    if path is not None:
        return _hash_file(Path(path))
    return "" if name in UNTRAINED else _shipped_entry(name)["sha256"]


def load_weights(model: str | None = None, path: Path | None = None) -> Weights:
    """A file's weights, or else the shipped ones. Given a file, `model` only checks it."""
    name = model_name(model or DEFAULT_MODEL)
    if path is not None:
        weights = _read(Path(path))
        if model is not None and weights.model != name:
            raise VfiError(f"{path} holds weights for {weights.model}, not for {name}.")
        return weights
    if name in UNTRAINED:
        kind = network_class(name)
        return Weights(name, kind(kind.Settings()), "", {"stages": []})
    entry = _shipped_entry(name)
    return _read(SHIPPED / entry["file"], entry["sha256"])


def save_weights(path: Path, model: str, network: "Network", provenance: dict[str, Any]) -> None:
    """Write half-precision safetensors, with the network's settings inside."""
    from safetensors.torch import save

    tensors = {key: value.cpu().half().contiguous() for key, value in network.state_dict().items()}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise VfiError(f"The weights are not finite in half precision, so {path} was not written.")
    header = {
        "version": FORMAT_VERSION,
        "model": model,
        "settings": dataclasses.asdict(network.settings),
        "provenance": provenance,
    }
    with atomic_write(path) as scratch:
        scratch.write_bytes(save(tensors, {"vfi": json.dumps(header)}))


def ship(path: Path) -> None:
    """Copy a file among the shipped weights. The old file's scores leave the manifest with it."""
    weights, listing = _read(path), manifest()
    name = f"{weights.model}.safetensors"
    with atomic_write(SHIPPED / name) as scratch:
        shutil.copyfile(path, scratch)
    listing["models"][weights.model] = {
        "file": name,
        "sha256": weights.sha256,
        "parameters": sum(parameter.numel() for parameter in weights.network.parameters()),
        "settings": dataclasses.asdict(weights.network.settings),
        "scores": {},
        **weights.provenance,
    }
    with atomic_write(SHIPPED / "manifest.json") as scratch:
        scratch.write_text(json.dumps(listing, indent=1, ensure_ascii=False) + "\n", "utf-8")


def _shipped_entry(model: str) -> dict[str, Any]:
    entry = manifest()["models"].get(model)
    if entry is None:
        raise VfiError(f"No weights ship for {model}. Pass --weights, or run `vfi train`.")
    return entry


def _hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise VfiError(f"Cannot read the weights {path}: {error.strerror}.") from error


def _read(path: Path, expected_sha256: str | None = None) -> Weights:
    import torch
    from safetensors import SafetensorError, safe_open

    from vfi_cli.models.layers import NoRandomValues

    sha256 = _hash_file(path)
    if expected_sha256 not in (None, sha256):
        raise VfiError(f"{path} is damaged: its SHA-256 is not the manifest's. Reinstall vfi.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["vfi"])
            tensors = {key: file.get_tensor(key).float() for key in list(file.keys())}
        if header["version"] > FORMAT_VERSION:
            raise VfiError(f"{path} was written by a newer vfi. Upgrade to use it.")
        kind = network_class(header["model"])
        settings = {
            k: tuple(v) if isinstance(v, list) else v for k, v in header["settings"].items()
        }
        with torch.device("meta"), NoRandomValues():
            network = kind(kind.Settings(**settings))
        if _shapes(tensors) != _shapes(network.state_dict()):
            raise VfiError(f"The weights in {path} do not fit this version's {header['model']}.")
        network.load_state_dict(tensors, assign=True)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise VfiError(f"{path} holds weights that are not finite numbers.")
        return Weights(header["model"], network, sha256, header["provenance"])
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise VfiError(f"{path} is not a weights file made by `vfi train`.") from error


def _shapes(tensors: dict[str, "Tensor"]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}


if __name__ == "__main__":
    ship(Path(sys.argv[1]))
