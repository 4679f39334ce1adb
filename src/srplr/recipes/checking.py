"""Checking a model beside simple counting, on cases that no part of it has learned from."""

from collections import defaultdict
from typing import Any

import numpy as np

from srplr.data.events import Array, Events
from srplr.data.splits import Cases
from srplr.pipeline.confidence import LENGTHS, Calibration
from srplr.pipeline.metrics import DEPTH, judge, judge_items
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.statistics import estimate
from srplr.pipeline.top import Lists, best_of, tiles
from srplr.recipes.baselines import simple_lists

FEWEST_CASES = 30  # with fewer, a check would be noise
CHECK_SHARE = 6  # one user in this many is kept from the ranker
MOST_CHECKED, CHECKED_CELLS = 4000, 1_000_000_000  # cases; cases × items, which the rivals score


def most_checked(events: Events) -> int:
    return min(max(CHECKED_CELLS // events.n_items, 500), MOST_CHECKED)


def checking_users(n_users: int, seed: int) -> Array:
    """Mark the users who calibrate and check a ranker, and so do not train it."""
    return np.random.default_rng(seed).integers(CHECK_SHARE, size=n_users) == 0


class Check:
    """Keeps each case's candidates as they stood, to be scored once the ranker is trained."""

    def __init__(self, mask_seen: bool) -> None:
        self._mask_seen = mask_seen
        self._tiles: list[tuple[Cases, Array, Array, Array | float]] = []
        self._simple: dict[str, list[Array]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(len(tile[0]) for tile in self._tiles)

    def add(self, pipeline: Pipeline, cases: Cases, counts: Pipeline) -> None:
        """`counts` makes the simple recommenders, from the events that `pipeline` has had."""
        for rows in tiles(len(cases), pipeline.n_items):
            scoring = pipeline.scoring(cases.histories[rows])
            items = scoring.pool(max(LENGTHS), self._mask_seen).items
            values = (
                scoring.inputs(items).astype("f2") if pipeline.ranker else scoring.scores(items)
            )
            self._tiles.append((cases[rows], items, values, scoring.penalty(items)))
        simple = simple_lists(counts, cases.histories, DEPTH, [self._mask_seen])
        for name, items in simple[self._mask_seen].items():
            self._simple[name].append(judge_items(items, cases, counts.n_items).metric("ndcg@10"))

    def result(self, pipeline: Pipeline) -> tuple[Calibration, dict[str, Any] | None]:
        """The calibration, and the comparison with popularity and the best simple recommender."""
        if len(self) < FEWEST_CASES:
            return Calibration(), None
        lists, hits, gains = Lists.empty(len(self), max(LENGTHS)), [], []
        start, names = 0, pipeline.column_names
        for cases, items, values, penalty in self._tiles:
            scores = pipeline.ranker(values.astype("f4"), names) if pipeline.ranker else values
            best, rows = best_of(items, scores - penalty, max(LENGTHS)), slice(start, None)
            lists[rows][: len(cases), : best.items.shape[1]] = best
            hits.append(cases.is_target(lists.items[rows][: len(cases)]))
            gains.append(judge(best, cases, pipeline.n_items).metric("ndcg@10"))
            start += len(cases)
        ours = np.concatenate(gains)
        users = np.concatenate([tile[0].histories.users for tile in self._tiles])
        simple = {name: np.concatenate(parts) for name, parts in self._simple.items()}
        rival = max(simple, key=lambda name: simple[name].mean())
        check = {
            "cases": len(ours),
            "ndcg@10": float(ours.mean()),
            "popular": float(simple["popularity"].mean()),
            "difference": list(estimate(ours - simple["popularity"], users)),
            "best_simple": {
                "name": rival,
                "ndcg@10": float(simple[rival].mean()),
                "difference": list(estimate(ours - simple[rival], users)),
            },
        }
        return Calibration.fit(lists.log_chances, np.concatenate(hits)), check
