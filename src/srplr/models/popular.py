"""The same list for everyone: items by their number of liked events."""

import torch
from torch import Tensor

from srplr.data.events import Array, Histories
from srplr.nn.base import Model, Scores


class Popular(Model):
    log_counts: Tensor

    def __init__(self, counts: Array) -> None:
        super().__init__()
        self.n_items = len(counts)
        self.register_buffer("log_counts", torch.tensor(counts + 0.1).log().float())

    def score(self, histories: Histories) -> Scores:
        """Unlike other models, this one also takes empty histories."""
        return Scores(self.log_counts.repeat(len(histories), 1))
