"""A replay's lists as figures: by kind of target, by period, and in pairs."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from srplr.data.events import Array
from srplr.data.moments import to_text
from srplr.evaluation.backtest.replay import Replay
from srplr.evaluation.backtest.showing import Shown
from srplr.pipeline.metrics import Outcomes, judge_items
from srplr.pipeline.statistics import estimate
from srplr.recipes.baselines import kind_of


class Scores:
    """Figures in one group of `Replay.groups`, perhaps over only some of the cases."""

    def __init__(self, replay: Replay, group: str, among: Array | None = None) -> None:
        rows, cases = replay.groups[group]
        if among is not None:
            rows, cases = rows[among[rows]], cases[among[rows]]
        self._replay, self._group, self.rows, self._cases = replay, group, rows, cases

    def __len__(self) -> int:
        return len(self.rows)

    def _lists(self, shown: Shown) -> Array:
        return (shown.unseen if self._group == "new_to_user" else shown.served)[self.rows]

    def outcomes(self, shown: Shown) -> Outcomes:
        return judge_items(self._lists(shown), self._cases, self._replay.n_items)

    def ndcg(self, shown: Shown) -> Array:
        return self.outcomes(shown).metric("ndcg@10")

    def gain(self, ours: Shown, theirs: Shown) -> dict[str, float]:
        """Our NDCG@10 minus theirs, with its paired interval."""
        return estimate(self.ndcg(ours) - self.ndcg(theirs), self._cases.histories.users)._asdict()

    def figures(self, shown: Shown) -> dict[str, Any]:
        outcomes = self.outcomes(shown)
        _, low, high = estimate(outcomes.metric("ndcg@10"), outcomes.users)
        means = {name: float(outcomes.metric(name).mean()) for name in ("ndcg@10", "hit@10")}
        return means | {
            "interval": [max(low, 0.0), min(high, 1.0)],
            "coverage": outcomes.coverage,
            "length": float((self._lists(shown) >= 0).sum(1).mean()),
        }

    def best_of_each_kind(self, simple: Mapping[str, Shown]) -> dict[str, Shown]:
        """Choosing on the scored cases flatters them."""
        kinds: dict[str, list[Shown]] = {}
        for name, shown in simple.items():
            kinds.setdefault(kind_of(name), []).append(shown)
        return {kind: max(own, key=lambda s: self.ndcg(s).mean()) for kind, own in kinds.items()}

    def beside(self, ours: Shown, rivals: Mapping[str, Shown]) -> dict[str, Any]:
        """Our figures, and each rival's with our gain over it."""
        others: dict[str, Any] = {
            name: self.figures(theirs) | {"gain": self.gain(ours, theirs)}
            for name, theirs in rivals.items()
        }
        return {
            "cases": len(self),
            "model": self.figures(ours),
            "rivals": others,
            "best": max(others, key=lambda name: others[name]["ndcg@10"]),
        }

    def by_period(self, lists: Mapping[str, Shown]) -> list[dict[str, Any]]:
        """NDCG@10 in each period that has a case."""
        values = {name: self.ndcg(shown) for name, shown in lists.items()}
        periods = self._replay.periods.tolist()
        rows = np.searchsorted(self._replay.times[self.rows], periods).tolist()
        return [
            {
                "start": to_text(start),
                "end": to_text(end),
                "cases": last - first,
                "ndcg@10": {name: float(own[first:last].mean()) for name, own in values.items()},
            }
            for (start, end), (first, last) in zip(pairwise(periods), pairwise(rows), strict=True)
            if last > first
        ]
