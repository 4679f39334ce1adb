from dataclasses import replace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import among_peers, random_sequences

from srplr.data.events import Events
from srplr.nn.batches import Epoch, Examples
from srplr.recipes import settings_for


def paper_settings(**chosen):
    return settings_for({"model": "sasrec", **chosen})


CPU = torch.device("cpu")


def contexts(batch):
    """The items that each target's cell can see."""
    packed, cells = batch.packed
    rows, columns = cells // packed.items.shape[1], cells % packed.items.shape[1]
    return [packed.items[r][packed.mask[r, c]].tolist() for r, c in zip(rows, columns, strict=True)]


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 40), st.integers(1, 3))
def test_every_target_is_used_once_after_its_own_past(seed, window, size, world):
    sequences = random_sequences(seed=seed, longest=25)
    settings = paper_settings(max_history=window, batch_size=size)

    def run(peers):
        own = peers.dealt(sequences)
        return list(Epoch(Examples(own, peers=peers), settings, [seed]).batches(CPU))

    met = []
    for step in zip(*among_peers(world, run), strict=True):
        total = sum(len(batch.events) for batch in step if batch.share)
        for batch in (batch for batch in step if batch.share):
            own = batch.examples.source
            assert batch.share == len(batch.events) / total
            assert batch.targets.tolist() == own.items[batch.events].tolist()
            met += own.times[batch.events].tolist()  # the times are places in the whole log
            for event, context in zip(batch.events, contexts(batch), strict=True):
                past = own.items[own.offsets[own.owners[event]] : event].tolist()
                assert context == past[-len(context) :]
                assert (
                    len(context) == len(past)
                    if len(past) <= window
                    else window / 2 <= len(context) <= window
                )
    assert sorted(met) == sorted(set(range(len(sequences.items))) - set(sequences.offsets))


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 40))
def test_without_shared_windows_each_target_has_its_own_whole_window(seed, window, size):
    sequences = random_sequences(seed=seed, longest=25)
    settings = paper_settings(max_history=window, batch_size=size, shared_windows=False)
    batches = list(Epoch(Examples(sequences), settings, [seed]).batches(CPU))
    met = np.concatenate([batch.events for batch in batches]).tolist()
    assert sorted(met) == sorted(set(range(len(sequences.items))) - set(sequences.offsets))
    assert all(len(batch.events) == size for batch in batches[:-1])
    for batch in batches:
        assert len(batch.windows) == len(batch.events)
        for event, context in zip(batch.events, contexts(batch), strict=True):
            past = sequences.items[sequences.offsets[sequences.owners[event]] : event]
            assert context == past[-window:].tolist()


def test_baskets_are_predicted_from_earlier_times_and_dislikes_are_no_targets():
    sequences = replace(
        Events.from_lists([[0, 1, 2, 3, 4, 5]], 6),
        times=np.array([1, 1, 2, 2, 2, 3]),
        liked=np.array([1, 1, 1, 0, 1, 1], bool),
        baskets=True,
    )
    (batch,) = Epoch(Examples(sequences), paper_settings(), [0]).batches(CPU)
    assert batch.targets.tolist() == [2, 4, 5]
    assert contexts(batch) == [[0, 1], [0, 1], [0, 1, 2, 3, 4]]


def test_masking_thins_histories_and_keeps_targets():
    sequences = Events.from_lists([range(40)] * 30, 40)
    (batch,) = Epoch(Examples(sequences), paper_settings(mask_rate=0.3), [0]).batches(CPU)
    seen = contexts(batch)
    assert len(seen) > 0.97 * 39 * 30
    assert all(max(context) < target for context, target in zip(seen, batch.targets, strict=True))
    assert 0.65 < sum(map(len, seen)) / batch.targets.sum() < 0.75


def test_not_operands_lie_outside_the_users_items():
    examples = Examples(Events.from_lists([[0, 1, 2], [0, 1, 2, 3, 4]], 5))
    items, found = examples.untouched(np.array([0, 1]), 200, np.random.default_rng(0))
    assert set(items[0][found[0]]) == {3, 4}
    assert not found[1].any()


def test_a_partner_is_another_example_with_the_same_target():
    examples = Examples(Events.from_lists([[0, 1], [2, 1], [3, 1], [0, 2]], 4))
    partners = examples.partners(np.array([1, 7] * 50), np.random.default_rng(0))
    assert (set(partners[::2]), set(partners[1::2])) == ({3, 5}, {7})
