"""Callers take turns, however many calls one of them has queued."""

import asyncio
from functools import partial

import pytest

from conductor.service.coalescer import LARGEST_BATCH, Coalescer
from conductor.service.lane import Lane
from scheduler_worker.ledger import LedgerUnavailableError


def test_a_newcomer_waits_only_for_the_job_under_way():
    async def play():
        lane, loop = Lane(), asyncio.get_running_loop()
        late = []

        def first():
            arriving = lane.run("quiet", partial(order.append, "quiet"))
            late.append(asyncio.run_coroutine_threadsafe(arriving, loop))
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()

        jobs = [first, *(partial(order.append, n) for n in range(3))]
        await asyncio.gather(*(lane.run("busy", job) for job in jobs))

    order = []
    asyncio.run(play())
    assert order == ["quiet", 0, 1, 2]


@pytest.mark.parametrize(
    ("error", "next_fails"), [(ValueError, False), (LedgerUnavailableError, True)]
)
def test_only_an_outage_fails_the_jobs_behind(error, next_fails):
    def fail():
        raise error

    async def play():
        lane = Lane()
        return await asyncio.gather(lane.run("a", fail), lane.run("b", int), return_exceptions=True)

    first, second = asyncio.run(play())
    assert isinstance(first, error)
    assert isinstance(second, error) == next_fails


def test_a_job_that_has_waited_too_long_is_not_run():
    with pytest.raises(LedgerUnavailableError, match="busy"):
        asyncio.run(Lane(longest_wait_s=-1).run("a", pytest.fail))


def test_a_batch_has_every_callers_calls_and_a_bounded_weight():
    async def play():
        call = Coalescer(lambda items: batches.append(items) or items)
        heavy = [call(n, "busy", LARGEST_BATCH // 2) for n in range(4)]
        return await asyncio.gather(*heavy, call("light", "quiet"))

    batches = []
    assert asyncio.run(play()) == [0, 1, 2, 3, "light"]
    assert batches == [[0, "light", 1], [2, 3]]
