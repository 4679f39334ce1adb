"""How alike items are: by lift, and by whatever likeness the model's signals know."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array
from srplr.nn.index import LARGE_CATALOGUE
from srplr.pausing import pause
from srplr.placements.lift import Effort, Lift

QUICK, USUAL, THOROUGH = Effort(25, 12_000), Effort(400, 200_000), Effort(1000, 600_000)
FOR_KIN = Effort(100, 100_000)
# A signal's likeness is at most 1. The network's comes from the same events as the lift, so it
# counts only while an item has too few takers for that.
LEARNED_WEIGHT, BEHAVIOURAL, FEW_TAKERS = 1.0, ("network",), 4
KIN, KIN_WEIGHT = 8, 0.35  # an item is also like what its nearest few are like
ADJACENT_WEIGHT = 1.8  # sequels and variants are taken one right after the other
NEAREST = 5  # so many neighbours have a closeness of 1
KEPT = 1000  # neighbours of an item
CACHED = 4096  # items, at 8 kB each
EXAMPLES = 12  # of a set, whose likeness the signals are asked for
USUAL_ITEMS = 1000


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Closeness to an item or a set: 0 for what is no more alike than usual, 1 for the nearest."""

    items: Array  # ascending
    closeness: Array

    def at(self, items: Array) -> Array:
        if not len(self.items):
            return np.zeros(np.shape(items), np.float32)
        places = self.items.searchsorted(items).clip(max=len(self.items) - 1)
        return np.where(self.items[places] == items, self.closeness[places], 0)


class Likeness:
    def __init__(
        self, lift: Lift, catalogue: Catalogue, learned: Callable[[int], Mapping[str, Array]]
    ) -> None:
        self.lift, self._catalogue, self._learned = lift, catalogue, learned
        self.neighbours = lru_cache(CACHED)(self._neighbours)
        self._like_set = lru_cache(32)(self._like_members)

    def alternatives(self, item: int) -> Array:
        """[items]: the likeness that ranks similar items. The item's own is minus infinity."""
        likeness = self._blend(np.array([item]), [item], THOROUGH)
        likeness[item] = -np.inf
        kin = _greatest(likeness, KIN)
        for other in kin[likeness[kin] > 0]:
            items, lifts = self.lift.of(np.array([other]), FOR_KIN)
            likeness[items] += KIN_WEIGHT / KIN * lifts
        items, cosines = self.lift.adjacent(item)
        likeness[items] += ADJACENT_WEIGHT * cosines
        return likeness

    def like_set(self, members: Array, quick: bool = False) -> Neighbours:
        """Closeness to a set, by what its items have in common: 1 is a typical member's."""
        return self._like_set(members.astype(np.int64).tobytes(), quick)

    def _neighbours(self, item: int, quick: bool = False) -> Neighbours:
        """`quick` reads fewer events and makes no pass over the catalogue. Nor is one made over
        a large catalogue, unless the item has too few takers for a lift.
        """
        takers = self.lift.takers[item : item + 1].sum()
        if quick or (len(self._catalogue) > LARGE_CATALOGUE and takers >= FEW_TAKERS):
            items, values = self.lift.of(np.array([item]), QUICK)
        else:
            likeness = self._above_usual(self._blend(np.array([item]), [item], USUAL))
            likeness[item] = 0
            items = np.flatnonzero(likeness > 0)
            values = likeness[items]
        nearest = values[_greatest(values, NEAREST)]
        return _scaled(items, values, nearest.min() if len(nearest) else 1, KEPT)

    def _like_members(self, key: bytes, quick: bool) -> Neighbours:
        members = np.frombuffer(key, np.int64)
        asked = [] if quick else members[:: len(members) // EXAMPLES + 1].tolist()
        likeness = self._above_usual(self._blend(members, asked, QUICK if quick else THOROUGH))
        items = np.flatnonzero(likeness > 0)
        among = likeness[members][likeness[members] > 0]
        typical = np.median(among) if len(among) > 2 else likeness.max(initial=1e-6)
        return _scaled(items, likeness[items], typical, len(items))

    def _blend(self, items: Array, examples: Sequence[int], effort: Effort) -> Array:
        likeness = np.zeros(len(self._catalogue), np.float32)
        for example in examples:
            pause()
            for name, learned in self._learned(example).items():
                known = self.lift.takers[example : example + 1].sum() if name in BEHAVIOURAL else 0
                weight = LEARNED_WEIGHT / (1 + (known / FEW_TAKERS) ** 2) / len(examples)
                likeness[: len(learned)] += np.float32(weight) * learned
        met, lifts = self.lift.of(items, effort)
        likeness[met] += lifts
        return likeness

    def _above_usual(self, likeness: Array) -> Array:
        """Usual among what people take: against the long tail, all popular items look alike."""
        usual = np.sort(likeness[self._usual_items])[USUAL_ITEMS // 2]
        sample = np.sort(likeness[:: len(likeness) // USUAL_ITEMS + 1])
        return likeness - min(usual, sample[int(0.9 * len(sample))])  # a few may own most events

    @cached_property
    def _usual_items(self) -> Array:
        """A sample of codes in which each item appears in proportion to its takers."""
        totals = np.cumsum(self.lift.takers)
        return np.searchsorted(totals, np.linspace(0, totals[-1], USUAL_ITEMS + 2)[1:-1])


def _greatest(values: Array, count: int) -> Array:
    """The places of the greatest values, in no order."""
    return np.arange(len(values)) if len(values) <= count else values.argpartition(-count)[-count:]


def _scaled(items: Array, values: Array, unit: float, most: int) -> Neighbours:
    kept = _greatest(values, most)
    kept = kept[items[kept].argsort()]
    return Neighbours(
        items[kept].astype(np.int32), np.minimum(values[kept] / unit, 1).astype(np.float32)
    )
