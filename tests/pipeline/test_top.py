import torch
from hypothesis import given
from hypothesis import strategies as st
from support import random_sequences

from srplr.nn.base import Scores
from srplr.nn.products import inner_products
from srplr.pipeline import top
from srplr.pipeline.top import shortlist, top_k


@given(st.integers(2000, 5000), st.integers(1, 120), st.sampled_from([3, 10**6]))
def test_the_grouped_top_k_equals_a_full_sort(items, k, levels):
    generator = torch.Generator().manual_seed(items)
    scores = torch.randint(levels, (30, items), generator=generator).float()
    scores[0, -1], scores[1, 5:] = 2e6, -torch.inf
    best, chosen = top_k(scores, k)
    assert best.sort(descending=True).values.equal(scores.sort(descending=True).values[:, :k])
    assert scores.gather(1, chosen).equal(best)
    assert all(len(set(row)) == k for row in chosen.tolist())


@given(st.sampled_from([1, 2, 8, 20]), st.booleans())
def test_every_route_to_the_inner_products_agrees(rows, by_column):
    queries, vectors = torch.randn(rows, 7), torch.randn(50, 7)
    found = inner_products(queries, vectors.T.contiguous().T if by_column else vectors)
    torch.testing.assert_close(found, (queries[:, None] * vectors).sum(-1))


def test_a_shortlist_bars_seen_items_and_leaves_the_scores_as_they_were():
    histories, coarse = random_sequences().histories(), torch.randn(12, 20)
    scores = Scores(coarse.clone())
    candidates, allowed = shortlist(scores, histories, 20, mask_seen=True)
    seen = histories.source.items[: histories.ends[0]]
    assert set(candidates[0][~allowed[0]].tolist()) == set(seen.tolist())
    assert scores.coarse.equal(coarse)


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
