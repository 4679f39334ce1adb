"""The facts that reasons quote, counted from the stored events."""

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import DAY, Array, Events, run_starts
from srplr.placements.context import Context

SOON = 30  # steps
WEEK, TRENDING_LIFT = 7 * DAY, 1.5
LEAST_VISITS, STEADINESS = 4, 0.6  # a rhythm needs so many days, and most gaps near the usual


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


def people_if_trending(context: Context, item: int, at: int) -> int:
    """The people who took it in the week before `at`, if its share was well over its usual one."""
    counts = context.counts
    if not context.live.log.dated or counts.days * DAY < 3 * WEEK:
        return 0
    likes = _likes(counts.events, item)
    times = counts.events.times[likes]
    lately = likes[(times > at - WEEK) & (times <= at)]
    start, end = counts.times.searchsorted([at - WEEK, at], side="right")
    expected = len(likes) * (end - start) / len(counts.times)
    return len(_people(counts.events, lately)) if len(lately) >= TRENDING_LIFT * expected else 0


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


def _people(events: Events, indices: Array) -> Array:
    """The distinct users of these sorted events."""
    owners = events.users_at(indices)
    return owners[run_starts(owners)]


def takers(events: Events, item: int) -> int:
    return len(_people(events, _likes(events, item)))
