"""A comparison of models as an HTML page."""

from pathlib import Path

from srplr.evaluation.compare import Comparison
from srplr.evaluation.page import Plot, Section, draw_intervals, learning_curves, panels, write_page


def write_report(comparison: Comparison, path: Path) -> None:
    served, other, *rest = comparison.tables()
    best, *others = comparison.ranking
    plots = []
    if others:
        figure, (axes,) = panels(1, 1.3 + 0.4 * len(others), 7)
        draw_intervals(axes, {label: comparison.difference(label, best) for label in others})
        axes.set_xlabel(f"NDCG@10 as served, minus {best}, with 95% intervals")
        plots.append(Plot.of(figure, f"Each model's distance from {best}"))
    sections = [
        Section("Accuracy", [comparison.method], plots, [served]),
        Section("Where each model is strong", tables=rest[:-1]),
        Section("Cost", tables=rest[-1:]),
        Section(other.title, tables=[other], folded=True),
        learning_curves({"": comparison.runs}),
    ]
    facts = [one.facts for runs in comparison.runs.values() for one in runs]
    write_page(path, "Model comparison", comparison.verdict, sections, facts)
