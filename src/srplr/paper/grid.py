"""The paper's experiments as lists of runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from srplr.settings import Settings
from srplr.training.presets import PAPER_MODELS

DATASETS = ("toys", "sports", "yelp")
ABLATIONS = {
    "no attention": ("attention", False),
    "no negation": ("not_operands", 0),
    "no feature network": ("features", False),
}
SWEEPS: dict[str, tuple[str, list[float]]] = {
    "lambda": ("logic_weight", [step / 10 for step in range(11)]),
    "negatives": ("not_operands", list(range(1, 11))),
    "robustness": ("mask_rate", [step / 10 for step in range(6)]),
}
PARTS = ("table2", "ablation", *SWEEPS)
WIDE = ("dim", 128)  # the logic doubles the width of the score, so plain SASRec gets that too
# The authors' code gives the models with logic a penalty that the paper omits; on Toys, about 0.
PENALTIES = {"sports": 0.01, "yelp": 0.005}


@dataclass(frozen=True)
class Cell:
    """A model on a dataset, with at most one setting changed."""

    dataset: str
    model: str
    change: tuple[str, Any] | None = None

    @property
    def changes(self) -> dict[str, Any]:
        """Empty for a change to the default, so that one run serves every experiment."""
        usual = vars(Settings) | PAPER_MODELS[self.model]
        if self.change is None or usual[self.change[0]] == self.change[1]:
            return {}
        return dict([self.change])

    @property
    def name(self) -> str:
        changed = (f"{key}={value:g}" for key, value in self.changes.items())
        return ".".join([self.dataset, self.model, *changed])


def cells(part: str, dataset: str) -> Iterator[Cell]:
    if part == "table2":
        yield from (Cell(dataset, model) for model in PAPER_MODELS)
        yield Cell(dataset, "sasrec", WIDE)
        yield Cell(dataset, "sasrec-l", ("logic_dropout", 0.5))
        yield Cell(dataset, "duorec-l", ("logic_dropout", 0.0))
        if dataset in PENALTIES:
            penalty = ("norm_penalty", PENALTIES[dataset])
            yield from (Cell(dataset, model, penalty) for model in ("sasrec", "sasrec-l"))
    elif part == "ablation":
        yield from (Cell(dataset, "sasrec-l", change) for change in (None, *ABLATIONS.values()))
    else:
        setting, values = SWEEPS[part]
        models = ("sasrec", "sasrec-l") if part == "robustness" else ("sasrec-l",)
        yield from (Cell(dataset, model, (setting, value)) for value in values for model in models)
