"""The batch tick, in virtual time."""

import asyncio

import pytest

from tests.simulation.clock import run_virtually
from tests.store.logs import appending
from tiphys.controller.service.batch_tick import BatchTick
from tiphys.store.group_commit import GroupCommit, PendingAppend


@pytest.mark.parametrize(("replicas", "sizes"), [(1, [5] * 12), (3, [15] * 4), (24, [20] * 3)])
def test_all_who_wait_for_a_tick_share_one_commit(replicas, sizes):
    commits = []

    async def commit(tickets):
        commits.append(len(tickets))

    async def work(batch_tick, group, delay):
        await asyncio.sleep(delay)
        await batch_tick.next()
        await group.settle(PendingAppend(appending("a", 1)))

    async def run():
        batch_tick, group = BatchTick(), GroupCommit(commit)
        batch_tick.divide_among(replicas)
        await asyncio.sleep(0.6 - asyncio.get_running_loop().time() % 0.6)  # Where each of these beats falls.
        await asyncio.gather(*(work(batch_tick, group, 0.005 + number / 100) for number in range(60)))

    run_virtually(run())
    assert commits == sizes


def test_cancelling_the_first_to_wait_strands_nobody():
    async def run():
        batch_tick = BatchTick()
        first, second = asyncio.create_task(batch_tick.next()), asyncio.create_task(batch_tick.next())
        await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait_for(asyncio.gather(second, batch_tick.next()), 1)
        return first.cancelled()

    assert run_virtually(run())
