"""Acceleration for quadratic interpolation (Xu et al., 2019). Nothing here is learned."""

from vfi_cli.models.pyramid.acceleration.blur import acceleration_from_blur
from vfi_cli.models.pyramid.acceleration.neighbours import (
    acceleration_from_labels,
    acceleration_from_neighbours,
)

__all__ = ["acceleration_from_blur", "acceleration_from_labels", "acceleration_from_neighbours"]
