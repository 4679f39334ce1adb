"""What servers were told since the last update, in one SQLite file in the model's folder.

Entries are only appended, or overwritten in place at the same size. Deleting single rows would
let SQLite move their neighbours, and leave copies behind that no later deletion could reach.
"""

import hashlib
import json
import os
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

from srplr.errors import StorageError
from srplr.storage.folder import JOURNAL_FILES, MANIFEST

JOURNAL = JOURNAL_FILES[0]
WAIT_SECONDS = 10.0  # for another process's write
KEPT_MICROSECONDS = 86_400 * 10**6  # receipts and settled deletions outlive a trim for a day
_TRIM_ROWS = 2000  # in one transaction, so that servers can write in between
# A commit waits for the operating system, and not for the disk, which `sync` does.
_SETTINGS = ("secure_delete = ON", "synchronous = NORMAL", "wal_autocheckpoint = 10000")
_TABLES = (
    "about (name TEXT NOT NULL, trimmed INTEGER NOT NULL)",
    "entries (position INTEGER PRIMARY KEY, kind TEXT NOT NULL, user BLOB, body BLOB)",
    "receipts (position INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE)",
)


class Kind(StrEnum):
    EVENT = "E"
    ITEM = "I"
    DELETION = "D"  # the model's files may still hold this user
    SETTLED = "S"  # a deletion that they no longer hold: only the user's digest is left
    WIPED = "-"


class Entry(NamedTuple):
    kind: Kind
    user: str = ""
    body: Any = None
    receipt: str | None = None  # an entry whose receipt was seen before is a retry
    position: int = 0  # microseconds since 1970 when it was written, and strictly rising


