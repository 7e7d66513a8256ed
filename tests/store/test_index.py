"""A closed stream has an entry that is up to date or is in the backlog, and nothing outlasts its stream."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.store.ageing import A_WEEK, age
from tests.store.logs import appending, execute, open_reader, open_writer, query, write
from tiphys.store import open_log
from tiphys.store.address import PostgresUrl
from tiphys.store.errors import StaleWriter
from tiphys.store.index.query import IndexQuery
from tiphys.store.records import IndexEntry
from tiphys.store.retention import prune

ENTRY = IndexEntry("series", '{"a":"b"}', "done", 1, 2, "details", "layout", b"\0\1", "exceptions")


def indexed(key: str, *seqs: int, close: bool = True, **changes):
    return replace(appending(key, *seqs, close=close), entry=replace(ENTRY, **changes))


def tables(log) -> tuple[dict[str, str], list[str]]:
    """A row that has lost its stream shows under None."""
    entries = query(log, "SELECT key, series FROM index_entries LEFT JOIN streams ON id = stream")
    backlog = query(log, "SELECT key FROM index_backlog LEFT JOIN streams ON id = stream ORDER BY stream")
    return dict(entries), [key for (key,) in backlog]


async def test_an_entry_is_stored_with_its_append_and_lasts_until_the_stream_closes_or_reopens(any_log):
    await write(
        any_log, indexed("a", 1, close=False), appending("a", 2), indexed("b", 1), appending("c", 1, close=True)
    )
    assert tables(any_log) == ({"a": "series", "b": "series"}, ["c"])
    async with open_reader(any_log) as reader:
        assert (await reader.index.entry("b"), await reader.index.entry("c")) == (ENTRY, None)
    await write(any_log, appending("a", 3, close=True), appending("b", 2), indexed("c", 2, series="new"))
    assert tables(any_log) == ({"c": "new"}, ["a"])
    await write(any_log, appending("a", 4), appending("c", 3, close=True))
    assert tables(any_log) == ({}, ["c"])


async def test_only_the_last_append_of_a_commit_leaves_its_entry_and_a_stale_one_none(any_log):
    await write(any_log, indexed("b", 1))
    async with open_writer(any_log) as writer:
        appends = indexed("a", 1), appending("a", 2, close=True), indexed("b", 1, 2, series="stale")
        *_, refusal = await asyncio.gather(*map(writer.append, appends), return_exceptions=True)
    assert isinstance(refusal, StaleWriter)
    assert tables(any_log) == ({"b": "series"}, ["a"])


async def test_an_entry_from_the_backlog_is_passed_over_if_its_stream_has_changed(any_log):
    await write(any_log, *(appending(key, 1, close=True) for key in "abc"))
    async with open_reader(any_log) as reader, open_log(any_log).open_index_writer() as writer:
        backlog = await reader.index.backlog(0, 10)
        assert [(each.info.stream.key, each.size) for each in backlog] == [("a", 7), ("b", 7), ("c", 7)]
        await write(any_log, appending("a", 2), appending("b", 2, close=True))
        await writer.put_entries([(each.info, ENTRY) for each in backlog])
        assert tables(any_log) == ({"c": "series"}, ["b"])
        await writer.drop_entries()
    assert tables(any_log) == ({}, ["b", "c"])


async def test_nothing_stays_of_a_stream_that_is_removed_or_quarantined(any_log):
    await write(any_log, indexed("old", 1), appending("older", 1, close=True), indexed("kept", 1))
    await write(any_log, indexed("bad", 1), appending("worse", 1, close=True), indexed("open", 1, close=False))
    age(any_log, old=8, older=9)
    await prune(open_log(any_log), A_WEEK)
    async with open_reader(any_log) as reader, open_writer(any_log) as writer:
        for key in "bad", "worse", "open":
            await writer.quarantine(await reader.stream(key), "damaged")
        assert tables(any_log) == ({"kept": "series"}, [])
        assert [row.info.stream.key for row in await reader.index.page(IndexQuery(), None, 10)] == ["kept"]


@pytest.mark.parametrize("series", ["\0", "".join(map(str, range(9999)))], ids=["NUL", "too long to index"])
async def test_an_entry_that_the_server_rejects_fails_no_append(database, series):
    await write(database, indexed("a", 1, series=series))
    assert tables(database) == ({}, ["a"])


async def test_a_role_that_may_not_read_the_index_finds_every_stream_pending(postgres):
    await write(log := PostgresUrl(postgres.new_database()), indexed("a", 1))
    grant = "GRANT SELECT ON streams, events, tiphys_migrations TO of_old_tables"
    execute(log, f"CREATE ROLE of_old_tables LOGIN PASSWORD 'p'; {grant}")
    async with open_reader(PostgresUrl(log.url.replace("tiphys@", "of_old_tables:p@"))) as reader:
        [row] = await reader.index.page(IndexQuery(series=["other"]), None, 10)
    assert (row.info.stream.key, row.series) == ("a", None)


async def test_names_like_one_are_its_neighbours_and_the_last_that_starts_with_it(any_log):
    await write(any_log, *(appending(key, 1) for key in ["a", "b", "m2", "m1", "m4", "m3", "z"]))
    async with open_reader(any_log) as reader:
        assert [info.stream.key for info in await reader.named_like("name-m", 1)] == ["b", "m1", "m3"]
