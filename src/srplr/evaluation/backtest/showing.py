"""The lists that each recommender would have shown, learning as the replay goes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import numpy as np

from srplr.data.events import Array
from srplr.evaluation.backtest.replay import Replay, Slice
from srplr.pipeline.metrics import DEPTH
from srplr.pipeline.top import NO_ITEM
from srplr.placements.request import Entry
from srplr.progress import Reporter
from srplr.recipes.baselines import counting_pipeline, has_use, simple_lists
from srplr.recommender import Recommender


@dataclass(frozen=True, eq=False)
class Shown:
    """One recommender's lists [cases, DEPTH] in the log's codes, padded with NO_ITEM."""

    served: Array
    unseen: Array  # with the user's own items left out

    @classmethod
    def empty(cls, cases: int, mask_seen: bool) -> Self:
        served = np.full((cases, DEPTH), NO_ITEM)
        return cls(served, served if mask_seen else served.copy())

    @property
    def views(self) -> list[tuple[Array, bool]]:
        """The distinct tables to fill, and whether each leaves out the user's own items."""
        return [(self.unseen, True), (self.served, False)][: 1 + (self.served is not self.unseen)]


def by_model(model: Recommender, replay: Replay, label: str, reporter: Reporter) -> Shown:
    """Ask and update a fitted model as a site would. It is never given a later event."""
    shown = Shown.empty(len(replay.cases), model.state.mask_seen)
    with reporter.bar(label, len(replay.refreshes) - 1) as advance:
        for now in replay.slices():
            requests = list(_requests(replay, now))
            for lists, mask in shown.views:
                seen = {"seen": "mask" if mask else "keep", "k": DEPTH}
                answers = model.recommend_many(request | seen for request in requests)
                for row, answer in zip(lists[now.rows], answers, strict=True):
                    row[: len(answer)] = replay.log.items.codes(answer.ids)
            if not now.ends_period:
                model.observe(replay.between(now.start, now.end))
            elif now.end < replay.periods[-1]:
                model.update(replay.between(now.period_start, now.end))
            advance(1)
    return shown


def by_counting(
    replay: Replay, baskets: bool, mask_seen: bool, target_events: Collection[str]
) -> dict[str, Shown]:
    """Each simple recommender at each of its settings, refreshed whenever the model is."""
    events, shown = replace(replay.log.events, baskets=baskets), {}
    histories = replace(replay.cases.histories, source=events)
    later = np.flatnonzero(events.times >= replay.periods[0])
    for now in replay.slices():
        if now.start == now.period_start:
            known = replace(replay.log, events=events.select(events.times < now.start))
            counts = counting_pipeline(known, target_events)
        by_mask = simple_lists(counts, histories[now.rows], DEPTH, {mask_seen, True})
        for mask, by_name in by_mask.items():
            for name, lists in by_name.items():
                if name not in shown:
                    shown[name] = Shown.empty(len(histories), mask_seen)
                (shown[name].unseen if mask else shown[name].served)[now.rows] = lists
        if not now.ends_period:
            new = later[(events.times[later] >= now.start) & (events.times[later] < now.end)]
            counts.observe(*events.around(new, until_newest=True))
    return {n: s for n, s in shown.items() if has_use(n, mask_seen)}


def _requests(replay: Replay, now: Slice) -> Iterator[dict[str, Any]]:
    """Each case names its user, and brings those of their earlier events that the model lacks."""
    log, histories = replay.log, replay.cases.histories[now.rows]
    events, ids = log.events, log.items.ids
    for user, first, end in zip(histories.users, histories.starts, histories.ends, strict=True):
        own = np.arange(first + np.searchsorted(events.times[first:end], now.start), end)
        liked = own[events.liked[own]]
        columns = (column[liked].tolist() for column in (events.items, events.times, events.types))
        yield {
            "user": log.users.ids[user] if len(own) < end - first else None,
            "history": [
                Entry(ids[item], time, log.type_names[kind] or None)
                for item, time, kind in zip(*columns, strict=True)
            ],
            "exclude": [ids[item] for item in events.items[own[~events.liked[own]]]],
            "at": f"{Decimal(int(events.times[end])).scaleb(-9):f}",  # in seconds, exactly
        }
