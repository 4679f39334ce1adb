"""Dislikes, queries, reasons and confidence on real logs."""

import argparse
import sys
from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit, logit
from srplr.training.presets import resolve
from srplr.training.stages import fit

from srplr import Item, Recommender
from srplr.data.splits import cases_of
from srplr.evaluation.protocol import make_protocol
from srplr.ingest.reader import read_log
from srplr.pipeline.confidence import logistic_fit
from srplr.pipeline.metrics import measure
from srplr.pipeline.statistics import estimate
from srplr.pipeline.top import tiles, top_lists
from srplr.settings import Reading
from srplr.tabular import interval

CASES = 200
HELD_SHARE = 0.2


def show(name: str, ours: np.ndarray, control: np.ndarray, users: np.ndarray | None = None) -> None:
    users = np.arange(len(ours)) if users is None else users
    difference = interval(*estimate(ours - control, users), signed=True)
    print(f"{name}: {ours.mean():.4f} against {control.mean():.4f}; difference {difference}")


def logged_dislikes(seed: int) -> None:
    """The newest fifth of each user's ratings is held out; each is scored from all before it."""
    log = read_log("ml-latest-small", Reading(dislike_rating=2)).prepared()
    whole = log.events
    left = whole.offsets[1:][whole.owners] - np.arange(len(whole.items))
    held = left <= HELD_SHARE * np.diff(whole.offsets)[whole.owners]
    liked, disliked = cases_of(whole, held), cases_of(replace(whole, liked=~whole.liked), held)
    disliked = replace(disliked, histories=replace(disliked.histories, source=whole))
    results = []
    for keep in (np.ones(len(held), bool), whole.liked):  # ours, then the control
        visible = replace(log, sequences=whole.select(keep & ~held))
        model = fit(visible, resolve({"seed": seed}, visible.events)).model
        # The control may not list a film that the user has rated either, so it is given that much.
        ndcg, places = (
            ranks_of(model, cases.histories.select(keep), cases.histories, cases.targets)
            for cases in (liked, disliked)
        )
        results.append(((ndcg <= 10) / np.log2(ndcg + 1), np.log10(places), (places <= 100) * 1.0))
    names = (
        "NDCG@10 on liked films",
        "log10 rank of disliked films",
        "disliked films in the top 100",
    )
    for name, ours, control, cases in zip(
        names, *results, (liked, disliked, disliked), strict=True
    ):
        show(name, ours, control, cases.histories.users)


@torch.inference_mode()
def ranks_of(model: object, histories: object, rated: object, targets: np.ndarray) -> np.ndarray:
    """Each target's rank: by final score among the candidates, and by coarse score below them."""
    ranks = np.full(len(targets), float(model.n_items))
    usable = np.flatnonzero(histories.lengths > 0)
    for tile in tiles(len(usable), model.n_items):
        rows, scores = usable[tile], model.score(histories[usable[tile]])
        coarse = scores.coarse.clone()
        owners, events = rated[rows].events()
        coarse[owners, rated.source.items[events]] = -torch.inf
        pool = coarse.topk(model.pool).indices
        coarse.scatter_(1, pool, 1000 + scores.final(pool).float())
        ranks[rows] = (coarse >= coarse[np.arange(len(rows)), targets[rows], None]).sum(1).numpy()
    return ranks


