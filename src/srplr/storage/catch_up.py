"""Keeping a model in step with its folder's journal.

A model records how far it has read each journal, and that record is saved with it. So an entry
is counted once, whenever a process is killed and whether or not events have times.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

from srplr.errors import DataError, RequestError
from srplr.storage.journal import Entry, Journal, Kind

CHUNK = 20_000
logger = logging.getLogger("srplr")


class Follower(Protocol):
    """What is needed of `Recommender`."""

    @property
    def defaults(self) -> dict[str, Any]: ...
    def observe(self, events: Any) -> Any: ...
    def update(self, *, items: Any, encode_text: bool, items_id_column: str) -> Any: ...
    def forget(self, *users: str, at: int | None = None) -> Any: ...


def position_of(model: Follower, journal: Journal) -> int:
    return model.defaults.get("journals", {}).get(journal.name, 0)


def catch_up(model: Follower, folder: Path) -> None:
    """Take in what servers on the folder were told since the model last looked."""
    if journal := Journal.open(folder):
        with closing(journal):
            _read_to_end(model, journal)


@contextmanager
def saving(model: Follower, folder: Path, forgotten: Iterable[str], trim: bool) -> Iterator[None]:
    """Around a save, with the folder held. Servers drop the `forgotten` before it begins.

    Only a fit or an update trims, so that a later fit still finds what neither has learned from.
    """
    journal = Journal.open(folder)
    if journal is None:
        yield
        return
    with closing(journal):
        journal.append(Entry(Kind.DELETION, user) for user in forgotten)
        _read_to_end(model, journal)
        position = position_of(model, journal)
        yield
        journal.settle(position)
        if trim:
            journal.trim(position)


def runs(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Entries that one call can apply together."""
    for _, run in groupby(entries, lambda e: (e.kind, e.kind == Kind.ITEM and [*e.body])):
        yield list(run)


def item_rows(run: Iterable[Entry]) -> list[dict[str, Any]]:
    """The last row of each item."""
    return list({entry.body["item"]: entry.body for entry in run}.values())


def apply(
    model: Follower,
    journal: Journal,
    run: Sequence[Entry],
    delete: Callable[[Entry], object] | None = None,
) -> None:
    """Apply one of `runs`. A server passes `delete`, as `forget` takes too long for it."""
    kind = run[0].kind
    try:
        if kind == Kind.EVENT:
            # Like events at one time are one, whether or not they are read together.
            distinct = {(e.user, *e.body.values(), _untimed(e)): e for e in run}
            model.observe([{"user": entry.user, **entry.body} for entry in distinct.values()])
        elif kind == Kind.ITEM:
            model.update(items=item_rows(run), encode_text=False, items_id_column="item")
        elif delete and kind in (Kind.DELETION, Kind.SETTLED):
            for entry in run:
                delete(entry)
        elif kind == Kind.DELETION:
            model.forget(*(entry.user for entry in run), at=max(e.position for e in run) * 1000)
    except (DataError, RequestError) as error:  # one entry must not hold up all later ones
        if len(run) == 1:
            logger.warning("Skipped entry %d of %s. %s", run[0].position, journal.path, error)
        else:
            for half in run[: len(run) // 2], run[len(run) // 2 :]:
                apply(model, journal, half, delete)
    position = max(position_of(model, journal), *(entry.position for entry in run))
    model.defaults["journals"] = model.defaults.get("journals", {}) | {journal.name: position}


def _untimed(event: Entry) -> int | None:
    return event.position if event.body.get("time") is None else None


def _read_to_end(model: Follower, journal: Journal) -> None:
    end = journal.last_position()  # fixed, since servers may write faster than this reads
    while (position := position_of(model, journal)) < end:
        entries = journal.read(position, CHUNK)
        if not entries:
            return
        for run in runs(_deletions_together(entries)):
            apply(model, journal, run)


def _deletions_together(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each `forget` counts the whole log again, so deletions wait until a user comes back."""
    waiting: dict[str, Entry] = {}
    for entry in entries:
        if entry.kind == Kind.DELETION:
            waiting[entry.user] = entry
            continue
        if entry.user in waiting:
            yield from waiting.values()
            waiting = {}
        yield entry
    yield from waiting.values()
