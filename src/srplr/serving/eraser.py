"""Carries deletions from the journal into the model's files.

That means loading and saving the model, which a process of its own does while requests go on.
"""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from filelock import FileLock, Timeout

from srplr.errors import SrplrError, StorageError
from srplr.recommender import Recommender
from srplr.serving.watcher import LiveModel
from srplr.serving.writer import Writer
from srplr.storage import folder
from srplr.storage.journal import Journal

POLL_SECONDS, RETRY_SECONDS = 1.0, 10.0


class Eraser:
    def __init__(self, live: LiveModel, writer: Writer) -> None:
        self._live, self._writer, self._asked = live, writer, asyncio.Event()

    async def erased(self, position: int, seconds: float) -> bool:
        """Whether the deletion at this position reaches every file within that time."""
        self._asked.set()
        with suppress(TimeoutError, StorageError):
            async with asyncio.timeout(seconds):
                while any(
                    e.position == position for e in await self._writer.use(Journal.unsettled)
                ):
                    await asyncio.sleep(0.05)
                await self._writer.use(Journal.flush)
                return True
        return False

    async def serve(self) -> None:
        """Also finishes the deletions that a killed server left."""
        while self._writer.writable:
            self._asked.clear()
            wait = POLL_SECONDS
            try:
                if await self._writer.use(Journal.unsettled):
                    await self._erase()
                self._live.report("deletion", None)
            except (SrplrError, OSError) as error:
                self._live.report("deletion", f"A deletion has not reached the files. {error}")
                wait = RETRY_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), wait)

    async def _erase(self) -> None:
        if await asyncio.to_thread(_is_held, self._live.folder):
            return  # the holder takes the deletions in as it saves
        if not await self._writer.use(Journal.unsettled):
            return  # another server has done it meanwhile
        command = sys.executable, "-P", "-m", __name__, self._live.folder
        child = Popen(command, stdin=DEVNULL, stderr=PIPE)  # asyncio's own would fork the model
        try:
            _, errors = await asyncio.to_thread(child.communicate)
        finally:
            child.kill()
        if child.returncode:
            raise StorageError(errors.decode(errors="replace").strip().rpartition("\n")[2])


def erase(path: Path) -> None:
    with folder.waited_for(path):  # so that a nightly update does not fail meanwhile
        if not _is_held(path):
            with folder.writing(path):
                Recommender.load(path).save(path)
                folder.discard_checkpoints(path)


def _is_held(path: Path) -> bool:
    try:
        with folder.waited_for(path), FileLock(path / folder.LOCK, timeout=0):
            return False
    except Timeout:
        return True


if __name__ == "__main__":
    try:
        erase(Path(sys.argv[1]))
    except SrplrError as error:
        sys.exit(str(error))