class Journal:
    """One connection, for one thread at a time."""

    def __init__(self, folder: Path, writable: bool) -> None:
        self.path, self.writable = folder / JOURNAL, writable
        self._identity = self._identify()
        mode = "rw" if writable else "ro&immutable=1" if self._is_closed() else "ro"
        with self._explained():
            self._db = sqlite3.connect(
                f"{self.path.resolve().as_uri()}?mode={mode}",
                timeout=WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            if writable:
                self._prepare()
            self.name: str = self._value("SELECT name FROM about")

    @classmethod
    def open(cls, folder: Path, create: bool = False, write: bool = True) -> Self | None:
        """None if the folder has no journal, and none is to be made or can be."""
        path = folder / JOURNAL
        write = write and os.access(folder, os.W_OK)
        if create and write:
            with suppress(FileExistsError):  # as private as the model is
                path.touch((folder / MANIFEST).stat().st_mode & 0o666 | 0o600, exist_ok=False)
        write = write and os.access(path, os.W_OK)
        return cls(folder, write) if path.is_file() and (write or path.stat().st_size) else None

    def close(self) -> None:
        self._db.close()

    def is_current(self) -> bool:
        """False once the file was removed or replaced, so that this connection leads nowhere."""
        return self._identify() == self._identity

    def digest(self, text: str) -> str:
        return hashlib.blake2b(text.encode(), digest_size=16, key=self.name.encode()).hexdigest()

    def read(self, after: int, most: int) -> list[Entry]:
        with self._explained():
            rows = self._db.execute(
                "SELECT * FROM entries WHERE position > ? ORDER BY position LIMIT ?", (after, most)
            ).fetchall()
        return [_entry(*row) for row in rows]

    def append(self, entries: Iterable[Entry]) -> list[int | None]:
        """Write all or none. Gives each one's position, or None for a retry."""
        positions: list[int | None] = []
        with self._writing():
            position, rows = self._next_position(), []
            for kind, user, body, receipt, _ in entries:
                if receipt is not None and not self._is_first(receipt, position):
                    positions.append(None)
                    continue
                body = self.digest(user) if kind == Kind.DELETION else body
                rows.append((position, kind, user.encode(), json.dumps(body).encode()))
                positions.append(position)
                position += 1
            self._db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", rows)
        return positions

    def last_position(self) -> int:
        with self._explained():
            return self._value(
                "SELECT max(trimmed, (SELECT ifnull(max(position), 0) FROM entries)) FROM about"
            )

    def unsettled(self) -> list[Entry]:
        """The deletions that have not yet reached the model's files."""
        with self._explained():
            rows = self._db.execute("SELECT * FROM entries WHERE kind = 'D'").fetchall()
        return [_entry(*row) for row in rows]

    def settle(self, position: int) -> None:
        """Once the saved model has read up to `position`: wipe what is left of deleted users."""
        until = {e.user.encode(): e.position for e in self.unsettled() if e.position <= position}
        if not until:
            return
        with self._explained():  # found first, so that servers can write during the search
            rows = self._db.execute("SELECT position, user FROM entries WHERE kind IN ('E', 'D')")
            theirs = [(at,) for at, user in rows if at <= until.get(user, 0)]
        with self._writing():
            self._db.executemany(
                """UPDATE entries SET kind = iif(kind = 'D', 'S', '-'),
                    user = zeroblob(length(user)),
                    body = iif(kind = 'D', body, zeroblob(length(body))) WHERE position = ?""",
                theirs,
            )
        self.flush()

    def trim(self, position: int) -> None:
        """Drop the entries up to `position`, which the saved model holds."""
        expired = time.time_ns() // 1000 - KEPT_MICROSECONDS
        with self._writing():
            self._db.execute("UPDATE about SET trimmed = max(trimmed, ?)", (position,))
        self._delete("receipts", "position < ?", expired)
        self._delete(
            "entries", "position <= ? AND (kind != 'S' OR position < ?)", position, expired
        )
        with self._writing():  # the rows that stay are written afresh, and their old pages zeroed
            staying = self._db.execute("SELECT * FROM entries").fetchall()
            self._db.execute("DELETE FROM entries")
            self._db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", staying)
        self.flush()

    def sync(self) -> None:
        """Put what has been committed on the disk, while others go on writing."""
        with self._explained():
            self._value("PRAGMA wal_checkpoint(PASSIVE)")

    def flush(self) -> None:
        """Empty the write-ahead log, which holds earlier versions of pages."""
        with self._explained():
            for _ in _attempts():
                if not self._value("PRAGMA wal_checkpoint(TRUNCATE)"):
                    return
        raise StorageError(f"Another program holds {self.path} open for reading. Close it.")

    def _prepare(self) -> None:
        for setting in _SETTINGS:
            self._db.execute(f"PRAGMA {setting}")
        if self._value("SELECT count(*) FROM sqlite_master"):
            return
        for _ in _attempts():  # SQLite does not wait here for a second server that is starting
            with suppress(sqlite3.OperationalError):
                self._db.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")
                break
        with self._writing():
            if not self._value("SELECT count(*) FROM sqlite_master"):
                for table in _TABLES:
                    self._db.execute(f"CREATE TABLE {table}")
                self._db.execute("CREATE INDEX deletions ON entries (position) WHERE kind = 'D'")
                self._db.execute("INSERT INTO about VALUES (?, 0)", (secrets.token_hex(16),))

    def _next_position(self) -> int:
        """From the clock, so that a journal restored from a backup reuses no position."""
        return max(self.last_position() + 1, time.time_ns() // 1000)

    def _is_first(self, receipt: str, position: int) -> bool:
        row = position, bytes.fromhex(self.digest(receipt))
        return self._db.execute("INSERT OR IGNORE INTO receipts VALUES (?, ?)", row).rowcount == 1

    def _delete(self, table: str, condition: str, *values: int) -> None:
        chosen = f"SELECT position FROM {table} WHERE {condition} LIMIT {_TRIM_ROWS}"
        statement = f"DELETE FROM {table} WHERE position IN ({chosen})"
        with self._explained():
            while self._db.execute(statement, values).rowcount == _TRIM_ROWS:
                time.sleep(0.02)  # a waiting writer polls for the lock, and must find it free

    def _value(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def _is_closed(self) -> bool:
        """No one has it open, so a reader needs no shared memory, which it could not create."""
        return not self.path.with_name(f"{JOURNAL}-wal").exists()

    def _identify(self) -> object:
        try:
            found = self.path.stat()
        except OSError:
            return None
        changes = () if self.writable else self._is_closed() and found.st_mtime_ns
        return found.st_dev, found.st_ino, changes

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(f"The journal {self.path} cannot be used: {error}.") from None


def _entry(position: int, kind: str, user: bytes, body: bytes) -> Entry:
    if kind == Kind.WIPED:
        return Entry(Kind.WIPED, position=position)
    name = "" if kind == Kind.SETTLED else user.decode()
    return Entry(Kind(kind), name, json.loads(body), None, position)


def _attempts() -> Iterator[None]:
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(0.01)
