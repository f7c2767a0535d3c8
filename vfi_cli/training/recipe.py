"""Recipes: everything about a training run but its data, as TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from vfi_cli.errors import VfiError
from vfi_cli.models import network_class
from vfi_cli.training.scene_settings import SceneSettings

# Named recipes change from one version to the next, and a file keeps the bases of its own.
VERSION = 3
RECIPES = Path(__file__).with_name("recipes")

Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]
type Tables = dict[str, Any]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BatchTable(Table):
    size: int = Field(default=8, ge=1, le=4096)  # over all processes
    crop: int = Field(default=96, ge=32, le=2048, multiple_of=16)  # pixels a side
    middle_only: bool = False  # t is always 0.5
    fit: bool = False  # size and crop are reduced to suit the device; `load_recipe` sets it


class FootageTable(Table):
    share: Share = 0.5  # of each batch, where there is footage; the rest are generated scenes
    max_gap: int = Field(default=4, ge=2, le=16)  # frames from a triplet's first to its last
    short_side: NonNegativeInt = 540  # larger videos are shrunk to this; 0 keeps their size
    middle_share: Share = 0  # of triplets whose target must be the middle frame
    crop_tries: int = Field(default=2, ge=1, le=64)  # the crop that changes most is taken
    pan: NonNegativeInt = 0  # half the crops slide by up to this many pixels, like a camera
    max_zoom: float = Field(default=1, ge=1, le=4)  # crops are enlarged or shrunk by up to this
    recolour_share: Share = 0  # of triplets that get other hues and tones
    dressed_share: Share = 0  # of triplets that are the background of a generated scene
    most_frames: NonNegativeInt = 0  # a shot is sampled as if it were no longer; 0 sets no limit
    teacher: bool = False  # the shipped pyramid supplies the flow that has no .flo file
    tracked: bool = False  # the --init pyramid follows things through the middle frame
    memory_gb: PositiveFloat = 4  # for decoded video, in each process
    refresh_steps: PositiveInt = 1000  # how long it is kept when there is more than fits


class OptimiserTable(Table):
    name: Literal["adamw", "adam", "muon"] = "adamw"
    rate: PositiveFloat = 1e-3
    betas: tuple[Decay, Decay] = (0.9, 0.999)  # not for Muon
    weight_decay: NonNegativeFloat = 0
    clip: NonNegativeFloat = 1  # the gradient's largest norm; 0 leaves it alone
    average: Decay = 0  # decay of the moving average of the weights, which is what is exported
    only: tuple[str, ...] = ()  # the modules that learn, such as "refiner"; by default, all
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"


class ScheduleTable(Table):
    steps: PositiveInt = 10_000
    warm_up: NonNegativeInt = 100  # steps
    hold: Decay = 0  # the share of the run before the rate starts to fall
    decay: Literal["linear", "cosine"] = "linear"
    final: Share = 0  # the last rate, as a share of the first


class AdversaryTable(Table):
    width: int = Field(default=64, ge=1, le=512)
    rate: PositiveFloat = 1e-4
    detail_gain: NonNegativeFloat = 0  # of the high-pass detail that is added to their input


class VggTable(Table):
    backbone: Literal["vgg16", "vgg19"] = "vgg19"
    layer: str = Field(default="5_4", pattern=r"^[1-5]_[1-4]$")
    measure: Literal["rms", "directions"] = "rms"
    pictures: NonNegativeInt = 0  # only each process's worst so many are looked at; 0 is all
    crop: int = Field(default=0, ge=0, multiple_of=16)  # and only a central square of them
    file: str = ""  # a safetensors file, in place of the download


class ValidationTable(Table):
    count: PositiveInt = 32  # triplets at most
    short_side: NonNegativeInt = 0  # larger frames are shrunk to this; 0 keeps their size


class ReportTable(Table):
    log_steps: PositiveInt = 20
    save_minutes: NonNegativeFloat = 0.5
    validate_minutes: NonNegativeFloat = 5


class Recipe[NetworkSettings](Table):
    version: Literal[1, 2, 3] = 1
    network: NetworkSettings
    losses: dict[str, NonNegativeFloat]
    scenes: SceneSettings = SceneSettings()
    batch: BatchTable = BatchTable()
    footage: FootageTable = FootageTable()
    optimiser: OptimiserTable = OptimiserTable()
    schedule: ScheduleTable = ScheduleTable()
    adversary: AdversaryTable = AdversaryTable()
    vgg: VggTable = VggTable()
    validation: ValidationTable = ValidationTable()
    report: ReportTable = ReportTable()

    def fitted(self, size: int, crop: int) -> "Recipe":
        """With this batch for good, if the recipe leaves that to the device."""
        if not self.batch.fit:
            return self
        batch = self.batch.model_copy(update={"size": size, "crop": crop, "fit": False})
        return self.model_copy(update={"batch": batch})


def named_recipes(model: str, version: int = VERSION) -> dict[str, Path]:
    """Version 1's folder has all of its recipes, and a later one's only those changed since."""
    folders = [RECIPES / model] * (version > 1) + [RECIPES / model / f"version-{version}"]
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def load_recipe(
    model: str, source: str, network: dict[str, Any] | None = None, version: int = VERSION
) -> Recipe:
    """Read a file, or a named recipe as it was in `version`.

    `network` has the settings of the weights to start from. They replace a named recipe's, but
    for a greater width of MA-VFI, and give way to those of the user's own file.
    """
    if not named_recipes(model):
        raise VfiError(f"The {model} model has nothing to train.")
    named, own = _read_tables(model, source, version)
    if network and model == "ma-vfi":
        network = network | {"width": max(network["width"], named["network"].get("width", 0))}
    tables = _overlay(_overlay(named, {"network": network or {}}), own)
    chosen = own.get("batch", {})
    if tables["version"] != 1 and isinstance(chosen, dict) and not chosen.keys() & {"size", "crop"}:
        tables = _overlay({"batch": {"fit": True}}, tables)
    try:
        return validated(model, tables)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise VfiError(f"Recipe {source} has an unknown key, {key}.") from None
        reason = fault["msg"].removeprefix("Value error, ")
        raise VfiError(f"Recipe {source} has a bad value for {key}: {reason}.") from None


def validated(model: str, tables: Tables) -> Recipe:
    """Whatever the tables leave out gets its default, which is what earlier releases did."""
    return Recipe[network_class(model).Settings].model_validate(tables)  # type: ignore[misc]


def _read_tables(model: str, source: str, version: int) -> tuple[Tables, Tables]:
    """What named recipes say, each over its `base`, and what a user's file says."""
    names = named_recipes(model, 1) | named_recipes(model, version)
    try:
        path = names.get(source.lower(), Path(source))
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        choices = ", ".join(named_recipes(model))
        raise VfiError(
            f"{model} has no recipe {source}. Give a TOML file, or one of {choices}."
        ) from None
    except (OSError, ValueError) as error:
        raise VfiError(f"Cannot read recipe {source}: {error}.") from None
    base = tables.pop("base", None if source.lower() in names else "default")
    version = tables.setdefault("version", 1)
    if version not in range(1, VERSION + 1):
        raise VfiError(f"Recipe {source} has version {version!r}. This vfi reads 1 to {VERSION}.")
    if base is None:
        return tables, {}
    if str(base).lower() not in (bases := named_recipes(model, version)):
        newer = str(base).lower() in named_recipes(model)
        way_out = f"Add version = {VERSION}" if newer else f"Choose from {', '.join(bases)}"
        raise VfiError(f"Recipe {source} has base {base!r}. {way_out}.")
    under, _ = _read_tables(model, base, version)
    return (_overlay(under, tables), {}) if source.lower() in names else (under, tables)


def _overlay(under: Tables, over: Tables) -> Tables:
    merged = under | over
    for name in under.keys() & over.keys():
        if isinstance(under[name], dict) and isinstance(over[name], dict):
            merged[name] = under[name] | over[name]
    return merged
