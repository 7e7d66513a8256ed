import hashlib
import sqlite3

import pytest

from tests.store.logs import appending, connect, open_reader, query, tamper, write
from tiphys.store.errors import LogError, StaleWriter
from tiphys.store.ledger import CLOSED
from tiphys.store.records import Head
from tiphys.store.verify import first_flaw


async def ledger_of(log):
    async with open_reader(log) as reader:
        return await reader.ledger()


def ends(ledger):
    return [(seal.kind, seal.stream.key, seal.end.position) for seal, _ in ledger.entries]


async def test_the_chain_is_the_documented_one(any_log):
    await write(any_log, appending("a", 1, close=True))
    ledger = await ledger_of(any_log)
    text = f"1\nclosed\na\ntest\nspace\nname-a\n1:{ledger.entries[0][0].end.hash.hex()}"
    assert ledger.head == Head(1, hashlib.sha256(bytes(32) + text.encode()).digest())


async def test_each_close_has_an_entry_and_nothing_else_does(any_log):
    await write(
        any_log, appending("a", 1, close=True), appending("b", 1), appending("a", 2), appending("a", 3, close=True)
    )
    with pytest.raises(StaleWriter):
        await write(any_log, appending("b", 1, close=True))
    ledger = await ledger_of(any_log)
    assert (ends(ledger), ledger.first_break()) == ([(CLOSED, "a", 1), (CLOSED, "a", 3)], None)


async def test_a_close_commits_with_its_entry_or_not_at_all(any_log):
    await write(any_log, appending("a", 1))
    query(
        any_log, "INSERT INTO ledger SELECT 1, 'taken', key, origin, namespace, name, version, head, head FROM streams"
    )
    with pytest.raises(LogError, match=r"append-only|ledger_pkey"):
        await write(any_log, appending("a", 2, close=True))
    async with open_reader(any_log) as reader:
        assert [(info.version, info.closed) for info in await reader.streams()] == [(1, False)]


async def test_an_entry_that_was_cut_off_stays_missed_after_more_are_added(any_log):
    await write(any_log, appending("a", 1, close=True), appending("b", 1, close=True))
    tamper(any_log, "DELETE FROM ledger WHERE position = 2")
    assert (await ledger_of(any_log)).first_break() == 2
    await write(any_log, appending("c", 1, close=True))
    assert (await ledger_of(any_log)).first_break() == 2


@pytest.mark.parametrize(
    "statement", ["UPDATE ledger SET version = 0", "DELETE FROM ledger", "REPLACE INTO ledger SELECT * FROM ledger"]
)
async def test_the_database_itself_rejects_changes_to_the_ledger(log, statement):
    await write(log, appending("a", 1, close=True))
    with connect(log) as database, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        database.execute(statement)


async def test_a_snapshot_is_not_disturbed_by_a_writer(any_log):
    await write(any_log, appending("a", 1))
    async with open_reader(any_log) as reader:
        async with reader.snapshot():
            ledger = await reader.ledger()
            await write(any_log, appending("a", 2, close=True))
            info = await reader.stream("a")
            assert (ledger.entries, first_flaw(info, await reader.hashed_records("a"), [], None)) == ([], None)
        assert (await reader.stream("a")).closed
