"""The networks, by name. Importing this module does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING

from vfi_cli.errors import VfiError

if TYPE_CHECKING:
    from vfi_cli.models.base import Network

DEFAULT_MODEL = "pyramid"
MODELS = {
    "pyramid": ("pyramid", "Pyramid"),
    "ma-vfi": ("ma_vfi", "MaVfi"),
    "fi-msagan": ("fi_msagan", "FiMsagan"),
    "blend": ("blend", "Blend"),
}
UNTRAINED = frozenset({"blend"})


def model_name(typed: str) -> str:
    """A model's name as the registry spells it."""
    if typed.lower() not in MODELS:
        raise VfiError(f"There is no model {typed!r}. Choose from {', '.join(MODELS)}.")
    return typed.lower()


def network_class(name: str) -> "type[Network]":
    module, class_name = MODELS[model_name(name)]
    return getattr(import_module(f"{__name__}.{module}"), class_name)
