"""A trained network as a signal."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from srplr.data.events import Array, Events, Histories, tally
from srplr.data.log import Log, tied_share
from srplr.data.peers import Peers
from srplr.errors import RequestError, TrainingError
from srplr.logic import Beta
from srplr.nn import cluster
from srplr.nn.base import Network
from srplr.nn.batches import Examples
from srplr.nn.encoders.layers import UserTable
from srplr.nn.loop import TrainingRecord, train
from srplr.nn.optimiser import Optimiser
from srplr.settings.parts import (
    NetworkSettings,
    TrainingSettings,
)
from srplr.signals.base import Signal, Training, View
from srplr.signals.network_views import SEEN_COST, ExactView, IndexedView

UPDATE_EPOCHS, REHEARSAL = 2, 1.0  # old events trained on again, for each new one
FEWEST_STEPS = 4  # in an epoch of an update: a few events are learned among more old ones
REFIT_EVENTS = 3_000_000  # a larger log trains on with its held-out users and a sample of the rest
FEWEST_RESUMED_STEPS = 50  # fewer take less time than to write a checkpoint
SAMPLED_ITEMS = 1024


class NetworkSignal(Signal):
    """An item that training has not met has a row of zeros, and is no one's negative."""

    name = "network"
    columns = ("log_chance", "best", "untrained", "lift", "like_last", "like_earlier", "like_most")
    network: Network
    ranks_on_gpu = False  # where it has trained on one

    @classmethod
    def parts(cls, values: Mapping[str, Any]) -> tuple[type, ...]:
        return TrainingSettings, NetworkSettings

    def build(self, n_items: int, n_users: int) -> Network:
        raise NotImplementedError

    def fit(self, log: Log, training: Training) -> TrainingRecord:
        events, settings = self._without_removed(log.events), self.settings
        with cluster.seeded(settings.seed):
            self.network = self.build(events.n_items, events.n_users)
        # The paper's models keep every item in their softmax, as its protocol has it.
        self.trained = _has_events(events, log.peers) | (settings.get("replay") is None)
        self.network.table.weight.data[torch.from_numpy(~self.trained)] = 0
        validate = partial(training.validate, self) if training.validate else None
        examples = self._examples(events, replace(log, events=events))
        record = self._train(examples, settings.epochs, training, validate)
        self.best_epoch = record.best_epoch
        return record

    def refit(self, log: Log, is_new: Array, training: Training) -> None:
        events, epochs = log.events, math.ceil(self.best_epoch / 2)
        training.reporter.say(f"Learning from the held-out events too, up to epoch {epochs}.")
        rng = np.random.default_rng(self.settings.seed)
        users = rng.random(events.n_users) * log.peers.sum(len(events)) < REFIT_EVENTS
        users[events.users_at(np.flatnonzero(is_new))] = True
        self._meet(events, log.peers)
        examples = self._examples(events.of_users(users)[0], log)
        if fault := self._train(examples, epochs, training).fault:
            raise TrainingError(fault)

    def learn(self, log: Log, is_new: Array, training: Training) -> None:
        events, peers, settings = log.events, log.peers, self.settings
        rng = np.random.default_rng([settings.seed, training.stage])
        new = np.flatnonzero(is_new)
        count = peers.sum(len(new))
        wanted = max(REHEARSAL * count, FEWEST_STEPS * settings.batch_size - count)
        rehearsed = rng.random(events.n_users) * peers.sum(len(events)) < wanted
        users = rehearsed.copy()
        users[events.users_at(new)] = True
        part, index = events.of_users(users)
        self._meet(part, peers)
        examples = self._examples(part, log, is_new[index] | rehearsed[part.owners])
        epochs = min(UPDATE_EPOCHS, settings.epochs)
        steps = epochs * -(-peers.sum(len(examples)) // settings.batch_size)
        if steps < FEWEST_RESUMED_STEPS:
            training = replace(training, checkpoints=None)
        if steps and (fault := self._train(examples, epochs, training, gentle_steps=steps).fault):
            raise TrainingError(fault)

    def forget(self, log: Log, kept_users: Array) -> None:
        for table in self._user_tables:
            table.select(torch.from_numpy(kept_users))

    @cached_property
    def known(self) -> Array:
        """[items + 1]: whether the network knows anything of each item, and of any later one."""
        return np.append(self.trained, False)

    @cached_property
    def blank(self) -> Array:
        return np.flatnonzero(~self.known[:-1])

    @cached_property
    def sample(self) -> tuple[Array, Array]:
        """Some known items, and how many items each stands for. Popular ones are drawn more."""
        items, exposure = np.flatnonzero(self.known), getattr(self.network, "exposure", None)
        weights = np.ones(len(items)) if exposure is None else np.exp(exposure.numpy()[items])
        totals = np.cumsum(weights, dtype=float)
        drawn = totals.searchsorted((np.arange(SAMPLED_ITEMS) + 0.5) * totals[-1] / SAMPLED_ITEMS)
        return items[drawn], (totals[-1] / SAMPLED_ITEMS / weights[drawn]).astype(np.float32)

    def view(self, histories: Histories) -> View:
        index = self.network.index
        return IndexedView(self, histories, index) if index else ExactView(self, histories)

    def logits(self, readable: Histories) -> Tensor:
        """[B, items] for non-empty `readable` histories; minus infinity for an unknown item."""
        logits = self.network.score(readable)
        if self.settings.get("unseen_negatives"):  # so it has not learned to lower them
            rows, events = readable.events()
            logits[rows, readable.source.items[events]] -= SEEN_COST
        if len(self.blank):
            logits[:, self.blank] = -torch.inf
        return logits

    def likeness(self, item: int) -> Array | None:
        if not self.known.take(item, mode="clip"):
            return None
        return self.network.cosines(np.array([[item]]), np.arange(self.network.n_items)[None])[0, 0]

    @torch.inference_mode()
    def taste(self, histories: Histories) -> Beta | None:
        histories = self.readable(histories)
        if not histories.lengths.all():
            raise RequestError("history", "A taste needs an item that the network has learned.")
        return self.network.taste(histories)

    def readable(self, histories: Histories) -> Histories:
        """Without the items that the network knows nothing of."""
        if histories.source.n_items <= self.network.n_items and not len(self.blank):
            return histories
        histories = histories.newest(4 * self.settings.max_history).copied()
        return histories.select(self.known.take(histories.source.items, mode="clip"))

    def state(self) -> dict[str, Array]:
        weights = {f"weights.{k}": v.cpu().numpy() for k, v in self.network.state_dict().items()}
        index = self.network.index.state if self.network.index else {}
        return weights | {"trained": self.trained} | {f"index.{k}": v for k, v in index.items()}

    def restore(self, state: Mapping[str, Array], log: Log) -> None:
        weights = {
            name.removeprefix("weights."): torch.from_numpy(array)
            for name, array in state.items()
            if name.startswith("weights.")
        }
        self.trained = state["trained"]
        n_users = [len(v) - 1 for k, v in weights.items() if k.endswith("users.weight")] or [0]
        with cluster.seeded(0):
            self.network = self.build(1, n_users[0])  # drawing every item's row would be slow
        self.network.resize(len(self.trained))
        self.network.load_state_dict(weights, assign=True)
        self.network.eval()
        saved = {k.removeprefix("index."): v for k, v in state.items() if k.startswith("index.")}
        vars(self.network)["saved_index"] = saved

    @property
    def _user_tables(self) -> list[UserTable]:
        return [module for module in self.network.modules() if isinstance(module, UserTable)]

    def _without_removed(self, events: Events) -> Events:
        settings = self.settings
        if settings.mask_mode != "remove":
            return events
        rng = np.random.default_rng(settings.seed)
        return events.select(rng.random(len(events)) >= settings.mask_rate)

    def _examples(self, part: Events, log: Log, chosen: Array | None = None) -> Examples:
        sample = next(log.events.blocks())[1]
        shares, sizes = zip(*log.peers.gather((tied_share(sample), len(sample))), strict=True)
        tied = np.dot(shares, sizes) / max(sum(sizes), 1)
        if self.settings.get("replay") and tied > 0.5:  # as the ranker's cases are
            part = replace(part, baskets=True)
        return Examples(part, chosen, np.flatnonzero(self.trained), log.events, log.peers)

    def _resize(self, n_items: int) -> None:
        self.network.resize(n_items)
        self.trained = np.pad(self.trained, (0, self.network.n_items - len(self.trained)))
        self._drop_caches()

    def _drop_caches(self) -> None:
        for name in ("known", "blank", "sample"):
            self.__dict__.pop(name, None)

    def _meet(self, events: Events, peers: Peers) -> None:
        """Make room, and start each new item at half the mean of the items beside its events."""
        self._resize(events.n_items)
        for users in self._user_tables:
            users.resize(events.n_users)
        table, new = self.network.table.weight.data, _has_events(events, peers) & ~self.trained
        places = np.flatnonzero(new[events.items])
        beside = np.concatenate([places - 1, places + 1]).clip(0, len(events) - 1)
        places = np.tile(places, 2)
        usable = (events.owners[beside] == events.owners[places]) & ~new[events.items[beside]]
        items, neighbours = (peers.concatenated(events.items[p[usable]]) for p in (places, beside))
        shares = 0.5 / np.bincount(items)[items, None].astype(np.float32)
        noise = np.random.default_rng(0).normal(0, 0.01, (new.sum(), table.shape[1]))
        table[torch.from_numpy(new)] = torch.from_numpy(noise).to(table)
        rows = table[neighbours] * torch.from_numpy(shares).to(table)
        table.index_add_(0, torch.from_numpy(items).to(table.device), rows)
        self.trained = self.trained | new

    def _train(
        self,
        examples: Examples,
        epochs: int,
        training: Training,
        validate: Callable[[], float] | None = None,
        gentle_steps: int = 0,
    ) -> TrainingRecord:
        device = cluster.pick_device(training.device)
        network = self.network.to(device)
        self._drop_caches()
        try:
            return train(
                network,
                examples,
                epochs,
                validate,
                optimiser=Optimiser(network, gentle_steps),
                stage=training.stage,
                checkpoints=training.checkpoints,
                reporter=training.reporter,
            )
        finally:
            network.to(device if self.ranks_on_gpu else cluster.CPU).eval()


def _has_events(events: Events, peers: Peers) -> Array:
    return peers.total(tally(events.items, events.n_items)) > 0
