import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import fixed_pipeline, random_sequences

from srplr.nn.products import inner_products
from srplr.pipeline import top
from srplr.signals.heap import top_places
from srplr.signals.pool import NO_ITEM, Pool


@given(st.integers(200, 3000), st.integers(1, 120), st.sampled_from([3, 10**6]))
def test_two_offers_take_what_a_full_sort_of_the_allowed_items_would(items, k, levels):
    rng = np.random.default_rng(items)
    scores = rng.integers(levels, size=(5, items)).astype(np.float32)
    allowed, bias = rng.random(scores.shape) < 0.8, np.where(rng.random(items) < 0.2, -np.inf, 0)
    allowed[1, 5:] = False
    total = np.where(allowed, scores + bias, -np.inf)
    pool = Pool(allowed, bias.astype(np.float32))
    pool.offer(scores, k)
    pool.offer(scores, 7)
    found = np.where(pool.items == NO_ITEM, -np.inf, np.take_along_axis(total, pool.items, 1))
    assert found.tolist() == (-np.sort(-total))[:, : k + 7].tolist()
    assert all(len({*row} - {NO_ITEM}) == (row != NO_ITEM).sum() for row in pool.items)


@given(st.lists(st.floats(width=32, allow_nan=False) | st.just(1.0)), st.integers(0, 20))
def test_the_heap_selects_as_a_stable_sort_would(values, count):
    values = np.array(values, np.float32)
    expected = np.argsort(-values, kind="stable")[:count].tolist()
    assert top_places(values, count, True).tolist() == expected
    unordered = top_places(values, count, False).tolist()
    assert (sorted(unordered), unordered[:1]) == (sorted(expected), expected[-1:])


@given(st.sampled_from([1, 2, 8, 20]), st.booleans())
def test_every_route_to_the_inner_products_agrees(rows, by_column):
    queries, vectors = torch.randn(rows, 7), torch.randn(50, 7)
    found = inner_products(queries, vectors.T.contiguous().T if by_column else vectors)
    torch.testing.assert_close(found, (queries[:, None] * vectors).sum(-1))


def test_seen_items_are_barred_on_request_and_dislikes_always():
    events = random_sequences()
    events.liked[0] = False
    own, every = set(events.items[: events.offsets[1]]), set(events.items)
    pipeline = fixed_pipeline(events, lambda _: 0)
    masked, kept = top.top_lists(pipeline, events.histories(), 20, [True, False])
    assert set(masked.items[0]) == every - own | {NO_ITEM}
    assert set(kept.items[0]) == every - {events.items[0]} | {NO_ITEM}


def test_several_threads_give_the_lists_of_one(shop_model, monkeypatch):
    monkeypatch.setattr(top, "MOST_ROWS", 50)
    alone = shop_model.recommend_all()
    torch.set_num_threads(2)
    try:
        shared = shop_model.recommend_all()
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert shared["item"] == alone["item"]
