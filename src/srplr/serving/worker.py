"""The one thread that runs the model. Requests that wait for it are ranked together."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from srplr.placements.request import Request
from srplr.recommender import Recommender
from srplr.serving.guard import overloaded
from srplr.serving.watcher import LiveModel

MOST_WAITING = 128
MOST_WAIT_SECONDS = 1.0
MOST_TOGETHER = 32
Task = Request | Callable[[Recommender], Any]


@dataclass
class _Job:
    task: Task
    future: asyncio.Future[Any]
    queued: float = field(default_factory=time.monotonic)


class Worker:
    def __init__(self, live: LiveModel) -> None:
        self._live, self._thread = live, ThreadPoolExecutor(1)
        self._waiting: deque[_Job] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def run(self, task: Task) -> Any:
        """The task's result. Refuses at once if the queue is full or is not moving."""
        waiting = self._waiting
        stalled = waiting and time.monotonic() - waiting[0].queued > MOST_WAIT_SECONDS
        if len(waiting) >= MOST_WAITING or stalled:
            raise overloaded()
        job = _Job(task, asyncio.get_running_loop().create_future())
        waiting.append(job)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await job.future

    async def _drain(self) -> None:
        loop, waiting = asyncio.get_running_loop(), self._waiting
        while waiting:
            jobs = [waiting.popleft()]
            while (
                waiting
                and len(jobs) < MOST_TOGETHER
                and _is_light(jobs[0])
                and _is_light(waiting[0])
            ):
                jobs.append(waiting.popleft())
            results = await loop.run_in_executor(
                self._thread, self._work, [job.task for job in jobs]
            )
            for job, result in zip(jobs, results, strict=True):
                if not job.future.done():
                    failed = isinstance(result, Exception)
                    (job.future.set_exception if failed else job.future.set_result)(result)

    def _work(self, tasks: list[Any]) -> list[Any]:
        model = self._live.model
        try:
            if isinstance(tasks[0], Request):
                return [answer.to_dict() for answer in model.recommend_many(tasks)]
            return [tasks[0](model)]
        except Exception as error:  # one caller's mistake must not fail the others
            return [error] if len(tasks) == 1 else [self._work([task])[0] for task in tasks]


def _is_light(job: _Job) -> bool:
    task = job.task
    return isinstance(task, Request) and not (task.explain or task.query or task.max_per_category)
