"""The model in service, stepped by hand, so that nothing is saved or swapped unasked."""

import gc
import shutil
import threading
import weakref
from contextlib import closing

import pytest

from srplr import Recommender
from srplr.serving.watcher import LiveModel
from srplr.storage.journal import Entry, Journal, Kind


@pytest.mark.parametrize("erased_first", [False, True])
def test_a_deleted_user_is_not_served_while_the_old_model_is(shop_folder, tmp_path, erased_first):
    folder = shutil.copytree(shop_folder, tmp_path / "model")
    live = LiveModel(folder)
    user, runner_up = live.model.audience("tent", 2).ids
    with closing(Journal.open(folder, create=True)) as journal:
        (position,) = journal.append([Entry(Kind.DELETION, user)])
        if erased_first:
            journal.settle(position)
        live.advance()
        assert "unknown user" in live.model.recommend(user=user).fallback
        assert live.model.audience("tent", 1).ids == [runner_up]
        earlier = {"item": "hose", "time": position // 10**6 - 1}
        later = {"item": "tent", "time": position // 10**6 + 1}
        journal.append(Entry(Kind.EVENT, user, body) for body in (earlier, later))
        live.advance()
    assert live.model.recommend(user=user, seen="only").ids == ["tent"]


def test_a_deletion_covers_local_times_while_the_old_model_is_served(tmp_path):
    rows = [{"user": user, "item": "tent", "time": "2024-03-12 10:00:00"} for user in "ab"]
    Recommender("popular").fit(rows, out=tmp_path / "model")
    live = LiveModel(tmp_path / "model")
    with closing(Journal.open(tmp_path / "model", create=True)) as journal:
        (position,) = journal.append([Entry(Kind.DELETION, "a")])
        live.advance()
    times = (position // 10**6 + hours * 3600 for hours in (8, 15))  # local time in Tokyo; later
    sent = [live.model.observe([{"user": "a", "item": "hose", "time": time}]) for time in times]
    assert [one["new_events"] for one in sent] == [0, 1]


def test_a_swap_keeps_later_events_and_frees_the_old_model(shop_folder, tmp_path, eventually):
    folder = shutil.copytree(shop_folder, tmp_path / "model")
    live, stop = LiveModel(folder), threading.Event()
    before, old = live.revision, weakref.ref(live.model._engine.pipeline)
    gc.disable()
    threading.Thread(target=live.watch, args=(stop,), daemon=True).start()
    try:
        with closing(Journal.open(folder, create=True)) as journal:
            Recommender.load(folder).save(folder)
            eventually(lambda: live._incoming)
            journal.append([Entry(Kind.EVENT, "ann", {"item": "tent", "time": None})])
            live.advance()
        assert live.revision != before
        assert live.model.recommend(user="ann", seen="only").ids == ["tent"]
        eventually(lambda: old() is None)
    finally:
        stop.set()
        gc.enable()
