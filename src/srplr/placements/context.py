"""A fitted model with the indexes that requests need, each built when first used."""

from functools import cache, cached_property, partial

import numpy as np

from srplr.data.events import DAY, Array
from srplr.data.live import LiveLog
from srplr.placements.carts import Carts
from srplr.placements.conditions import Conditions
from srplr.placements.evidence import Evidence
from srplr.placements.lift import Lift
from srplr.placements.likeness import Likeness
from srplr.placements.lookup import Lookup
from srplr.placements.operators import without_popularity
from srplr.recipes.state import State

NEW_DAYS, NEW_SHARE = 7, 0.05  # an item is new for so long, or for this share of the log if less
MOST_COUNTED = 20_000_000  # events; of a larger log, lifts and carts count a sample of the users
DEFAULT_WHERE = "where"  # its key in `State.defaults`


class Context:
    """`earlier` hands on what a change of the items table has left valid."""

    def __init__(self, state: State, live: LiveLog, earlier: Context | None = None) -> None:
        log = live.log
        self.pipeline, self.live, self.catalogue = state.pipeline, live, live.catalogue
        self.mask_seen, self.default_where = state.mask_seen, state.defaults.get(DEFAULT_WHERE)
        self.retired: list[int] = log.catalogue.retired_codes()
        self.lookup: Lookup = Lookup(log, earlier.lookup if earlier else None)
        self.conditions: Conditions = Conditions(
            log.catalogue, earlier.conditions if earlier else None
        )
        same_events = earlier is not None and earlier.counts.events.items is log.events.items
        self.counts: Counts = earlier.counts if earlier and same_events else Counts(live)
        self.likeness = Likeness(self.counts.lift, log.catalogue, self.pipeline.likeness)

    def ages(self, items: Array | None = None) -> Array:
        """Of these items or all: days from the first stored event to the newest; 0 without any."""
        launches, clock = self.counts.events.launches, self.live.clock
        items = np.arange(len(self.catalogue)) if items is None else items
        first = launches.take(items, mode="clip")
        # Without dates, nothing is known of age but that an item has no events.
        ages = (clock - np.minimum(first, clock)) / DAY if self.live.log.dated else np.inf
        return np.where((items >= len(launches)) | (first > clock), 0, ages).astype(np.float32)

    def is_new(self, items: Array | None = None) -> Array:
        """Without stored events, or only just launched."""
        return self.ages(items) <= min(NEW_DAYS, NEW_SHARE * self.counts.days)


class Counts:
    """What follows from the stored events alone."""

    def __init__(self, live: LiveLog) -> None:
        self.events = live.log.events
        self.evidence = Evidence(self.events)
        sample = cache(partial(self.events.sample, MOST_COUNTED))
        self.lift, self._sample, self._dated = Lift(sample, live.log.timed), sample, live.log.dated

    @cached_property
    def carts(self) -> Carts:
        return Carts(self._sample(), self._dated)

    @cached_property
    def times(self) -> Array:
        """An even sample of the likes' times, in order."""
        step = np.count_nonzero(self.events.liked) // 100_000 + 1
        return np.sort(self.events.times[::step][self.events.liked[::step]])

    @cached_property
    def unpopularity(self) -> Array:
        """[stored items]: see `without_popularity`. Usual is the mean of those with any likes."""
        likes = self.events.popularity
        usual = max(float(likes.sum() / max(np.count_nonzero(likes), 1)), 1.0)
        return without_popularity(likes, usual)

    @property
    def days(self) -> float:
        return float(self.times[-1] - self.times[0]) / DAY if len(self.times) else 0.0
