"""How alike a candidate is to the history's items in words, categories, numbers and vectors."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array, Events, Histories, tally
from srplr.data.log import Log
from srplr.data.terms import (
    GROUP_BITS,
    GROUPS,
    TermWeights,
    learned_columns,
    own_vectors,
    term_bits,
    terms,
    vector_widths,
)
from srplr.jit import kernel
from srplr.settings import Settings
from srplr.settings.parts import ContentSettings
from srplr.signals import item_rows
from srplr.signals.base import Kindred, Signal, Training, View, per_item, picked, with_room
from srplr.signals.crowding import RANKS, crowding
from srplr.signals.pool import NO_ITEM, Pool, greatest
from srplr.signals.telling_columns import tells_nothing

REACH, RETRIEVING, FADE = 20, 6, 0.7  # events compared; those that fetch candidates; per event
OFFERED, NEW_OFFERED, KINDRED = 30, 10, 30
MOST_POSTINGS = 1500  # a commoner term fetches nothing
VECTOR_WIDTH = 128  # wider vectors are cut to their principal components
STATISTICS = ("last", "earlier", "most", "mean", "squares")


class Content(Signal):
    name, counts_shares = "content", True
    saved = (
        "groups",
        "vectors",
        "centre",
        "components",
        "has_events",
        "shares",
        "crowding",
        "mute",
    )
    knows_new_items = True
    mute = False  # the content is useless for ranking, where it would only be noise
    shares: Array = np.zeros((0, 2**GROUP_BITS), np.float32)  # see `TermWeights.shares`
    crowding: Array = np.zeros((0, len(RANKS)), np.float32)

    @classmethod
    def parts(cls, values: Mapping[str, Any]) -> tuple[type, ...]:
        return (ContentSettings,)

    @classmethod
    def applies(cls, log: Log, settings: Settings) -> bool:
        return bool(learned_columns(log.catalogue))

    def fit(self, log: Log, training: Training) -> None:
        catalogue, every = log.catalogue, np.arange(len(log.catalogue))
        self.sources = learned_columns(catalogue)  # a later column's terms would have no weights
        found = terms(catalogue, every, term_bits(len(catalogue)))
        self.weights = TermWeights.of(found)
        self.table = self.weights.weigh(found)  # [items, terms]
        self._relate(every, self.table)
        self.groups = np.unique(self.weights.shared & (2**GROUP_BITS - 1))
        self.widths = vector_widths(catalogue)
        sample = own_vectors(catalogue, self.widths, every[:: len(every) // 20_000 + 1])
        sample = sample[sample.any(1)]
        self.centre = sample.sum(0) / np.float32(max(len(sample), 1))
        spread = (sample - self.centre).T @ (sample - self.centre)
        self.components = np.linalg.eigh(spread)[1][:, -VECTOR_WIDTH:].copy()
        self.vectors = self._vectors(catalogue, every)
        self.mute = tells_nothing(log)
        self._name_columns()
        self.count(log)

    def count(self, log: Log) -> None:
        self.has_events = np.zeros(1, bool)
        self.observe_all(log)

    def observe(self, events: Events, is_new: Array) -> None:
        self.has_events = with_room(self.has_events, events.n_items)
        self.has_events[events.items[is_new]] = True

    def read_items(self, catalogue: Catalogue, changed: Array) -> None:
        if not len(changed):
            return
        rows = self.weights.weigh(terms(catalogue, changed, self.weights.bits, self.sources))
        vectors = self._vectors(catalogue, changed)
        if item_rows.already_hold(self.table, self.vectors, changed, rows, vectors):
            return  # as when only the stock changes
        self.table = item_rows.with_rows(self.table, changed, rows)
        self.vectors = item_rows.with_vectors(self.vectors, changed, vectors)
        self.__dict__.pop("postings", None)
        self._relate(changed, rows)

    @cached_property
    def postings(self) -> sparse.csc_array:
        return self.table.tocsc()

    def view(self, histories: Histories) -> View:
        return (View if self.mute else _ContentView)(self, histories)

    def likeness(self, item: int) -> Array | None:
        if item >= self.table.shape[0]:
            return None
        total = (
            self.vectors @ self.vectors[item] if self.widths else np.zeros(len(self.vectors), "f4")
        )
        self.add_likeness(np.array([[item]]), total[None], len(total))
        return total / total[item] if total[item] else None

    def add_likeness(self, items: Array, scores: Array, most_postings: int) -> None:
        """To scores [B, items], by the terms of each row's fading items [B, ·]."""
        rows, columns = ((m.indptr, m.indices, m.data) for m in (self.table, self.postings))
        _add_likeness(*rows, *columns, items, scores, most_postings)

    def state(self) -> dict[str, Array]:
        weights = {f"weights.{k}": np.asarray(getattr(self.weights, k)) for k in _WEIGHTS}
        facts = {
            name: np.frombuffer(json.dumps(getattr(self, name)).encode(), np.uint8)
            for name in ("widths", "sources")
        }
        return super().state() | weights | facts | item_rows.to_arrays("table", self.table)

    def restore(self, state: Mapping[str, Array], log: Log) -> None:
        super().restore({k: np.asarray(getattr(self, k)) for k in _SINCE_3} | dict(state), log)
        shared, frequencies, n_items, bits = (state[f"weights.{name}"] for name in _WEIGHTS)
        self.weights = TermWeights(shared, frequencies, int(n_items), int(bits))
        self.table = item_rows.from_arrays("table", state)
        self.widths = json.loads(state["widths"].tobytes())
        self.sources = learned_columns(log.catalogue)
        if "sources" in state:
            self.sources = json.loads(state["sources"].tobytes())
        if "shares" not in state:
            self._relate(np.arange(len(self.vectors)), self.table)
        self._name_columns()

    def _relate(self, items: Array, rows: sparse.csr_array) -> None:
        """Set these items' shares and crowding, from their rows of the table."""
        counts = tally(self.table.indices, self.table.shape[1])
        own = self.weights.shares(rows, counts > 1)
        self.shares = item_rows.with_vectors(self.shares, items, own)
        own = crowding(self.table, counts, self.shares, items)
        self.crowding = item_rows.with_vectors(self.crowding, items, own)

    def _name_columns(self) -> None:
        groups = ["terms", *(GROUPS[group] for group in self.groups)]
        groups += ["vector"] * bool(self.widths)
        self.columns = tuple(f"{group}_{name}" for group in groups for name in STATISTICS)
        self.columns += tuple(f"{of}crowding_{rank}" for of in ("", "last_") for rank in RANKS)
        self.columns *= not self.mute

    def _vectors(self, catalogue: Catalogue, codes: Array) -> Array:
        raw = own_vectors(catalogue, self.widths, codes)
        vectors = (raw - self.centre) @ self.components * raw.any(1, keepdims=True)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


