"""Many histories in each row of a batch, so that almost no work is spent on padding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from srplr.data.events import SECOND, Array, Histories
from srplr.jit import kernel

GAP_BUCKETS = 22  # 0 is unknown, 1 is no gap, and each further one is 2.8 times as long


@dataclass(frozen=True, eq=False)
class Packed:
    """R rows of W cells. A padding cell is a history of its own that nothing reads."""

    items: Tensor  # int64 [R, W]
    positions: Tensor  # int64 [R, W]: 0 at each history's oldest event
    disliked: Tensor  # float [R, W]: 1 for a dislike, else 0
    users: Tensor  # int64 [R, W]: the user's code plus 1, or 0 for anyone else
    types: Tensor | None = None  # int64 [R, W]
    gaps: Tensor | None = None  # int64 [R, W]: the bucket of the time until the next event
    all_liked: bool = False  # known without reading `disliked`

    @cached_property
    def ages(self) -> Tensor:
        """[W, W]: how many cells j lies before i."""
        cells = torch.arange(self.items.shape[1], device=self.items.device)
        return cells[:, None] - cells

    @cached_property
    def mask(self) -> Tensor:
        """[R, W, W]: true where cell j is in cell i's history, at or before it."""
        return (self.ages >= 0) & (self.ages <= self.positions[:, :, None])


def pack(histories: Histories, device: torch.device, rounded: bool = False) -> tuple[Packed, Array]:
    """Lay out non-empty histories. Also returns the flat cell at which each begins.

    With `rounded`, rows of padding are added, so that few different shapes occur.
    """
    source = histories.source
    columns = source.items, source.liked, source.types, source.times
    rows = histories.starts, histories.ends, histories.users.astype(np.int64), histories.at
    cells, first_cells = _lay_out(*columns, *rows, rounded)
    tensor = torch.from_numpy(cells).to(device, non_blocking=True)
    items, positions, disliked, users, types, gaps = tensor.unbind()
    packed = Packed(items, positions, disliked.float(), users, types, gaps, not cells[2].any())
    return packed, first_cells


@kernel
def _lay_out(
    items: Array,
    liked: Array,
    types: Array,
    times: Array,
    starts: Array,
    ends: Array,
    users: Array,
    at: Array,
    rounded: bool,
) -> tuple[Array, Array]:
    """Fill each row with the longest histories that still fit."""
    count, width = len(starts), 1
    for history in range(count):
        width = max(width, ends[history] - starts[history])
    waiting = np.full(width + 1, -1)  # by length: the head of a linked list
    following = np.full(count, -1)
    for history in range(count):
        length = ends[history] - starts[history]
        following[history], waiting[length] = waiting[length], history

    first_cells = np.zeros(count, np.int64)
    rows = 0
    while True:
        used, length = 0, width
        while length > 0:
            history = waiting[length]
            if history < 0:
                length -= 1
                continue
            waiting[length], first_cells[history] = following[history], rows * width + used
            used += length
            length = min(length, width - used)
        if used == 0:
            break
        rows += 1
    if rounded:
        rows += -rows % 2 ** max(int(np.log2(max(rows, 1))) - 3, 0)

    cells = np.zeros((6, rows * width), np.int64)
    for history in range(count):
        for position in range(ends[history] - starts[history]):
            cell, event = first_cells[history] + position, starts[history] + position
            cells[0, cell], cells[1, cell] = items[event], position
            cells[2, cell], cells[3, cell] = not liked[event], users[history] + 1
            until = times[event + 1] if event + 1 < ends[history] else at[history]
            seconds = max(until - times[event], 0) / SECOND
            bucket = 1 + int(np.ceil(np.log2(1 + seconds) / 1.5 - 0.01))
            cells[4, cell], cells[5, cell] = types[event], min(bucket, GAP_BUCKETS - 1)
    return cells.reshape(6, rows, width), first_cells
