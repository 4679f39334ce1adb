"""The life of a signal, and its view of a batch of histories."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array, Events, Histories
from srplr.data.log import Log
from srplr.logic import Beta
from srplr.nn.loop import TrainingRecord
from srplr.progress import SILENT, Reporter
from srplr.settings import Settings
from srplr.signals.pool import Pool

if TYPE_CHECKING:
    from srplr.signals.network_kinds import SRPLRSignal


@dataclass(frozen=True)
class Training:
    """What a signal that learns by gradients is given beside the log."""

    stage: int = 0  # seeds the stage, and names its checkpoint
    device: str = "cpu"
    checkpoints: Path | None = None
    reporter: Reporter = SILENT
    validate: Callable[[Signal], float] | None = None  # the signal's accuracy alone


class Kindred(NamedTuple):
    """Items that are like those of each history, whose evidence the history may borrow."""

    items: Array  # [B, K], with NO_ITEM where there are fewer
    weights: Array  # [B, K]


class View:
    """What one signal makes of B histories. Any of them may be empty.

    Item codes run up to `histories.source.n_items`, which may be more than the signal has met.
    """

    # Scoring every item would be slow, so `shortlist` and `prior_at` stand in for `add_prior`.
    indexed = False

    def __init__(self, signal: Any, histories: Histories) -> None:
        self.signal, self.histories = signal, histories

    def kindred(self) -> Kindred | None:
        return None

    def borrow(self, kindred: Kindred) -> None:
        """Take note of what another view found."""

    def add_prior(self, prior: Array) -> None:
        """Add to [B, items]. The sum picks most candidates, and ranks them if no ranker does."""

    def shortlist(self, count: int, among: Array | None) -> Array:
        """[B, M]: items where `among` is true, with nearly all of the `count` best by prior."""
        raise NotImplementedError

    def prior_at(self, items: Array) -> Array:
        raise NotImplementedError

    def propose(self, pool: Pool) -> None:
        """Offer candidates that the prior might miss."""

    def describe(self, candidates: Array) -> Array:
        """[B, P, columns]. A candidate's values must not depend on the other candidates."""
        return np.zeros((*candidates.shape, 0), np.float32)

    def penalty(self, candidates: Array) -> Array | float:
        """[B, P], taken from the ranker's score."""
        return 0.0

    def baselines(self) -> dict[str, Array]:
        """Simple recommenders that this signal's counts make: scores [B or 1, items] by name."""
        return {}


class Signal:
    """Only `name`, `columns`, `count` and `view` are needed. It then counts again on each update.

    A signal that lists its arrays in `saved` is not counted again on loading.
    """

    name: ClassVar[str]
    columns: tuple[str, ...] = ()
    saved: ClassVar[tuple[str, ...]] = ()
    knows_new_items = False  # whether it can tell which item without events suits whom
    counts_shares = False  # whether it reaches the other processes' events through `log.peers`

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @classmethod
    def parts(cls, values: Mapping[str, Any]) -> tuple[type, ...]:
        """The dataclasses of its settings, which may depend on the `values` of some."""
        return ()

    @classmethod
    def applies(cls, log: Log, settings: Settings) -> bool:
        return True

    def count(self, log: Log) -> None:
        """Set all that is counted from the log's events."""

    def observe_all(self, log: Log) -> None:
        """`observe` for every event of a log, a block at a time."""
        for block in log.peers.blocks(log.events):
            self.observe(block, np.ones(len(block), bool))

    def fit(self, log: Log, training: Training) -> TrainingRecord | None:
        self.count(log)
        return None

    def observe(self, events: Events, is_new: Array) -> None:
        """Count new events. `events` holds the histories of at least their users."""

    @property
    def observes(self) -> bool:
        return type(self).observe is not Signal.observe

    def learn(self, log: Log, is_new: Array, training: Training) -> None:
        """The slow part of an update, after `observe` has had the new events."""
        if not self.observes:
            self.count(log)

    def refit(self, log: Log, is_new: Array, training: Training) -> None:
        """Take in the events that a fit held out."""
        self.count(log)

    def read_items(self, catalogue: Catalogue, changed: Array) -> None:
        """These items are new in the catalogue, or have other attributes."""

    def forget(self, log: Log, kept_users: Array) -> None:
        """`log` is what remains, with the users where `kept_users` was true."""
        self.count(log)

    def view(self, histories: Histories) -> View:
        raise NotImplementedError

    def likeness(self, item: int) -> Array | None:
        """Each item's likeness to this one, up to 1, if the signal has a notion of it."""
        return None

    def taste(self, histories: Histories) -> Beta | None:
        return None

    def as_vectors(self) -> SRPLRSignal | None:
        """Itself, if its scores are inner products of users' and items' vectors."""
        return None

    def state(self) -> dict[str, Array]:
        return {name: np.asarray(getattr(self, name)) for name in self.saved}

    def restore(self, state: Mapping[str, Array], log: Log) -> None:
        if not state:
            return self.count(log)
        for name in self.saved:
            setattr(self, name, state[name] if state[name].ndim else state[name].item())


def with_room(table: Array, n_items: int, blank: float = 0) -> Array:
    """The table with a place on its last axis for every item, and a blank one after them.

    Read it with clipped codes, and an item that it has not met reads as blank.
    """
    size = table.shape[-1]
    if size > n_items:
        return table
    added = max(n_items + 1, size + size // 8) - size  # items arrive one by one in a server
    return np.pad(table, [(0, 0)] * (table.ndim - 1) + [(0, added)], constant_values=blank)


def per_item(table: Array, n_items: int) -> Array:
    """A `with_room` table for exactly these items."""
    return with_room(table, n_items - 1, table.flat[-1])[..., :n_items]


def picked(values: Array, places: Array) -> Array:
    """[B, P]: each row's values at its own places."""
    return values[np.arange(len(places))[:, None], places]


def stacked(candidates: Array, *columns: Array | float) -> Array:
    """[B, P, columns] from values that broadcast to the candidates' shape."""
    block = np.empty((*candidates.shape, len(columns)), np.float32)
    for place, column in enumerate(columns):
        block[..., place] = column
    return block
