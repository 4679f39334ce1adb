"""Eq. 11, the softmax cross-entropy, over the whole catalogue or a sample of it."""

import math
from typing import Any

import torch
from torch import Tensor, nn

CPU_TILE_CELLS, GPU_TILE_CELLS = 1_600_000, 250_000_000
TILE_ROWS = 128  # a tile has a multiple of these, which the kernels take without a remainder
CPU_BLOCK_ITEMS = 1024
LN2 = math.log(2)
SAFE_LOGIT = 60.0  # below it, exp neither overflows nor vanishes, and needs no shift


class _TiledSoftmax(torch.autograd.Function):
    """The loss and its gradients in one pass over a reused tile of logits.

    The tile is [items, rows] and in base 2, because both are faster on a CPU. Only the tile and
    its three products are of type `dtype`: the target's own terms keep full precision.
    Subtracting `centre` from all vectors changes nothing, and small logits lose least to rounding.
    With `own`, the last item's logits are replaced by it, and row t leaves out `skip[t]`.
    """

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        vectors: Tensor,
        centre: Tensor,
        targets: Tensor,
        own: Tensor | None,
        skip: Tensor | None,
        dtype: torch.dtype,
    ) -> Tensor:
        cells = CPU_TILE_CELLS if queries.is_cpu else GPU_TILE_CELLS
        size = min(max(cells // len(vectors) // TILE_ROWS, 1) * TILE_ROWS, len(queries))
        buffer = queries.new_empty(size * len(vectors), dtype=dtype)
        narrow, scaled = torch.empty_like(vectors, dtype=dtype), (queries / LN2).to(dtype)
        longest = queries.new_zeros(())
        block = CPU_BLOCK_ITEMS if queries.is_cpu else len(vectors)
        for source, part in zip(vectors.split(block), narrow.split(block), strict=True):
            part.copy_(centred := source - centre)
            longest = longest.maximum(centred.norm(dim=1).max())
        query_grad, vector_grad = torch.empty_like(queries), torch.zeros_like(narrow)
        losses = queries.new_empty(len(queries))
        bounded = queries.is_cpu and _largest_logit(queries, longest, own) < SAFE_LOGIT
        for start in range(0, len(queries), size):
            rows = slice(start, start + size)
            part = queries[rows]
            tile = buffer[: len(part) * len(vectors)].view(len(vectors), -1)
            torch.mm(narrow, scaled[rows].T, out=tile)
            if own is not None and skip is not None:
                tile.scatter_(0, skip[rows].T, -torch.inf)
                tile[-1] = own[rows] / LN2
            if not bounded:
                tile.sub_(tile.amax(0))
            target_logits = tile.gather(0, targets[None, rows])[0]
            totals = tile.exp2_().sum(0).to(queries.dtype)
            losses[rows] = totals.log() - LN2 * target_logits
            torch.div(tile.T @ narrow, totals[:, None], out=query_grad[rows])
            vector_grad.addmm_(tile, (part / totals[:, None]).to(dtype))
        own_grad = None if own is None else (-losses).expm1()
        query_grad -= vectors[targets] - centre
        ctx.save_for_backward(query_grad, vector_grad, own_grad, queries, targets)
        return losses.mean()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        query_grad, vector_grad, own_grad, queries, targets = ctx.saved_tensors
        scale = grad / len(query_grad)
        own_grad = None if own_grad is None else own_grad * scale
        vector_grad = vector_grad.to(queries.dtype, copy=True)
        vector_grad.index_add_(0, targets, queries, alpha=-1).mul_(scale)
        return query_grad * scale, vector_grad, None, None, own_grad, None, None


def _largest_logit(queries: Tensor, longest: Tensor, own: Tensor | None) -> Tensor:
    """A bound on the logits' size, by the Cauchy–Schwarz inequality."""
    bound = queries.norm(dim=1).max() * longest
    return bound if own is None else bound.maximum(own.abs().max())


def full_softmax_loss(
    queries: Tensor, vectors: Tensor, targets: Tensor, dtype: torch.dtype | None = None
) -> Tensor:
    """Mean cross-entropy of queries [T, D] against all item vectors [N, D]."""
    centre, dtype = vectors.detach().mean(0), dtype or queries.dtype
    return _TiledSoftmax.apply(queries, vectors, centre, targets, None, None, dtype)


def sampled_softmax_loss(
    queries: Tensor,
    own: Tensor,
    others: Tensor,
    spared: Tensor,
    negatives: Tensor,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Each target's vector `own` [T, D] against the vectors `others` of sorted `negatives` [n].

    A negative among a row's `spared` items [T, m], which include its target, does not count.
    """
    last = torch.full_like(spared[:, 0], len(negatives))
    places = torch.searchsorted(negatives, spared).clamp(max=len(negatives) - 1)
    skip = torch.where(negatives[places] == spared, places, len(negatives))
    centre = others.detach().mean(0)
    vectors, dtype = torch.cat([others, centre[None]]), dtype or queries.dtype
    own_logits = (queries * (own - centre)).sum(-1)
    return _TiledSoftmax.apply(queries, vectors, centre, last, own_logits, skip, dtype)


def contrastive_loss(first: Tensor, second: Tensor) -> Tensor:
    """DuoRec's loss: each of two views [B, d] picks its counterpart among all other rows."""
    views = torch.cat([first, second])
    logits = (views @ views.T).fill_diagonal_(-torch.inf)
    counterparts = torch.arange(len(views), device=views.device).roll(len(first))
    return nn.functional.cross_entropy(logits, counterparts)
