"""Work that may be long, run a slice at a time.

A job has a thread only so that it can stop in the middle of a call, at `pausing.pause`. It runs
while the scheduler waits for it, so the model never has two users at once.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from srplr.pausing import on_pause
from srplr.recommender import Recommender
from srplr.serving.answers import settle
from srplr.serving.watcher import LiveModel

SLICE_SECONDS = 0.01
MOST_RESTARTS = 2  # of one step; then changes to the model wait for it
Step = Callable[[Recommender], Any]


class _Abandoned(BaseException):
    """No one waits for the answer any more."""


class _Outdated(BaseException):
    """The catalogue changed during a pause, so the step's arrays no longer fit it."""


class TooLongError(Exception):
    """Work that was expected to be quick is not, as when an index must be built first."""


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raise TooLongError at the first pause after this much work."""
    deadline = time.thread_time() + seconds

    def check() -> None:
        if time.thread_time() > deadline:
            raise TooLongError

    token = on_pause.set(check)
    try:
        yield
    finally:
        on_pause.reset(token)


class Job:
    def __init__(self, steps: Sequence[Step], live: LiveModel) -> None:
        self._steps, self._live, self._loop = steps, live, asyncio.get_running_loop()
        self.answer: asyncio.Future[list[Any]] = self._loop.create_future()  # one for each step
        self.queued, self.seconds = time.monotonic(), 0.0
        self.started = self.finished = False
        self._restarts, self._until = 0, 0.0
        self._resume = threading.Semaphore(0)
        self._stopped = asyncio.Event()

    @property
    def holds_the_model(self) -> bool:
        return self._restarts >= MOST_RESTARTS

    async def advance(self, threads: Executor) -> None:
        """Run until the first pause after a slice's time, or to the end."""
        began, used = time.perf_counter(), time.process_time()
        self._until = began + SLICE_SECONDS
        self._stopped.clear()
        if self.started:
            self._resume.release()
        else:
            self.started = True
            threads.submit(self._work)
        await self._stopped.wait()
        # On a busy machine, the time spent waiting for a core is not the caller's doing.
        self.seconds += min(time.perf_counter() - began, time.process_time() - used)

    def abandon(self, reason: Exception) -> None:
        """Answer with `reason`. The work ends at its next pause."""
        settle([self.answer], [reason])

    def release(self) -> None:
        """Let an abandoned job's thread end without a scheduler."""
        self._resume.release()

    def _work(self) -> None:
        on_pause.set(self._pause)
        outcome: Any = None
        try:
            outcome = [self._run(step) for step in self._steps]
        except _Abandoned:
            pass
        except Exception as error:
            outcome = error
        finally:
            on_pause.set(None)
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._finish, outcome)

    def _run(self, step: Step) -> Any:
        self._give_way()
        while True:
            try:
                result = step(self._live.model)
            except _Outdated:
                self._restarts += 1
            else:
                self._restarts = 0
                return result

    def _pause(self) -> None:
        generation = self._live.generation
        self._give_way()
        if self._live.generation != generation:
            raise _Outdated

    def _give_way(self) -> None:
        if time.perf_counter() >= self._until and not self.answer.done():
            self._loop.call_soon_threadsafe(self._stopped.set)
            self._resume.acquire()
        if self.answer.done():
            raise _Abandoned

    def _finish(self, outcome: Any) -> None:
        settle([self.answer], [outcome])
        self.finished = True
        self._stopped.set()
