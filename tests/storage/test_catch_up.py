"""Loading, saving, fitting, updating and forgetting, on a folder that has a journal."""

from contextlib import closing

import pytest
from support import events_of, frame, ring

from srplr import Recommender
from srplr.storage import folder as folders
from srplr.storage.journal import Entry, Journal, Kind

NOW = 1_700_000_000


@pytest.fixture(params=["timed", "untimed"])
def log(request):
    lists = ring(users=30)
    table = frame(lists, [[NOW - 100 + step for step in range(6)]] * len(lists))
    return table if request.param == "timed" else table.drop_columns("time")


@pytest.fixture
def journal(log, tmp_path):
    Recommender("popular").fit(log, out=tmp_path)
    with closing(Journal.open(tmp_path, create=True)) as opened:
        yield opened


def tell(journal, user, *items):
    journal.append(Entry(Kind.EVENT, user, {"item": i, "time": NOW + int(i)}) for i in items)


def saved(folder, user):
    return events_of(Recommender.load(folder).state.log).get(user)


def test_each_entry_counts_once_whatever_saves_it(journal, tmp_path, log):
    tell(journal, "ann", "1", "2")
    held = Recommender.load(tmp_path)
    tell(journal, "ann", "3")
    held.save(tmp_path)
    assert (saved(tmp_path, "ann"), len(journal.read(0, 10))) == (["1", "2", "3"], 3)
    Recommender("rules").fit(log, out=tmp_path)
    assert (saved(tmp_path, "ann"), journal.read(0, 10)) == (["1", "2", "3"], [])
    held = Recommender.load(tmp_path)
    tell(journal, "ann", "4")
    journal.append([Entry(Kind.ITEM, body={"item": "new", "title": "Brand new"})])
    held.update(out=tmp_path)
    assert not held.state.log.events.pending.any()
    assert (saved(tmp_path, "ann"), journal.read(0, 10)) == (["1", "2", "3", "4"], [])
    assert Recommender.load(tmp_path).search("brand")[0]["item"] == "new"


@pytest.mark.parametrize(("owner", "step"), [(folders, "write"), (Journal, "trim")])
def test_an_update_that_dies_before_or_after_saving_loses_and_doubles_nothing(
    journal, tmp_path, monkeypatch, owner, step
):
    def die(*_, **__):
        raise KeyboardInterrupt

    tell(journal, "ann", "1", "2")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, die)
        Recommender.load(tmp_path).update(out=tmp_path)
    assert saved(tmp_path, "ann") == ["1", "2"]


def test_forgetting_in_python_reaches_events_that_came_after_the_load(journal, tmp_path):
    tell(journal, "leaver", "1")
    held = Recommender.load(tmp_path)
    assert held.forget("leaver") == []
    tell(journal, "leaver", "2")
    tell(journal, "ann", "3")
    held.save(tmp_path)
    assert (saved(tmp_path, "leaver"), saved(tmp_path, "ann")) == (None, ["3"])
    assert [entry.user for entry in journal.read(0, 10) if entry.user] == ["ann"]


def test_a_deletion_left_by_a_killed_server_holds_and_is_finished_by_a_refit(
    journal, tmp_path, log
):
    journal.append([Entry(Kind.DELETION, "u1")])
    assert saved(tmp_path, "u1") is None
    Recommender("popular").fit(log, out=tmp_path)
    assert (saved(tmp_path, "u1"), journal.unsettled()) == (None, [])


def test_an_entry_that_the_model_refuses_holds_up_no_other(journal, tmp_path, caplog):
    tell(journal, "ann", "1")
    journal.append([Entry(Kind.EVENT, "ann", {"time": NOW})])
    tell(journal, "ann", "2")
    assert saved(tmp_path, "ann") == ["1", "2"]
    assert "Skipped entry" in caplog.text
