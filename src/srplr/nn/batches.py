"""One epoch of training: every target once, in packed windows of its user's history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from srplr.data.events import Array, Events, Histories, offsets_of, run_starts, spans
from srplr.data.peers import ALONE, Peers
from srplr.nn.exposure import Exposure
from srplr.nn.packing import Packed, pack
from srplr.settings import Settings

BASKET_TARGETS = 50  # a wholesaler's thousand-line invoice must not fill a batch
MOST_TARGETS = 30_000_000  # in an epoch; of a larger log, each epoch draws other users
LOOK_AHEAD = 3  # further events
REJECTION_ROUNDS = 20


def targets_of(events: Events) -> Array:
    """Mark the liked events with an earlier step."""
    usable = events.liked.copy()
    for span, block in events.blocks():
        step_starts = block.step_offsets[block.steps]
        usable[span] &= step_starts > block.offsets[block.owners]
        if block.baskets:
            sizes = np.diff(block.step_offsets)[block.steps]
            usable[span] &= (np.arange(len(sizes)) - step_starts) % -(-sizes // BASKET_TARGETS) == 0
    return usable


class Examples:
    """The events to predict: those of `targets_of`, among `chosen` if it is given.

    `rivals` are the sorted items that may be negatives; by default, all. `whole` is the log that
    `source` is a part of. Each of the `peers` has the examples of its own users.
    """

    def __init__(
        self,
        source: Events,
        chosen: Array | None = None,
        rivals: Array | None = None,
        whole: Events | None = None,
        peers: Peers = ALONE,
    ) -> None:
        self.peers = peers
        self.source, self._whole = source, source if whole is None else whole
        self.rivals = np.arange(source.n_items) if rivals is None else rivals
        usable = targets_of(source)
        self.events = np.flatnonzero(usable if chosen is None else usable & chosen)

    def __len__(self) -> int:
        return len(self.events)

    @cached_property
    def exposure(self) -> Exposure:
        return Exposure(self._whole, self.peers)

    def made_up(self) -> Examples:
        """One example, with which a process that has none keeps in step with the others."""
        source = Events.from_lists([[self.rivals[0]] * 2], self.source.n_items)
        made_up = Examples(source, rivals=self.rivals, peers=self.peers)
        if "exposure" in vars(self):  # counting it takes all processes
            made_up.exposure = self.exposure
        return made_up

    @cached_property
    def _touched(self) -> Array:
        source = self.source
        return np.sort(source.owners.astype(np.int64) * source.n_items + source.items)

    @cached_property
    def _by_target(self) -> tuple[Array, Array]:
        targets = self.source.items[self.events]
        counts = np.bincount(targets, minlength=self.source.n_items)
        return offsets_of(counts), self.events[np.argsort(targets, kind="stable")]

    def untouched(self, users: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Items [users, count] outside each user's own, and where one was found."""
        n_items = self.source.n_items
        bases = np.repeat(users * n_items, count)
        items, pending = np.zeros(len(bases), np.int64), np.arange(len(bases))
        for _ in range(REJECTION_ROUNDS):
            items[pending] = self.rivals[rng.integers(len(self.rivals), size=len(pending))]
            keys = bases[pending] + items[pending]
            places = np.searchsorted(self._touched, keys).clip(max=len(self._touched) - 1)
            pending = pending[self._touched[places] == keys]
            if not len(pending):
                break
        found = np.ones(len(bases), bool)
        found[pending] = False
        return items.reshape(len(users), count), found.reshape(len(users), count)

    def partners(self, events: Array, rng: np.random.Generator) -> Array:
        """For each event, another example with the same target, or itself if there is none."""
        offsets, grouped = self._by_target
        items = self.source.items[events]
        first, last = offsets[items], offsets[items + 1] - 1
        drawn = grouped[first + rng.integers(np.maximum(last - first, 1))]
        return np.where(drawn == events, grouped[last], drawn)


@dataclass(frozen=True, eq=False)
class Batch:
    """This process's share of one step: T targets and the windows that they are predicted from."""

    examples: Examples
    events: Array  # [T]
    targets: Tensor  # [T] item codes
    histories: Histories  # [T]
    windows: Histories
    window_of: Array  # [T]
    negatives: Array  # sorted, and the same in every process; empty for a full softmax
    share: float  # of the step's targets; 0 for a stand-in that only keeps processes in step
    rng: np.random.Generator

    @cached_property
    def packed(self) -> tuple[Packed, Tensor]:
        """The windows, and the flat cell [T] that predicts each target."""
        packed, first_cells = pack(self.windows, self.targets.device, rounded=True)
        return packed, self.tensor(first_cells[self.window_of] + self.histories.lengths - 1)

    def untouched(self, count: int) -> tuple[Tensor, Tensor]:
        items, found = self.examples.untouched(self.histories.users, count, self.rng)
        return self.tensor(items), self.tensor(found)

    def seen(self) -> Tensor:
        """[T, m]: the liked items of each target's history, padded with −1."""
        source = self.histories.source
        events, real = self.histories.by_age(self.histories.lengths.max())
        return self.tensor(np.where(real & source.liked[events], source.items[events], -1))

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.targets.device, non_blocking=True)


