"""A log dealt out among the processes of a fit, and put together again after it."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from srplr.data.events import Array
from srplr.data.log import Log
from srplr.data.peers import ALONE, Peers
from srplr.data.vocabulary import Vocabulary
from srplr.errors import SrplrError

T = TypeVar("T")


def dealt(peers: Peers, prepare: Callable[[], tuple[Log, T]]) -> tuple[Log, T]:
    """Only the first process calls `prepare`. Each gets its share of the log, and the plan."""
    if peers.count == 1:
        return prepare()
    events, outcome = None, None
    if peers.rank == 0:
        try:
            log, plan = prepare()
            users = Vocabulary.stored(pa.chunked_array(log.users.as_array()), log.users.from_floats)
            events, outcome = log.events, (replace(log, events=None, users=users), plan)  # type: ignore[arg-type]
        except SrplrError as error:
            peers.sent(str(error))
            raise
    sent: Any = peers.sent(outcome)
    if isinstance(sent, str):
        raise SrplrError(sent)
    return replace(sent[0], events=peers.dealt(events), peers=peers), sent[1]


def reunited(log: Log) -> Log:
    """The first process, which saves the model, gets the events in memory; the others on disk."""
    peers = log.peers
    if peers.count == 1:
        return log
    events = peers.whole(log.events, _on_disk if peers.rank else np.empty)
    return replace(log, events=events, peers=ALONE)


def _on_disk(size: int, kind: Any) -> Array:
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, kind, "w+", shape=size))