_SINCE_3 = ("shares", "crowding", "mute")  # not in format 2
_WEIGHTS = ("shared", "frequencies", "n_items", "bits")


class _ContentView(View):
    def __init__(self, signal: Content, histories: Histories) -> None:
        super().__init__(signal, histories)
        items, real = histories.liked_by_age(REACH, len(signal.vectors))
        self._items = np.where(real, items, -1).astype(np.int64)  # [B, REACH], newest first
        self._likeness = scores = np.zeros((len(items), signal.table.shape[0]), np.float32)
        newest = self._items[:, :RETRIEVING]
        if signal.widths:
            weights = ((newest >= 0) * FADE ** np.arange(RETRIEVING)).astype(np.float32)
            scores += np.einsum("be,bed->bd", weights, signal.vectors[newest]) @ signal.vectors.T
        signal.add_likeness(np.ascontiguousarray(newest), scores, MOST_POSTINGS)

    def kindred(self) -> Kindred:
        items = greatest(self._likeness, KINDRED + RETRIEVING, 0.0)
        items[(items[..., None] == self._items[:, None]).any(-1)] = NO_ITEM
        return Kindred(items, picked(self._likeness, items) ** 2)

    def propose(self, pool: Pool) -> None:
        pool.offer(self._likeness, OFFERED, 0.0)
        new = ~per_item(self.signal.has_events, self._likeness.shape[1])
        if new.any():
            pool.offer(self._likeness * new, NEW_OFFERED, 0.0)

    def describe(self, candidates: Array) -> Array:
        signal, table = self.signal, self.signal.table
        places = np.full(2**GROUP_BITS, -1)
        places[signal.groups] = 1 + np.arange(len(signal.groups))
        rows = table.indptr, table.indices, table.data, signal.shares, signal.crowding
        return _describe(
            *rows, signal.vectors, places, self._items, candidates, len(signal.columns)
        )


