"""Controllers that share locks through one database."""

import asyncio
import contextlib
from datetime import datetime

import pytest

from tiphys.controller.argo_database.rows import Blocked, Row, RowKey
from tiphys.controller.service.runtime import RetryableError

MUTEX = "mtx/ns/m"
EARLY, LATE = (Row(False, 0, datetime(2020, 1, day)) for day in (1, 2))


@pytest.fixture
async def controllers(argo_database):
    made = [argo_database.locks(controllerName=f"c{number}") for number in range(4)]
    for each in made:
        await each.heartbeat()
    yield made
    for each in made:
        await each.database.close()


async def test_a_race_never_gives_out_more_than_the_limit(argo_database, controllers):
    argo_database.rows("INSERT INTO sync_limit VALUES ('ns/s', 2)")

    async def is_granted(number):
        while True:
            with contextlib.suppress(RetryableError):
                return not await controllers[number % 4].acquire([RowKey("sem/ns/s", f"ns/w{number}")], EARLY)

    assert sum(await asyncio.gather(*map(is_granted, range(8)))) == 2
    assert argo_database.rows("SELECT count(*) FROM sync_state WHERE held; SELECT count(*) FROM sync_lock") == [
        "2",
        "0",
    ]


async def test_an_earlier_waiter_goes_first_unless_its_controller_has_gone_or_it_is_outranked(
    argo_database, controllers
):
    theirs, ours = controllers[:2]
    key = RowKey(MUTEX, "ns/ours")
    await theirs.put({RowKey(MUTEX, "ns/theirs"): EARLY})
    assert await ours.acquire([key], LATE) == Blocked(MUTEX, 1, [])
    assert await ours.acquire([key], LATE._replace(priority=1)) is None
    await ours.delete([key])
    argo_database.rows("UPDATE sync_controller SET time = '2001-01-01 00:00:00' WHERE controller = 'c0'")
    assert await ours.acquire([key], LATE) is None
    assert await ours.own_rows() == {key: True}


async def test_locks_are_taken_all_or_none_and_not_while_argo_is_taking_one(argo_database, controllers):
    ours = controllers[1]
    keys = [RowKey(MUTEX, "ns/w"), RowKey("sem/ns/absent", "ns/w")]
    assert await ours.acquire(keys, EARLY) == Blocked("sem/ns/absent", None, [])
    argo_database.rows(f"INSERT INTO sync_lock VALUES ('{MUTEX}', 'c0', CURRENT_TIMESTAMP)")
    with pytest.raises(RetryableError):
        await ours.acquire(keys[:1], EARLY)
    assert await ours.own_rows() == {}
