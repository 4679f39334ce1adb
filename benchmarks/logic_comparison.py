"""Trained Beta logic beside plain vectors, lift counts and the served lists, on compound queries.

No method sees the labels that judge it. Each trained design keeps the checkpoint that is best on
other queries with the same labels, which is a help that the counts do not get.
"""

import argparse
import copy
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from harness import WORK
from logic_designs import DESIGNS, Design
from logic_queries import (
    KINDS,
    Query,
    Sampler,
    Task,
    category_task,
    judged_queries,
    planted,
    word_task,
)

from srplr import Item, Recommender
from srplr.data.events import Array
from srplr.ingest.reader import read_log
from srplr.logic import Text
from srplr.pipeline.statistics import estimate
from srplr.placements.lift import Lift
from srplr.placements.likeness import Likeness
from srplr.placements.operators import pull, push_against_pull, push_set
from srplr.settings import Reading
from srplr.tabular import Table

BATCH, CHECKS, RATE = 256, 6, 0.02
QUERIES, VALIDATION_QUERIES = 300, 60  # of each kind
CONTROL = "Lift counts"
Scorer = Callable[[Query], list[Array]]  # scores [items]: one array, or one for each side of an OR


def precisions(task: Task, queries: list[Query], scorer: Scorer) -> Array:
    results = []
    for query in queries:
        barred = np.isin(np.arange(len(task.labels)), [query.first, query.second])
        barred |= task.log.events.popularity < 5
        barred |= False if task.listable is None else ~task.listable
        sides = [np.where(barred, np.inf, -scores) for scores in scorer(query)]
        tops = [side.argpartition(10 // len(sides))[: 10 // len(sides)] for side in sides]
        results.append(query.precision(np.unique(tops)))
    return np.array(results)


def scorer_of(design: Design, task: Task, queries: list[Query]) -> Scorer:
    scores, items = {}, torch.arange(len(task.labels))
    for kind in KINDS:
        own = [query for query in queries if query.kind == kind]
        first, second = torch.tensor([[query.first, query.second] for query in own]).T
        with torch.no_grad():
            scores |= zip(map(id, own), design(kind, first, second, items).numpy(), strict=True)
    return lambda query: [scores[id(query)]]


def trained(kind_of_design: type[Design], task: Task, steps: int, seed: int) -> Design:
    """The other answers in a batch are the negatives, so an item gains nothing by popularity."""
    torch.manual_seed(seed)
    design, sampler = kind_of_design(len(task.labels) + len(task.words)), Sampler(task, seed)
    dense = [weight for name, weight in design.named_parameters() if name != "table.weight"]
    optimisers = (
        torch.optim.SparseAdam([design.table.weight], RATE),
        torch.optim.Adam(dense, RATE / 3),
    )
    validation, best = judged_queries(task, VALIDATION_QUERIES, seed + 1000), (-1.0, design)
    for step in range(1, steps + 1):
        kind = KINDS[step % len(KINDS)]
        first, second, answers = map(torch.from_numpy, sampler.draw(kind, BATCH))
        scores = design(kind, first.long(), second.long(), answers.long())
        design.zero_grad()
        torch.nn.functional.cross_entropy(scores, torch.arange(BATCH)).backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * (1 - step / steps)
        if step % (steps // CHECKS) == 0:
            score = precisions(task, validation, scorer_of(design, task, validation)).mean()
            best = (score, copy.deepcopy(design)) if score > best[0] else best
    return best[1]


def lift_alone(task: Task) -> Likeness:
    lift = Lift(lambda: task.log.events, task.log.timed)
    return Likeness(lift, task.log.catalogue, lambda _: {})


def counted(task: Task, likeness: Likeness) -> Scorer:
    """The operators that are served, on closeness alone."""
    items = np.arange(len(task.labels))

    def closeness(operand: int) -> Array:
        if operand < len(items):
            return likeness.neighbours(operand).at(items)
        return likeness.like_set(np.flatnonzero(task.has_word[:, operand - len(items)])).at(items)

    def scores(query: Query) -> list[Array]:
        a, b = closeness(query.first), closeness(query.second)
        if query.kind == "NOT":
            return [pull(a) - (push_set(b) if task.words else push_against_pull(b, a))]
        return [a, b] if query.kind == "OR" else [pull(a) + pull(b)]

    return scores


def served(task: Task, model: Recommender, queries: list[Query]) -> Array:
    ids, results = task.log.items.ids, []
    listable = task.log.events.popularity >= 5
    listable &= True if task.listable is None else task.listable
    allow = [ids[code] for code in np.flatnonzero(listable)]
    for query in queries:
        a, b = (
            Item(ids[code]) if code < len(ids) else Text(task.words[code - len(ids)])
            for code in (query.first, query.second)
        )
        answer = model.recommend(
            query={"AND": a & b, "NOT": a & ~b, "OR": a | b}[query.kind], allow=allow
        )
        results.append(query.precision(task.log.items.codes(answer.ids)))
    return np.array(results)


def load(arguments: argparse.Namespace) -> tuple[Task, Callable[[], Recommender]]:
    events, items = (
        planted() if arguments.events == "planted" else (arguments.events, arguments.items)
    )
    options = {"dislike_rating": arguments.dislike_rating}
    log = read_log(events, Reading(**options)).prepared()
    described = read_log(events, Reading(**options), items).prepared()
    task, table = category_task(log, described), None
    if arguments.words:
        titles = [described.catalogue.title(c) or "" for c in described.items.codes(log.items.ids)]
        shown = np.random.default_rng(0).random(len(titles)) < 0.5
        task = word_task(log, titles, shown)
        table = pa.table({"item": log.items.ids, "title": pa.array(titles, mask=~shown)})
    return task, lambda: Recommender(**options).fit(events, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", help="a log, or 'planted'")
    parser.add_argument("--items", help="its table, whose categories are the hidden labels")
    parser.add_argument("--words", action="store_true", help="ask by words; hide half the titles")
    parser.add_argument("--dislike-rating", type=float)
    parser.add_argument("--steps", type=int, default=3600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--served", help="the folder of a model to ask too; fitted if absent")
    arguments = parser.parse_args()

    task, fit = load(arguments)
    queries = judged_queries(task, QUERIES, arguments.seed)
    results = {CONTROL: precisions(task, queries, counted(task, lift_alone(task)))}
    for name, design in DESIGNS.items():
        key = name, task.log.events.digest, arguments.words, arguments.steps, arguments.seed
        kept = WORK / f"logic-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.npy"
        if not kept.exists():  # so that a run can resume; delete them after changing a design
            best = trained(design, task, arguments.steps, arguments.seed)
            WORK.mkdir(exist_ok=True)
            np.save(kept, precisions(task, queries, scorer_of(best, task, queries)))
        results[name] = np.load(kept)
    if arguments.served:
        if not Path(arguments.served).exists():
            fit().save(arguments.served)
        results["As served"] = served(task, Recommender.load(arguments.served), queries)

    kinds, rows = np.array([query.kind for query in queries]), []
    clusters = np.array([query.first for query in queries])  # queries may share an operand
    for name, values in results.items():
        mean, low, high = estimate(values - results[CONTROL], clusters)
        means = [values[kinds == kind].mean() for kind in KINDS] + [values.mean()]
        rows.append([name, *(f"{m:.3f}" for m in means), f"{mean:+.3f} [{low:+.3f}, {high:+.3f}]"])
    print(Table("Precision@10", ["Method", *KINDS, "Mean", "Less lift counts [95%]"], rows))


if __name__ == "__main__":
    main()
