"""Requests to a model with an index: their times, and how much of the exact top 10 they keep."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import median_ms

from srplr import Recommender
from srplr.nn import index

USERS = 300


def kinds_of(items: list[str]) -> dict[str, dict]:
    return {
        "plain": {},
        "a dislike": {"dislikes": items[:1]},
        "an OR query": {"query": '("{}" OR "{}") AND NOT "{}"'.format(*items[:3])},
        "300 items allowed": {"allow": items[:: len(items) // 300]},
        "1% allowed": {"where": "part < 1"},
        "10% allowed": {"where": "part < 10"},
        "with reasons": {"explain": True},
    }


def loaded(folder: Path) -> Recommender:
    """With a column to filter by."""
    model = Recommender.load(folder)
    ids = model.state.log.items.ids
    model.update(items=pa.table({"item_id": ids, "part": np.arange(len(ids)) % 100 + 0.5}))
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--times-only", action="store_true")
    arguments = parser.parse_args()
    model = loaded(arguments.model)
    log = model.state.log
    users, kinds = log.users.ids[:: len(log.users) // USERS], kinds_of(log.items.ids)
    requests = {name: [{"user": user} | own for user in users] for name, own in kinds.items()}
    for turn, (name, own) in enumerate(kinds.items(), 1):  # other users, so that none is cached
        fresh = [{"user": user} | own for user in log.users.ids[turn :: len(log.users) // USERS]]
        print(f"{name}: {median_ms(lambda request: model.recommend(**request), fresh):.1f} ms")
    if not arguments.times_only:
        del requests["with reasons"]
        found = {name: model.recommend_many(own) for name, own in requests.items()}
        index.LARGE_CATALOGUE = len(log.items)
        exact = loaded(arguments.model)
        for name, own in requests.items():
            pairs = zip(found[name], exact.recommend_many(own), strict=True)
            kept = np.mean([len({*ours.ids} & {*best.ids}) / len(best) for ours, best in pairs])
            print(f"{name}: {kept:.1%} of the exact top 10")
