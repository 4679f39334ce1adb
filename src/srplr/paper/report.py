"""Self-contained HTML reports, with the plots as embedded SVG."""

import base64
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import Environment
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from srplr.evaluation.compare import Comparison
from srplr.evaluation.protocol import in_words
from srplr.evaluation.runs import Run
from srplr.paper.findings import PROTOCOL, TITLES, Findings, label
from srplr.paper.grid import DATASETS, PARTS, SWEEPS, Cell, cells
from srplr.paper.published import published
from srplr.storage.files import write_text
from srplr.tabular import Table


@dataclass
class Section:
    title: str
    tables: list[Table]
    plots: list[str] = field(default_factory=list)


def write_comparison(comparison: Comparison, path: Path) -> None:
    models, served = comparison.to_dict()["models"], comparison.facts["protocol"]["served"]
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    gains, curves = figure.subplots(1, 2)
    for place, model in enumerate(models.values()):
        mean, low, high = model[served]["difference"]["ndcg@10"].values()
        gains.errorbar(mean, place, xerr=[[mean - low], [high - mean]], fmt="o", capsize=4)
    gains.set_yticks(range(len(models)), list(models))
    gains.locator_params(axis="x", nbins=5)
    gains.axvline(0, color="grey", linewidth=0.8)
    gains.set(
        title=f"NDCG@10 minus {next(iter(models))}, 95% interval", ylim=(len(models) - 0.5, -0.5)
    )
    _learning_curves(curves, comparison.runs, "Learning curves")
    intro = in_words(comparison.facts["protocol"]) + " Intervals are paired over users."
    sections = [Section("Results", comparison.tables(), [_embedded(figure)])]
    _write(path, "Model comparison", intro, sections, comparison.runs.values())


def write_reproduction(findings: Findings, path: Path) -> None:
    sections = []
    for part in PARTS:
        figure = Figure(figsize=(11, 4.8 if part == "table2" else 3.6), layout="constrained")
        for axes, dataset in zip(figure.subplots(1, len(DATASETS)), DATASETS, strict=True):
            own = list(cells(part, dataset))
            if part == "table2":
                _learning_curves(
                    axes, {label(c): findings.runs[c.name] for c in own}, dataset.title()
                )
            else:
                (_bars if part == "ablation" else _lines)(axes, findings, own)
                axes.set(
                    title=dataset.title(), ylabel="Hit@10", xlabel=SWEEPS.get(part, [""])[0], ylim=0
                )
            if not any(findings.runs[cell.name] for cell in own):
                axes.text(0.5, 0.5, "not run", transform=axes.transAxes, ha="center", color="grey")
        tables = [findings.table(part, dataset) for dataset in DATASETS]
        sections.append(Section(TITLES[part], tables, [_embedded(figure)]))
    _write(path, "SR-PLR, reproduced", PROTOCOL, sections, findings.runs.values())


def _learning_curves(axes: Axes, runs: Mapping[str, list[Run]], title: str) -> None:
    for number, (name, seeds) in enumerate(runs.items()):
        for seed, one in enumerate(seeds):
            points = [
                (e, v) for e, v in enumerate(one.facts["curve"]["ndcg@10"], 1) if v is not None
            ]
            if points:
                axes.plot(
                    *np.array(points).T,
                    f"C{number % 10}",
                    ls="-" if number < 10 else ":",
                    label=None if seed else name,
                )
    axes.set(title=title, xlabel="Epoch", ylabel="Validation NDCG@10")
    if axes.lines:
        axes.legend(fontsize=7, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.18))


def _bars(axes: Axes, findings: Findings, own: list[Cell]) -> None:
    places = np.arange(len(own))
    axes.bar(places - 0.2, [findings.mean(c, "hit@10") or 0 for c in own], 0.4, label="ours")
    axes.bar(
        places + 0.2, [published(c, "hit@10") or 0 for c in own], 0.4, label="paper", color="silver"
    )
    axes.set_xticks(
        places,
        [label(c).partition(", ")[2].replace(" ", "\n") or "full" for c in own],
        fontsize=8,
    )
    axes.legend(fontsize=7)


def _lines(axes: Axes, findings: Findings, own: list[Cell]) -> None:
    for number, model in enumerate(dict.fromkeys(cell.model for cell in own)):
        for source, figure_of, style in (("ours", findings.mean, "o-"), ("paper", published, "x:")):
            points = [
                (c.change[1], figure_of(c, "hit@10")) for c in own if c.change and c.model == model
            ]
            if known := [point for point in points if point[1] is not None]:
                axes.plot(*np.array(known).T, style, color=f"C{number}", label=f"{model}, {source}")
    values = [cell.change[1] for cell in own if cell.change]
    axes.set_xticks(sorted(set(values)))
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    axes.tick_params(labelsize=8)
    axes.legend(fontsize=7, loc="lower left")


def _embedded(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _write(
    path: Path, title: str, intro: str, sections: list[Section], runs: Iterable[list[Run]]
) -> None:
    machines = {
        "srplr {version}, PyTorch {torch}, {gpu}, threads: {threads}".format(
            **facts["hardware"]
            | {
                "version": facts["version"],
                "gpu": facts["hardware"]["gpu"] or facts["hardware"]["processor"],
            }
        )
        for facts in (one.facts for seeds in runs for one in seeds)
    }
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True).from_string(source)
    write_text(
        path,
        template.render(title=title, intro=intro, sections=sections, machines=sorted(machines)),
    )
