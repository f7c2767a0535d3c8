"""Quality against speed, with each circle's area showing the model's size."""

import math
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from vfi_cli._system import atomic_write
from vfi_cli.bench.run import SIGNATURE
from vfi_cli.bench.scoring import Score

_LINE_POINTS = 11  # the height of a label
# A label, its circle's centre, and its radius in points.
type Spot = tuple[str, tuple[float, float], float]


def write_plot(path: Path, measured: list[Score], reported: list[Score]) -> None:
    """The file's suffix chooses the format."""
    with atomic_write(path) as scratch:
        draw(measured, reported).savefig(scratch, metadata={"Title": SIGNATURE})


def draw(measured: list[Score], reported: list[Score]) -> Figure:
    """One panel for each data set."""
    datasets = list(dict.fromkeys(result.dataset for result in measured))
    figure = Figure(figsize=(7, 4.5 * len(datasets)), dpi=130, layout="constrained")
    panels = {}
    for place, dataset in enumerate(datasets, 1):
        ours, theirs = ([x for x in rows if x.dataset == dataset] for rows in (measured, reported))
        axes = figure.add_subplot(len(datasets), 1, place)
        panels[axes] = _panel(axes, ours, theirs)
    figure.draw_without_rendering()  # labels are placed in the finished layout
    figure.set_layout_engine("none")
    for axes, spots in panels.items():
        _label(axes, spots)
    return figure


def _panel(axes: Axes, measured: list[Score], reported: list[Score]) -> list[Spot]:
    spots: list[Spot] = []
    dataset = measured[0].dataset
    by_error = dataset == "middlebury"  # as its published scores are
    groups = [(measured, "measured", "tab:blue"), (reported, "reported", "tab:orange")]
    for results, kind, colour in groups:
        points = [
            (result, result.seconds_per_frame * 1000, quality)
            for result in results
            if result.seconds_per_frame and (quality := result.ie if by_error else result.psnr)
        ]
        for result, milliseconds, quality in points:
            area = 25 + 15e-6 * (result.parameters or 0)
            axes.scatter(milliseconds, quality, area, colour, alpha=0.55)
            spots.append((result.label, (milliseconds, quality), area**0.5 / 2))
        if points:
            axes.scatter([], [], 40, colour, alpha=0.55, label=f"{kind} ({results[0].device})")
    axes.set_title(f"{dataset} (partial)" if measured[0].partial else dataset, parse_math=False)
    axes.set(xscale="log", xlabel="Milliseconds for a new frame")
    axes.set(ylabel="Interpolation error (lower is better)" if by_error else "PSNR (dB)")
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2)
    return spots


def _label(axes: Axes, spots: list[Spot]) -> None:
    """Put each label at the nearest place beside its circle that is free."""
    pixels, labels = axes.figure.dpi / 72, list[Bbox]()
    centres = [axes.transData.transform(centre) for _, centre, _ in spots]
    circles = [Bbox([at, at]).padded(x[2] * pixels) for at, x in zip(centres, spots, strict=True)]
    lines = sorted(range(-len(spots), len(spots) + 1), key=abs)
    for text, centre, radius in spots:
        style: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8, "va": "center"}
        label = axes.annotate(text, centre, (0, 0), parse_math=False, **style)
        box = label.get_window_extent().padded(1)
        sides = (radius + 3, -radius - 3 - box.width / pixels)
        places = [(across, line * _LINE_POINTS) for line in lines for across in sides]
        boxes = [box.translated(across * pixels, up * pixels) for across, up in places]
        faults = [
            (
                b.count_overlaps(labels),
                -axes.bbox.count_contains(b.corners()),
                b.count_overlaps(circles),
            )
            for b in boxes
        ]
        best = faults.index(min(faults))
        label.xyann = across, up = places[best]
        labels.append(boxes[best])
        if up:
            end = (math.copysign(radius + 3, across), up)
            axes.annotate("", centre, end, arrowprops={"arrowstyle": "-", "lw": 0.4}, **style)
