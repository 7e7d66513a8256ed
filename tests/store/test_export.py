import codecs
import gzip
import json

import pytest

from tests.store.logs import appending, contents, open_reader, write
from tiphys.store import export as store_export
from tiphys.store.errors import LogCorrupt, LogError, LogTooNew
from tiphys.store.export import lines_of
from tiphys.store.records import Append, Record

AWKWARD = '{"text":"é 日本 😀 \u2028 \x85 \x9b \\r\\n","number":1.0}'


async def everything(path):
    async with open_reader(path) as reader:
        return [(info, await reader.read(info)) for info in await reader.streams()]


async def exported(log):
    return ["".join(f"{line}\n" for line in lines_of(*each)) for each in await everything(log)]


@pytest.fixture
async def texts(log):
    awkward = Append(appending("b", 1).stream, 0, [Record(1, 2000, "Said", 1, AWKWARD)], "{}")
    await write(log, appending("a", 1, 2, close=True), awkward)
    return await exported(log)


@pytest.fixture
def export(tmp_path):
    return tmp_path / "export.jsonl"


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.rstrip().encode(),
        lambda text: f"\n{text}\n\n".encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: "".join(
            json.dumps(json.loads(line), indent=2, sort_keys=True, ensure_ascii=False) for line in text.splitlines()
        ).encode(),
    ],
)
async def test_exports_as_people_save_and_join_them_read_like_the_log(log, texts, export, saved):
    assert "".join(texts).isascii()
    export.write_bytes(b"".join(map(saved, reversed(texts))))
    assert await everything(export) == await everything(log)


async def test_an_export_cut_anywhere_is_refused(texts, export):
    for length in range(len(texts[0].rstrip())):
        export.write_text(texts[0][:length])
        with pytest.raises(LogError, match=r"truncated|is empty"):
            await contents(export)


async def test_a_cut_export_among_whole_ones_gives_no_answer(texts, export):
    cut = "".join(texts[0].splitlines(keepends=True)[:2])
    for joined, complaint in (
        (texts[1] + cut, "has 1 of its 2 events"),
        (cut + texts[1], "line 3: it should be event 2"),
    ):
        export.write_text(joined)
        with pytest.raises(LogCorrupt, match=complaint):
            async with open_reader(export):
                pass


async def test_any_flipped_byte_is_refused(texts, export):
    whole = texts[0].rstrip().encode()
    for position, byte in enumerate(whole):
        export.write_bytes(whole[:position] + bytes([byte ^ 1]) + whole[position + 1 :])
        with pytest.raises(LogError):
            await contents(export)


async def test_of_two_exports_of_a_stream_the_later_counts(log, texts, export):
    await write(log, appending("b", 2))
    later = (await exported(log))[1]
    for joined in (texts[1] + later, later + texts[1], later + later):
        export.write_text(joined)
        assert await contents(export) == {"b": [1, 2]}


async def test_two_exports_of_a_stream_that_differ_are_refused(texts, export, tmp_path):
    await write(tmp_path / "other.db", appending("b", 1))
    export.write_text(texts[1] + (await exported(tmp_path / "other.db"))[0])
    with pytest.raises(LogError, match="two exports of space/name-b that differ"):
        await contents(export)


@pytest.mark.parametrize(
    ("content", "kind", "complaint"),
    [
        (b'{"tiphys":"export","format":3}', LogTooNew, r"newer release \(format 3"),
        (b'{"apiVersion":"v1"}', LogCorrupt, "should be the header of a Tiphys export"),
        (b'{"a":' * 100_000, LogCorrupt, "not whole JSON"),
        (gzip.compress(b"{}" * 500)[:-9], LogCorrupt, "truncated"),
        (gzip.compress(b""), LogError, "is empty"),
    ],
    ids=range(5),
)
async def test_what_is_no_export_of_ours_is_named(export, content, kind, complaint):
    export.write_bytes(content)
    with pytest.raises(kind, match=complaint):
        await contents(export)


async def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(log, texts, export, monkeypatch):
    monkeypatch.setattr(store_export, "MAX_UNPACKED", 100)
    export.write_bytes(gzip.compress("".join(texts).encode()))
    assert await everything(export) == await everything(log)
    export.write_bytes(gzip.compress(b" " * (1 << 20)) * 4)
    with pytest.raises(LogError, match="unpacks to over"):
        await contents(export)


async def test_a_writer_refuses_an_export_untouched(texts, tmp_path):
    (export := tmp_path / "apart" / "export.jsonl").parent.mkdir()
    export.write_text(texts[0])
    with pytest.raises(LogError, match="it can only be read"):
        await write(export, appending("c", 1))
    assert (export.read_text(), list(export.parent.iterdir())) == (texts[0], [export])