@kernel
def _add_likeness(
    offsets: Array,
    own_terms: Array,
    weights: Array,
    posting_offsets: Array,
    postings: Array,
    posting_weights: Array,
    items: Array,
    scores: Array,
    most_postings: int,
) -> None:
    for row in range(len(items)):
        for age, item in enumerate(items[row]):
            for cell in range(offsets[item], offsets[item + 1] if item >= 0 else 0):
                start, end = posting_offsets[own_terms[cell]], posting_offsets[own_terms[cell] + 1]
                if end - start <= most_postings:
                    weight = weights[cell] * np.float32(FADE**age)
                    for posting in range(start, end):
                        scores[row, postings[posting]] += weight * posting_weights[posting]


@kernel
def _describe(
    offsets: Array,
    own_terms: Array,
    weights: Array,
    shares: Array,
    crowdings: Array,
    vectors: Array,
    places: Array,
    items: Array,
    candidates: Array,
    width: int,
) -> Array:
    """The history's terms go into a small chained hash table, which each candidate's look up."""
    out = np.zeros((*candidates.shape, width), np.float32)
    groups, fades = (width - 2 * len(RANKS)) // len(STATISTICS), FADE ** np.arange(REACH)
    heads, cosines = np.empty(2048, np.int32), np.empty((groups, REACH), np.float32)
    for row, own in enumerate(items):
        ages = np.flatnonzero(own >= 0)
        if not len(ages):
            continue
        entries = np.empty(((offsets[own[ages] + 1] - offsets[own[ages]]).sum(), 3), np.int64)
        heads[:], count = -1, 0
        for age in ages:
            for cell in range(offsets[own[age]], offsets[own[age] + 1]):
                bucket = (own_terms[cell] >> GROUP_BITS) % len(heads)
                entries[count, 0], entries[count, 1], entries[count, 2] = cell, age, heads[bucket]
                heads[bucket], count = count, count + 1
        for slot, item in enumerate(candidates[row]):
            if not 0 <= item < len(vectors):
                continue
            cosines[:] = 0
            for cell in range(offsets[item], offsets[item + 1]):
                term = own_terms[cell]
                entry, place = heads[(term >> GROUP_BITS) % len(heads)], places[term % len(places)]
                while entry >= 0 and place >= 0:
                    if own_terms[entries[entry, 0]] == term:
                        cosines[place, entries[entry, 1]] += (
                            weights[cell] * weights[entries[entry, 0]]
                        )
                    entry = entries[entry, 2]
            for kind, place in enumerate(places):
                for age in ages[: len(ages) * (place >= 0)]:
                    share = shares[item, kind] * shares[own[age], kind]
                    cosines[0, age] = min(cosines[0, age] + share * cosines[place, age], 1)
            for rank in range(len(RANKS)):
                out[row, slot, rank - 2 * len(RANKS)] = crowdings[item, rank]
                out[row, slot, rank - len(RANKS)] = crowdings[own[ages[0]], rank]
            if vectors.shape[1]:
                for age in ages:
                    cosines[groups - 1, age] = np.dot(vectors[item], vectors[own[age]])
            for group in range(groups):
                earlier = most = total = squares = 0.0
                for age in ages:
                    cosine = cosines[group, age]
                    earlier += fades[age] * cosine * (age > 0)
                    most, total = max(most, cosine), total + cosine
                    squares += fades[age] * cosine**2
                first = group * len(STATISTICS)
                for place, value in enumerate(
                    (np.float64(cosines[group, 0]), earlier, most, total / len(ages), squares)
                ):
                    out[row, slot, first + place] = np.sqrt(max(value, 0.0))
    return out
