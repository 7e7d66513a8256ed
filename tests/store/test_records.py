import functools
import hashlib
from unittest import mock

import pytest

from tests.store.logs import appending, contents, open_reader, open_writer, tamper, write
from tiphys.store import interface
from tiphys.store.errors import LogCorrupt
from tiphys.store.ledger import CLOSED, START, LedgerEntry, next_head
from tiphys.store.records import Append, Head, Record, Stream, genesis, link


async def test_the_chain_is_the_documented_one(any_log):
    await write(any_log, appending("a", 1))
    start = hashlib.sha256(b"a\nspace\nname-a").digest()
    async with open_reader(any_log) as reader:
        assert (await reader.stream("a")).head == hashlib.sha256(start + b'1\n1001\nCounted\n1\n{"n":1}').digest()


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("UPDATE events SET body = '{}' WHERE seq = 2", "event 2 of space/name-a is altered or missing"),
        ("UPDATE events SET time = 0 WHERE seq = 3", "event 3 of"),
        ("UPDATE events SET kind = 'Other' WHERE seq = 1", "event 1 of"),
        ("DELETE FROM events WHERE seq = 2", "event 2 of"),
        ("DELETE FROM events WHERE seq = 3", "has 2 of its 3 events"),
        ("UPDATE streams SET version = 2", "does not end where its index says"),
        ("UPDATE streams SET name = 'other'", "event 1 of space/other"),
    ],
)
async def test_reading_finds_what_was_altered(any_log, script, complaint):
    await write(any_log, appending("a", 1, 2), appending("a", 3))
    tamper(any_log, script)
    with pytest.raises(LogCorrupt, match=complaint):
        await contents(any_log)


async def test_text_that_is_not_utf8_is_found_and_costs_only_its_stream(log):
    await write(log, appending("a", 1), appending("b", 1))
    tamper(log, "UPDATE events SET body = CAST(x'ff' AS TEXT) WHERE stream = 1")
    async with open_reader(log) as reader:
        bad, good = await reader.read_many(await reader.streams())
    assert (type(bad), len(good)) == (LogCorrupt, 1)


@pytest.mark.parametrize("script", ["UPDATE events SET body = '{}'", "DELETE FROM events"])
async def test_damage_to_one_stream_leaves_the_others_readable(any_log, script, monkeypatch):
    monkeypatch.setattr(interface, "STREAMS_PER_QUERY", 3)
    appends = [appending(key, *range(1, count + 2)) for count, key in enumerate("edcba")]
    await write(any_log, *appends)
    tamper(any_log, f"{script} WHERE stream = 2 AND seq = 1")
    async with open_reader(any_log) as reader:
        infos = await reader.streams()
        first, bad, *rest = await reader.read_many(infos)
        assert await reader.read(infos[2]) == appends[2].records
    assert [first, *rest] == [each.records for each in appends if each.stream.key != "d"]
    assert (type(bad), "event 1 of space/name-d" in str(bad)) == (LogCorrupt, True)


async def test_many_streams_are_read_in_one_query_each_as_of_its_info(any_log):
    appends = [appending(key, 1, 2) for key in "abc"]
    await write(any_log, *appends)
    async with open_reader(any_log) as reader:
        infos = await reader.streams()
        await write(any_log, appending("b", 3))
        with mock.patch.object(reader, "stored_rows", wraps=reader.stored_rows) as stored:
            assert await reader.read_many(infos[::-1]) == [each.records for each in appends[::-1]]
        assert (stored.call_count, await reader.read_many([])) == (1, [])


async def test_any_text_and_any_time_hash_as_documented(any_log):
    stream = Stream("ké'y\\", "test", "空間", '{a,"b"}')
    records = [Record(1, -1, "NULL", 0, '"\\u0000 \\n 😀 ü \\\\ %s $1"'), Record(2, 2**62, "", 2**31 - 1, "")]
    async with open_writer(any_log) as writer, open_reader(any_log) as reader:
        head = await writer.append(Append(stream, 0, records, "", close=True))
        assert head == functools.reduce(link, records, genesis(stream))
        assert await reader.read(await reader.stream(stream.key)) == records
        assert (await reader.ledger()).head == next_head(START, LedgerEntry(CLOSED, stream, Head(2, head)))
