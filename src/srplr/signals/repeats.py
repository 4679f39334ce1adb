"""A user's own items: how often and how lately they took each, and in what rhythm."""

import numpy as np

from srplr.data.events import DAY, SECOND, Array, Histories
from srplr.data.log import Log, has_repeats
from srplr.jit import kernel
from srplr.settings import Settings
from srplr.signals.base import Signal, View
from srplr.signals.pool import Pool
from srplr.signals.visit import TYPES

REACH = 2000  # events
SEEN_BONUS, OFFERED = 3.0, 60
HALF_LIVES = (0.02, 1.0, 7.0, 60.0)  # days

_BY_STEPS = ("count", "faded", "recency", "rate", "slowly_faded", "after_last_item", "steps")
_OF_USER = ("user_repeat_rate", "user_recent_repeat_rate", "user_items")
_BY_TYPE = tuple(f"{what}_{code + 1}" for what in ("type", "last_type") for code in range(TYPES))
_BY_TIME = (
    *(f"count_{life}_days" for life in HALF_LIVES),
    *("since_last", "since_first", "interval", "overdue", "same_hour", "same_weekday", "phase"),
    *("faded_visits", "slowly_faded_visits", "visit_recency", "visit_rate", "last_visit_count"),
)
USER, TYPE = len(_BY_STEPS), len(_BY_STEPS + _OF_USER)
TIME = TYPE + len(_BY_TYPE)


class Repeats(Signal):
    """Read from the request's history alone, so it holds for items that the model never met."""

    name, counts_shares = "repeats", True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.columns = _BY_STEPS + _OF_USER + _BY_TYPE + _BY_TIME * settings.replay

    @classmethod
    def applies(cls, log: Log, settings: Settings) -> bool:
        return has_repeats(log.events) and settings.seen != "mask"

    def view(self, histories: Histories) -> View:
        return _RepeatsView(self, histories.newest(REACH))


class _RepeatsView(View):
    def add_prior(self, prior: Array) -> None:
        rows, events = self.histories.events()
        prior[rows, self.histories.source.items[events]] += SEEN_BONUS

    def propose(self, pool: Pool) -> None:
        pool.offer(self._faded(0.97), OFFERED, 0.0)

    def describe(self, candidates: Array) -> Array:
        histories, source = self.histories, self.histories.source
        columns = source.items, source.liked, source.steps, source.times, source.types
        rows = histories.starts, histories.ends, histories.at
        return _describe(*columns, *rows, candidates, source.n_items, len(self.signal.columns))

    def baselines(self) -> dict[str, Array]:
        return {f"own items, fading by {fade} a step": self._faded(fade) for fade in (0.6, 0.95)}

    def _faded(self, fade: float) -> Array:
        source, (rows, events) = self.histories.source, self.histories.events()
        ages = source.steps[self.histories.ends[rows] - 1] - source.steps[events]
        scores = np.zeros((len(self.histories), source.n_items), np.float32)
        weights = (fade**ages + 1e-30).astype(np.float32) * source.liked[events]
        np.add.at(scores.ravel(), rows * source.n_items + source.items[events], weights)
        return scores


@kernel
def _describe(
    items: Array,
    liked: Array,
    steps: Array,
    times: Array,
    types: Array,
    starts: Array,
    ends: Array,
    at: Array,
    candidates: Array,
    n_items: int,
    width: int,
) -> Array:
    out = np.zeros((*candidates.shape, width), np.float32)
    slots, met = np.full(n_items, -1, np.int32), np.full(n_items, -1, np.int32)
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        if start == end:
            continue
        for slot, item in enumerate(candidates[row]):
            if item >= 0:
                slots[item] = slot
        firsts = np.zeros(candidates.shape[1], np.int64)
        lasts = np.full(candidates.shape[1], -1)
        last_step, distinct, recent_repeats, recent = steps[end - 1], 0, 0.0, 1.0
        visits = 0  # the user's distinct times after an event; many events may share a date
        for event in range(start + 1, end):
            visits += times[event] != times[event - 1]
        all_visits = visits + 1
        for event in range(start, end):
            visits -= event > start and times[event] != times[event - 1]
            item, age = items[event], last_step - steps[event]
            if not liked[event]:
                continue
            slot, again, weight = slots[item], met[item] == row, 0.95**age
            met[item], distinct = row, distinct + (not again)
            recent_repeats, recent = recent_repeats + weight * again, recent + weight
            if slot < 0:
                continue
            values = out[row, slot]
            values[0] += 1
            values[1] += 0.8**age
            values[2] = 1 / (1 + age)
            values[3] += 1 / (1 + last_step - steps[start])
            values[4] += weight
            values[5] += event > start and items[event - 1] == items[end - 1]
            new_visit = not again or times[event] != times[lasts[slot]]
            values[6] += new_visit
            firsts[slot], lasts[slot] = firsts[slot] if again else event, event
            if 1 <= types[event] <= TYPES:
                values[TYPE + types[event] - 1] += 1
            if width > TIME:
                days = np.float32(max(at[row] - times[event], 0) / DAY)
                for place, life in enumerate(HALF_LIVES):
                    values[TIME + place] += np.exp2(-days / life)
                if new_visit:
                    values[TIME + 11] += 0.7**visits
                    values[TIME + 12] += 0.95**visits
                    values[TIME + 13], values[TIME + 15] = 1 / (1 + visits), 0
                    values[TIME + 14] += 1 / all_visits
                values[TIME + 15] += 1
                if days > 0.5:  # about the same time of an earlier day, or of an earlier week
                    off_hour, off_day = abs((days + 0.5) % 1 - 0.5), abs((days + 3.5) % 7 - 3.5)
                    values[TIME + 8] += max(1 - off_hour * 8, 0) * np.exp2(-days / 60)
                    values[TIME + 9] += max(1 - off_day * 2, 0) * np.exp2(-days / 60)
        for slot, last in enumerate(lasts):
            values = out[row, slot]
            if last >= 0:
                moments = values[6]
                for column in range(width):
                    values[column] = np.sqrt(values[column])
                if 1 <= types[last] <= TYPES:
                    values[TYPE + TYPES + types[last] - 1] = 1
                if width > TIME:
                    since = max(at[row] - times[last], 0) / SECOND
                    lasting = (times[last] - times[firsts[slot]]) / SECOND
                    # Counted down from about 30 years, so that 0 can mean never.
                    values[TIME + 4] = 21 - np.log1p(since)
                    values[TIME + 5] = 21 - np.log1p(since + lasting)
                    if moments > 1:
                        values[TIME + 6] = np.log1p(lasting / (moments - 1))
                        values[TIME + 7] = np.log1p(since) - values[TIME + 6]
                    values[TIME + 10] = np.cos(2 * np.pi * since * SECOND / DAY)
            values[USER] = 1 - distinct / (end - start)
            values[USER + 1], values[USER + 2] = recent_repeats / recent, np.log1p(distinct)
        for item in candidates[row]:
            slots[item] = -1
    return out
