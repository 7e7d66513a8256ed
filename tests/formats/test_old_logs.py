"""Every log that a release has written opens whole today. `recording.py` says how to add one."""

import contextlib
import json
import shutil
from typing import get_args

import pytest

from tests.formats.recording import LOGS, as_known_then, cut_to, dumps, record, replayed, restore
from tests.service.rig import Rig, workflow
from tests.store.logs import open_reader
from tiphys.controller.model.events import codec
from tiphys.controller.model.events.deltas import Expander
from tiphys.controller.model.events.operations import Operation
from tiphys.controller.model.phases import Phase
from tiphys.store.sqlite.connection import migrations

EVERY_EVENT = "SELECT stream, seq, time, kind, format, body, hash FROM events ORDER BY id"


@pytest.fixture(params=dumps(), ids=lambda dump: dump.stem)
def dump(request):
    return request.param


@pytest.fixture
def log(dump, tmp_path):
    restore(dump, tmp_path / "log.db").close()
    return tmp_path / "log.db"


def test_the_newest_log_holds_every_kind_of_event_and_of_operation():
    with contextlib.closing(restore(dumps()[-1], ":memory:")) as connection:
        kinds = set(connection.execute("SELECT kind, format FROM events"))
        asked = {kind for (kind,) in connection.execute("SELECT json_extract(body, '$.chore.kind') FROM events")}
    missing = {(name, kind.FORMAT) for name, kind in codec.KINDS.items()} - kinds
    missing |= {kind.__struct_config__.tag for kind in get_args(Operation)} - asked
    assert not missing, "add a story to tests/formats/stories.yaml, and run `python -m tests.formats.recording`"


def test_the_latest_schema_is_in_some_log():
    assert any(f"PRAGMA user_version={max(migrations())};" in dump.read_text("utf-8") for dump in dumps())


def test_each_workflow_replays_as_it_did(dump, log):
    expected = json.loads(dump.with_suffix(".json").read_text("utf-8"))
    today = {name: replayed(log, name) for (name,) in Rig(log).query("SELECT name FROM streams")}
    assert as_known_then(today, expected) == expected


def test_a_status_may_gain_fields_but_no_node_and_may_lose_nothing():
    then = {"w": {"nodes": {"a": {"phase": "Failed"}}}}
    assert as_known_then({"w": {"new": 1, "nodes": {"a": {"phase": "Failed", "new": 1}}}}, then) == then
    for nodes in ({"a": {}}, {"a": {"phase": "Error"}}, {"a": {"phase": "Failed"}, "b": {}}):
        assert as_known_then({"w": {"nodes": nodes}}, then) != then


async def test_no_stored_field_is_lost_on_reading(log):
    """The decoder passes over fields that it does not know, so nothing else would notice one being renamed."""
    async with open_reader(log) as reader:
        streams = [await reader.read(info) for info in await reader.streams()]
    assert sum(map(len, streams)) == len(Rig(log).query(EVERY_EVENT))
    for records in streams:
        expander = Expander()
        for stored, entry in zip(records, codec.entries_of(records), strict=True):
            body = json.loads(codec.body_of(stored, expander))
            if stored.format == entry.event.FORMAT:
                assert cut_to(codec.to_plain(entry.event), body) == body, stored


async def test_a_controller_finishes_what_was_open_and_adds_more_and_alters_nothing(log):
    rig = Rig(log)
    before, unfinished = rig.query(EVERY_EVENT), rig.unclosed()
    await rig.run(workflow("a", name="new"))
    assert rig.unclosed() == []
    assert {rig.state(name).phase for name in [*unfinished, "new"]} == {Phase.SUCCEEDED}
    assert rig.query(EVERY_EVENT)[: len(before)] == before
    async with open_reader(log) as reader:
        for info in await reader.streams():
            assert len(await reader.read(info)) == info.version  # Reading checks the chain of hashes.


def test_recording_only_ever_adds_files(tmp_path):
    folder = shutil.copytree(LOGS, tmp_path / "logs")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    added = record(folder, tmp_path)
    assert (tmp_path / f"{added.stem}.jsonl").exists()
    assert set(folder.iterdir()) - set(before) == {added, added.with_suffix(".json")}
    assert {path: path.read_bytes() for path in before} == before
