"""Carts, similar items, audiences and new items, on planted logs."""

import numpy as np
import pytest
from support import frame

from srplr import Recommender
from srplr.data.events import Events
from srplr.errors import RequestError
from srplr.placements import lift


def test_lift_equals_its_formula():
    rng = np.random.default_rng(0)
    lists = [rng.choice(40, 6, replace=False).tolist() for _ in range(300)]
    lists += [[0, 1, 2, 3, 4, 5]] * 30
    repeated = [own + own[:2] for own in lists]  # a person counts once
    met, lifts = lift.Lift(lambda: Events.from_lists(repeated, 40), False).of(
        np.array([0]), lift.Effort(9, 10**6)
    )

    def nearness(own, item):
        distances = abs(np.arange(6) - own.index(item))
        return np.where(distances > 0, 1 / (1 + (distances - 1) / 5), 0)

    def mass(item):
        return sum(nearness(own, item).sum() for own in lists if item in own)

    with_0 = [own for own in lists if 0 in own]
    for item in (1, 5):
        both = [own for own in with_0 if item in own]
        share = sum(item in own for own in lists) / (6 * len(lists))
        wide = (len(both) + 2) / (len(with_0) * (1 - np.exp(-5 * share)) + 2)
        near = sum(nearness(own, 0)[own.index(item)] for own in both) + 0.5
        near /= mass(0) * mass(item) / sum(map(mass, range(40))) + 0.5
        assert lifts[met == item] == pytest.approx(np.log(wide) + np.log(near) / 4, abs=0.01)


def test_similar_items_are_not_the_bestsellers():
    rng = np.random.default_rng(0)
    own = [[f"{user % 8}-{n}" for n in rng.choice(8, 3, replace=False)] for user in range(800)]
    model = Recommender("popular").fit(
        frame([rng.permutation([*o, "best", "seller"]) for o in own])
    )
    assert {item[0] for item in model.similar_items("3-0", 7).ids} == {"3"}


def test_similar_items_obey_every_filter(store):
    plain = store.similar_items("s1-4", 599)
    assert {entry.categories[0] for entry in plain[:20]} == {"Shelf 1"}
    assert "s1-4" not in plain.ids
    cheap = [item for item in plain.ids if item.endswith(("-1", "-2")) and item != "s1-2"]
    filters = {"where": "price < 3 AND in_stock", "exclude": ["s1-2"]}
    assert store.similar_items("s1-4", 3, **filters).ids == cheap[:3]
    own = store.recommend(user="u1", seen="only", k=99).ids
    assert not set(own) & set(store.similar_items("s1-4", user="u1", seen="mask").ids)
    assert len({e.categories[0] for e in store.similar_items("s1-4", 4, max_per_category=1)}) == 4
    with pytest.raises(RequestError, match="colour"):
        store.similar_items("s1-4", colour="red")
    table = store.similar_all(["s1-4", "s2-4"], 3).to_pandas()
    assert table.item[table.anchor == "s1-4"].tolist() == plain.ids[:3]


def test_a_cart_is_completed_in_any_order(store):
    answer = store.recommend(cart=["s1-4", "s5-8"], k=4)
    assert {"s1-5", "s5-9"} <= set(answer.ids)
    assert answer == store.recommend(cart=["s5-8", "s1-4", "s5-8"], k=4)
    assert not {"s1-4", "s5-8"} & set(store.recommend(cart=["s1-4", "s5-8"], k=999).ids)
    assert store.recommend(cart=["s1-4", "s5-8"], user="u5").ids[0].startswith("s5")
    assert store.recommend(cart=["s1-4", "s5-8"], user="u1").ids[0].startswith("s1")
    assert store.recommend(cart=["ghost"]).fallback == "popularity: no known items"


def test_without_baskets_a_cart_is_learned_from_sessions():
    """Batteries are taken minutes after a torch, and a map a week later by more people."""
    lists = [["torch", "batteries", "map"]] * 20 + [["torch", "map"]] * 20
    times = [[0, 120, 7 * 86_400]] * 20 + [[0, 7 * 86_400]] * 20
    times = [[1_700_000_000 + user + t for t in own] for user, own in enumerate(times)]
    assert Recommender("popular").fit(frame(lists, times)).recommend(cart=["torch"]).ids == [
        "batteries",
        "map",
    ]


def test_an_audience_is_the_items_shelf_less_its_owners(store, store_data):
    events = store_data[0].to_pandas()
    owners = set(events.user[events.item == "s3-9"])
    answer = store.audience("s3-9", 20)
    assert {int(user[1:]) % 12 for user in answer.ids} == {3}
    assert not owners & set(answer.ids)
    assert set(store.audience("s3-9", 999, seen="only").ids) == owners
    assert store.audience("s3-9", 5, exclude=answer.ids[:2]).ids == answer.ids[2:7]
    assert answer.to_dict()["users"][0] == {
        "user": answer.ids[0],
        "rank": 1,
        "score": answer.users[0].score,
    }


def test_an_item_with_only_a_title_can_be_found_used_and_given_slots(store_folder):
    model = Recommender.load(store_folder)
    model.recommend(user="u1", query="text:red", explain=True)  # fills the caches
    row = {"title": "Green gadget", "category": "Shelf 4", "brand": "Maker2", "in_stock": True}
    model.update(
        items=[{"item": "launch"} | row, {"item": "other"} | row | {"category": "Shelf 9"}]
    )
    assert model.search("gadget").total == 2
    assert set(model.newest(2).ids) == {"launch", "other"}
    alike = model.similar_items("launch", exclude=["other"])
    assert {entry.categories[0] for entry in alike} == {"Shelf 4"}
    assert not model.recommend(["launch"]).ignored
    plain = model.recommend(user="u4", k=3, exclude=["launch", "other"])
    for slots in (1, 2):
        reserved = model.recommend(user="u4", k=3, new_items=slots, explain=True)
        assert set(reserved.ids) == {*plain.ids[: 3 - slots], *["launch", "other"][:slots]}
    assert len(model.recommend(user="u4", k=5, new_items=5)) == 5
    assert "Shelf 4" in str(reserved[reserved.ids.index("launch")].reasons)


def test_every_placement_follows_live_events(store_folder):
    model = Recommender.load(store_folder)
    wishes = [
        {"dislikes": ["s1-2"]},
        {"query": "s1-2 OR NOT text:red", "variety": 0.5},
        {"cart": ["s1-2"], "max_seen": 2},
        {"boost": {"in_stock": 2}, "max_per_category": 999},
    ]
    for wish in wishes:
        model.recommend(user="u1", explain=True, **wish)
    owner = model.audience("s1-9", 1).ids[0]
    taken = [("newcomer", "s1-1"), ("newcomer", "surprise"), (owner, "s1-9")]
    model.observe([{"user": user, "item": item} for user, item in taken])
    for wish in wishes:
        assert "surprise" in model.recommend(user="newcomer", k=999, **wish).ids
        assert model.recommend(["surprise"], explain=True, allow=["surprise"], **wish)[0].reasons
    assert "surprise" not in model.recommend(user="newcomer", k=999, where="NOT price < 5").ids
    assert model.newest(1).ids == ["surprise"]
    assert model.similar_items("surprise").fallback
    assert len(model.recommend(cart=["surprise"], dislikes=["surprise"], query="surprise")) == 10
    assert owner not in model.audience("s1-9", 999).ids
    assert model.audience("surprise", seen="only").ids == ["newcomer"]
    assert "surprise" in model.recommend_all(["newcomer"], seen="only")["item"].to_pylist()
