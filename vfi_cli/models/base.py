"""What every model is to the rest of the program."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

from torch import Tensor, nn

from vfi_cli.models.ops import scale_flows

type Mode = Literal["direct", "recursive"]
type Features = list[Tensor]  # whatever a model keeps of one frame; each has the batch axis first
type Shared = dict[str, Tensor]  # likewise, of one pair, which may have several rows
type Fields = dict[str, Tensor]  # a `Prediction`'s parts by name, to treat them all alike


class Neighbour(NamedTuple):
    """The pair before or after another, in the same shot."""

    shared: Shared
    duration: float | Tensor  # as a multiple of the duration of the pair that it is beside


@dataclass(frozen=True)
class Spec:
    """What a model can do and what it needs."""

    modes: tuple[Mode, ...] = ("direct", "recursive")  # the first is the default
    size_multiple: int = 1  # of the height and width given to `encode`
    has_motion: bool = True  # False: it predicts only a residual, and so only at full size
    matches: bool = False  # True: `predict` reads only its `match`, which neighbours may refine
    fits_fp16: bool = True  # False: its activations can pass 65,504
    fits_int8: bool = False  # True: its 3x3 convolutions lose nothing that shows by 8 bits
    motion_pixels: int | None = None  # by default, larger pictures are scaled down to fit this
    scales: tuple[float, ...] = (1,)  # tried in turn for that, then their halves, and so on
    bytes_per_pixel: int = 0  # peak working memory for one new frame, in float32
    tile_margin: int | None = None  # the context that a tile needs; None: it is never tiled

    def allows_scale(self, scale: float | None) -> bool:
        return self.has_motion or scale in (None, 1)


@dataclass
class Prediction:
    """How to make a frame, by the formula in compose.py.

    Flows and masks cover the whole picture, each perhaps on a coarser grid than its own.
    Where `static_mask` is 1, pixels whose luma the two inputs agree on are their unmoved mean,
    which keeps overlays exact to the pixel however coarse the flows are.
    """

    flows: Tensor | None  # (N, 4, h, w) float32: (dx, dy) to each input, in the input's pixels
    mask: Tensor  # (N, 1, h, w) float32 in [0, 1]: the first frame's share
    residual: Tensor | None = None  # (N, 3, H, W) RGB, or (N, 1, H, W) for all three alike
    static_mask: Tensor | None = None  # (N, 1, h, w) float32 in [0, 1]
    soft_flows: Tensor | None = None  # as `flows` and `mask`, for the soft layer
    soft_mask: Tensor | None = None
    soft_opacity: Tensor | None = None  # (N, 1, h, w) in [0, 1]. The layer is drawn on this grid.
    stages: list[Tensor] = field(default_factory=list)  # coarse to fine, for training's losses
    drafts: list["Prediction"] = field(default_factory=list)  # of lower qualities, for training

    @staticmethod
    def of(fields: Fields) -> "Prediction":
        return Prediction(**{"flows": None} | fields)  # type: ignore[arg-type]

    def fields(self) -> Fields:
        """The tensors that describe the frame, by name."""
        return {name: x for name, x in vars(self).items() if isinstance(x, Tensor)}

    def with_flows_scaled(self, across: float, down: float) -> "Prediction":
        """For a picture, or a plane, of another size."""
        flows, soft = (
            x if x is None else scale_flows(x, across, down) for x in (self.flows, self.soft_flows)
        )
        return replace(self, flows=flows, soft_flows=soft)


class Network(nn.Module):
    """A model. It is built from its `Settings`, a frozen dataclass of plain values with defaults.

    Frames are float32 RGB, (N, 3, H, W) in [0, 1]. Callers choose the precision with
    `torch.autocast`; a model keeps its flows in float32 whatever they choose.
    """

    spec: ClassVar[Spec]
    Settings: ClassVar[type[Any]]

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings
        self.quality = "balanced"  # one of `qualities`

    @property
    def qualities(self) -> tuple[str, ...]:
        """Any model that estimates motion can do it faster, on a smaller picture."""
        return ("fast", "balanced") if self.spec.has_motion else ("balanced",)

    def encode(self, frame: Tensor) -> Features:
        """The work that one frame needs, whichever pairs it is in."""
        return [frame]

    def match(self, first: Features, second: Features) -> Shared:
        """The work that one pair needs, whichever times are made of it. See `Spec.matches`."""
        return {}

    def motion(self, shared: Shared) -> Shared:
        """The part of a `match` that `refine_with_neighbours` reads."""
        return shared

    def refine_with_neighbours(
        self, shared: Shared, before: Neighbour | None, after: Neighbour | None
    ) -> Shared:
        """What changes in a pair's `match`, given the pairs beside it, or that there are none.

        It must not write to `shared`, which the neighbouring pairs read in their turn.
        """
        return {}

    def predict(self, first: Features, second: Features, shared: Shared, t: Tensor) -> Prediction:
        """The frame at times t, (N, 1, 1, 1) in (0, 1)."""
        raise NotImplementedError

    def forward(self, first: Tensor, second: Tensor, t: Tensor) -> Prediction:
        ends = self.encode(first), self.encode(second)
        return self.predict(*ends, self.match(*ends), t)
