"""Several models under one protocol, with paired intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from srplr.data.events import Array
from srplr.errors import SettingsError
from srplr.evaluation.evaluate import read_protocol
from srplr.evaluation.protocol import Cut, Protocol, in_words, target_names
from srplr.evaluation.runs import VIEWS, Run, means, over_seeds, paired, run, seed_spread
from srplr.evaluation.wording import filled, listed, view_title
from srplr.ingest.tables import Source
from srplr.pipeline.statistics import Estimate, estimate
from srplr.progress import Reporter
from srplr.recipes import applicable, settings_for
from srplr.settings import separate
from srplr.tabular import Table, interval

HEADLINE = ("hit@10", "ndcg@10")
GROUPS = 4
BREAKDOWNS = {
    "by_history_length": "by the number of events in the history",
    "by_item_popularity": "by the number of training events that the target has",
}


@dataclass(frozen=True)
class Comparison:
    protocol: Protocol
    runs: dict[str, list[Run]]  # by label, one for each seed; the first label is the reference

    @property
    def facts(self) -> dict[str, Any]:
        return next(iter(self.runs.values()))[0].facts

    @property
    def served(self) -> dict[str, str]:
        """The view in which each model serves its lists."""
        return {label: runs[0].facts["protocol"]["served"] for label, runs in self.runs.items()}

    @cached_property
    def ranking(self) -> list[str]:
        """The labels, from the best NDCG@10 as served to the worst."""
        return sorted(self.runs, key=lambda label: -self._ndcg(label).mean())

    def difference(self, label: str, other: str) -> Estimate:
        return estimate(self._ndcg(label) - self._ndcg(other), self.protocol.people)

    @property
    def verdict(self) -> str:
        best, *others = self.ranking
        figure = f"NDCG@10 {self._ndcg(best).mean():.4f} as served"
        if not others:
            return f"{best} has {figure}. Name a second model to compare it with."
        close = [label for label in others if self.difference(best, label).sign <= 0]
        rival = (close or others)[0]
        lead = f"{interval(*self.difference(best, rival), signed=True)} over {rival}"
        if close:
            return (
                f"There is no clear winner between {listed([best, *close])}. "
                f"{best} comes first with {figure}, a lead of {lead}."
            )
        return f"{best} is clearly the most accurate, with {figure} and a lead of {lead}."

    @property
    def method(self) -> str:
        return (
            f"{in_words(self.facts['protocol'])} Intervals are paired over users, and leave out "
            "the variation between seeds."
        )

    def to_dict(self) -> dict[str, Any]:
        """Each model's means, differences from the first and the best, costs, and breakdowns."""
        reference, groups = next(iter(self.runs.values())), self._groups()
        best = self.runs[self.ranking[0]]
        models: dict[str, Any] = {}
        for label, runs in self.runs.items():
            models[label] = {
                key: float(np.mean([one.facts[key] for one in runs]))
                for key in ("fit_seconds", "peak_memory_mb", "best_epoch")
            } | {"settings": runs[0].facts["settings"]}
            for view in VIEWS:
                each = [means(one.outcomes[view]) for one in runs]
                ndcg = over_seeds(runs, view, "ndcg@10")
                models[label][view] = {
                    **{name: float(np.mean([m[name] for m in each])) for name in each[0]},
                    "seed_spread": {name: seed_spread(runs, view, name) for name in HEADLINE},
                    "difference": {n: paired(runs, reference, view, n)._asdict() for n in HEADLINE},
                    "difference_from_best": {
                        n: paired(runs, best, view, n)._asdict() for n in HEADLINE
                    },
                    **{
                        kind: {name: float(ndcg[rows].mean()) for name, rows in parts.items()}
                        for kind, parts in groups.items()
                    },
                }
        return {
            "verdict": self.verdict,
            "ranking": self.ranking,
            "protocol": self.facts["protocol"],
            "seeds": len(reference),
            "models": models,
        }

    def tables(self) -> list[Table]:
        """Accuracy as served and otherwise, the breakdowns that have several groups, the cost."""
        found, served = self.to_dict()["models"], self.served
        models = {label: found[label] for label in self.ranking}
        anchors = {next(iter(found)): "difference", self.ranking[0]: "difference_from_best"}
        anchors = dict(reversed(anchors.items()))
        tables = []
        for view in sorted(VIEWS, key=lambda name: name != served[self.ranking[0]]):
            rows = [
                [
                    label,
                    *(f"{m[view][name]:.4f}" for name in (*HEADLINE, "mrr@10", "coverage")),
                    "" if (sd := m[view]["seed_spread"]["ndcg@10"]) is None else f"{sd:.4f}",
                    *(
                        "" if label == anchor else interval(**m[view][key]["ndcg@10"], signed=True)
                        for anchor, key in anchors.items()
                    ),
                ]
                for label, m in models.items()
            ]
            header = ["Model", "Hit@10", "NDCG@10", "MRR@10", "Coverage", "SD over seeds"]
            header += [f"NDCG@10 minus {anchor} [95%]" for anchor in anchors]
            tables.append(Table(view_title(view, served), header, rows))
        for kind, parts in self._groups().items():
            if len(parts) > 1:
                header = [f"{name} ({rows.sum():,} cases)" for name, rows in parts.items()]
                cells = [
                    [label, *(f"{v:.4f}" for v in m[served[label]][kind].values())]
                    for label, m in models.items()
                ]
                tables.append(
                    Table(f"NDCG@10 as served, {BREAKDOWNS[kind]}", ["Model", *header], cells)
                )
        costs = [
            [
                label,
                f"{m['fit_seconds']:.1f}",
                f"{m['peak_memory_mb']:.0f}",
                f"{m['best_epoch']:.0f}" if m["best_epoch"] else "",
            ]
            for label, m in models.items()
        ]
        header = ["Model", "Fit, s", "Process peak, MB", "Best epoch"]
        return [filled(table) for table in (*tables, Table("", header, costs))]

    def per_user(self) -> Iterator[pa.RecordBatch]:
        """A row for each model, seed and case. Under leave-one-out a case is a user."""
        protocol = self.protocol
        users = pa.array(protocol.names).take(protocol.people)
        for label, runs in self.runs.items():
            for one in runs:
                yield pa.record_batch(
                    {
                        "model": pa.repeat(label, len(users)),
                        "seed": pa.repeat(one.seed, len(users)),
                        "user": users,
                        "history_length": protocol.cases.histories.lengths,
                        **{f"{v}_{name}": one.metric(v, name) for v in VIEWS for name in HEADLINE},
                    }
                )

    def __str__(self) -> str:
        return "\n\n".join([self.verdict, self.method, *map(str, self.tables())])

    def _ndcg(self, label: str) -> Array:
        return over_seeds(self.runs[label], self.served[label], "ndcg@10")

    def _groups(self) -> dict[str, dict[str, Array]]:
        cases = self.protocol.cases
        counts = np.append(self.protocol.visible.events.popularity, 0).take(
            cases.targets, mode="clip"
        )
        popularity = np.add.reduceat(counts, cases.offsets[:-1]) // cases.sizes
        return {
            "by_history_length": _quantile_groups(cases.histories.lengths),
            "by_item_popularity": _quantile_groups(popularity),
        }


