"""Counted implications, "A, then soon B", and the evidence that they give for a history."""

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from srplr.data.events import Array, Events, Histories

REACH_STEPS, NEAR_STEPS = 30, 5
REACH_EVENTS = 100  # bounds the work where steps are large baskets
USER_CAP = 5  # one user's newest events on an item that count
PAIR_BUDGET, FEWEST_PER_ITEM, MOST_PER_ITEM = 16_000_000, 32, 512
ERA_SWEEPS, ERA_PRIOR = 10, 3.0

# A pair's four values: log1p of its near, far and reversed far counts, and both far counts
# over the roots of the items' popularity.
NEAR, FAR, BACK, AFFINITY = range(4)
# Each value summed over a history in three ways; then the strongest affinity, the number of
# events with a rule, and the affinity to dislikes.
STRONGEST, SUPPORT, AGAINST, N_EVIDENCE = 12, 13, 14, 15


class Rules(nn.Module):
    """A sparse item × item table. Each item keeps only its strongest pairs."""

    offsets: Tensor
    items: Tensor
    values: Tensor
    eras: Tensor  # [items]: a line on which people tend to move upwards

    def __init__(self, offsets: Tensor, items: Tensor, values: Tensor, eras: Tensor) -> None:
        super().__init__()
        tensors = {"offsets": offsets, "items": items, "values": values, "eras": eras}
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    @classmethod
    def count(cls, sequences: Events) -> "Rules":
        keep = int(np.clip(PAIR_BUDGET // sequences.n_items, FEWEST_PER_ITEM, MOST_PER_ITEM))
        liked_items = np.where(sequences.liked, sequences.items, np.int32(-1))
        table = _count(
            liked_items,
            sequences.owners,
            sequences.steps,
            sequences.step_offsets,
            *sequences.by_item,
            keep,
        )
        return cls(*map(torch.from_numpy, (*table, _eras(*table))))

    def with_room(self, n_items: int) -> "Rules":
        """The same rules in a larger catalogue."""
        added = n_items - len(self.eras)
        offsets = torch.cat([self.offsets, self.offsets[-1:].expand(added)])
        return Rules(offsets, self.items, self.values, nn.functional.pad(self.eras, (0, added)))

    def add_far_sums(self, histories: Histories, scores: Tensor) -> None:
        """Add a first estimate of the evidence to scores [B, items], to choose candidates by."""
        _add_far_sums(*self._arguments(histories), scores.numpy())

    def evidence(self, histories: Histories, candidates: Array) -> Array:
        """[B, P, N_EVIDENCE]."""
        return _evidence(*self._arguments(histories), candidates)

    def affinity(self, item: int) -> Tensor:
        row = slice(int(self.offsets[item]), int(self.offsets[item + 1]))
        scores = torch.zeros(len(self.offsets) - 1)
        scores[self.items[row]] = self.values[row, AFFINITY]
        return scores

    def _arguments(self, histories: Histories) -> tuple[Array, ...]:
        source, table = histories.source, (self.offsets, self.items, self.values)
        history = source.items, source.liked, source.steps, histories.starts, histories.ends
        return *(tensor.numpy() for tensor in table), *history


@njit(cache=True, nogil=True)
def _count(
    items: Array,
    owners: Array,
    steps: Array,
    step_offsets: Array,
    item_offsets: Array,
    item_events: Array,
    keep: int,
) -> tuple[Array, Array, Array]:
    """Count one item's row at a time and prune it at once, so the whole table never exists."""
    popularity = np.diff(item_offsets)
    distances = np.arange(REACH_STEPS + 1)
    far = 0.43 / np.log10(distances + 1.7)
    near = np.where(distances <= NEAR_STEPS, 0.5 ** (distances - 1.0), 0.0)
    capacity = np.minimum(popularity * 2 * REACH_EVENTS, keep).sum()
    offsets = np.zeros(len(popularity) + 1, np.int64)
    partners, values = np.empty(capacity, np.int32), np.empty((capacity, 4), np.float32)
    counts = np.zeros((len(popularity), 3), np.float32)
    touched = np.empty(len(popularity), np.int32)

    for a in range(len(popularity)):
        found = 0
        for place in range(item_offsets[a], item_offsets[a + 1]):
            event, newer = item_events[place], place + USER_CAP
            if newer < item_offsets[a + 1] and owners[item_events[newer]] == owners[event]:
                continue
            step = steps[event]
            size = step_offsets[step + 1] - step_offsets[step]
            for direction in (1, -1):
                other = step_offsets[step + 1] if direction == 1 else step_offsets[step] - 1
                for _ in range(REACH_EVENTS):
                    if other < 0 or other >= len(items) or owners[other] != owners[event]:
                        break
                    b, other_step = items[other], steps[other]
                    distance = abs(other_step - step)
                    if distance > REACH_STEPS:
                        break
                    other += direction
                    if b < 0:
                        continue
                    if counts[b, FAR] + counts[b, BACK] == 0:
                        touched[found] = b
                        found += 1
                    sizes = size * (step_offsets[other_step + 1] - step_offsets[other_step])
                    weight = 1.0 if sizes == 1 else 1 / np.sqrt(np.sqrt(sizes))
                    if direction == 1:
                        counts[b, NEAR] += weight * near[distance]
                        counts[b, FAR] += weight * far[distance]
                    else:
                        counts[b, BACK] += weight * far[distance]

        kept = touched[:found]
        if found > keep:
            weakness = np.empty(found)
            for i, b in enumerate(kept):
                strength = counts[b, NEAR] + counts[b, FAR] + 0.5 * counts[b, BACK]
                weakness[i] = -strength / np.sqrt(np.sqrt(popularity[b]))
            kept = kept[np.argsort(weakness, kind="mergesort")[:keep]]
        offsets[a + 1] = offsets[a] + len(kept)
        for i, b in enumerate(kept):
            pair = offsets[a] + i
            partners[pair] = b
            for column in (NEAR, FAR, BACK):
                values[pair, column] = np.log1p(counts[b, column])
            both = counts[b, FAR] + counts[b, BACK]
            values[pair, AFFINITY] = 5 * both / np.sqrt(popularity[a] * popularity[b])
        for b in touched[:found]:
            counts[b, NEAR] = counts[b, FAR] = counts[b, BACK] = 0
    return offsets, partners[: offsets[-1]], values[: offsets[-1]]


@njit(cache=True, nogil=True)
def _eras(offsets: Array, partners: Array, values: Array) -> Array:
    """Least squares on era(B) − era(A) = 1 for each "A, then B", by Gauss–Seidel sweeps.

    It orders even two items that no one took together.
    """
    eras = np.zeros(len(offsets) - 1, np.float32)
    far, back = np.expm1(values[:, FAR]), np.expm1(values[:, BACK])
    for _ in range(ERA_SWEEPS):
        for a in range(len(eras)):
            total, weight = 0.0, ERA_PRIOR
            for pair in range(offsets[a], offsets[a + 1]):
                total += (far[pair] + back[pair]) * eras[partners[pair]] + back[pair] - far[pair]
                weight += far[pair] + back[pair]
            eras[a] = total / weight
    return eras


@njit(cache=True, nogil=True)
def _history_weights(liked: Array, steps: Array, start: int, end: int) -> tuple[int, Array]:
    """The first event in reach, and [events, 3] weights: last step, earlier steps, all alike."""
    first = max(start, end - REACH_EVENTS)
    while first < end and steps[end - 1] - steps[first] >= REACH_STEPS:
        first += 1
    weights = np.zeros((end - first, 3), np.float32)
    count, age, stop = liked[first:end].sum(), 0, end
    while stop > first:
        begin, size = stop, 0
        while begin > first and steps[begin - 1] == steps[stop - 1]:
            begin -= 1
            size += liked[begin]
        for event in range(begin, stop):
            if liked[event]:
                weights[event - first, min(age, 1)] = 0.6**age / np.sqrt(size)
                weights[event - first, 2] = 1 / np.sqrt(count)
        age, stop = age + (size > 0), begin
    return first, weights


@njit(cache=True, nogil=True)
def _add_far_sums(
    offsets: Array,
    partners: Array,
    values: Array,
    items: Array,
    liked: Array,
    steps: Array,
    starts: Array,
    ends: Array,
    scores: Array,
) -> None:
    for row in range(len(starts)):
        first, weights = _history_weights(liked, steps, starts[row], ends[row])
        for i in range(len(weights)):
            weight, a = weights[i, 0] + weights[i, 1] + 0.5 * weights[i, 2], items[first + i]
            for pair in range(offsets[a], offsets[a + 1]):
                scores[row, partners[pair]] += weight * (
                    values[pair, FAR] + 0.3 * values[pair, BACK]
                )


@njit(cache=True, nogil=True)
def _evidence(
    offsets: Array,
    partners: Array,
    values: Array,
    items: Array,
    liked: Array,
    steps: Array,
    starts: Array,
    ends: Array,
    candidates: Array,
) -> Array:
    out = np.zeros((*candidates.shape, N_EVIDENCE), np.float32)
    slots = np.full(len(offsets) - 1, -1, np.int32)
    for row in range(len(starts)):
        for slot, b in enumerate(candidates[row]):
            slots[b] = slot
        first, weights = _history_weights(liked, steps, starts[row], ends[row])
        for i in range(len(weights)):
            a = items[first + i]
            for pair in range(offsets[a], offsets[a + 1]):
                slot = slots[partners[pair]]
                if slot < 0:
                    continue
                if not liked[first + i]:
                    out[row, slot, AGAINST] += values[pair, AFFINITY]
                    continue
                for way in range(3):
                    for column in range(4):
                        out[row, slot, 4 * way + column] += weights[i, way] * values[pair, column]
                out[row, slot, STRONGEST] = max(out[row, slot, STRONGEST], values[pair, AFFINITY])
                out[row, slot, SUPPORT] += 1
        for b in candidates[row]:
            slots[b] = -1
    return out
