"""What is popular now: each item's events under several half-lives, its age, and its hours."""

import numpy as np

from srplr.data.events import DAY, SECOND, Array, Events, Histories
from srplr.data.log import Log
from srplr.data.splits import target_types
from srplr.jit import kernel
from srplr.settings import Settings
from srplr.signals.base import Signal, View, per_item, with_room
from srplr.signals.pool import NEVER, NO_ITEM, Pool, greatest

HALF_LIVES = (0.0002, 0.001, 0.005, 0.02, 0.1)  # as shares of the log's span
SPEEDS = len(HALF_LIVES)
# Each count is kept for all likes, for a user's first on an item, and for target events.
KINDS = ("all", "first", "target")
HOURS, TASTE_REACH = 8, 20  # parts of a day; events
FIRST, LAST, LIKES, FIRST_HOUR = range(4)  # rows of `facts`
OFFERS = ((1, 2, 20), (1, 0, 10), (0, 3, 10), (1, 4, 10))  # kind, speed, candidates
LEADERS = 1500  # items whose order is kept, for each count
LONG_PAUSE, SHORTENED_PAUSE = 0.25, 0.002  # as shares of the span

_LIFTS = ("lift_0.02", "lift_0.1")
_IN_TIME = (
    *(f"{kind}_share_{life}" for kind in KINDS for life in HALF_LIVES),
    *(f"count_{life}" for life in HALF_LIVES),
    *("age", "idle", "hour_lift", "since_visit", "age_gap"),
    *("staleness", "taste_age", "taste_share", "last_share"),
)


def span_of(log: Log) -> float:
    """The seconds that the whole log would take at the pace of its later half."""
    middle, late = np.quantile(log.peers.sampled_times(log.events), [0.495, 0.995])
    return max(2 * float(late - middle) / SECOND, 1.0)


def idle_time(pause: float, span: float) -> int:
    """The nanoseconds to take out of a pause in the whole log, both given in seconds.

    The first event after years, as when an old export goes live, must not wipe out all counts.
    """
    return int((pause - span * SHORTENED_PAUSE) * SECOND) if pause > span * LONG_PAUSE else 0


class Trend(Signal):
    """Counts are kept as ln Σ exp(rate × time), so an event changes only its own item's."""

    name, counts_shares = "trend", True
    saved = ("rates", "origin", "clock", "sums", "totals", "facts", "fact_totals", "is_target")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # Without a replay, the ranker's cases do not lie at the end of time, as requests do.
        self.columns = _LIFTS + _IN_TIME * settings.replay
        self._leaders: dict[tuple[int, int], tuple[Array, bool]] = {}  # and whether in order

    @classmethod
    def applies(cls, log: Log, settings: Settings) -> bool:
        return log.timed

    def count(self, log: Log) -> None:
        if not hasattr(self, "rates"):  # the ranker has learned what they mean
            self.rates = np.log(2) / (np.array(HALF_LIVES) * span_of(log))
            self.origin = log.peers.newest_time(log.events)
        self.is_target = target_types(log, self.settings.target_events)
        self.clock = NEVER  # of the newest event, in seconds from the origin
        self.sums = np.full((len(KINDS), SPEEDS, 1), NEVER)
        self.totals, self._leaders = self.sums[..., 0].copy(), {}
        self.facts = np.zeros((FIRST_HOUR + HOURS, 1))
        self.fact_totals = np.zeros(FIRST_HOUR + HOURS)
        for block in log.peers.blocks(log.events):
            self._add(block, np.flatnonzero(block.liked))

    def observe(self, events: Events, is_new: Array) -> None:
        new = np.flatnonzero(is_new & events.liked)
        if self.clock > NEVER and len(new):
            self.origin += idle_time(self.seconds(events.times[new]).min() - self.clock, self.span)
        self._add(events, new)

    def _add(self, events: Events, new: Array) -> None:
        self.sums = with_room(self.sums, events.n_items, NEVER)
        self.facts = with_room(self.facts, events.n_items)
        times, targets = events.times[new], self.is_target[events.types[new]]
        kinds = [np.ones(len(new), bool), events.occurrences[new] == 0]
        kinds.append(targets & bool(self.settings.target_events))
        seconds, hours = self.seconds(times), times % DAY * HOURS // DAY
        self.clock = float(seconds.max(initial=self.clock))
        _add(*self.tables, events.items[new], seconds, hours, np.stack(kinds, axis=1))
        for key, (items, _) in self._leaders.items():  # only the new events' items have risen
            self._leaders[key] = np.concatenate([items, events.items[new]]), False
        if len(new) > LEADERS or any(len(own[0]) > 8 * LEADERS for own in self._leaders.values()):
            self._leaders = {}

    def leaders(self, kind: int, speed: int) -> Array:
        """The LEADERS items with the greatest counts, in order."""
        sums = self.sums[kind, speed]
        items, ordered = self._leaders.get((kind, speed), (None, False))
        if items is None or not ordered:
            items = np.arange(len(sums)) if items is None else np.unique(items)
            best = greatest(sums[items] - self.totals[kind, speed], LEADERS, NEVER / 2)[0]
            items = items[best[best != NO_ITEM]] if self.totals[kind, speed] > NEVER else best[:0]
            self._leaders[kind, speed] = items, True
        return items

    @property
    def span(self) -> float:
        return float(np.log(2) / self.rates[0] / HALF_LIVES[0])

    def seconds(self, times: Array) -> Array:
        return (times - self.origin) / SECOND

    @property
    def tables(self) -> tuple[Array, Array, Array, Array, Array]:
        return self.rates, self.sums, self.totals, self.facts, self.fact_totals

    def log_shares(self, kind: int, speed: int) -> Array:
        return (self.sums[kind, speed] - self.totals[kind, speed]).astype(np.float32)

    def view(self, histories: Histories) -> View:
        return _TrendView(self, histories)


