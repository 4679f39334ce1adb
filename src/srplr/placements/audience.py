"""The users who are most likely to take an item."""

from typing import Literal

import numpy as np

from srplr.data.events import Array
from srplr.pausing import pause
from srplr.pipeline.top import tiles
from srplr.placements.context import Context

Seen = Literal["mask", "keep", "only"]
SHORTLIST, SHORTLIST_FACTOR = 300, 3  # users whom the model scores: so many, or so many times k
HALF_LIFE = 0.25  # of a user's activity, as a share of the log's span
MODEL_WEIGHT, TASTE_WEIGHT, USUAL_CLOSENESS, PRIOR_EVENTS = 0.3, 2.0, 0.02, 10.0
SLICE = 1_000_000  # events read between pauses


def audience(
    context: Context, item: int, k: int, seen: Seen, at: int | None, excluded: Array
) -> tuple[Array, Array]:
    """Users' codes and scores, best first.

    A score is the log of how much the user takes lately, of how near that is to the item, and of
    the model's chance that the item is next. The first two pick those whom the model scores.
    """
    counted, has_it = _counted(context, item)
    allowed = {"mask": ~has_it, "only": has_it, "keep": np.ones(len(has_it), bool)}[seen]
    allowed[excluded] = allowed[np.fromiter(context.live.users.hidden, int)] = False
    users = np.flatnonzero(allowed)
    users = users[
        np.argsort(-counted[users], kind="stable")[: max(SHORTLIST, SHORTLIST_FACTOR * k)]
    ]
    scores = counted[users]
    for rows in tiles(len(users), len(context.catalogue)):
        pause()
        histories = context.live.histories(users[rows], at=at)
        scores[rows] += (
            MODEL_WEIGHT
            * context.pipeline.score(histories, np.full((len(histories), 1), item))[:, 0]
        )
        owners, events = histories.events()
        disliked = (histories.source.items[events] == item) & ~histories.source.liked[events]
        scores[rows][owners[disliked]] = -np.inf
    scores[np.isin(users, [*context.live.users.hidden])] = -np.inf  # deleted during a pause
    best = np.argsort(-scores, kind="stable")[:k]
    best = best[scores[best] > -np.inf]
    return users[best], scores[best]


def _counted(context: Context, item: int) -> tuple[Array, Array]:
    """[users]: the counted part of the score, and who has the item. Live events count too."""
    live, near = context.live, context.likeness.neighbours(item, False)
    closeness = np.zeros(len(context.catalogue), np.float32)
    closeness[near.items], closeness[item] = near.closeness, 1
    times = context.counts.times
    half_life = max(HALF_LIFE * float(times[-1] - times[0]), 1.0) if live.log.timed else np.inf
    n_users, clock = len(live.users), live.clock
    (activity, nearness), has_it = np.zeros((2, n_users)), np.zeros(n_users, bool)
    for events in (live.log.events, live.observed()):
        for start in range(0, len(events), SLICE):
            part = slice(start, start + SLICE)
            owners, items = events.owners[part], events.items[part]
            weights = np.exp2((events.times[part] - clock) / half_life) * events.liked[part]
            activity += np.bincount(owners, weights, n_users)
            nearness += np.bincount(owners, weights * closeness[items], n_users)
            has_it[owners[items == item]] = True
            pause()
    taste = nearness / (activity + PRIOR_EVENTS) + USUAL_CLOSENESS
    return np.log(activity + 1e-9) + TASTE_WEIGHT * np.log(taste), has_it
