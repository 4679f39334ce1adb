"""Recorded runs as the paper's tables, with its figures beside ours."""

from functools import cached_property
from pathlib import Path

from srplr.evaluation.runs import Run, over_seeds, paired, seed_spread
from srplr.paper.grid import ABLATIONS, DATASETS, PARTS, SWEEPS, Cell, cells
from srplr.paper.published import METRICS, published
from srplr.paper.reproduce import recorded
from srplr.tabular import Table, interval

VIEW = "seen_kept"
PROTOCOL = (
    "Leave-one-out, ranking all items with seen items kept; ties count against the target. "
    "Validation events are not trained on. The paper's figures are in brackets. Intervals are "
    "95%, paired over users, on means over the seeds that both sides have."
)
TITLES = {
    "table2": "Table 2: the models",
    "ablation": "Figure 2: ablations",
    "lambda": "Figure 3: the logic loss's weight λ",
    "negatives": "Figure 4: the number of NOT operands",
    "robustness": "Table 3: masked training histories",
}
SYMBOLS = {
    "logic_weight": "λ",
    "not_operands": "k",
    "mask_rate": "r",
    "dim": "d",
    "norm_penalty": "penalty",
    "logic_dropout": "logic dropout",
}
NOT_RUN = "not run"


class Findings:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def runs(self) -> dict[str, list[Run]]:
        every = (cell for part in PARTS for dataset in DATASETS for cell in cells(part, dataset))
        return {cell.name: recorded(self._folder, cell) for cell in every}

    def mean(self, cell: Cell, metric: str) -> float | None:
        runs = self.runs[cell.name]
        return float(over_seeds(runs, VIEW, metric).mean()) if runs else None

    def table(self, part: str, dataset: str) -> Table:
        metrics = METRICS if part == "table2" else ("hit@10", "ndcg@10")
        rows = []
        for cell in cells(part, dataset):
            runs, base = self.runs[cell.name], _baseline(part, cell)
            spread = seed_spread(runs, VIEW, "ndcg@10")
            seeds = str(len(runs)) + ("" if spread is None else f" (SD {spread:.4f})")
            count = min(len(runs), len(self.runs[base.name])) * (base.name != cell.name)
            gain = ""
            if count:
                estimate = paired(runs[:count], self.runs[base.name][:count], VIEW, "ndcg@10")
                gain = interval(*estimate, signed=True)
            rows.append(
                [label(cell), *(self._figure(cell, metric) for metric in metrics), seeds, gain]
            )
        against = (
            "sasrec-l" if part in ("ablation", "lambda", "negatives") else "its plain backbone"
        )
        names = [metric.replace("hit", "Hit").replace("ndcg", "NDCG") for metric in metrics]
        header = ["Model", *names, "Seeds", f"NDCG@10 minus {against}"]
        return Table(f"{TITLES[part]}, {dataset.title()}", header, rows)

    def _figure(self, cell: Cell, metric: str) -> str:
        ours, theirs = self.mean(cell, metric), published(cell, metric)
        return (NOT_RUN if ours is None else f"{ours:.4f}") + (f" ({theirs:.4f})" if theirs else "")


def label(cell: Cell) -> str:
    if cell.change is None:
        return cell.model
    for name, change in ABLATIONS.items():
        if cell.change == change:
            return f"{cell.model}, {name}"
    return f"{cell.model}, {SYMBOLS[cell.change[0]]} = {cell.change[1]:g}"


def _baseline(part: str, cell: Cell) -> Cell:
    if part == "robustness" or (cell.model == "sasrec-l" and "norm_penalty" in cell.changes):
        return Cell(cell.dataset, "sasrec", cell.change)
    return Cell(
        cell.dataset, cell.model if part in (*SWEEPS, "ablation") else cell.model.removesuffix("-l")
    )
