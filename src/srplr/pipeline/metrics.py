"""Where the targets fall in the served lists, and the metrics that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srplr.data.events import Array
from srplr.data.splits import Cases
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.top import NO_ITEM, Lists, top_lists

DEPTH = 10
METRICS = tuple(f"{name}@{k}" for name in ("hit", "ndcg", "mrr") for k in (5, DEPTH))


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One row per case."""

    hits: Array  # bool [cases, DEPTH]: a target stands at this rank
    sizes: Array  # targets in the case
    users: Array
    coverage: float  # share of the catalogue in anyone's top 10

    def metric(self, name: str) -> Array:
        """`hit@k`, `ndcg@k`, `mrr@k` or `recall@k` for each case."""
        kind, cutoff = name.split("@")
        hits, ranks = self.hits[:, : int(cutoff)], np.arange(1, int(cutoff) + 1)
        if kind == "ndcg":
            gains = 1 / np.log2(ranks + 1)
            return hits @ gains / np.cumsum(gains)[np.minimum(self.sizes, len(ranks)) - 1]
        if kind == "recall":
            return hits.sum(1) / self.sizes
        return (hits / ranks).max(1) if kind == "mrr" else hits.any(1).astype(float)


def judge(lists: Lists, cases: Cases, n_items: int) -> Outcomes:
    """Mark the targets in lists of more than DEPTH items. Among equal scores, targets go last."""
    is_target = cases.is_target(lists.items)
    if lists.items.shape[1] < n_items:  # a tie with the last item may go on beyond the list
        is_target &= lists.scores > lists.scores[:, -1:]
    ordered = np.take_along_axis(is_target, np.lexsort((is_target, -lists.scores)), axis=1)
    hits = np.zeros((len(cases), DEPTH), bool)
    hits[:, : ordered.shape[1]] = ordered[:, :DEPTH]
    shown = lists.items[:, :DEPTH]
    coverage = np.count_nonzero(np.bincount(shown[shown != NO_ITEM])) / n_items
    return Outcomes(hits, cases.sizes, cases.histories.users, float(coverage))


def judge_items(items: Array, cases: Cases, n_items: int) -> Outcomes:
    """Mark the targets in lists [cases, DEPTH] as they stand."""
    coverage = len(np.unique(items[items >= 0])) / n_items
    return Outcomes(cases.is_target(items), cases.sizes, cases.histories.users, coverage)


def measure(pipeline: Pipeline, cases: Cases, mask_seen: Sequence[bool]) -> list[Outcomes]:
    """Judge the lists that would be served, once for each value of `mask_seen`."""
    results = top_lists(pipeline, cases.histories, DEPTH + 1, mask_seen)
    return [judge(lists, cases, pipeline.n_items) for lists in results]
