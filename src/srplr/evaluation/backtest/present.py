"""The lists that a site shows today, read from a table and laid against a replay's cases."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.events import Array, run_starts
from srplr.data.log import Log
from srplr.data.moments import EARLIEST, nanoseconds
from srplr.data.vocabulary import Vocabulary, without_decimals
from srplr.errors import DataError
from srplr.evaluation.backtest.replay import Replay
from srplr.evaluation.backtest.showing import Shown
from srplr.ingest.names import USUAL, find
from srplr.ingest.tables import Source, read_table
from srplr.pipeline.metrics import DEPTH

UNKNOWN, EVERYONE = -1, -2  # in place of a code: not in the log; a blank user


@dataclass(frozen=True, eq=False)
class PresentLists:
    """List n is for users[n] from times[n] on, and holds items[offsets[n]:offsets[n + 1]]."""

    users: Array  # ascending, and then by time
    times: Array
    offsets: Array
    items: Array  # best first; UNKNOWN items keep their places

    @classmethod
    def read(cls, source: Source, log: Log) -> Self:
        """Columns: item, and perhaps user, time, and rank or score. Else rows are in order."""
        users, times, items = _columns(read_table(source, _names("item", log)), log)
        for noun, codes in (("item", items), ("user", users)):
            if (codes == UNKNOWN).all():
                raise DataError(f"No {noun} of the lists is in the log. Are the ids the same?")
        users, times, items = (column[users != UNKNOWN] for column in (users, times, items))
        starts = np.flatnonzero(run_starts(users, times))
        return cls(users[starts], times[starts], np.append(starts, len(items)), items)

    def shown(self, replay: Replay, mask_seen: bool) -> tuple[Shown, Array]:
        """The list in use at each case, and which cases had one."""
        shown = Shown.empty(len(replay.cases), mask_seen)
        covered = np.zeros(len(replay.cases), bool)
        for row, (user, time) in enumerate(
            zip(replay.cases.histories.users, replay.times, strict=True)
        ):
            items = self._in_use(user, time)
            items = self._in_use(EVERYONE, time) if items is None else items
            if items is not None:
                keep = items == UNKNOWN
                keep[np.unique(items, return_index=True)[1]] = True  # an item counts once
                for lists, mask in shown.views:
                    own = items[keep & ~replay.had(row, items) if mask else keep][:DEPTH]
                    lists[row, : len(own)] = own
                covered[row] = True
        if not covered.any():
            raise DataError(
                "No replayed case has a list. Lists must be for the log's users, and in use "
                "before their events. A list without a user is for everyone."
            )
        return shown, covered

    def _in_use(self, user: int, time: int) -> Array | None:
        first, end = np.searchsorted(self.users, [user, user + 1])
        number = first + np.searchsorted(self.times[first:end], time, "right") - 1
        return (
            self.items[self.offsets[number] : self.offsets[number + 1]] if number >= first else None
        )


def _names(role: str, log: Log) -> list[str]:
    return [log.schema.columns.get(role, role), *USUAL[role]]


def _columns(table: pa.Table, log: Log) -> tuple[Array, Array, Array]:
    """Each row's user, time and item, in order of user, time and rank."""
    names = table.column_names
    user, item, time = (find(names, _names(role, log)) for role in ("user", "item", "time"))
    rank, score = find(names, ["rank", "position"]), find(names, ["score"])
    if item is None:
        raise DataError(f"The lists need a column 'item'. They have: {', '.join(names)}.")
    understood = {item, time, rank, score, *(find(names, USUAL[r]) for r in ("title", "category"))}
    if user is None and (others := [name for name in names if name not in understood]):
        raise DataError(
            f"The lists have no column 'user', so they would be one list for everyone. Rename "
            f"'{others[0]}' if it holds users, and otherwise remove it."
        )
    table = table.filter(pc.is_valid(table[item]))

    def values(column: str | None, parse: Callable[[str], float], blank: float | None) -> Array:
        if column is None:
            return np.full(len(table), blank or 0)
        coded = pc.dictionary_encode(table[column].combine_chunks().fill_null(""))
        try:
            parsed = [
                parse(text) if text or blank is None else blank
                for text in coded.dictionary.to_pylist()
            ]
        except ValueError as error:
            raise DataError(f"The lists' column '{column}' cannot be read: {error}.") from None
        return np.array(parsed)[coded.indices.to_numpy()]

    users = values(user, partial(_code, log.users), EVERYONE)
    times = values(time, partial(nanoseconds, order=log.schema.date_order), EARLIEST)
    ranks = values(rank or score, _number, None) * (1 if rank else -1)
    order = np.lexsort((ranks, times, users))
    tied = ~run_starts(users[order], times[order], ranks[order]) & (users[order] != UNKNOWN)
    if rank and tied.any():
        raise DataError(
            f"One of the lists has two items at rank {ranks[order][tied][0]:g}. A user can have "
            "several lists only if a column 'time' tells them apart."
        )
    items = values(item, partial(_code, log.items), None)
    return users[order], times[order], items[order]


def _code(known: Vocabulary, text: str) -> int:
    """A column with blanks may have been saved as floats, like 17850.0."""
    codes = (known.code(name) for name in (text, without_decimals(text)))
    return next((code for code in codes if code is not None), UNKNOWN)


def _number(text: str) -> float:
    return float(text.replace(",", "."))
