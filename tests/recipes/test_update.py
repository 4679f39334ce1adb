import numpy as np
import pyarrow as pa
import pytest
from support import TINY, events_of, frame, ring, same_weights, weights_of

from srplr import Recommender
from srplr.errors import DataError


def rows(*events):
    return pa.Table.from_pylist(
        [dict(zip(("user", "item", "time"), e, strict=False)) for e in events]
    )


def test_new_items_and_users_are_learned():
    model = Recommender(**TINY, epochs=4).fit(frame(ring()))
    change = model.update(frame([[]] * 200 + [[3, 4, "gadget", "cable"]] * 60))
    assert (change["new_events"], change["new_users"], change["new_items"]) == (240, 60, 2)
    assert model.recommend([4, "gadget"]).ids[0] == "cable"
    assert model.recommend([20, 21]).ids[0] == "22"
    assert model.recommend(user="u259").fallback is None


def test_overlapping_exports_count_nothing_twice_and_real_duplicates_stay():
    model = Recommender("rules").fit(rows(("a", "x", 1), ("a", "y", 2), ("b", "x", 1)))
    export = rows(("a", "y", 2), ("a", "y", 2), ("a", "z", 3), ("b", "w", 0))
    change = model.update(export)
    assert (change["new_events"], change["left_out"]) == (3, {"already in the model": 1})
    assert events_of(model.state.log) == {"a": list("xyyz"), "b": list("wx")}
    weights = model.state.pipeline
    assert model.update(export)["new_events"] == 0
    assert model.state.pipeline is weights


def test_an_untimed_file_is_recognised(tmp_path):
    first, second = rows(("a", "x"), ("a", "y")), rows(("a", "x"))
    Recommender("rules").fit(first, out=tmp_path)
    counts = [
        Recommender.load(tmp_path).update(log, out=tmp_path)["new_events"]
        for log in (first, second, second)
    ]
    assert counts == [0, 1, 0]
    assert events_of(Recommender.load(tmp_path).state.log) == {"a": list("xyx")}


def test_an_update_reads_as_the_fit_did():
    known = [("17850.0", "x", "25/01/2024"), ("17850.0", "y", "03/02/2024")]
    model = Recommender("rules").fit(rows(*known, *[("NA", "x", "25/01/2024")] * 30))
    model.update(rows(("17850", "z", "02/03/2024"), ("NA", "z", "02/03/2024")))
    assert events_of(model.state.log) == {"17850": list("xyz")}
    with pytest.raises(DataError, match="no column 'time'"):
        model.update(rows(("17850", "z")))


def test_retired_items_are_never_listed_until_restored(shop_folder, tmp_path):
    model = Recommender.load(shop_folder)
    assert model.update(retire=["keyboard", "nothing"], out=tmp_path)["ignored"] == ["nothing"]
    model = Recommender.load(tmp_path)
    assert (
        "keyboard" not in model.recommend(["laptop"], k=999).ids + model.similar_items("laptop").ids
    )
    model.update(restore=["keyboard"])
    assert model.recommend(["laptop"]).ids[0] == "keyboard"
    assert same_weights(model, Recommender.load(shop_folder))


def test_a_forgotten_user_leaves_the_folder_and_stays_gone(cli, tmp_path):
    log = rows(("ann-secret", "x", 1), ("ann-secret", "y", 2), ("bob", "x", 1), ("bob", "z", 2))
    Recommender("rules").fit(log, out=tmp_path)
    assert cli("forget", tmp_path, "ann-secret")[0] == 0
    assert not any(b"ann-secret" in path.read_bytes() for path in tmp_path.iterdir())
    model = Recommender.load(tmp_path)
    assert model.recommend(user="ann-secret").fallback == "popularity: unknown user"
    assert model.state.pipeline.signals["rules"].used == 2  # x and z, in both directions
    assert model.update(log)["left_out"]["user was deleted"] == 2
    assert events_of(model.state.log) == {"bob": ["x", "z"]}


def test_a_folder_of_daily_files_may_be_empty_and_teaches_the_order_of_dates(tmp_path):
    model = Recommender("rules").fit(rows(("u0", "1", "2011-10-01"), ("u0", "2", "2011-10-02")))
    assert model.update(tmp_path)["new_events"] == 0
    for day in (30, 1):  # the second alone would be ambiguous
        (tmp_path / "day.csv").write_text(f"user,item,time\nu0,1,{day:02}/11/2011 10:00\n")
        assert model.update(tmp_path)["new_events"] == 1


@pytest.mark.parametrize("name", ["caser", "ncr"])
def test_after_forgetting_the_others_keep_their_own_vectors(name):
    model = Recommender(name, **TINY, epochs=2).fit(frame(ring(users=40)))

    def vectors():
        (table,) = (v for (_, k), v in weights_of(model).items() if k.endswith("users.weight"))
        return dict(zip([None, *model.state.log.users.ids], table.tolist(), strict=True))

    before, lists = vectors(), model.recommend(user="u9")
    model.forget("u1", "u30")
    assert vectors() == {user: row for user, row in before.items() if user not in ("u1", "u30")}
    assert model.recommend(user="u9").ids == lists.ids


def test_many_small_updates_do_not_wear_the_network_down():
    rng = np.random.default_rng(0)
    walks = (rng.integers(60, size=(1500, 1)) + rng.integers(1, 4, (1500, 6)).cumsum(1)) % 60
    model = Recommender("sasrec", **TINY, epochs=8, batch_size=64).fit(frame(walks[:600]))

    def accuracy():
        lists = model.recommend_many({"history": walk[:-1], "k": 3} for walk in walks[800:])
        return np.mean([str(w[-1]) in own.ids for w, own in zip(walks[800:], lists, strict=True)])

    before = accuracy()
    for user in range(600, 660, 2):
        model.update(frame([[]] * user + [*walks[user : user + 2]]))
    assert accuracy() > before - 0.01 > 0.7
