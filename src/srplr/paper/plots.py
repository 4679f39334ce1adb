"""The reproduction's plots. They show only what was run."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from srplr.evaluation.page import Plot, draw_intervals, panels
from srplr.paper.findings import TITLES, Findings
from srplr.paper.grid import DATASETS, SWEEPS, Cell
from srplr.paper.published import published


def plot_of(findings: Findings, part: str) -> list[Plot]:
    """A panel for each dataset that has a comparison to show; no plot if none has."""
    compared = {contrast.cell.dataset for contrast in findings.contrasts(part)}
    datasets = [
        dataset for dataset in DATASETS if dataset in compared and findings.done(part, dataset)
    ]
    if part not in _DRAW or not datasets:
        return []
    figure, row = panels(len(datasets), 3.2, 3.7 if len(datasets) > 1 else 6.5)
    for axes, dataset in zip(row, datasets, strict=True):
        _DRAW[part](axes, findings, part, findings.done(part, dataset))
        axes.set_title(dataset.title())
    limits = [limit for axes in row for limit in axes.get_xlim()]
    if part != "ablation":
        for axes in row:
            axes.set_xlim(min(limits), max(limits))
    legend = {
        name: mark for a in row for mark, name in zip(*a.get_legend_handles_labels(), strict=True)
    }
    if len(legend) > 1:
        figure.legend(
            legend.values(), legend, loc="outside right center", fontsize=9, frameon=False
        )
    return [Plot.of(figure, TITLES[part])]


def _gains(axes: Axes, findings: Findings, part: str, done: list[Cell]) -> None:
    found = [contrast for cell in done if (contrast := findings.contrast(cell))]
    draw_intervals(axes, {c.baseline.model: c.difference for c in found}, "ours, 95%")
    theirs = [
        (published(c.cell, "ndcg@10") or 0) - (published(c.baseline, "ndcg@10") or 0) for c in found
    ]
    axes.plot(theirs, range(len(found)), "x", color="black", label="paper")
    axes.set_xlabel("NDCG@10 gained by the logic")


def _bars(axes: Axes, findings: Findings, part: str, done: list[Cell]) -> None:
    places = np.arange(len(done))
    for shift, source, figure_of, colour in (
        (-0.2, "ours", findings.mean, "C0"),
        (0.2, "paper", published, "silver"),
    ):
        heights = np.array([figure_of(cell, "hit@10") for cell in done], float)
        axes.bar(places + shift, heights, 0.4, label=source, color=colour)
    axes.set_xticks(places, [(cell.variant or "whole").replace(" ", "\n") for cell in done])
    axes.set_ylabel("Hit@10")


def _lines(axes: Axes, findings: Findings, part: str, done: list[Cell]) -> None:
    for number, model in enumerate(dict.fromkeys(cell.model for cell in done)):
        own = [cell for cell in done if cell.model == model]
        for source, figure_of, style in (("ours", findings.mean, "o-"), ("paper", published, "x:")):
            points = [(c.value, y) for c in own if (y := figure_of(c, "ndcg@10")) is not None]
            if len(points) > (source == "paper"):
                axes.plot(
                    *np.array(points).T, style, color=f"C{number}", label=f"{model}, {source}"
                )
    axes.set_xticks(sorted({cell.value or 0 for cell in done}))
    axes.set(xlabel=SWEEPS[part].symbol, ylabel="NDCG@10", ylim=(0, 1.15 * axes.get_ylim()[1]))


_DRAW: dict[str, Callable[[Axes, Findings, str, list[Cell]], None]] = {
    "table2": _gains,
    "ablation": _bars,
    **dict.fromkeys(SWEEPS, _lines),
}
