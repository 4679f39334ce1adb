"""Sharing the model. Order is checked, never time."""

import asyncio
import json
from functools import cached_property
from types import SimpleNamespace

import pytest

from srplr import Request
from srplr.errors import RequestError
from srplr.pausing import pause
from srplr.serving import jobs, scheduler
from srplr.serving.answers import RefusalError

TENT = Request(history=["tent"])


@pytest.fixture
def live(shop_model):
    return SimpleNamespace(model=shop_model, generation=0, position=0, advance=lambda: False)


@pytest.fixture
def play(live, monkeypatch):
    monkeypatch.setattr(jobs, "SLICE_SECONDS", 0)
    monkeypatch.setattr(scheduler, "MOST_WAIT_SECONDS", 60)
    monkeypatch.setattr(scheduler, "MOST_PLAIN_SECONDS", 60)

    async def with_scheduler(scenario):
        shared = scheduler.Scheduler(live)
        serving = asyncio.create_task(shared.serve())
        try:
            return await asyncio.wait_for(scenario(shared), 60)
        finally:
            serving.cancel()

    return lambda scenario: asyncio.run(with_scheduler(scenario))


class Endless:
    """A step that never ends, from a caller who can leave."""

    def __init__(self, shared):
        self.passes, self.ended, self.left = 0, False, asyncio.Event()
        self.call = asyncio.create_task(shared.run([self.step], self.receive))

    def step(self, _):
        try:
            while True:
                self.passes += 1
                pause()
        finally:
            self.ended = True

    async def receive(self):
        await self.left.wait()
        return {"type": "http.disconnect"}


async def until(condition):
    while not condition():
        await asyncio.sleep(0)


def staying():
    return asyncio.Event().wait()


def test_others_are_answered_during_a_long_call_which_ends_when_its_caller_leaves(play):
    async def scenario(shared):
        long = Endless(shared)
        await until(lambda: long.passes > 50)
        before = long.passes
        assert json.loads(await shared.rank(TENT))["items"]
        assert long.passes - before <= 3
        assert await shared.run([lambda _: 1, lambda _: 2], staying) == [1, 2]
        long.left.set()
        with pytest.raises(RefusalError, match="left"):
            await long.call
        await until(lambda: long.ended)

    play(scenario)


def test_a_call_past_its_time_is_refused_and_stopped(play, monkeypatch):
    monkeypatch.setattr(scheduler, "MOST_JOB_SECONDS", 0.01)

    async def scenario(shared):
        long = Endless(shared)
        with pytest.raises(RefusalError, match="Ask for less"):
            await long.call
        await until(lambda: long.ended)

    play(scenario)


def test_only_so_many_long_calls_are_in_hand_and_a_stop_ends_them_all(play):
    async def scenario(shared):
        calls = [Endless(shared) for _ in range(scheduler.MOST_PAUSED + 4)]
        await until(lambda: sum(one.call.done() for one in calls) == 4)
        shared.abandon_jobs()
        refusals = await asyncio.gather(*(one.call for one in calls), return_exceptions=True)
        assert sorted(r.status for r in refusals) == [429] * 4 + [503] * scheduler.MOST_PAUSED
        await until(lambda: all(one.ended for one in calls if one.passes))

    play(scenario)


def test_a_step_never_spans_two_catalogues_and_ends_though_they_keep_changing(play, live):
    def change():
        live.generation += 1

    def step(_):
        seen = set()
        for _ in range(5):
            seen.add(live.generation)
            pause()
        return len(seen)

    live.advance = change
    assert play(lambda shared: shared.run([step, step], staying)) == [1, 1]


def test_a_job_paused_inside_a_cached_property_blocks_no_other_reader(play, live):
    class Index:
        @cached_property
        def built(self):
            builders.append(None)
            if len(builders) == 1:
                pause()
            return "index"

    def read_meanwhile():
        if len(builders) == 1:
            read.append(index.built)

    index, builders, read, live.advance = Index(), [], [], read_meanwhile
    assert play(lambda shared: shared.run([lambda _: index.built], staying)) == read == ["index"]


def test_a_plain_request_that_proves_long_is_handed_back(play, monkeypatch):
    monkeypatch.setattr(scheduler, "MOST_PLAIN_SECONDS", -1)
    with pytest.raises(jobs.TooLongError):
        play(lambda shared: shared.rank(TENT))


def test_overload_is_refused_at_once_and_one_mistake_fails_alone(play):
    async def scenario(shared):
        requests = [TENT, Request(categories=["Toys"])] + [TENT] * (scheduler.MOST_WAITING - 1)
        return await asyncio.gather(*map(shared.rank, requests), return_exceptions=True)

    first, mistake, *answers, last = play(scenario)
    assert isinstance(mistake, RequestError)
    assert last.status == 429
    assert {json.loads(answer)["items"][0]["item"] for answer in (first, *answers)} == {
        "sleeping-bag"
    }
