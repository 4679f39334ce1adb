"""Deletions hold, and no writer undoes another or leaves histories lying about."""

import hashlib
import json
import os
import shutil
import stat
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from support import events_of, ring

from srplr import Recommender
from srplr.errors import DataError, StorageError, TrainingError
from srplr.storage import folder as storage
from srplr.storage.files import replacing

START = 1_700_000_000


def table(rows):
    return pa.table(dict(zip(("user", "item", "time"), zip(*rows, strict=True), strict=True)))


ROWS = [
    (f"u{user}", f"i{item}", START + 1000 * user + place)
    for user, items in enumerate(ring(users=20, items=8))
    for place, item in enumerate(items)
]


@pytest.fixture
def folder(tmp_path):
    Recommender("popular").fit(table(ROWS), out=tmp_path / "model")
    return tmp_path / "model"


def stored(folder):
    return events_of(Recommender.load(folder).state.log)


def test_forget_covers_events_up_to_the_request_and_users_not_yet_read(folder, cli):
    assert cli("forget", folder, "u1", "waiting")[0] == 1
    now = int(time.time())
    waiting = [("u1", "i1", now - 60), ("waiting", "i1", now - 60), ("u1", "i2", now + 60)]
    change = Recommender.load(folder).update(table(ROWS + waiting), out=folder)
    assert change["left_out"]["user was deleted"] == 8
    assert stored(folder)["u1"] == ["i2"]
    assert "waiting" not in stored(folder)


def test_forget_covers_local_times_that_are_ahead_of_utc():
    def local(rows):
        return table([(u, i, datetime.fromtimestamp(t, UTC).strftime("%F %T")) for u, i, t in rows])

    model = Recommender("popular").fit(local(ROWS))
    model.forget("u1")
    in_tokyo = time.time() - 60 + timedelta(hours=9).total_seconds()
    assert model.update(local([("u1", "i1", in_tokyo)]))["new_events"] == 0


def test_forget_holds_without_times_and_for_ids_written_as_floats():
    events = pa.table({"user": [1.0, 1.0, 2.0, 3.0], "item": ["a", "b", "a", "b"]})
    model = Recommender("popular").fit(events)
    assert model.forget("1.0") == []
    model.update(pa.table({"user": ["1.0", "1", "x"], "item": ["c", "c", "c"]}))
    model.observe([{"user": "1.0", "item": "a"}])
    assert events_of(model.state.log) == {"2": ["a"], "3": ["b"], "x": ["c"]}


@pytest.mark.parametrize("way", ["out", "save", "loaded"])
def test_a_new_fit_keeps_the_folders_deletions_and_retired_items(folder, way, cli):
    cli("forget", folder, "u1")
    cli("update", folder, "--retire", "i2", "--retire", "i3")
    later = table([row for row in ROWS if row[1] != "i3"])
    if way == "save":
        Recommender("popular").fit(later).save(folder)
    else:
        model = Recommender.load(folder) if way == "loaded" else Recommender("popular")
        model.fit(later, out=folder)
    model = Recommender.load(folder)
    assert stored(folder).keys() == {f"u{n}" for n in range(20)} - {"u1"}
    assert {*model.recommend(k=20).ids} == {"i0", "i1", "i4", "i5", "i6", "i7"}
    model.update(table(ROWS))  # i3 comes back, and is still retired
    assert "u1" not in model.state.log.users.ids
    assert "i3" not in model.recommend(k=20).ids


def test_a_copy_saved_over_an_older_one_brings_its_restored_items(folder, tmp_path):
    model = Recommender.load(folder)
    model.update(retire=["i2"], out=folder)
    shutil.copytree(folder, tmp_path / "served")
    model.update(restore=["i2"], out=folder)
    model.save(tmp_path / "served")
    assert Recommender.load(tmp_path / "served").state.retired == []


def test_no_file_has_a_deleted_id_or_its_plain_hash(tmp_path):
    hashes = []
    for name in ("first", "second"):
        model = Recommender("popular").fit(table([*ROWS, ("ann@example.com", "i1", START)]))
        model.forget("ann@example.com")
        model.save(tmp_path / name)
        content = b"".join(path.read_bytes() for path in (tmp_path / name).iterdir())
        assert b"ann@" not in content
        assert hashlib.sha256(b"ann@example.com").hexdigest()[:32].encode() not in content
        hashes += [*next(iter(model.state.log.deletions.by_salt.values()))]
    assert len(set(hashes)) == 2


