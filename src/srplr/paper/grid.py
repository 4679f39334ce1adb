"""The paper's experiments as lists of runs, each with the run that it is compared with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

DATASETS = ("toys", "sports", "yelp")
BACKBONES = ("gru4rec", "caser", "sasrec", "duorec")
MODELS = (*(name + suffix for name in BACKBONES for suffix in ("", "-l")), "linn", "ncr")

ABLATIONS: dict[str, dict[str, Any]] = {
    "no attention": {"attention": False},
    "no negation": {"not_operands": 0},
    "no feature network": {"features": False},
}
# The authors' code gives the models with logic a penalty that the paper omits; on Toys, about 0.
PENALTIES = {"sports": 0.01, "yelp": 0.005}
# The rest of their code's settings: for training, and for the logic.
RATES, NOT_OPERANDS = {"toys": 0.005, "sports": 0.001, "yelp": 0.002}, {"toys": 1}
THEIR_TRAINING = {"batch_size": 3072, "select_on": "hit@10", "patience": 50, "average": 0.0}
THEIR_LOGIC = {"clamp_offset": 0.05, "transfer_init": "normal", "attention": False}
# As DuoRec's own code trains it, which contrasts every target.
DUOREC_TRAINING = {"batch_size": 256, "learning_rate": 0.001, "shared_windows": False}


@dataclass(frozen=True)
class Sweep:
    setting: str
    symbol: str
    values: tuple[float, ...]
    usual: float  # the paper's own value, whose run is the one of Table 2


SWEEPS = {
    "lambda": Sweep("logic_weight", "λ", tuple(step / 10 for step in range(11)), 0.5),
    "negatives": Sweep("not_operands", "k", tuple(range(1, 11)), 3),
    "robustness": Sweep("mask_rate", "r", tuple(step / 10 for step in range(6)), 0),
}
SWEEPS["removal"] = SWEEPS["robustness"]


@dataclass(frozen=True, eq=False)
class Cell:
    """A model on a dataset, perhaps with some settings changed."""

    dataset: str
    model: str
    changes: dict[str, Any] = field(default_factory=dict)
    variant: str = ""  # the changes, in words
    value: float | None = None  # the number that sets it apart in its experiment
    baseline: Cell | None = None
    tag: str = ""  # stands for many changes in the record's name

    @property
    def name(self) -> str:
        changed = [
            f"{key}={value if isinstance(value, str) else format(value, 'g')}"
            for key, value in self.changes.items()
        ]
        return ".".join([self.dataset, self.model, *([self.tag] if self.tag else changed)])

    @property
    def label(self) -> str:
        return f"{self.model}, {self.variant}" if self.variant else self.model


def cells(part: str, dataset: str) -> list[Cell]:
    return list(_PARTS[part](dataset))


def _table2(dataset: str) -> Iterator[Cell]:
    for model in MODELS:
        backbone = Cell(dataset, model.removesuffix("-l"))
        yield Cell(dataset, model, baseline=backbone if backbone.model != model else None)


def _controls(dataset: str) -> Iterator[Cell]:
    for model, setting, words, value in (
        ("sasrec", "dim", "d", 128),
        ("sasrec-l", "logic_dropout", "logic dropout", 0.5),
        ("duorec-l", "logic_dropout", "logic dropout", 0.0),
    ):
        backbone = Cell(dataset, model.removesuffix("-l"))
        yield Cell(dataset, model, {setting: value}, f"{words} = {value:g}", value, backbone)
    if dataset == "sports":  # where DuoRec falls short
        usual, words = Cell(dataset, "duorec"), "DuoRec's own training"
        own = Cell(dataset, "duorec", DUOREC_TRAINING | {"patience": 10}, words, None, usual, "own")
        yield from (own, Cell(dataset, "duorec-l", DUOREC_TRAINING, words, None, own, "own"))
        yield Cell(dataset, "duorec", {"shared_windows": False}, "single targets", None, usual)
    if dataset == "yelp":  # where a flat stretch of validation stops NCR-I early
        yield Cell(dataset, "ncr", {"patience": 10}, "all 50 epochs", 10, Cell(dataset, "ncr"))


def _pair(dataset: str, model: str, changes: dict[str, Any], words: str) -> tuple[Cell, Cell]:
    """A backbone with these changes beside its usual self, and with logic beside that."""
    plain = Cell(dataset, model, changes, words, baseline=Cell(dataset, model))
    return plain, Cell(dataset, f"{model}-l", changes, words, baseline=plain)


def _authors(dataset: str) -> Iterator[Cell]:
    changes = THEIR_TRAINING | {"learning_rate": RATES[dataset]}
    changes |= {"norm_penalty": PENALTIES[dataset]} if dataset in PENALTIES else {}
    logic = THEIR_LOGIC | {"not_operands": NOT_OPERANDS.get(dataset, 3)}
    words, usual = "the authors' settings", Cell(dataset, "sasrec")
    plain = Cell(dataset, "sasrec", changes, words, baseline=usual, tag="authors")
    yield plain
    for tag, own, further in (
        ("authors", logic, ""),
        ("authors-padded", logic | {"padded_and": True}, ", with their padding"),
        ("authors-xavier", logic | {"transfer_init": "xavier"}, ", with our initial weights"),
        ("authors-training", {}, ", with our logic"),
    ):
        yield Cell(dataset, "sasrec-l", changes | own, words + further, baseline=plain, tag=tag)
    if dataset == "toys":  # their model's configuration gives SASRec another rate and k there
        changes = changes | {"learning_rate": 0.002, "shared_windows": False}
        words, tag = "the authors' configuration, single targets", "authors-config"
        plain = Cell(dataset, "sasrec", changes, words, baseline=usual, tag=tag)
        logic = THEIR_LOGIC | {"padded_and": True}
        yield from (plain, Cell(dataset, "sasrec-l", changes | logic, words, None, plain, tag))


def _singly(dataset: str) -> Iterator[Cell]:
    if penalty := PENALTIES.get(dataset):
        for model in BACKBONES:
            yield from _pair(dataset, model, {"norm_penalty": penalty}, f"penalty = {penalty:g}")
    if (rate := RATES[dataset]) != 0.002:
        yield from _pair(dataset, "sasrec", {"learning_rate": rate}, f"rate = {rate:g}")
    for changes, words in (
        ({"batch_size": 3072}, "batch = 3,072"),
        ({"select_on": "hit@10", "patience": 50}, "the best Hit@10 of 50 epochs"),
        ({"average": 0.0}, "no running average"),
        ({"shared_windows": False}, "single targets"),
    ):
        yield from _pair(dataset, "sasrec", changes, words)


def _ablation(dataset: str) -> Iterator[Cell]:
    whole = Cell(dataset, "sasrec-l")
    yield whole
    for words, changes in ABLATIONS.items():
        yield Cell(dataset, "sasrec-l", changes, words, 0, whole)


def _sweep(sweep: Sweep, dataset: str) -> Iterator[Cell]:
    usual = Cell(dataset, "sasrec-l", {}, f"{sweep.symbol} = {sweep.usual:g}", sweep.usual)
    for value in sweep.values:
        words = f"{sweep.symbol} = {value:g}"
        changed = Cell(dataset, "sasrec-l", {sweep.setting: value}, words, value, usual)
        yield usual if value == sweep.usual else changed


def _robustness(dataset: str, **reading: str) -> Iterator[Cell]:
    for rate in SWEEPS["robustness"].values:
        changes, words = {"mask_rate": rate, **reading} if rate else {}, f"r = {rate:g}"
        plain = Cell(dataset, "sasrec", changes, words, rate)
        yield from (plain, Cell(dataset, "sasrec-l", changes, words, rate, plain))


_PARTS: dict[str, Callable[[str], Iterator[Cell]]] = {
    "table2": _table2,
    "controls": _controls,
    "authors": _authors,
    "singly": _singly,
    "ablation": _ablation,
    "lambda": partial(_sweep, SWEEPS["lambda"]),
    "negatives": partial(_sweep, SWEEPS["negatives"]),
    "robustness": _robustness,
    "removal": partial(_robustness, mask_mode="remove"),
}
PARTS = tuple(_PARTS)
