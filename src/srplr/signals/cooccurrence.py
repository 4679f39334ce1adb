"""Plain co-occurrence, as a rival for checks and evaluations.

The rules that a model counts are made to feed a ranker. Alone, they can lose to the few lines
that a user would write, and would then make too easy a rival.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array

from srplr.data.events import Array, Events, Histories
from srplr.data.log import Log
from srplr.signals.base import Signal, View

WINDOW, BACKWARDS = 10, 0.5  # events that a pair may span; the weight of "B, then A"
HALF_LIVES = {"recent": 0.025, "all": np.inf}  # as shares of the log's events
FADES = (0.6, 0.95)  # of a history's events, a step
MOST_EVENTS, MOST_HISTORY = 3_000_000, 2000  # the newest that count


class Cooccurrence(Signal):
    """How often B came near A in one user's events, over the root of A's total."""

    name = "cooccurrence"

    def count(self, log: Log) -> None:
        events, peers = log.events, log.peers
        most, total = MOST_EVENTS // peers.count, peers.sum(len(events))
        older = len(events) - most
        oldest = np.partition(events.times, older)[older] if older > 0 else np.iinfo(np.int64).min
        recent = np.flatnonzero(events.times >= oldest)
        recent = np.sort(recent[np.argsort(events.times[recent], kind="stable")[-most:]])
        events, is_recent = peers.joined(*events.around(recent, context=WINDOW))
        kept = list(HALF_LIVES) if log.dated else ["all"]
        self._half_lives = {name: HALF_LIVES[name] * total for name in kept}
        self._counts = dict.fromkeys(kept, csr_array((events.n_items,) * 2, dtype=np.float32))
        recent = np.flatnonzero(is_recent)
        self._add(events, recent[np.argsort(events.times[recent], kind="stable")[::-1]])

    def observe(self, events: Events, is_new: Array) -> None:
        new = np.flatnonzero(is_new)
        self._add(events, new[np.argsort(-events.times[new], kind="stable")])

    def view(self, histories: Histories) -> View:
        return _CooccurrenceView(self, histories)

    def _add(self, events: Events, newest_first: Array) -> None:
        owned = newest_first - events.offsets[events.users_at(newest_first)]  # events before each
        later, liked = events.items[newest_first], events.liked[newest_first]
        parts = []
        for gap in range(1, WINDOW + 1):
            places = np.maximum(newest_first - gap, 0)
            earlier = events.items[places]
            ages = np.flatnonzero(
                (owned >= gap) & liked & events.liked[places] & (earlier != later)
            )
            parts.append((ages.astype(np.float32), earlier[ages], later[ages]))
        cells = tuple(np.concatenate([part[side] for part in parts]) for side in (1, 2))
        self.tables = {}
        for name, half_life in self._half_lives.items():
            weights = [
                np.exp2(-part[0] / half_life) / gap**0.5 for gap, part in enumerate(parts, 1)
            ]
            added = csr_array((np.concatenate(weights), cells), self._counts[name].shape)
            faded = self._counts[name] * 0.5 ** (len(newest_first) / half_life)
            counts = self._counts[name] = faded + added + BACKWARDS * added.T
            self.tables[name] = diags_array((counts.sum(1) + 1) ** -0.5) @ counts


class _CooccurrenceView(View):
    def baselines(self) -> dict[str, Array]:
        histories, source = self.histories.newest(MOST_HISTORY), self.histories.source
        rows, events = histories.events()
        ages = source.steps[histories.ends[rows] - 1] - source.steps[events]
        found = {}
        for fade in FADES:
            weights = (fade**ages * source.liked[events]).astype(np.float32)
            own = csr_array(
                (weights, (rows, source.items[events])), (len(histories), source.n_items)
            )
            for name, table in self.signal.tables.items():
                scores = own[:, : table.shape[0]] @ table
                scores.resize(own.shape)
                found[f"co-occurrence, in {name} events, fading by {fade} a step"] = (
                    scores.toarray()
                )
        return found
