"""The simple recommenders that a model has to beat: trending, own items, co-occurrence."""

from collections.abc import Collection
from copy import copy

import numpy as np

from srplr.data.events import Array, Histories
from srplr.data.log import Log
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.top import tiles
from srplr.recipes.book import recipe_named, settings_for
from srplr.signals import Signal
from srplr.signals.cooccurrence import Cooccurrence
from srplr.signals.pool import NO_ITEM


def counting_pipeline(log: Log, target_events: Collection[str] = ()) -> Pipeline:
    """The counts behind the simple recommenders. `Pipeline.observe` keeps them current."""
    return counted(simple_signals(log, target_events), log)


def simple_signals(log: Log, target_events: Collection[str]) -> list[Signal]:
    without = ("rules", "discoveries", "content", "visit", "dislikes")
    chosen = {"model": "rules", "without": without, "target_events": tuple(target_events)}
    settings = settings_for(chosen | {"replay": log.dated})
    return [*recipe_named("rules").build(settings, log), Cooccurrence(settings)]


def counted(signals: list[Signal], log: Log) -> Pipeline:
    signals = [copy(signal) for signal in signals]
    for signal in signals:
        signal.count(log)
    return Pipeline(signals, None, log)


def has_use(name: str, mask_seen: bool) -> bool:
    return not (mask_seen and name.startswith("own items"))


def kind_of(name: str) -> str:
    """A simple recommender's name without its setting, which follows a comma."""
    return name.partition(",")[0]


def simple_lists(
    pipeline: Pipeline, histories: Histories, k: int, mask_seen: Collection[bool]
) -> dict[bool, dict[str, Array]]:
    """For each value of `mask_seen`, items [B, k] by each simple recommender that the counts make.

    Short lists are filled with what is trending.
    """
    lists: dict[bool, dict[str, Array]] = {mask: {} for mask in mask_seen}
    for rows in tiles(len(histories), pipeline.n_items):
        scoring = pipeline.scoring(histories[rows])
        found = {name: s for view in scoring.views for name, s in view.baselines().items()}
        filler = [scores for scores in found.values() if scores.ndim == 1][-1]
        nudge = 1 + 1e-3 * np.exp(filler - filler.max())
        for name, scores in found.items():
            if scores.ndim == 2:  # among equals, such as a basket's items, the more popular first
                scores = scores * nudge
            for mask, by_name in lists.items():
                pool = scoring.empty_pool(mask)
                pool.offer(scores, k, 0.0 if scores.ndim == 2 else -np.inf)
                pool.offer(filler, k)
                order = np.argsort(pool.items == NO_ITEM, axis=1, kind="stable")[:, :k]
                if name not in by_name:
                    by_name[name] = np.full((len(histories), k), NO_ITEM)
                by_name[name][rows, : order.shape[1]] = np.take_along_axis(pool.items, order, 1)
    return lists
