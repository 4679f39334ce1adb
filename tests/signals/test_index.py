"""A large catalogue is searched through an index, which must give nearly the exact lists."""

import sys

import numpy as np
import pandas as pd
import pytest
from support import TINY

from srplr import Recommender
from srplr.nn import index
from srplr.nn.index import ItemIndex
from srplr.signals import network_views

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="Faiss is not used on macOS")
ITEMS, GROUPS, USERS = 3000, 60, range(100)


def titled(numbers):
    return pd.DataFrame(
        {"item_id": n, "title": f"Thing of kind{n % GROUPS}", "price": n % 97} for n in numbers
    )


@pytest.fixture(scope="module", params=[False, True])
def folder(request, tmp_path_factory):
    rng = np.random.default_rng(0)
    picks = (rng.random((2000, 8)) ** 2 * (ITEMS // GROUPS)).astype(int) * GROUPS
    rows = [(user, item + user % GROUPS) for user, own in enumerate(picks) for item in own]
    options = TINY | {"epochs": 3, "unseen_negatives": request.param, "exposure": request.param}
    out = tmp_path_factory.mktemp("indexed")
    events = pd.DataFrame(rows, columns=["user_id", "item_id"])
    Recommender(**options).fit(events, titled(range(ITEMS)), out=out)
    return out


def shrink_limits(monkeypatch):
    monkeypatch.setattr(index, "LARGE_CATALOGUE", 1000)
    monkeypatch.setattr(index, "FEW_ITEMS", 100)


def is_indexed(model):
    histories = model.state.log.events.histories(np.arange(1))
    return isinstance(model.state.pipeline.scoring(histories).views[0], network_views.IndexedView)


@pytest.mark.parametrize(
    "steering",
    [
        {},
        {"k": 200},
        {"where": "price < 1"},
        {"where": "price < 30"},
        {"boost": {"price = 5": 1000}},
        {"dislikes": [0]},
        {"history": [], "user": None},
    ],
)
def test_the_index_gives_the_exact_lists_and_scores(folder, steering, monkeypatch):
    requests = [{"user": user} | steering for user in USERS]
    exact = Recommender.load(folder)
    expected = exact.recommend_many(requests)
    assert not is_indexed(exact)
    shrink_limits(monkeypatch)
    indexed = Recommender.load(folder)
    assert is_indexed(indexed)
    pairs = list(zip(indexed.recommend_many(requests), expected, strict=True))
    assert np.mean([len({*a.ids} & {*b.ids}) / len(b) for a, b in pairs]) >= 0.98
    assert max(abs(a[0].score - b[0].score) for a, b in pairs) < 0.1


def test_a_saved_index_is_used_and_new_items_enter_it(folder, monkeypatch, tmp_path):
    shrink_limits(monkeypatch)
    model = Recommender.load(folder)
    model.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("faiss.IndexPQ.train", lambda *_: pytest.fail("it was built again"))
        loaded = Recommender.load(tmp_path)
        assert loaded.recommend(user=3) == model.recommend(user=3)
    loaded.update(items=titled([ITEMS + 3]))
    view = loaded.state.pipeline.scoring(loaded._live.histories(loaded._live.users.codes([3])))
    assert loaded.state.log.items.code(ITEMS + 3) in view.views[0].shortlist(400, None)


@pytest.mark.parametrize("share", [0.001, 0.3, 1])
def test_a_search_keeps_to_its_filter_and_holds_the_best(share):
    rng = np.random.default_rng(0)
    vectors, queries = (rng.standard_normal((n, 33), np.float32) for n in (20_001, 20))
    among = rng.random(len(vectors)) < share
    found = ItemIndex(vectors, vectors[:, -1]).search(queries, network_views.HEAD, among)
    best = np.argsort(-np.where(among, queries @ vectors.T, -np.inf))[:, :10]
    assert among[found].all()
    assert np.mean([np.isin(own, row) for own, row in zip(best, found, strict=True)]) >= 0.98
