import random
import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from srplr.errors import StorageError
from srplr.storage import journal as module
from srplr.storage.journal import JOURNAL, Entry, Journal, Kind


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.json").touch(0o600)
    return tmp_path


@pytest.fixture
def journal(folder):
    with closing(Journal.open(folder, create=True)) as opened:
        yield opened


def event(user, item="a", receipt=None):
    return Entry(Kind.EVENT, user, {"item": item}, receipt)


def on_disk(folder):
    """Read by another process: closing a descriptor here would drop SQLite's locks."""
    return subprocess.run(["cat", *folder.iterdir()], capture_output=True, check=True).stdout


def test_only_a_server_starts_a_journal_and_it_is_private(folder):
    assert Journal.open(folder) is None
    with ThreadPoolExecutor(4) as pool:
        journals = list(pool.map(lambda _: Journal.open(folder, create=True), range(4)))
    assert len({journal.name for journal in journals}) == 1
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


def test_a_retry_is_known_even_after_a_trim_and_for_a_day(journal, monkeypatch):
    first, again, other = journal.append([event("ann", receipt=r) for r in "112"])
    assert (again, other) == (None, first + 1)
    journal.trim(other)
    assert journal.read(0, 10) == []
    assert journal.append([event("ann", receipt="1")]) == [None]
    monkeypatch.setattr(module, "KEPT_MICROSECONDS", -(10**6))
    journal.trim(other)
    assert journal.append([event("ann", receipt="1")]) != [None]


def test_positions_rise_when_the_clock_goes_back(journal, monkeypatch):
    (first,) = journal.append([event("ann")])
    journal.trim(first)
    monkeypatch.setattr(module.time, "time_ns", lambda: 0)
    assert journal.append([event("bob")]) == [first + 1]


def test_a_failed_append_writes_nothing(journal):
    with pytest.raises(TypeError):
        journal.append([event("ann", receipt="1"), event("bob", object())])
    assert journal.append([event("ann", receipt="1")]) != [None]
    assert len(journal.read(0, 10)) == 1


def test_a_deletion_spares_later_events_and_leaves_a_digest(journal):
    positions = journal.append([event("ann"), Entry(Kind.DELETION, "ann"), event("ann", "b")])
    journal.settle(positions[0])
    assert [entry.user for entry in journal.unsettled()] == ["ann"]
    journal.settle(positions[2])
    assert [entry[:3] for entry in journal.read(0, 10)] == [
        (Kind.WIPED, "", None),
        (Kind.SETTLED, "", journal.digest("ann")),
        (Kind.EVENT, "ann", {"item": "b"}),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_no_byte_of_a_deleted_user_survives_any_mix_of_writes_and_trims(folder, journal, seed):
    rng, users, kept = random.Random(seed), [f"<user {n}>" for n in range(40)], {}
    with closing(Journal.open(folder)) as second_server:
        while len(users) > 10:
            entries = [
                event(user, f"{user} took " + "x" * rng.choice([1, 50, 700, 6000]), user + str(n))
                for n, user in enumerate(rng.choices(users, k=60), len(users) * 100)
            ]
            kept |= zip(second_server.append(entries), entries, strict=True)
            if rng.random() < 0.5:
                journal.trim(cut := rng.choice(list(kept)))
                kept = {at: entry for at, entry in kept.items() if at > cut}
            gone = users.pop(rng.randrange(len(users)))
            journal.settle(journal.append([Entry(Kind.DELETION, gone)])[0])
            kept = {at: entry for at, entry in kept.items() if entry.user != gone}
            assert gone.encode() not in on_disk(folder)
    stored = {e.position: e.body for e in journal.read(0, 10**6) if e.kind == Kind.EVENT}
    assert stored == {at: entry.body for at, entry in kept.items()}
    assert all(user.encode() in on_disk(folder) for user in {e.user for e in kept.values()})


def test_a_reader_that_never_lets_go_is_named(folder, journal, monkeypatch):
    monkeypatch.setattr(module, "WAIT_SECONDS", 0.05)
    (position,) = journal.append([Entry(Kind.DELETION, "ann")])
    with closing(sqlite3.connect(folder / JOURNAL)) as other, closing(Journal.open(folder)) as ours:
        other.executescript("BEGIN; SELECT * FROM entries")
        with pytest.raises(StorageError, match="holds"):
            ours.settle(position)


def test_a_damaged_or_replaced_file_is_noticed(folder, journal):
    assert journal.is_current()
    (folder / "other").write_text("not a database, " * 10)
    (folder / "other").replace(folder / JOURNAL)
    assert not journal.is_current()
    for path in folder.glob(f"{JOURNAL}-*"):
        path.unlink()
    with pytest.raises(StorageError, match="not a database"):
        Journal.open(folder)
