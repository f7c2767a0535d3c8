"""The default model."""

from vfi_cli.models.pyramid.network import Pyramid

__all__ = ["Pyramid"]