class _TrendView(View):
    signal: Trend

    def propose(self, pool: Pool) -> None:
        settings = self.signal.settings
        offers = OFFERS * settings.replay + ((2, 4, 20),) * bool(settings.target_events)
        longest = self.histories.lengths.max(initial=0)  # a history may bar so many items
        for kind, speed, count in offers:
            leaders, sums = self.signal.leaders(kind, speed), self.signal.sums[kind, speed]
            if not pool.offer_leaders(sums, leaders, count, longest):
                pool.offer(self.signal.log_shares(kind, speed), count, NEVER / 2)

    def describe(self, candidates: Array) -> Array:
        signal, histories = self.signal, self.histories
        events, real = histories.by_age(TASTE_REACH)
        items = np.where(real, histories.column_at("items", events), -1)
        seconds = signal.seconds(histories.column_at("times", events))
        at, hours = signal.seconds(histories.at), histories.at % DAY * HOURS // DAY
        width = len(signal.columns)
        return _describe(*signal.tables, signal.clock, items, seconds, at, hours, candidates, width)

    def baselines(self) -> dict[str, Array]:
        kind, width = 2 * bool(self.signal.settings.target_events), self.histories.source.n_items
        return {
            f"trending, half-life {life:.2%} of the log": per_item(
                self.signal.log_shares(kind, speed), width
            )
            for speed, life in enumerate(HALF_LIVES)
        }


@kernel
def _log_sum(first: float, second: float) -> float:
    """ln(exp(first) + exp(second)). Most events are too old to add anything to a fast count."""
    return max(first, second) if abs(first - second) > 36 else np.logaddexp(first, second)


@kernel
def _add(
    rates: Array,
    sums: Array,
    totals: Array,
    facts: Array,
    fact_totals: Array,
    items: Array,
    seconds: Array,
    hours: Array,
    kinds: Array,
) -> None:
    for event, item in enumerate(items):
        time, met = seconds[event], facts[LIKES, item] > 0
        for kind in range(kinds.shape[1]):
            for speed in range(SPEEDS * kinds[event, kind]):
                sums[kind, speed, item] = _log_sum(sums[kind, speed, item], rates[speed] * time)
                totals[kind, speed] = _log_sum(totals[kind, speed], rates[speed] * time)
        facts[FIRST, item] = min(facts[FIRST, item], time) if met else time
        facts[LAST, item] = max(facts[LAST, item], time) if met else time
        for row in (LIKES, FIRST_HOUR + hours[event]):
            facts[row, item] += 1
            fact_totals[row] += 1


@kernel
def _describe(
    rates: Array,
    sums: Array,
    totals: Array,
    facts: Array,
    fact_totals: Array,
    clock: float,
    own_items: Array,
    own_seconds: Array,
    at: Array,
    hours: Array,
    candidates: Array,
    width: int,
) -> Array:
    """Items' ages count from the newest event, so that a far later request tells them apart."""
    out = np.zeros((*candidates.shape, width), np.float32)
    blank, likes, unit = sums.shape[2] - 1, fact_totals[LIKES], 0.1 / rates[0]
    masses = np.exp(totals - rates * clock)  # [kinds, speeds]: all items' decayed counts
    for row in range(len(candidates)):
        taste_age = taste_share = last_share = weights = 0.0
        for age, code in enumerate(own_items[row]):
            if code >= 0:
                item, weight = min(code, blank), 0.8**age
                met = facts[LIKES, item] > 0
                since_first = max(own_seconds[row, age] - facts[FIRST, item], 0.0) * met
                share = np.log1p(1000 * np.exp(sums[0, 3, item] - totals[0, 3]))
                taste_age += weight * np.log1p(since_first / unit)
                taste_share += weight * share
                last_share, weights = last_share if age else share, weights + weight
        taste_age, taste_share = taste_age / max(weights, 1.0), taste_share / max(weights, 1.0)
        staleness = np.log1p(max(at[row] - clock, 0.0) / unit)
        hour = FIRST_HOUR + hours[row]
        for slot, code in enumerate(candidates[row]):
            item, values = min(max(code, 0), blank), out[row, slot]
            count = facts[LIKES, item]
            for place, speed in enumerate((3, 4)):
                share = np.exp(sums[0, speed, item] - totals[0, speed])
                values[place] = np.log((share * likes + 2) / (count + 2))
            if width == 2:
                continue
            for kind in range(len(sums)):
                for speed in range(SPEEDS * (masses[kind, SPEEDS - 1] > 0)):
                    share = np.exp(np.float32(sums[kind, speed, item] - totals[kind, speed]))
                    floor = 0.03 / (masses[kind, speed] + 3)
                    values[2 + kind * SPEEDS + speed] = np.log(np.float32(share + floor))
                    if kind == 0:
                        values[2 + 3 * SPEEDS + speed] = np.sqrt(np.sqrt(share * masses[0, speed]))
            rest = values[2 + 4 * SPEEDS :]
            if count:
                rest[0] = np.log1p((clock - facts[FIRST, item]) / unit)
                rest[1] = np.log1p((clock - facts[LAST, item]) / unit)
                expected = count * fact_totals[hour] / likes
                rest[2] = np.log((facts[hour, item] + 2) / (expected + 2))
            if weights:
                first = facts[FIRST, item] if count else at[row]
                rest[3] = np.arcsinh((first - own_seconds[row, 0]) / unit)
                rest[4] = abs(rest[0] - taste_age)
            rest[5], rest[6], rest[7], rest[8] = staleness, taste_age, taste_share, last_share
    return out
