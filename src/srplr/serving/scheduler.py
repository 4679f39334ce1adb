"""Shares the model among callers. Each turn takes in new entries of the journal, ranks waiting
plain requests together, and gives one slice to the other job that has had the least time."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from starlette.requests import Request as Call
from starlette.responses import Response
from starlette.types import Receive

from srplr.placements.request import Request
from srplr.serving.answers import RefusalError, as_json, encoded, overloaded, settle
from srplr.serving.jobs import Job, Step, TooLongError, cpu_limit
from srplr.serving.watcher import LiveModel, logger

MOST_WAITING = 256  # plain requests, and as many jobs
MOST_PAUSED = 16
MOST_WAIT_SECONDS = 1.0
MOST_JOB_SECONDS = 10
MOST_TOGETHER, TOGETHER_SECONDS = 32, 0.02
PLAIN_NAMES, MOST_PLAIN_SECONDS = 300, 0.08
IDLE_SECONDS = 0.1  # between looks at the journal
STALLED_SECONDS = 5.0
MOST_PROMISED = 200  # events acknowledged before the model has them
LOOP_PASSES = 3  # between turns: enough to send the answers, and to read the next requests


class _Waiting(NamedTuple):
    request: Request
    answer: asyncio.Future[bytes]
    queued: float


def is_plain(request: Request) -> bool:
    """It takes one pass over the catalogue, whatever it holds."""
    r = request
    if r.query or r.dislikes or r.cart or r.explain or r.boost or r.variety or r.max_per_category:
        return False
    lists = r.history, r.exclude, r.allow or (), r.candidates or (), r.categories
    return r.length + sum(map(len, lists)) + len(str(r.where or "")) <= PLAIN_NAMES


class Scheduler:
    def __init__(self, live: LiveModel) -> None:
        self._live, self._threads = live, ThreadPoolExecutor(MOST_PAUSED + 2)
        self._plain: deque[_Waiting] = deque()
        self._jobs: list[Job] = []
        self._writers: list[tuple[int, asyncio.Future[None]]] = []
        self._work, self._turned = asyncio.Event(), time.monotonic()
        self._promised, self._room = 0, 0  # see `catch_up`
        self.together = 1  # as many plain requests as take about TOGETHER_SECONDS

    @property
    def is_stalled(self) -> bool:
        return time.monotonic() - self._turned > STALLED_SECONDS

    async def rank(self, request: Request) -> bytes:
        """A plain request's list, as JSON. After TooLongError, ask again through `run`."""
        waiting, now = self._plain, time.monotonic()
        if len(waiting) >= MOST_WAITING or (
            waiting and now - waiting[0].queued > MOST_WAIT_SECONDS
        ):
            raise overloaded()
        answer = asyncio.get_running_loop().create_future()
        waiting.append(_Waiting(request, answer, now))
        self._work.set()
        return await answer

    async def run(self, steps: Sequence[Step], receive: Receive) -> list[Any]:
        """Each step's result. The work stops if the caller, who is behind `receive`, leaves."""
        oldest = next((job.queued for job in self._jobs if not job.started), time.monotonic())
        if len(self._jobs) >= MOST_WAITING or time.monotonic() - oldest > MOST_WAIT_SECONDS:
            raise overloaded()
        job = Job(steps, self._live)
        self._jobs.append(job)
        self._work.set()
        watching = asyncio.create_task(_abandon_with_caller(job, receive))
        try:
            return await job.answer
        finally:
            watching.cancel()

    async def answer(self, step: Step, call: Call) -> Response:
        return as_json((await self.run([lambda model: encoded(step(model))], call.receive))[0])

    async def catch_up(self, written: list[int | None], events: bool = False) -> None:
        """Return once every later call is sure to see these entries.

        A few events need not wait, as the next turn takes them in before it does anything else.
        """
        position = max((at or time.time_ns() // 1000 for at in written), default=0)  # or a retry
        if events and len(written) <= self._room:
            self._promised, self._room = max(self._promised, position), self._room - len(written)
            return
        reached = asyncio.get_running_loop().create_future()
        self._writers.append((position, reached))
        self._work.set()
        await reached

    async def serve(self) -> None:
        """Take turns until cancelled."""
        clock = asyncio.create_task(self._tick())
        try:
            while True:
                await self._work.wait()
                self._work.clear()
                await self._turn()
                for _ in range(LOOP_PASSES):
                    await asyncio.sleep(0)
        finally:
            clock.cancel()
            self.abandon_jobs()
            for job in self._jobs:
                job.release()

    def abandon_jobs(self) -> None:
        for job in self._jobs:
            job.abandon(RefusalError(503, "The server is stopping."))

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS)
            self._work.set()

    async def _turn(self) -> None:
        self._turned = time.monotonic()
        holder = next((job for job in self._jobs if job.holds_the_model), None)
        behind = (holder is None or self._promised > 0) and self._take_in()
        while behind and self._live.position < self._promised:
            behind = self._take_in()
        self._promised, self._room = 0, 0 if behind or holder else MOST_PROMISED
        if self._plain:
            self._rank_together()
        if self._jobs:
            await self._advance(holder or min(self._jobs, key=_need))
        if behind or self._plain or self._jobs:
            self._work.set()

    def _take_in(self) -> bool:
        try:
            behind, reached = self._live.advance(), self._live.position
        except Exception as error:  # lists go on; what was written is on disk for a later turn
            self._live.report("journal", str(error))
            behind, reached = False, 0
        for position, writer in self._writers:
            if (position <= reached or not behind) and not writer.done():
                writer.set_result(None)
        self._writers = [entry for entry in self._writers if not entry[1].done()]
        return behind

    def _rank_together(self) -> None:
        group = [self._plain.popleft() for _ in range(min(self.together, len(self._plain)))]
        began = time.thread_time()  # by the clock, groups would shrink just when cores are short
        try:
            with cpu_limit(MOST_PLAIN_SECONDS):
                results = self._lists([waiting.request for waiting in group])
        except TooLongError:
            results = [TooLongError() for _ in group]
        each = (time.thread_time() - began) / len(group)
        self.together = max(1, min(MOST_TOGETHER, int(TOGETHER_SECONDS / max(each, 1e-6))))
        settle([waiting.answer for waiting in group], results)

    def _lists(self, requests: list[Request]) -> list[Any]:
        try:
            return [encoded(one.to_dict()) for one in self._live.model.recommend_many(requests)]
        except TooLongError:
            raise
        except Exception as error:  # one caller's mistake must not fail the others
            half = len(requests) // 2
            return self._lists(requests[:half]) + self._lists(requests[half:]) if half else [error]

    async def _advance(self, job: Job) -> None:
        if job.started or not job.answer.done():
            await job.advance(self._threads)
        if job.finished or not job.started:
            self._jobs.remove(job)
        elif job.seconds > MOST_JOB_SECONDS:
            logger.warning("Gave up a call after %s s of the model's time.", MOST_JOB_SECONDS)
            message = f"One call may use the model for {MOST_JOB_SECONDS} s. Ask for less at once."
            job.abandon(RefusalError(422, message, "body"))
        elif sum(other.started for other in self._jobs) > MOST_PAUSED:
            job.abandon(overloaded())


def _need(job: Job) -> tuple[bool, float]:
    """Abandoned jobs come first, since they end at once and free their memory."""
    return not job.answer.done(), job.seconds


async def _abandon_with_caller(job: Job, receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    job.abandon(RefusalError(499, "The caller has left."))
