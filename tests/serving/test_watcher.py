"""The model in service, stepped by hand, so that nothing is saved or swapped unasked."""

import shutil
from contextlib import closing

import pytest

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
