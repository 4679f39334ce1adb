"""Rows that would mislead a model: placeholder ids, wild times, bots and false order."""

import time
import zlib
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.events import DAY, Array, Events, offsets_of
from srplr.data.log import Log, ordinary_users
from srplr.data.moments import FIRST_EPOCH, LATEST
from srplr.data.vocabulary import Vocabulary
from srplr.ingest import cells
from srplr.ingest.coded import Coded
from srplr.ingest.names import PLACEHOLDERS

# A placeholder is implausible with this many rows, and this many times the busiest real id's.
PLACEHOLDER_ROWS, PLACEHOLDER_RATIO = 20, 3
YEAR = 366 * DAY
CLOCK_ERROR = 2 * DAY  # local times and bad clocks may be this far ahead
FEWEST_CAPPED, CAP_RATIO, CAP_SHARE = 1000, 50, 0.01


def find_placeholders(role: str, ids: Coded, keep: Array, known: Vocabulary | None) -> list[str]:
    """Ids such as NA that have too many rows to be real. One that a model knows is real."""
    words = PLACEHOLDERS if role == "user" else PLACEHOLDERS[2:]  # item 0 is often a bestseller
    odd = cells.mask(pc.is_in(pc.ascii_lower(ids.values), pa.array(words, cells.TEXT)))
    if not odd.any():
        return []
    counts = ids.counts(keep)
    real = counts[~odd & (counts > 0)]
    if not len(real) and known is None and odd.sum() == 1 and role == "user":
        return []  # the log of one person
    busiest = (real[ordinary_users(real)] if role == "user" else real).max(initial=0)
    many = odd & (counts >= PLACEHOLDER_ROWS) & (counts > PLACEHOLDER_RATIO * busiest)
    names = sorted(ids.values.filter(many).to_pylist())
    return [name for name in names if known is None or known.code(name) is None]


def wild_times(times: Array, keep: Array, earlier: Array) -> Array:
    """Mark times in the future, and those decades before the rest.

    The future counts if the log runs on into it, as a simulated one may.
    """
    usual = earlier if len(earlier) else times[keep]
    if not len(usual):
        return np.zeros(len(times), bool)
    sample = usual[:: max(len(usual) // 10_000, 1)].astype(float)
    low, middle, high = np.quantile(sample, [0.25, 0.5, 0.75], method="nearest")
    first = low - max(20 * YEAR, 10 * (high - low))
    if middle > 5 * FIRST_EPOCH:
        first = max(first, FIRST_EPOCH / 2)  # zero, and seconds read as a smaller unit
    last = time.time_ns() + CLOCK_ERROR
    if (ahead := keep & (times > last) & (times < LATEST)).any():
        present = times[keep & (times <= last)]
        reached = max(earlier.max(initial=0), present.max(initial=0), min(middle, 9e18))
        chain = np.append(float(reached), np.unique(times[ahead & (times >= reached)]))
        gaps = np.diff(chain) > (YEAR if reached > last else 7 * DAY)
        last = max(last, int(chain[np.append(gaps, True).argmax()]) + DAY)
    return (times < max(first, -9e18)) | (times > min(last, LATEST - 1))


def event_cap(events: Events, chosen: int | None) -> int | None:
    """The most events that one user may have: far more than any person in this log."""
    if chosen is not None:
        return chosen or None
    lengths = np.diff(events.offsets)
    if len(lengths) < 10 or lengths.max() <= FEWEST_CAPPED:
        return None
    usual = CAP_RATIO * np.quantile(lengths, 0.9, method="lower")
    return int(max(FEWEST_CAPPED, usual, CAP_SHARE * lengths[lengths <= usual].sum()))


def beyond_cap(events: Events, is_new: Array, cap: int) -> Array:
    """Mark the oldest new events of users who would have more than `cap`."""
    excess = np.diff(events.offsets) - cap
    if excess.max(initial=0) <= 0:
        return np.zeros(len(events), bool)
    before = offsets_of(is_new)
    rank = before[:-1] - before[events.offsets[:-1]][events.owners]
    return is_new & (rank < excess[events.owners])


def cap_reason(cap: int) -> str:
    return f"beyond {cap:,} events of one user, who may be a bot (--max-user-events)"


def sorted_by_item(log: Log) -> bool:
    """Whether histories are just sets, written in the order of the items' ids."""
    events, ids = log.events, pa.array(log.items.ids, cells.TEXT)
    follows = events.owners[1:] == events.owners[:-1]
    if follows.sum() < 200:
        return False
    by_text = pa.table({"text": ids})
    for keys in (by_text, by_text.add_column(0, "length", pc.utf8_length(ids))):
        order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])
        steps = np.diff(np.argsort(np.array(order))[events.items])[follows]
        # A walk through a series, such as episodes, ascends too, but by one step at a time.
        if np.mean(steps > 0) > 0.999 and np.bincount(steps[steps > 0]).max() < len(steps) / 2:
            return True
    return False


def shuffled(log: Log) -> Log:
    """With each history in a random order, which is the same for the same events."""
    events = log.events
    rng = np.random.default_rng(zlib.crc32(events.items.tobytes()))
    order = np.lexsort((rng.random(len(events)), events.owners))
    return replace(log, events=replace(events.take(order, events.offsets), times=events.times))
