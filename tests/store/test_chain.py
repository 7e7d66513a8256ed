import hashlib

import pytest

from store.errors import LogCorrupt
from store.reading import open_reader
from tests.store.logs import appending, contents, tamper, write


async def test_the_chain_is_the_documented_one(log):
    await write(log, appending("a", 1))
    start = hashlib.sha256(b"a\nspace\nname-a").digest()
    async with open_reader(log) as reader:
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
        ("UPDATE events SET body = CAST(x'ff' AS TEXT)", "is corrupt"),
    ],
)
async def test_reading_finds_what_was_altered(log, script, complaint):
    await write(log, appending("a", 1, 2), appending("a", 3))
    tamper(log, script)
    with pytest.raises(LogCorrupt, match=complaint):
        await contents(log)


async def test_damage_to_one_stream_leaves_the_others_readable(log):
    await write(log, appending("a", 1), appending("b", 1))
    tamper(log, "UPDATE events SET body = '{}' WHERE id = 1")
    async with open_reader(log) as reader:
        assert len(await reader.read(await reader.stream("b"))) == 1
