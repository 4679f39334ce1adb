"""Whether dislikes in a log lower the films that a user goes on to dislike.

The newest fifth of each user's ratings is held out, and each is ranked from all before it. The
control is fitted without the dislikes' rows, and may not list a rated film either.
"""

import argparse
from dataclasses import replace

import numpy as np

from srplr.data.events import Array, Histories
from srplr.ingest.reader import read_log
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.statistics import estimate
from srplr.pipeline.top import top_lists
from srplr.recipes import settings_for
from srplr.recipes.fitting import fit
from srplr.settings import Reading
from srplr.tabular import interval

HELD_SHARE, TOP, SPARE = 0.2, 100, 50


def ranks(pipeline: Pipeline, known: Histories, rated: Histories, targets: Array) -> Array:
    """Each target's rank among the films that are not yet rated, or infinity beyond TOP."""
    lists, found = top_lists(pipeline, known, TOP + SPARE, [True])[0].items, []
    for items, start, end, target in zip(lists, rated.starts, rated.ends, targets, strict=True):
        listed = items[~np.isin(items, rated.source.items[start:end])][:TOP]
        found.append(1 + listed.tolist().index(target) if target in listed else np.inf)
    return np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="?", default="ml-latest-small")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--cases", type=int, default=3000, help="of likes, and of dislikes")
    arguments = parser.parse_args()
    log = read_log(arguments.ratings, Reading(dislike_rating=2)).prepared()
    whole, rng = log.events, np.random.default_rng(0)
    left = whole.offsets[1:][whole.owners] - np.arange(len(whole))
    held = left <= HELD_SHARE * np.diff(whole.offsets)[whole.owners]
    liked, disliked = (
        np.sort(rng.permutation(np.flatnonzero(held & side))[: arguments.cases])
        for side in (whole.liked, ~whole.liked)
    )
    results = []
    for keep in (np.ones(len(whole), bool), whole.liked):  # ours, then the control
        visible = replace(log, events=whole.select(keep & ~held))
        chosen = {"model": arguments.model, "replay": False}  # users are cut at different times
        pipeline = fit(visible, settings_for(chosen, visible)).pipeline
        good, bad = (
            ranks(pipeline, whole.before(e).select(keep), whole.before(e), whole.items[e])
            for e in (liked, disliked)
        )
        results.append((bad <= TOP, bad <= 10, good <= TOP, (good <= 10) / np.log2(good + 1)))
    names = (
        "Disliked, in the top 100",
        "Disliked, in the top 10",
        "Liked, in the top 100",
        "Liked, NDCG@10",
    )
    for name, ours, control, events in zip(
        names, *results, (disliked, disliked, liked, liked), strict=True
    ):
        difference = interval(*estimate(1.0 * ours - control, whole.owners[events]), signed=True)
        print(f"{name}: {ours.mean():.4f} against {control.mean():.4f}; {difference}")


if __name__ == "__main__":
    main()
