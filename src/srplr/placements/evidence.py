"""The facts that reasons quote, counted from the stored events."""

from functools import lru_cache, partial

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import DAY, Array, Events, run_starts

SOON = 30  # steps
WEEK, TRENDING_LIFT = 7 * DAY, 1.5
CACHED = 4096  # items, or pairs
LEAST_VISITS, STEADINESS = 4, 0.6  # a rhythm needs so many days, and most gaps near the usual


class Evidence:
    """Keeps what it has counted: a bestseller is in most lists, and has the most events."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self.takers = lru_cache(CACHED)(partial(takers, events))
        self.people_who_followed = lru_cache(CACHED)(partial(people_who_followed, events))
        self.people_with_both = lru_cache(CACHED)(partial(people_with_both, events))
        self._times = lru_cache(CACHED)(partial(_sorted_times, events))

    def people_if_trending(self, item: int, at: int, all_times: Array) -> int:
        """The people who took it in the week before `at`, if its share was well over its usual one.

        `all_times` is a sorted sample of all likes' times.
        """
        own, week = self._times(item), [at - WEEK, at]
        lately, usual = (np.ptp(t.searchsorted(week, side="right")) for t in (own, all_times))
        if not lately or lately < TRENDING_LIFT * (len(own) * usual / len(all_times)):
            return 0
        likes = _likes(self._events, item)
        times = self._events.times[likes]
        return len(_people(self._events, likes[(times > at - WEEK) & (times <= at)]))


def people_who_followed(events: Events, first: int, then: int) -> tuple[int, int]:
    """How many people took `then` within SOON steps after `first`, of all who took `first`."""
    firsts, thens = _likes(events, first), _likes(events, then)
    steps = (events.steps[firsts], events.steps[thens]) if events.baskets else (firsts, thens)
    places = np.searchsorted(steps[1], steps[0], side="right")
    followed = np.flatnonzero(places < len(thens))
    owners, nexts = events.users_at(firsts), places[followed]
    soon = (thens[nexts] < events.offsets[owners[followed] + 1]) & (
        steps[1][nexts] - steps[0][followed] <= SOON
    )
    return int(run_starts(owners[followed[soon]]).sum()), int(run_starts(owners).sum())


def people_with_both(events: Events, first: int, other: int) -> tuple[int, int]:
    """How many people took both, of all who took `first`."""
    firsts, others = (_people(events, _likes(events, item)) for item in (first, other))
    return len(np.intersect1d(firsts, others, assume_unique=True)), len(firsts)


def rhythm(days: Array) -> int | None:
    """The usual number of days between these, if they are regular."""
    gaps = np.diff(np.unique(days))
    if len(gaps) < LEAST_VISITS - 1:
        return None
    usual = float(np.median(gaps))
    return round(usual) if np.mean(abs(gaps - usual) <= usual / 2) >= STEADINESS else None


def shared_value(catalogue: Catalogue, item: int, own: Array) -> tuple[str, str] | None:
    """An attribute, such as the brand, and the item's value, which one of `own` has as well."""
    for name, attribute in catalogue.attributes.items():
        if attribute.kind in ("category", "categories") and attribute.learned:
            value = catalogue.value(name, item)
            values = value if isinstance(value, list) else [value] * (value is not None)
            theirs = attribute.values.take(own[own < len(attribute.values)])
            known = set((theirs if attribute.kind == "category" else theirs.flatten()).to_pylist())
            if shared := [value for value in values if value in known]:
                return "category" if attribute.kind == "categories" else name, str(shared[-1])
    return None


def _likes(events: Events, item: int) -> Array:
    offsets, grouped = events.by_item
    return grouped[offsets[item] : offsets[item + 1]] if item < events.n_items else grouped[:0]


def _sorted_times(events: Events, item: int) -> Array:
    return np.sort(events.times[_likes(events, item)])


def _people(events: Events, indices: Array) -> Array:
    """The distinct users of these sorted events."""
    owners = events.users_at(indices)
    return owners[run_starts(owners)]


def takers(events: Events, item: int) -> int:
    return len(_people(events, _likes(events, item)))
