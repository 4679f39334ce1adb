"""Compound queries: drawn from a log to train on, and from hidden labels to be judged by."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from srplr.data.events import Array, Events
from srplr.data.log import Log
from srplr.placements.titles import folded

KINDS = ("AND", "NOT", "OR")
WINDOW = 12  # operands and their answer are taken within so many events of each other
LEAST_EVENTS = 10  # of an operand in a judged query
WORDS = 300


@dataclass
class Task:
    log: Log  # all that the methods may see
    labels: Array  # [items, labels], which they may not
    words: list[str] = field(default_factory=list)  # operand n_items + w is the word w
    has_word: Array | None = None  # [items, words], for the titles that are shown
    listable: Array | None = None  # [items]: the items that may be answers


@dataclass(frozen=True)
class Query:
    kind: str
    first: int
    second: int
    answers: tuple[Array, ...]  # masks; OR has one for each side, and half the list is due to each

    def precision(self, listed: Array) -> float:
        due = 10 // len(self.answers)
        return sum(min(mask[listed].sum(), due) for mask in self.answers) / 10


def planted(users: int = 4000, sides: int = 6, twins: int = 12) -> tuple[pa.Table, pa.Table]:
    """Items are a theme and a kind. Each person keeps to one of either, and takes bestsellers."""
    rng, rows = np.random.default_rng(1), []
    for user in range(users):
        own, others = rng.integers(sides), rng.choice(sides, 3, replace=False)
        cells = [(own, other) if user % 2 else (other, own) for other in others] + [("top", "top")]
        taken = [f"{t}.{k}.{n}" for t, k in cells for n in rng.choice(twins, 3, replace=False)]
        rows += [{"user": user, "item": str(item)} for item in rng.permutation(taken)]
    items = sorted({row["item"] for row in rows})
    labels = ["theme {}|kind {}".format(*item.split(".")) for item in items]
    return pa.Table.from_pylist(rows), pa.table({"item": items, "category": labels})


def label_matrix(lists: list[list[str]], names: list[str]) -> Array:
    columns, matrix = (
        {name: c for c, name in enumerate(names)},
        np.zeros((len(lists), len(names)), bool),
    )
    for row, own in enumerate(lists):
        matrix[row, [columns[name] for name in own if name in columns]] = True
    return matrix


def category_task(log: Log, described: Log) -> Task:
    lists = [described.catalogue.categories(code) for code in described.items.codes(log.items.ids)]
    counts = Counter(name for own in lists for name in own)
    names = [name for name, count in counts.most_common(60) if count < 0.5 * len(lists)]
    return Task(log, label_matrix(lists, names))


def word_task(log: Log, titles: list[str], shown: Array) -> Task:
    """Words are the operands. The answers are among the items whose titles are not `shown`."""
    lists = [sorted(set(folded(title).split())) for title in titles]
    counts = Counter(word for own in lists for word in own if len(word) > 3 and word.isalpha())
    words = [word for word, _ in counts.most_common(WORDS)]
    labels = label_matrix(lists, words)
    return Task(log, labels, words, labels & shown[:, None], ~shown)


def judged_queries(task: Task, count: int, seed: int) -> list[Query]:
    """For labels X and Y, `x AND y` asks for both, `x AND NOT xy` for X alone, OR for each."""
    rng, labels, n_items = np.random.default_rng(seed), task.labels, len(task.labels)
    known = task.log.events.popularity >= LEAST_EVENTS
    among = labels[known if task.listable is None else task.listable].astype(np.float32)
    both = among.T @ among
    alone = both.diagonal()[:, None] - both
    pairs = {
        "AND": (both >= 10) & (alone >= 5) & (alone.T >= 5),
        "NOT": (both >= 5) & (alone >= 10) & (both >= 0.1 * alone),
        "OR": (both <= 0.02 * np.minimum(alone, alone.T)) & (alone >= 10) & (alone.T >= 10),
    }
    queries = []
    for kind in KINDS:
        for i, j in rng.choice(np.argwhere(pairs[kind]), count):
            x, y = labels[:, i], labels[:, j]
            if task.words:
                operands = n_items + i, n_items + j
            else:
                sides = x & ~y, y & (x if kind == "NOT" else ~x)
                operands = tuple(rng.choice(np.flatnonzero(side & known)) for side in sides)
            answers = {"AND": (x & y,), "NOT": (x & ~y,), "OR": (x, y)}[kind]
            queries.append(Query(kind, *map(int, operands), answers))
    return queries


class Sampler:
    """Training queries. An answer's companions are operands that it should satisfy."""

    def __init__(self, task: Task, seed: int) -> None:
        whole, self._rng = task.log.events, np.random.default_rng(seed)
        self._liked: Events = whole.select(whole.liked)
        self._disliked: Events = whole.select(~whole.liked)
        self._usable = np.flatnonzero(np.diff(self._liked.offsets)[self._liked.owners] > 2)
        self._has_word = task.has_word

    def draw(self, kind: str, count: int) -> tuple[Array, Array, Array]:
        """The first operands, the second operands and the answers."""
        events, rng = self._liked, self._rng
        answers = rng.choice(self._usable, count)
        first = events.items[self._companions(answers)]
        if kind == "AND":
            second = events.items[self._companions(answers)]
        elif kind == "OR":
            second = rng.choice(events.items, count)
        else:  # what others took with the first operand or, half the time, a real dislike
            offsets, grouped = events.by_item
            second = events.items[self._companions(grouped[self._within(offsets, first)])]
            owners = events.owners[answers]
            real = (np.diff(self._disliked.offsets)[owners] > 0) & (rng.random(count) < 0.5)
            second[real] = self._disliked.items[self._within(self._disliked.offsets, owners[real])]
        targets = events.items[answers]
        return (*self._with_words(kind, first, second, targets), targets)

    def _with_words(
        self, kind: str, first: Array, second: Array, targets: Array
    ) -> tuple[Array, Array]:
        """Half of the operands become words of the answer's title, or words that it lacks."""
        if self._has_word is None:
            return first, second
        own, others = self._has_word[targets], self._has_word[second]
        choices = own, own if kind == "AND" else others & ~own
        operands = []
        for items, words in zip((first, second), choices, strict=True):
            word = (words * self._rng.random(words.shape, np.float32)).argmax(1)
            swap = words.any(1) & (self._rng.random(len(items)) < 0.5)
            operands.append(np.where(swap, len(self._has_word) + word, items))
        return operands[0], operands[1]

    def _within(self, offsets: Array, groups: Array) -> Array:
        return self._rng.integers(offsets[groups], offsets[groups + 1])

    def _companions(self, events: Array) -> Array:
        offsets, owners = self._liked.offsets, self._liked.owners[events]
        start = np.maximum(offsets[owners], events - WINDOW)
        end = np.minimum(offsets[owners + 1], events + WINDOW + 1)
        other = self._rng.integers(start, np.maximum(end - 1, start + 1))
        return np.minimum(other + (other >= events), end - 1)
