"""The simple recommenders that a model has to beat: trending, own items, co-occurrence."""

from collections.abc import Collection

import numpy as np

from srplr.data.events import Array, Histories
from srplr.data.log import Log
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.top import tiles
from srplr.recipes.book import recipe_named, settings_for
from srplr.signals.cooccurrence import Cooccurrence
from srplr.signals.pool import NO_ITEM


def counting_pipeline(log: Log, target_events: Collection[str] = ()) -> Pipeline:
    """The counts behind the simple recommenders. `Pipeline.observe` keeps them current."""
    without = ("rules", "discoveries", "content", "visit", "dislikes")
    chosen = {"model": "rules", "without": without, "target_events": tuple(target_events)}
    settings = settings_for(chosen | {"replay": log.dated})
    signals = recipe_named("rules").build(settings, log)
    signals.append(Cooccurrence(settings))
    for signal in signals:
        signal.count(log)
    return Pipeline(signals, None, log)


def has_use(name: str, mask_seen: bool) -> bool:
    return not (mask_seen and name.startswith("own items"))


def simple_lists(
    pipeline: Pipeline, histories: Histories, k: int, mask_seen: bool
) -> dict[str, Array]:
    """Items [B, k] by each simple recommender that the pipeline's counts make.

    A name's kind comes before its comma. Short lists are filled with what is trending.
    """
    lists: dict[str, Array] = {}
    for rows in tiles(len(histories), pipeline.n_items):
        scoring = pipeline.scoring(histories[rows])
        found = {name: s for view in scoring.views for name, s in view.baselines().items()}
        filler = [scores for scores in found.values() if scores.ndim == 1][-1]
        for name, scores in found.items():
            if scores.ndim == 2:  # among equals, such as a basket's items, the more popular first
                scores = scores * (1 + 1e-3 * np.exp(filler - filler.max()))
            pool = scoring.empty_pool(mask_seen)
            pool.offer(scores, k, 0.0 if scores.ndim == 2 else -np.inf)
            pool.offer(filler, k)
            order = np.argsort(pool.items == NO_ITEM, axis=1, kind="stable")[:, :k]
            own = lists.setdefault(name, np.full((len(histories), k), NO_ITEM))
            own[rows, : order.shape[1]] = np.take_along_axis(pool.items, order, 1)
    return lists
