"""Audiences, quotas, confidence and request times, on a log that is cut in time.

The model is fitted before the cut. A case is a known user's first visit after it.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from srplr import Recommender
from srplr.pipeline.statistics import estimate
from srplr.placements.titles import folded
from srplr.tabular import Table, interval

GAINS = 1 / np.log2(np.arange(2, 12))
AUDIENCE, ITEMS, LEAST_BUYERS = 50, 250, 5
CHECKS = ("audience", "rules", "times")


def audiences(model: Recommender, early: pd.DataFrame, late: pd.DataFrame) -> Table:
    """The share of an item's audience who, new to the item, take it after the cut."""
    owners = early.groupby("item_id").user_id.agg(set)
    buyers = late[late.user_id.isin(early.user_id)].groupby("item_id").user_id.agg(set)
    items = [i for i in buyers.index if i in owners and len(buyers[i] - owners[i]) >= LEAST_BUYERS]
    recent = early[early.timestamp > early.timestamp.quantile(0.75)]
    rivals = {"Most active users": early, "Most active in the newest quarter of events": recent}
    active = {name: events.user_id.value_counts().index for name, events in rivals.items()}
    shares = []
    for item in np.random.default_rng(0).choice(items, min(ITEMS, len(items)), replace=False):
        lists = [model.audience(str(item), AUDIENCE).ids]
        lists += [users[~users.isin(owners[item])][:AUDIENCE] for users in active.values()]
        shares.append([np.mean([user in buyers[item] for user in users]) for users in lists])
    ours, *theirs = np.array(shares).T
    rows = [["audience", f"{ours.mean():.4f}", ""]] + [
        [name, f"{other.mean():.4f}", _difference(ours, other)]
        for name, other in zip(active, theirs, strict=True)
    ]
    return Table(f"Audiences of {len(ours)} items", ["Users", "Took it", "Our lead [95%]"], rows)


def rules(model: Recommender, early: pd.DataFrame, late: pd.DataFrame, titles: dict) -> Table:
    """What each rule costs in accuracy, and whether the stated confidence holds under it."""
    late = late[late.user_id.isin(early.user_id)]
    visits = late[late.timestamp == late.groupby("user_id").timestamp.transform("min")]
    cases = visits.groupby("user_id").agg(at=("timestamp", "min"), taken=("item_id", set))
    owned = early.groupby("user_id").item_id.agg(set)
    ids, rng = early.item_id.value_counts().index.to_numpy(), np.random.default_rng(0)
    requests = {
        "none": {},
        **{f"variety={v}": {"variety": v} for v in (0.25, 0.5, 1)},
        **{f"max_seen={n}": {"max_seen": n} for n in (5, 2, 0)},
        "seen=only": {"seen": "only"},
        "exclude the 100 bestsellers": {"exclude": ids[:100]},
        "allow a random half": {"allow": rng.choice(ids, len(ids) // 2, replace=False)},
        "allow a random twentieth": {"allow": rng.choice(ids, len(ids) // 20, replace=False)},
    }
    rows, plain = [], None
    for name, request in requests.items():
        asked = (request | {"user": user, "at": int(at)} for user, at in cases["at"].items())
        answers = model.recommend_many(asked)
        hits = [[i in taken for i in a.ids] for a, taken in zip(answers, cases.taken, strict=True)]
        ideal = np.array([GAINS[: len(taken)].sum() for taken in cases.taken])
        ndcg = np.array([GAINS[: len(own)] @ own for own in hits]) / ideal
        plain = ndcg if plain is None else plain
        seen = [i in owned[u] for a, u in zip(answers, cases.index, strict=True) for i in a.ids]
        twins = np.mean([_twins([titles.get(item, "") for item in a.ids]) for a in answers])
        stated = [answer.confidence for answer in answers]
        figures = ndcg.mean(), np.mean(seen), twins, np.mean([any(own) for own in hits])
        ndcg_text, *others = (f"{figure:.3f}" for figure in figures)
        confidence = "none" if None in stated else f"{np.mean(stated):.3f}"
        rows.append([name, ndcg_text, _difference(ndcg, plain), *others, confidence])
    header = ["Rule", "NDCG@10", "Change [95%]", "Repeats", "Twins", "Hit@10", "Confidence"]
    return Table(f"{len(cases):,} cases", header, rows)


def times(model: Recommender, early: pd.DataFrame) -> Table:
    rng, ids = np.random.default_rng(0), early.item_id.value_counts().index[:1000].to_numpy()

    def some(count: int) -> list[str]:
        return rng.choice(ids, count, replace=False).tolist()

    def either(count: int) -> str:
        return " OR ".join(f'id:"{item}"' for item in some(count))

    kinds = {
        "plain": dict,
        "a dislike": lambda: {"dislikes": some(1)},
        "A OR B": lambda: {"query": either(2)},
        "reasons": lambda: {"explain": True},
        "a cart of 3": lambda: {"cart": some(3)},
        "variety": lambda: {"variety": 0.5},
        "200 dislikes, 16 branches, k=1000": lambda: {
            "dislikes": some(200),
            "query": either(16),
            "k": 1000,
        },
    }
    rows = []
    for name, kind in kinds.items():
        requests = [kind() | {"user": user} for user in rng.choice(early.user_id.unique(), 25)]
        medians = []
        for _ in range(2):
            seconds = []
            for request in requests:
                started = time.process_time()
                model.recommend(**request)
                seconds.append(time.process_time() - started)
            medians.append(f"{1e3 * np.median(seconds):.1f}")
        rows.append([name, *medians])
    return Table("Median CPU ms", ["Request", "First time", "Again"], rows)


def _twins(titles: list[str]) -> float:
    """The share of titles that have at least half of their words in common with an earlier one."""
    words = [set(folded(title).split()) for title in titles]
    twins = [any(len(a & b) >= len(a | b) / 2 > 0 for b in words[:n]) for n, a in enumerate(words)]
    return float(np.mean(twins)) if twins else 0.0


def _difference(ours: np.ndarray, other: np.ndarray) -> str:
    return interval(*estimate(ours - other, np.arange(len(ours))), signed=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", help="a CSV with user_id, item_id and timestamp")
    parser.add_argument("folder", type=Path, help="the model of the early part; fitted if absent")
    parser.add_argument("--titles", help="a CSV with item_id and title, which only judges twins")
    parser.add_argument("--cut", type=float, default=0.9)
    parser.add_argument("--until", type=float, default=1.0)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    arguments = parser.parse_args()
    log = pd.read_csv(arguments.events, dtype={"user_id": str, "item_id": str})
    cut, until = log.timestamp.quantile([arguments.cut, arguments.until])
    early, late = log[log.timestamp < cut], log[log.timestamp.between(cut, until)]
    if not arguments.folder.exists():
        Recommender().fit(early, out=arguments.folder)
    model, titles = Recommender.load(arguments.folder), {}
    if arguments.titles:
        titles = (
            pd.read_csv(arguments.titles, dtype=str).set_index("item_id").title.dropna().to_dict()
        )
    checks = {
        "audience": lambda: audiences(model, early, late),
        "rules": lambda: rules(model, early, late, titles),
        "times": lambda: times(model, early),
    }
    for name in arguments.checks:
        print(checks[name](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