def films(folder: str) -> None:
    """Genres, which no part of the model reads, judge dislikes and OR."""
    model, rng = Recommender.load(folder), np.random.default_rng(0)
    log = model.state.log
    genres = {item: set(log.catalogue.categories(c)) for c, item in enumerate(log.items.ids)}

    def share(ids: list[str], item: str) -> float:
        """The mean, over the item's genres, of the share of the list that has that genre."""
        return np.mean([[genre in genres[other] for other in ids] for genre in genres[item]])

    shares = []
    for user in rng.choice(log.users.ids, CASES, replace=False):
        item = rng.choice(model.recommend(user=user).ids)
        shares.append(
            [
                share(model.recommend(user=user, **{how: [item]}).ids, item)
                for how in ("dislikes", "exclude")
            ]
        )
    show("share of a film's genres in the top 10, disliked against excluded", *np.array(shares).T)

    known, served = np.array(log.items.ids)[log.events.popularity >= 20].tolist(), []
    while len(served) < CASES:
        a, b = map(str, rng.choice(known, 2))
        if not genres[a] & genres[b]:
            lists = (model.recommend(query=query).ids for query in (Item(a) | Item(b), Item(a)))
            served.append(
                [
                    all(sum(bool(genres[i] & genres[x]) for i in ids) >= 3 for x in (a, b))
                    for ids in lists
                ]
            )
    show(
        "lists with 3 or more films in each side's genres, A OR B against A",
        *np.array(served, float).T,
    )


def reasons(folder: str) -> None:
    model, rng, wins = Recommender.load(folder), np.random.default_rng(0), []
    log = model.state.log
    for user in rng.choice(len(log.users), 1000, replace=False):
        history = [
            log.items.ids[c] for c in log.events.items[slice(*log.events.offsets[user : user + 2])]
        ]
        entry = model.recommend(history, explain=True)[rng.integers(10)]
        top = entry.reasons[0].item  # a list without a raising event counts as a failure
        other = rng.choice([item for item in history if item != top])
        scores = [
            model.recommend([i for i in history if i != gone], candidates=[entry.item])[0].score
            for gone in (top, other)
        ]
        wins.append(top is not None and scores[0] < scores[1])
    print(f"removing the top reason does more in {np.mean(wins):.1%} of {len(wins)} cases")


def confidence(dataset: str) -> None:
    protocol = make_protocol(read_log(dataset))
    state, cases = fit(protocol.visible, resolve({}, protocol.visible.events)), protocol.cases
    views = measure(state.model, cases, [state.mask_seen]) + measure(
        state.model.network, cases, [state.mask_seen]
    )
    print(
        "NDCG@10 of auto, and of its network alone:",
        *(f"{v.metric('ndcg@10').mean():.4f}" for v in views),
    )
    hits = views[0].metric("hit@10")
    predicted = state.calibration(
        top_lists(state.model, cases.histories, 10, [state.mask_seen])[0].log_chances
    )
    for fifth in np.array_split(np.argsort(predicted), 5):
        observed = interval(*estimate(hits[fifth], fifth))
        print(f"predicted {predicted[fifth].mean():.4f}, observed {observed}")

    with torch.inference_mode():
        parts = (cases.histories[start : start + 1024] for start in range(0, len(cases), 1024))
        sharpness = torch.cat(
            [state.model.taste(p).concentration.mean(1).log() for p in parts]
        ).numpy()
    inputs = np.stack(
        [np.ones(len(hits)), logit(predicted), (sharpness - sharpness.mean()) / sharpness.std()], 1
    )
    losses = np.zeros((2, len(hits)))
    for half in (np.arange(len(hits)) % 2 == side for side in (0, 1)):  # fitted on the other half
        for row, width in enumerate((3, 2)):
            chances = expit(
                inputs[half, :width]
                @ logistic_fit(inputs[~half, :width], hits[~half], np.eye(width)[1])
            )
            losses[row, half] = -np.log(np.where(hits[half], chances, 1 - chances))
    show("log loss with the Beta's concentration, against without", *losses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    checks = parser.add_subparsers(dest="check", required=True)
    checks.add_parser("logged_dislikes").add_argument("--seed", type=int, default=0)
    checks.add_parser("films").add_argument("folder", help="a model of ml-latest-small")
    checks.add_parser("reasons").add_argument("folder", help="a model of Toys")
    checks.add_parser("confidence").add_argument("dataset")
    arguments = vars(parser.parse_args())
    sys.stdout.reconfigure(line_buffering=True)
    globals()[arguments.pop("check")](**arguments)
