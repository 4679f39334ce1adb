"""What an update has changed in a large file, so that it need not write the rest again.

A patch is always against the last whole file, so there is never more than one to apply.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from srplr.data.events import COLUMNS, Array, offsets_of, spans

BLOCK_BYTES = 256  # an item's vector
COMPARED_BLOCKS = 4096  # at once
Arrays = Mapping[str, Array]


def weights_patch(old: Arrays, new: Arrays) -> dict[str, Array]:
    """Each array as its shape, the blocks of bytes that differ, and the bytes after those."""
    patch = {}
    for name, array in new.items():
        if name not in old or old[name].dtype != array.dtype or array.nbytes <= BLOCK_BYTES:
            patch[name] = array
            continue
        count = min(old[name].nbytes, array.nbytes) // BLOCK_BYTES
        before, after = _blocks(old[name], count), _blocks(array, count)
        differs = np.zeros(count, bool)
        for start in range(0, count, COMPARED_BLOCKS):
            part = slice(start, start + COMPARED_BLOCKS)
            differs[part] = (before[part] != after[part]).any(1)
        patch |= {
            f"{name}:shape": np.array(array.shape),
            f"{name}:places": np.flatnonzero(differs),
            f"{name}:blocks": after[differs].view(np.uint8),
            f"{name}:rest": _bytes(array)[count * BLOCK_BYTES :],
        }
    return patch


def patched_weights(old: Arrays, patch: Arrays) -> dict[str, Array]:
    """Overwrites the arrays of `old`. Of a mapped file, that copies only the changed pages."""
    new = {name: array for name, array in patch.items() if ":" not in name}
    for name in (key.removesuffix(":shape") for key in patch if key.endswith(":shape")):
        array, shape, rest = old[name], tuple(patch[f"{name}:shape"]), patch[f"{name}:rest"]
        array = array if array.shape == shape else np.empty(shape, array.dtype)
        common, tail = np.split(_bytes(array), [array.nbytes - len(rest)])
        if array is not old[name]:
            common[:] = _bytes(old[name])[: len(common)]
        common.reshape(-1, BLOCK_BYTES)[patch[f"{name}:places"]] = patch[f"{name}:blocks"]
        new[name], tail[:] = array, rest
    return new


def histories_patch(old: Arrays, new: Arrays) -> dict[str, Array]:
    """The whole history of each user who is new or has changed. No user may have gone."""
    before, after = old["offsets"], new["offsets"]
    changed = np.ones(len(after) - 1, bool)
    changed[: len(before) - 1] = np.diff(before) != np.diff(after[: len(before)])
    for first, end in list(_runs(~changed)):
        for name in COLUMNS:
            differs = old[name][before[first] : before[end]] != new[name][after[first] : after[end]]
            if differs.any():
                events = after[first] + np.flatnonzero(differs)
                changed[after.searchsorted(events, side="right") - 1] = True
    users = np.flatnonzero(changed)
    events = spans(after[users], after[users + 1])[1]
    own = {"users": users, "offsets": offsets_of(np.diff(after)[users])}
    return dict(new) | own | {name: new[name][events] for name in COLUMNS}


def patched_histories(old: Arrays, patch: Arrays) -> dict[str, Array]:
    users, before = patch["users"], old["offsets"]
    lengths = np.zeros(max(len(before) - 1, users.max(initial=-1) + 1), np.int64)
    lengths[: len(before) - 1] = np.diff(before)
    lengths[users], kept = np.diff(patch["offsets"]), np.ones(len(lengths), bool)
    kept[users], after = False, offsets_of(lengths)
    columns = {name: np.empty(after[-1], kind) for name, kind in COLUMNS.items()}
    for first, end in _runs(kept):
        for name, column in columns.items():
            column[after[first] : after[end]] = old[name][before[first] : before[end]]
    events = spans(after[users], after[users + 1])[1]
    for name, column in columns.items():
        column[events] = patch[name]
    return {k: v for k, v in patch.items() if k != "users"} | columns | {"offsets": after}


def _runs(marked: Array) -> Iterator[list[int]]:
    """The first place of each run of true values, and the place after it."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return iter(edges.reshape(-1, 2).tolist())


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _blocks(array: Array, count: int) -> Array:
    return _bytes(array)[: count * BLOCK_BYTES].view(np.uint64).reshape(count, BLOCK_BYTES // 8)
