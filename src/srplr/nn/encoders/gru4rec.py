"""GRU4Rec (Tan et al., DLRS 2016): a GRU without biases, whose state restarts at each history."""

import torch
from torch import Tensor, nn

from srplr.nn.encoders.base import Encoder, register_encoder
from srplr.nn.encoders.layers import Dropout
from srplr.nn.packing import Packed
from srplr.settings import Settings


@register_encoder("gru4rec")
class GRU4Rec(Encoder):
    parts = ()

    def __init__(self, settings: Settings, n_users: int) -> None:
        super().__init__(settings, n_users)
        self.drop = Dropout(settings.dropout)
        self.cell = nn.GRUCell(settings.dim, 2 * settings.dim, bias=False)
        self.output = nn.Linear(2 * settings.dim, settings.dim)
        nn.init.xavier_uniform_(self.cell.weight_ih)
        nn.init.xavier_uniform_(self.cell.weight_hh)

    def initialise_items(self, table: Tensor) -> None:
        nn.init.xavier_normal_(table)

    def forward(self, x: Tensor, packed: Packed) -> Tensor:
        continues = (packed.positions > 0).to(x.dtype)[..., None]
        state, states = x.new_zeros(x.shape[0], self.cell.hidden_size), []
        for column, carry in zip(self.drop(x).unbind(1), continues.unbind(1), strict=True):
            state = self.cell(column, state * carry)
            states.append(state)
        return self.output(torch.stack(states, dim=1))
