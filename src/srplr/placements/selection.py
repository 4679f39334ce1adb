"""Filling one list from ranked candidates, under the rules that concern the list as a whole."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from srplr.data.events import Array
from srplr.pipeline.pipeline import POOL
from srplr.pipeline.top import NO_ITEM, Lists
from srplr.placements import operators
from srplr.placements.context import Context
from srplr.placements.request import Request

VARIED = 30  # the first items of a list, whose twins are lowered
Refill = Callable[[Array, int], Lists]  # the best candidates that are not barred, to some depth


class Queue:
    """One branch's candidates for one history. It draws more when they run out."""

    def __init__(self, pool: Lists, origin: int, refill: Refill) -> None:
        self.origin, self._refill, self._depth = origin, refill, POOL
        self._hold(pool)

    def best(self, selection: Selection) -> tuple[int, float, float] | None:
        """The best admissible candidate: its code, its score and its log-chance."""
        while len(self._pool.items):
            pool, scores = self._pool, self._open
            if selection.penalties is not None:
                scores = scores - selection.penalties.take(pool.items, mode="clip")
            while scores[place := int(scores.argmax())] > -np.inf:
                if selection.admits(item := int(pool.items[place])):
                    return item, scores[place], pool.log_chances[place]
                scores[place] = self._open[place] = -np.inf
            self._depth *= 2
            self._hold(self._refill(selection.barred(), self._depth))
        return None

    def _hold(self, pool: Lists) -> None:
        self._pool = pool[pool.items != NO_ITEM]
        self._open = self._pool.scores.copy()


class Selection:
    def __init__(
        self,
        context: Context,
        request: Request,
        seen: Array | Sequence[int],
        excluded: Array | Sequence[int],
    ) -> None:
        self._context, self._request = context, request
        self._seen, self._closed = (
            set(np.asarray(seen).tolist()),
            set(np.asarray(excluded).tolist()),
        )
        self._repeats_left = request.max_seen or 0
        self._counts, self._full = Counter[str](), set[str]()
        self._chosen: list[tuple[float, int, float, int]] = []
        # [items + 1]: what variety takes from each score. A request's unknown items read the last.
        self.penalties = (
            np.zeros(len(context.catalogue) + 1, np.float32) if request.variety else None
        )

    def take(self, queues: list[Queue], length: int) -> None:
        """From the queues in turn, the best first, so that each side of an OR has its share."""
        heads = [(head[1], queue) for queue in queues if (head := queue.best(self))]
        turns = [queue for _, queue in sorted(heads, key=lambda pair: -pair[0])]
        while turns and len(self._chosen) < length:
            queue = turns.pop(0)
            if head := queue.best(self):
                self._add(*head, queue.origin)
                turns.append(queue)

    def admits(self, item: int) -> bool:
        if item in self._closed or (item in self._seen and not self._repeats_left):
            return False
        return not self._full or self._full.isdisjoint(self._context.conditions.category_keys(item))

    def barred(self) -> Array:
        """Every item that `admits` refuses."""
        full = [self._context.conditions.members(key, "max_per_category") for key in self._full]
        closed = self._closed if self._repeats_left else self._closed | self._seen
        return np.concatenate([np.fromiter(closed, int), *full])

    def write(self, row: Lists, origins: Array) -> None:
        """In order of score."""
        for place, chosen in enumerate(sorted(self._chosen, key=lambda entry: -entry[0])):
            row.scores[place], row.items[place], row.log_chances[place], origins[place] = chosen

    def _add(self, item: int, score: float, log_chance: float, origin: int) -> None:
        self._chosen.append((score, item, log_chance, origin))
        self._closed.add(item)
        self._repeats_left -= item in self._seen
        for key in (
            self._context.conditions.category_keys(item) if self._request.max_per_category else ()
        ):
            self._counts[key] += 1
            if self._counts[key] == self._request.max_per_category:
                self._full.add(key)
        known = item < len(self._context.catalogue)
        if self.penalties is not None and known and len(self._chosen) <= VARIED:
            near = self._context.likeness.neighbours(item, False)
            penalties = self._request.variety * operators.twin_cost(near.closeness)
            self.penalties[near.items] = np.maximum(self.penalties[near.items], penalties)
