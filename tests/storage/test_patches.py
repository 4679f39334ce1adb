"""An update of a large model writes what is new, and loads as if it had written everything."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import events_of, same_weights

from srplr import Recommender
from srplr.data.events import Events
from srplr.storage import arrays, model_files, patches
from srplr.storage.log_files import history_arrays

histories = st.lists(st.lists(st.integers(0, 2), max_size=3), min_size=1, max_size=8)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert found[name].dtype == array.dtype
        assert np.array_equal(found[name], array, equal_nan=True), name


@given(histories, histories)
def test_any_histories_come_back_from_their_patch(first, second):
    old, new = (
        history_arrays(Events.from_lists(lists, 3)) for lists in sorted([first, second], key=len)
    )
    assert_same(patches.patched_histories(old, patches.histories_patch(old, new)), new)


@given(st.integers(0, 90), st.integers(0, 90), st.integers(1, 7), st.integers(0, 99))
def test_any_weights_come_back_from_their_patch(rows_before, rows, width, seed):
    table = np.random.default_rng(seed).random((90, width), np.float32)
    old = {"table": table[:rows_before].copy(), "gone": table.copy(), "retyped": table.copy()}
    table[seed % 90] = np.nan
    new = {"table": table[:rows], "scalar": np.array(seed), "retyped": table.astype(float)}
    assert_same(patches.patched_weights(old, patches.weights_patch(old, new)), new)


def test_a_patch_holds_only_what_has_changed():
    old = np.ones((1000, 64), np.float32)
    new = np.vstack([old, np.zeros((2, 64), np.float32)])
    new[[3, 700]] = 2
    patch = patches.weights_patch({"table": old}, {"table": new})
    assert sum(part.nbytes for part in patch.values()) < 5 * new[0].nbytes


@pytest.fixture
def folder(shop_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAPPED_BYTES", 0)
    monkeypatch.setattr(model_files, "LARGEST_PATCH", 2)  # in a small model, all weights change
    return shutil.copytree(shop_folder, tmp_path / "model")


def updated(folder, user):
    model = Recommender.load(folder)
    time = int(model.state.log.events.newest) // 10**9 + 60
    rows = [
        {"user": user, "item": "novelty", "time": time},
        {"user": "shopper-1", "item": "laptop", "time": time},
    ]
    model.update(pa.Table.from_pylist(rows), out=folder)
    return model


def names(folder):
    return {path.name for path in folder.glob("[hw]*.safetensors")}


def test_updates_keep_the_whole_files_and_one_patch_of_each(folder):
    whole = names(folder)
    for user in ("shopper-7", "newcomer"):
        model, loaded = updated(folder, user), Recommender.load(folder)
        assert whole < names(folder) and len(names(folder)) == 4
        assert same_weights(model, loaded)
        assert events_of(loaded.state.log) == events_of(model.state.log)
        ours, theirs = (
            {entry.item: entry.score for entry in own.recommend(user=user).items}
            for own in (model, loaded)
        )
        assert ours == pytest.approx(theirs, abs=1e-5)
    assert next(folder.glob("histories_patch-*")).stat().st_size < 3000


def test_a_large_change_is_written_whole(folder, monkeypatch):
    whole = names(folder)
    monkeypatch.setattr(model_files, "LARGEST_PATCH", 0.25)
    updated(folder, "newcomer")
    assert [name.split("-")[0] for name in whole & names(folder)] == ["histories"]


def test_no_file_outlives_a_deletion(folder):
    model = updated(folder, "newcomer")
    before = names(folder)
    model.forget("shopper-3")
    model.update(retire=["laptop"], out=folder)
    assert len(names(folder) - before) == len(names(folder)) == 2


def test_a_damaged_file_is_not_built_on(folder):
    model = updated(folder, "newcomer")
    (path,) = folder.glob("histories-*")
    data = path.read_bytes()
    path.unlink()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    model.update(retire=["laptop"], out=folder)
    assert events_of(Recommender.load(folder).state.log) == events_of(model.state.log)
