"""Options that several commands take."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option


def valued(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


Factor = Annotated[str | None, valued("N", "Multiply the frame rate. Default: 2.")]
Fps = Annotated[str | None, valued("RATE", "Or reach a rate: 60, 59.94, 60000/1001.")]
Overwrite = Annotated[bool, Option("--overwrite", "-y", help="Replace an existing output.")]
ModelName = Annotated[str | None, valued("NAME", "One that `vfi models` lists. Default: pyramid.")]
WeightsFile = Annotated[str | None, valued("FILE", "Weights made by `vfi train`.")]
Mode = Annotated[str | None, valued("direct|recursive", "Make each time at once, or by halving.")]
Scale = Annotated[float | None, valued("S", "Estimate motion at this fraction of the size.")]
Device = Annotated[str | None, valued("D", "cpu, cuda, cuda:N, xpu or mps. Default: the fastest.")]
Precision = Annotated[str | None, valued("P", "fp32, fp16, bf16 or int8. Default: the fastest.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show only errors.")]
KeepRepeats = Annotated[bool, Option("--keep-repeats", help="Leave repeated frames as they are.")]
Fields = Annotated[
    str | None, valued("KIND", "progressive, interlaced or telecined. Default: auto, by looking.")
]
Shutter = Annotated[str | None, valued("DEGREES", "Add motion blur: 180 looks like film.")]
Cuts = Annotated[
    str | None, valued("auto|none|FILE", "Find cuts, have none, or read a time from each line.")
]
InputFps = Annotated[
    str | None, valued("RATE", "The rate of images (default: 24) or silent video.")
]
_MODEL_OPTIONS = {  # one for each field of ModelOptions
    "model": ModelName,
    "quality": Annotated[
        str | None,
        valued("Q", "fast, balanced (the default) or best, which is slower and cleaner."),
    ],
    "weights": WeightsFile,
    "mode": Mode,
    "scale": Scale,
    "device": Device,
    "precision": Precision,
    "batch_size": Annotated[int | None, valued("N", "New frames to make at once.")],
}


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the model's options in place of a command's closing `**` parameter."""
    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    taken = {parameter.name for parameter in own}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _MODEL_OPTIONS.items()
        if name not in taken
    ]
    command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    command.__annotations__ = _MODEL_OPTIONS | command.__annotations__
    return command
