"""The networks that can be a signal: SR-PLR with any encoder, LINN, and NCR-I."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array
from srplr.data.log import Log
from srplr.nn.base import Network
from srplr.nn.encoders import encoder_named
from srplr.nn.logic_heads import HEADS
from srplr.nn.loop import TrainingRecord
from srplr.nn.neural_logic import LINN, NCR
from srplr.nn.srplr import SRPLR
from srplr.settings.parts import (
    NeuralLogicSettings,
    SRPLRSettings,
)
from srplr.signals.base import Training
from srplr.signals.item_bags import ItemBags
from srplr.signals.network import NetworkSignal
from srplr.signals.telling_columns import telling_columns


class SRPLRSignal(NetworkSignal):
    network: SRPLR
    counts_shares = True
    bags: ItemBags | None = None

    @classmethod
    def parts(cls, values: Mapping[str, Any]) -> tuple[type, ...]:
        chosen = asdict(SRPLRSettings()) | dict(values)
        head = HEADS[chosen["logic"]].parts if chosen["logic"] in HEADS else ()
        return *super().parts(values), SRPLRSettings, *encoder_named(chosen["encoder"]).parts, *head

    def build(self, n_items: int, n_users: int) -> Network:
        tower = self.bags.tower(self.settings.dim) if self.bags else None
        return SRPLR(self.settings, n_items, n_users, tower)

    def fit(self, log: Log, training: Training) -> TrainingRecord:
        # Unlike the ranker, a network learns noise from a useless column.
        columns = telling_columns(log) if self.settings.network_content != "none" else []
        self.bags = ItemBags.of(log.catalogue, columns) if columns else None
        return super().fit(log, training)

    def read_items(self, catalogue: Catalogue, changed: Array) -> None:
        if self.bags and len(changed) and self.bags.read(catalogue, changed):
            self._resize(len(catalogue))

    @cached_property
    def known(self) -> Array:
        described = self.bags.described if self.bags else False
        return np.append(self.trained | described, False)

    def as_vectors(self) -> SRPLRSignal:
        return self

    def state(self) -> dict[str, Array]:
        return super().state() | (self.bags.state() if self.bags else {})

    def restore(self, state: Mapping[str, Array], log: Log) -> None:
        self.bags = ItemBags.restore(state)
        super().restore(state, log)

    def _resize(self, n_items: int) -> None:
        super()._resize(n_items)
        if self.bags:
            self.bags.resize(self.network.n_items)
            tower: Any = self.network.content
            tower.bags, tower.vectors = self.bags.table, self.bags.vectors
        self.network.eval()


class NeuralLogicSignal(NetworkSignal):
    kind: ClassVar[type[LINN | NCR]]
    ranks_on_gpu = True  # each item costs an MLP

    @classmethod
    def parts(cls, values: Mapping[str, Any]) -> tuple[type, ...]:
        return *super().parts(values), NeuralLogicSettings

    def build(self, n_items: int, n_users: int) -> Network:
        return self.kind(self.settings, n_items, n_users)


class LINNSignal(NeuralLogicSignal):
    kind, counts_shares = LINN, True


class NCRSignal(NeuralLogicSignal):
    kind, counts_shares = NCR, True
