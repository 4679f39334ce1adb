"""Recorded runs as the paper's tables, with its figures beside ours."""

from dataclasses import dataclass
from pathlib import Path

from srplr.evaluation.runs import Run, over_seeds, paired, seed_spread
from srplr.evaluation.wording import filled, metric_label
from srplr.paper.grid import DATASETS, PARTS, Cell, cells
from srplr.paper.published import METRICS, published
from srplr.paper.reproduce import recorded
from srplr.pipeline.statistics import Estimate
from srplr.tabular import Table, interval

VIEW = "seen_kept"
PROTOCOL = (
    "A name that ends in -l is SR-PLR: that backbone with the paper's logic network beside it. "
    "The split is leave-one-out, ranking all items with seen items kept; ties count against the "
    "target, and validation events are not trained on. The paper's figures are in brackets. "
    "A difference uses the seeds that both sides have. Its 95% interval is paired over users, and "
    "leaves out the variation between seeds."
)
TITLES = {
    "table2": "Table 2: the models",
    "controls": "Controls",
    "authors": "The settings of the authors' code",
    "singly": "Their settings for training, one at a time",
    "ablation": "Figure 2: ablations",
    "lambda": "Figure 3: the logic loss's weight λ",
    "negatives": "Figure 4: the number k of NOT operands",
    "robustness": "Table 3, read as hiding a share r of each history",
    "removal": "Table 3, read as removing a share r of the training events",
}


@dataclass(frozen=True)
class Contrast:
    """A cell's NDCG@10 beside its baseline's, over the seeds that both have."""

    cell: Cell
    baseline: Cell
    ours: float
    theirs: float
    difference: Estimate

    @property
    def relative(self) -> Estimate:
        return Estimate(*(value / max(self.theirs, 1e-9) for value in self.difference))


class Findings:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        every = {c.name: c for part in PARTS for data in DATASETS for c in cells(part, data)}
        self.runs: dict[str, list[Run]] = {name: recorded(folder, c) for name, c in every.items()}

    def __bool__(self) -> bool:
        return any(self.runs.values())

    def mean(self, cell: Cell, metric: str) -> float | None:
        runs = self.runs[cell.name]
        return float(over_seeds(runs, VIEW, metric).mean()) if runs else None

    def contrast(self, cell: Cell) -> Contrast | None:
        if cell.baseline is None:
            return None
        sides = [{one.seed: one for one in self.runs[c.name]} for c in (cell, cell.baseline)]
        seeds = sorted(sides[0].keys() & sides[1].keys())
        if not seeds:
            return None
        ours, theirs = ([side[seed] for seed in seeds] for side in sides)
        first, second = (float(over_seeds(runs, VIEW, "ndcg@10").mean()) for runs in (ours, theirs))
        return Contrast(cell, cell.baseline, first, second, paired(ours, theirs, VIEW, "ndcg@10"))

    def contrasts(self, part: str) -> list[Contrast]:
        return [
            found for data in DATASETS for c in cells(part, data) if (found := self.contrast(c))
        ]

    def done(self, part: str, dataset: str) -> list[Cell]:
        """The cells with a record; none where they would only repeat Table 2."""
        done = [cell for cell in cells(part, dataset) if self.runs[cell.name]]
        return done if part == "table2" or any(cell.changes for cell in done) else []

    def not_run(self, part: str, dataset: str) -> str:
        """The cells without a record in one line, which is empty if there are none."""
        missing = [cell.label for cell in cells(part, dataset) if not self.runs[cell.name]]
        what = "; ".join(missing) if self.done(part, dataset) else "all of it"
        return f"{TITLES[part]}, on {dataset.title()}: {what}." if missing else ""

    def table(self, part: str, dataset: str) -> Table:
        metrics = METRICS if part == "table2" else ("hit@10", "ndcg@10")
        rows = []
        for cell in self.done(part, dataset):
            runs, compared = self.runs[cell.name], ["", ""]
            spread = seed_spread(runs, VIEW, "ndcg@10")
            seeds = str(len(runs)) + ("" if spread is None else f" (SD {spread:.4f})")
            if found := self.contrast(cell):
                difference = interval(*found.difference, signed=True)
                compared = [
                    found.baseline.label,
                    f"{found.ours:.4f} - {found.theirs:.4f} = {difference}",
                ]
            rows.append([cell.label, *(self._figure(cell, m) for m in metrics), seeds, *compared])
        header = ["Model", *map(metric_label, metrics), "Seeds", "Baseline"]
        header.append("NDCG@10 minus the baseline's [95%]")
        return filled(Table(dataset.title(), header, rows))

    def _figure(self, cell: Cell, metric: str) -> str:
        theirs = published(cell, metric)
        return f"{self.mean(cell, metric):.4f}" + (f" ({theirs:.4f})" if theirs else "")