def compare(
    events: Source,
    models: Sequence[str],
    *,
    items: Source | None = None,
    seeds: int = 1,
    split: str | None = None,
    cut: Cut | None = None,
    test: Source | None = None,
    progress: bool = False,
    **options: Any,
) -> Comparison:
    """Train and score each model with each seed. A model is a name, or `name:setting=value:...`.

    If any of them learns from the validation events, all do, unless `refit` says otherwise.
    """
    shared, reading = separate(options)
    if not models or seeds < 1 or "model" in shared:
        raise SettingsError("Name one or more models in `models`, and at least one seed.")
    chosen: dict[str, dict[str, Any]] = {}
    for number, text in enumerate(models, 1):
        name, *changes = text.strip().split(":")
        own: dict[str, Any] = {
            key.replace("-", "_"): value or ()
            for key, _, value in (c.partition("=") for c in changes)
        }
        chosen[f"{text} ({number})" if text in chosen else text] = (
            applicable(shared | own | {"model": name}) | own
        )
    for key in shared.keys() - {"target_events"}.union(*chosen.values()):
        raise SettingsError(f"The setting '{key}' applies to none of these models.")
    refits = {settings_for(values).refit for values in chosen.values()}
    if len({settings_for({"refit": True} | values).refit for values in chosen.values()}) > 1:
        raise SettingsError("All models share one protocol: set refit for all of them or for none.")

    reporter = Reporter(progress)
    protocol = read_protocol(
        events, items, reading, split, cut, test, target_names(shared), reporter
    )
    runs: dict[str, list[Run]] = {label: [] for label in chosen}
    for label, values in chosen.items():
        for seed in range(settings_for(values).seed, settings_for(values).seed + seeds):
            reporter.say(f"Training {label} with seed {seed}")
            runs[label].append(
                run(protocol, values | {"seed": seed, "refit": any(refits)}, None, reporter)
            )
    return Comparison(protocol, runs)


def _quantile_groups(values: Array) -> dict[str, Array]:
    tops = np.unique(np.quantile(values, np.arange(1, GROUPS + 1) / GROUPS, method="lower"))
    groups = (np.searchsorted(tops, values) == number for number in range(len(tops)))
    return {"–".join(map(str, sorted({values[g].min(), values[g].max()}))): g for g in groups}
