"""A log dealt out among the processes of a fit, and put together again after it."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from srplr.data.events import Events
from srplr.data.log import Log
from srplr.data.peers import ALONE, Peers
from srplr.data.vocabulary import Vocabulary


def dealt[T](peers: Peers, prepare: Callable[[], tuple[Log, T]]) -> tuple[Log, T]:
    """Only the first process calls `prepare`. Each gets its share of the log, and the plan."""
    if peers.count == 1:
        return prepare()
    whole: list[Events] = []

    def without_events() -> tuple[Log, T]:
        log, plan = prepare()
        whole.append(log.events)
        users = Vocabulary.stored(pa.chunked_array(log.users.as_array()), log.users.from_floats)
        return replace(log, events=Events.from_lists([], 0), users=users), plan

    log, plan = peers.by_first(without_events)
    return replace(log, events=peers.dealt(whole.pop() if whole else None), peers=peers), plan


def reunited(log: Log, everywhere: bool) -> Log:
    """The whole log in the first process, or `everywhere`. Any other is left with its share."""
    peers = log.peers
    if peers.count == 1:
        return log
    wanted = everywhere or peers.rank == 0
    return replace(log, events=peers.whole(log.events, wanted), peers=ALONE if wanted else peers)
