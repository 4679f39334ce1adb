"""A signal's accuracy alone, by which its training stops."""

import numpy as np
import torch

from srplr.data.events import Array, Histories
from srplr.data.log import Log
from srplr.data.splits import Cases
from srplr.pipeline.metrics import DEPTH, judge
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.threads import for_each
from srplr.pipeline.top import Lists, tiles, top_lists
from srplr.signals import Signal
from srplr.signals.base import picked
from srplr.signals.network import NetworkSignal
from srplr.signals.pool import NO_ITEM, greatest

GPU_TILE_CELLS, GPU_TILE_ROWS = 200_000_000, 8192


def mean_metric(signal: Signal, past: Log, cases: Cases, mask_seen: bool, metric: str) -> float:
    """With the cases shared out among the processes."""
    peers, pipeline = past.peers, Pipeline([signal], None, past)
    mine, total = cases[peers.rank :: peers.count], 0.0
    if mine:
        if isinstance(signal, NetworkSignal) and not signal.network.index:
            available = pipeline.available(signal.network.n_items)
            lists = network_lists(signal, mine.histories, DEPTH + 1, available, mask_seen)
        else:
            [lists] = top_lists(pipeline, mine.histories, DEPTH + 1, [mask_seen])
        total = judge(lists, mine, pipeline.n_items).metric(metric).sum()
    return sum(peers.gather(float(total))) / len(cases)


def network_lists(
    signal: NetworkSignal, histories: Histories, k: int, available: Array, mask_seen: bool
) -> Lists:
    """The top k by logit. Unlike a pipeline, this takes only those k off a GPU."""
    device, n_items = signal.network.device, signal.network.n_items
    readable, lists = signal.readable(histories), Lists.empty(len(histories), min(k, n_items))
    closed, k = torch.from_numpy(np.flatnonzero(~available)).to(device), min(k, n_items)

    @torch.inference_mode()
    def rank(rows: Array) -> None:
        own = readable[rows]
        logits = signal.logits(own).index_fill_(1, closed, -torch.inf)
        owners, events = own.events()
        barred = mask_seen | ~own.source.liked[events]
        logits[owners[barred], own.source.items[events[barred]]] = -torch.inf
        if logits.is_cpu:
            items = greatest(logits.numpy(), k)
            scores = np.where(items == NO_ITEM, -np.inf, picked(logits.numpy(), items))
        else:
            scores, items = (part.cpu().numpy() for part in logits.topk(k))
        lists[rows] = Lists(np.where(scores > -np.inf, items, NO_ITEM), scores, scores)

    filled = np.flatnonzero(readable.lengths)
    if device.type == "cpu":
        for_each(rank, [filled[part] for part in tiles(len(filled), n_items)])
    else:
        size = min(max(GPU_TILE_CELLS // n_items, 1), GPU_TILE_ROWS)
        for start in range(0, len(filled), size):
            rank(filled[start : start + size])
    return lists
