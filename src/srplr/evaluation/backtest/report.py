"""A backtest as an HTML page."""

from datetime import datetime
from pathlib import Path

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from srplr.evaluation.backtest.result import GROUPS, Backtest
from srplr.evaluation.page import Plot, Section, draw_intervals, panels, write_page
from srplr.pipeline.statistics import Estimate


def write_report(result: Backtest, path: Path) -> None:
    sections = [
        Section("", tables=result.beside_lists()),
        Section(
            "Beside simple recommenders",
            plots=_over_time(result),
            tables=[result.overall(), result.by_group()],
        ),
        Section(
            "What each signal adds",
            result.unmeasured,
            plots=_signals(result),
            tables=result.by_signal(),
        ),
        Section("Method", [result.method]),
    ]
    write_page(path, f"Backtest of {result.model}", result.verdict, sections, [result.facts])


def _over_time(result: Backtest) -> list[Plot]:
    groups = {name: periods for name, periods in result.periods.items() if len(periods) > 1}
    if not groups:
        return []
    figure, row = panels(len(groups), 3.6, 5.5 if len(groups) > 1 else 8)
    for axes, (group, periods) in zip(row, groups.items(), strict=True):
        bounds = ([datetime.fromisoformat(p[key]) for key in ("start", "end")] for p in periods)
        middles = np.array([start + (end - start) / 2 for start, end in bounds], "datetime64[s]")
        for number, name in enumerate(periods[0]["ndcg@10"]):
            values = [period["ndcg@10"][name] for period in periods]
            axes.plot(middles, values, ".-", linewidth=1.2 if number else 2.6, label=name)
        axes.set(title=GROUPS[group], ylabel="NDCG@10 in each period", ylim=0)
        axes.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=8))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    figure.legend(
        *row[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    return [Plot.of(figure, "NDCG@10 over time")]


def _signals(result: Backtest) -> list[Plot]:
    if not result.by_signal():
        return []
    groups = [group for group in result.periods if group in next(iter(result.signals.values()))]
    figure, row = panels(len(groups), 1.3 + 0.35 * len(result.signals), 5.5)
    for axes, group in zip(row, groups, strict=True):
        draw_intervals(axes, {name: Estimate(**own[group]) for name, own in result.signals.items()})
        axes.set(title=GROUPS[group], xlabel="NDCG@10 added, with 95% intervals")
    return [Plot.of(figure, "NDCG@10 that each signal adds")]