class Epoch:
    """Shuffled batches. Each process gives every step its part, from its own users."""

    def __init__(self, examples: Examples, settings: Settings, seed: list[int]) -> None:
        self._settings, self._seed, self.peers = settings, seed, examples.peers
        rng = np.random.default_rng(seed)
        source, events = examples.source, examples.events
        if (targets := self.peers.sum(len(events))) > MOST_TARGETS:
            drawn = rng.random(source.n_users) * targets < MOST_TARGETS
            events = events[drawn[source.owners[events]]]
        histories = source.before(events)
        if settings.mask_rate and settings.mask_mode == "history":
            events, histories = _hide_events(events, histories, settings.mask_rate, rng)
        own, targets = len(events), self.peers.sum(len(events))
        if targets and not own:
            examples = examples.made_up()
            events, histories = examples.events, examples.source.before(examples.events)

        # Windows of a long history overlap by half, so each target has at least that much context.
        stride = max(settings.max_history // 2, 1) if settings.shared_windows else 1
        overflow = np.maximum(histories.lengths - settings.max_history, 0)
        self._histories = replace(
            histories, starts=histories.starts - (-overflow // stride) * stride
        )
        self._examples, self._events = examples, events
        opens_window = run_starts(self._histories.starts) | (not settings.shared_windows)
        self._bounds = np.append(np.flatnonzero(opens_window), len(events))

        self._order = rng.permutation(len(self._bounds) - 1)
        sizes = np.diff(self._bounds)[self._order][:own]  # of the windows, in targets
        steps = offsets_of(sizes)[:-1] * targets // (max(own, 1) * settings.batch_size)
        count = targets // settings.batch_size + 1
        self._firsts = steps.searchsorted(np.arange(count + 1))  # each step's first window
        self._sizes = self.peers.total(np.diff(offsets_of(sizes)[self._firsts]))

    def __len__(self) -> int:
        return int(np.count_nonzero(self._sizes))

    def batches(self, device: torch.device) -> Iterator[Batch]:
        source, bounds, settings = self._examples.source, self._bounds, self._settings
        shared = np.random.default_rng([*self._seed, 1])
        own = np.random.default_rng([*self._seed, 2 + self.peers.rank])
        rivals = self._examples.rivals
        sampled = min(settings.negatives or len(rivals), len(rivals)) % source.n_items
        for step in np.flatnonzero(self._sizes):
            first, end = self._firsts[step : step + 2]
            mine = self._order[first:end] if end > first else self._order[:1]
            window_of, rows = spans(bounds[mine], bounds[mine + 1])
            events = self._events[rows]
            targets = source.items[_look_ahead(source, events, settings.look_ahead, own)]
            yield Batch(
                examples=self._examples,
                events=events,
                targets=torch.from_numpy(targets).to(device, torch.int64, non_blocking=True),
                histories=self._histories[rows],
                windows=self._histories[bounds[mine + 1] - 1],
                window_of=window_of,
                negatives=rivals[np.sort(shared.choice(len(rivals), sampled, replace=False))],
                share=float((end > first) * len(rows) / self._sizes[step]),
                rng=own,
            )


def _hide_events(
    events: Array, histories: Histories, rate: float, rng: np.random.Generator
) -> tuple[Array, Histories]:
    """Remove events from the histories. A target stays unless its whole history is gone."""
    thinned = histories.select(rng.random(len(histories.source.items)) >= rate)
    usable = thinned.lengths > 0
    return events[usable], thinned[usable]


def _look_ahead(source: Events, events: Array, chance: float, rng: np.random.Generator) -> Array:
    """Swap some targets for one of the same user's next few liked events."""
    if not chance:
        return events
    jumps = rng.integers(1, LOOK_AHEAD + 1, len(events)) * (rng.random(len(events)) < chance)
    later = np.minimum(events + jumps, len(source.items) - 1)
    usable = (source.owners[later] == source.owners[events]) & source.liked[later]
    return np.where(usable, later, events)
