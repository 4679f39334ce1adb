"""A report as one self-contained HTML page: a verdict, then tables and plots in SVG."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import numpy as np
from jinja2 import Environment
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from srplr.evaluation.runs import Run
from srplr.pipeline.statistics import Estimate
from srplr.storage.files import write_text
from srplr.tabular import Table


@dataclass(frozen=True)
class Plot:
    description: str
    address: str

    @classmethod
    def of(cls, figure: Figure, description: str) -> Self:
        for text in figure.findobj(Text):
            text.set_parse_math(False)  # a name with $ signs is no formula
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
        return cls(
            description, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
        )


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    folded: bool = False
    prose: bool = False  # the tables hold sentences, which wrap


def write_page(
    path: Path,
    title: str,
    verdict: str,
    sections: Sequence[Section],
    facts: Iterable[Mapping[str, Any]],
) -> None:
    """Leave out empty sections. `facts` give the version and the hardware of each run."""
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = (
        Environment(autoescape=True)
        .from_string(source)
        .render(
            title=title,
            verdict=verdict,
            sections=[s for s in sections if s.text or s.plots or s.tables],
            footer=sorted({_machine(one["version"], one["hardware"]) for one in facts}),
        )
    )
    write_text(path, page)


def panels(count: int, height: float, width: float = 3.7) -> tuple[Figure, list[Axes]]:
    """A row of plots, each of this size in inches."""
    figure = Figure(figsize=(width * count, height), layout="constrained")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def draw_intervals(axes: Axes, estimates: Mapping[str, Estimate], label: str | None = None) -> None:
    """Differences with their intervals, one a row, about a line at zero."""
    means, lows, highs = np.array(list(estimates.values())).T
    places = range(len(estimates))
    axes.errorbar(
        means, places, xerr=[means - lows, highs - means], fmt="o", capsize=4, label=label
    )
    axes.set_yticks(places, list(estimates))
    axes.set_ylim(len(estimates) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
    axes.axvline(0, color="grey", linewidth=0.8)


def learning_curves(groups: Mapping[str, Mapping[str, Sequence[Run]]]) -> Section:
    """A folded panel for each group of models, of those that were validated by epoch."""
    curves = {
        title: {name: lines for name, runs in models.items() if (lines := _curves(runs))}
        for title, models in groups.items()
    }
    curves = {title: models for title, models in curves.items() if models}
    if not curves:
        return Section("")
    colours = list(dict.fromkeys(name for models in curves.values() for name in models))
    figure, row = panels(len(curves), 4.6, 3.7 if len(curves) > 1 else 7)
    for axes, (title, models) in zip(row, curves.items(), strict=True):
        for name, lines in models.items():
            style = {"color": f"C{colours.index(name) % 10}", "marker": ".", "markersize": 3}
            for seed, points in enumerate(lines):
                axes.plot(*zip(*points, strict=True), label=None if seed else name, **style)  # type: ignore[arg-type]
        axes.set(title=title, xlabel="Epoch", ylabel="Validation NDCG@10")
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        axes.legend(fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.18))
    plot = Plot.of(figure, "Validation NDCG@10 by epoch")
    return Section("Learning curves", plots=[plot], folded=True)


def _curves(runs: Sequence[Run]) -> list[list[tuple[int, float]]]:
    lines = (
        [
            (epoch, v)
            for epoch, v in enumerate(one.facts["curve"].get("ndcg@10", ()), 1)
            if v is not None
        ]
        for one in runs
    )
    return [points for points in lines if points]


def _machine(version: str, hardware: Mapping[str, Any]) -> str:
    return (
        f"srplr {version}, PyTorch {hardware['torch']}, "
        f"{hardware['gpu'] or hardware['processor']}, threads: {hardware['threads']}"
    )
