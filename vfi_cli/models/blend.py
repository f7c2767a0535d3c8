"""The baseline: a cross-fade."""

from dataclasses import dataclass

from torch import Tensor

from vfi_cli.models.base import Features, Network, Prediction, Shared, Spec


@dataclass(frozen=True)
class BlendSettings:
    """There is nothing to set."""


class Blend(Network):
    spec = Spec(motion_pixels=64 * 64)
    Settings = BlendSettings

    def predict(self, first: Features, second: Features, shared: Shared, t: Tensor) -> Prediction:
        return Prediction(flows=None, mask=(1 - t).expand_as(first[0][:, :1]))
