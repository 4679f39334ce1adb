"""Writes to the journal off the event loop. Calls that wait together share one transaction."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from srplr.errors import StorageError
from srplr.serving.answers import RefusalError, overloaded, settle
from srplr.storage.journal import Entry, Journal

MOST_UNWRITTEN = 20_000  # entries
SYNC_SECONDS = 1.0
Written = asyncio.Future[list[int | None]]


class Writer:
    def __init__(self, folder: Path, read_only: bool = False) -> None:
        self._folder, self._read_only, self._thread = folder, read_only, ThreadPoolExecutor(1)
        self._journal = None if read_only else Journal.open(folder, create=True)
        self._waiting: deque[tuple[list[Entry], Written]] = deque()
        self._unwritten, self._unsynced = 0, False

    @property
    def writable(self) -> bool:
        return self._journal is not None and self._journal.writable

    def require_writable(self) -> None:
        if not self.writable:
            cause = "was started with --read-only" if self._read_only else "has a read-only folder"
            raise RefusalError(403, f"This server {cause}, so it takes no writes.")

    async def append(self, entries: list[Entry]) -> list[int | None]:
        """See `Journal.append`."""
        self.require_writable()
        if self._unwritten > MOST_UNWRITTEN:
            raise overloaded()
        loop = asyncio.get_running_loop()
        written = loop.create_future()
        self._waiting.append((entries, written))
        self._thread.submit(self._write_waiting, loop)
        self._unwritten += len(entries)
        try:
            return await written
        finally:
            self._unwritten, self._unsynced = self._unwritten - len(entries), True

    async def use[T](self, action: Callable[[Journal], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(lambda: action(self._current())))

    async def serve(self) -> None:
        """Keep the disk within a second of the journal, until cancelled."""
        try:
            while True:
                await asyncio.sleep(SYNC_SECONDS)
                if self._unsynced:
                    self._unsynced = False
                    await asyncio.to_thread(self._sync)
        finally:
            self._sync()

    def _sync(self) -> None:
        with suppress(StorageError):  # the next write says what is wrong
            if self.writable and (journal := Journal.open(self._folder)):
                with closing(journal):
                    journal.sync()

    def _write_waiting(self, loop: asyncio.AbstractEventLoop) -> None:
        calls = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not calls:
            return
        try:
            positions = iter(self._current().append(e for entries, _ in calls for e in entries))
            outcomes: list[Any] = [[next(positions) for _ in entries] for entries, _ in calls]
        except Exception as error:
            outcomes = [RefusalError(503, f"Nothing was stored. {error}") for _ in calls]
        loop.call_soon_threadsafe(settle, [written for _, written in calls], outcomes)

    def _current(self) -> Journal:
        """An entry in a file that has been removed would be acknowledged, and lost."""
        if self._journal is None or not self._journal.is_current():
            reopened = Journal.open(self._folder, create=True)
            if reopened is None:
                raise StorageError(f"{self._folder} is gone, or can no longer be written to.")
            self._journal = reopened
        return self._journal
