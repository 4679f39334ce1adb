"""Two checks of the default model on a log with the columns user_id, item_id and timestamp.

targets  Predicting one event_type: as the target, with all events alike, and from it alone.
updates  A model after many small updates, beside a new fit on the same events.
"""

import argparse
from itertools import pairwise

import numpy as np
import pandas as pd

from srplr import Recommender
from srplr.pipeline.statistics import estimate
from srplr.tabular import interval

GAINS = 1 / np.log2(np.arange(2, 12))


def pieces(log: pd.DataFrame, first: float, last: float, count: int) -> list[pd.DataFrame]:
    """The log's events between two fractions, in parts that share no time."""
    marks = log.timestamp.quantile(np.linspace(first, last, count + 1), interpolation="lower")
    marks = [*marks[:-1], np.inf if last == 1 else marks.iloc[-1]]
    parts = (log[log.timestamp.between(*ends, inclusive="left")] for ends in pairwise(marks))
    return [part for part in parts if len(part)]


def scored(
    model: Recommender, periods: list[pd.DataFrame], kind: str | None = None, alone: bool = False
) -> pd.Series:
    """NDCG@10 of what each user did at each time, with an update after each period.

    With a `kind` only those events are targets; `alone` hides all others from the model.
    """
    gains = {}
    for period in periods:
        shown = period[period.event_type == kind] if alone else period
        entries = shown.rename(
            columns={"item_id": "item", "timestamp": "time", "event_type": "type"}
        )
        own = {
            u: rows.drop(columns="user_id").to_dict("records")
            for u, rows in entries.groupby("user_id")
        }
        wanted = period[period.event_type == kind] if kind else period
        cases = wanted.groupby(["user_id", "timestamp"]).item_id.agg(set)
        answers = model.recommend_many(
            {"user": user, "at": at, "history": [e for e in own.get(user, ()) if e["time"] < at]}
            for user, at in cases.index
        )
        for (case, targets), answer in zip(cases.items(), answers, strict=True):
            found = GAINS[: len(answer)] @ [item in targets for item in answer.ids]
            gains[case] = found / GAINS[: len(targets)].sum()
        if len(shown):
            model.update(shown)
    return pd.Series(gains)


def report(results: dict[str, pd.Series]) -> None:
    first, *_ = results.values()
    print(f"{len(first):,} cases")
    for name, gains in results.items():
        gap = estimate((gains - first).to_numpy(), pd.factorize(first.index.get_level_values(0))[0])
        print(
            f"{name}: {gains.mean():.4f}, minus the first {interval(*gap, signed=True)}", flush=True
        )


def targets(log: pd.DataFrame, kind: str) -> None:
    (past,), periods = pieces(log, 0, 0.8, 1), pieces(log, 0.8, 1, 10)
    alone = past[past.event_type == kind]
    report(
        {
            f"--target-events {kind}": scored(
                Recommender(target_events=[kind]).fit(past), periods, kind
            ),
            "all events alike": scored(Recommender().fit(past), periods, kind),
            f"{kind} alone": scored(Recommender().fit(alone), periods, kind, alone=True),
        }
    )


def updates(log: pd.DataFrame, count: int) -> None:
    updated = Recommender().fit(pieces(log, 0, 0.7, 1)[0])
    for part in pieces(log, 0.7, 0.9, count):
        updated.update(part)
    fresh, periods = Recommender().fit(pieces(log, 0, 0.9, 1)[0]), pieces(log, 0.9, 1, 10)
    name = f"after {updated.info()['updates']} updates"
    report({"a new fit": scored(fresh, periods), name: scored(updated, periods)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("check", choices=["targets", "updates"])
    parser.add_argument("events")
    parser.add_argument("--kind", default="buy")
    parser.add_argument("--count", type=int, default=60)
    arguments = parser.parse_args()
    events = pd.read_csv(arguments.events, dtype={"user_id": str, "item_id": str})
    events = events.sample(frac=1, random_state=0)  # the order within one time must tell nothing
    if arguments.check == "targets":
        targets(events, arguments.kind)
    else:
        updates(events, arguments.count)