def test_format_1_deletions_are_salted_and_still_hold(tmp_path):
    folder = Path(shutil.copytree(Path(__file__).parent / "formats/1/popular", tmp_path / "model"))
    (settings,) = folder.glob("settings-*")
    digest = hashlib.sha256(b"gone").hexdigest()[:32]
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"forgotten": {digest: 6}}))
    manifest = json.loads((folder / "model.json").read_text())
    manifest["files"]["settings.json"]["sha256"] = hashlib.sha256(settings.read_bytes()).hexdigest()
    (folder / "model.json").write_text(json.dumps(manifest))
    refitted = Path(shutil.copytree(folder, tmp_path / "refitted"))

    events = table([("gone", "i1", 9), ("new", "i5", 9)]).append_column("rating", [[5, 5]])
    assert Recommender.load(folder).update(events, out=folder)["left_out"] == {
        "user was deleted": 1
    }
    assert all(digest.encode() not in path.read_bytes() for path in folder.iterdir())
    Recommender("popular").fit(events, out=refitted)
    assert (stored(refitted), Recommender.load(refitted).state.retired) == ({"new": ["i5"]}, ["i5"])


@pytest.mark.parametrize("change", ["update", "save"])
def test_a_model_loaded_earlier_cannot_undo_another_writer(folder, change, cli):
    stale = Recommender.load(folder)
    cli("forget", folder, "u1")
    with pytest.raises(StorageError, match="has changed since"):
        stale.save(folder) if change == "save" else stale.update(retire=["i1"], out=folder)
    assert "u1" not in stored(folder)
    fresh = Recommender.load(folder)
    for item in ("i1", "i2"):  # its own saves are no obstacle
        fresh.update(retire=[item], out=folder)
    assert Recommender.load(folder).state.retired == ["i1", "i2"]


def test_a_diverged_fit_keeps_the_model_under_a_home_path(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.parent))
    diverging = Recommender("sasrec", dim=8, epochs=3, learning_rate=1e30, device="cpu")
    with pytest.raises(TrainingError, match="earlier model"):
        diverging.fit(table(ROWS), out="~/model")
    assert Recommender.load(folder).settings.model == "popular"


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX permissions")
def test_a_model_is_private_until_its_owner_says_otherwise(folder):
    def modes():
        return {stat.S_IMODE(path.stat().st_mode) for path in folder.glob("[!.]*")}

    assert modes() == {0o600}
    Recommender.load(folder).save(folder)
    assert modes() == {0o600}
    for path in folder.glob("[!.]*"):
        path.chmod(0o640)
    Recommender("popular").fit(table(ROWS), out=folder)
    assert modes() == {0o640}


def test_the_next_writer_removes_what_a_killed_one_left_even_if_it_fails(folder):
    token = "0123456789abcdef"
    partial = folder / f".histories-{token}.safetensors.k3_x9a1b.partial"
    for place in (partial, folder / storage.CHECKPOINTS):
        place.mkdir()
    left = [
        folder / f"histories-{token}.safetensors",
        folder / ".tmpAb3dE9",
        partial / ".tmpAb3dE9",
    ]
    for path in [*left, folder / storage.CHECKPOINTS / ".tmpAb3dE9"]:
        path.write_text("every history")
    with pytest.raises(DataError):
        Recommender.load(folder).update(folder / "missing.csv", out=folder)
    assert all(b"every history" not in p.read_bytes() for p in folder.rglob("*") if p.is_file())
    assert len(stored(folder)) == 20


def test_a_killed_first_fit_leaves_a_folder_that_the_next_can_use(tmp_path):
    (tmp_path / ".tmpAb3dE9").write_text("every history")
    Recommender("popular").fit(table(ROWS), out=tmp_path)
    assert not (tmp_path / ".tmpAb3dE9").exists()


def test_replacing_removes_an_abandoned_file_but_not_one_being_written(tmp_path):
    path, abandoned = tmp_path / "lists.csv", tmp_path / ".lists.csv.k3_x9a1b.partial"
    abandoned.mkdir()
    with replacing(path) as slow:
        slow.write_text("slow")
        with replacing(path) as quick:
            quick.write_text("quick")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("lists.csv", "slow")]
