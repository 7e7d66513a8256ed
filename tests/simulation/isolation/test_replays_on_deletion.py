"""Deleting the artifacts of a Workflow whose status is abridged replays its stream, again after every restart."""

import asyncio

import pytest

from tests.simulation.scenes import play, spec_of
from tiphys.controller.model.names import ARTIFACT_FINALIZER
from tiphys.controller.service.isolation import crash_loop
from tiphys.controller.service.isolation.crash_loop import CrashCounter, work_key
from tiphys.store.sqlite.reader import SqliteReader


async def held_and_abridged(scene, name):
    """Its UID."""
    uid = scene.submit(name, spec_of())["metadata"]["uid"]
    await scene.ended(name)
    await asyncio.sleep(5)
    status = {"conditions": [{"type": "StatusAbridged", "status": "True"}]}
    scene.server.patch("workflows", name, {"metadata": {"finalizers": [ARTIFACT_FINALIZER]}, "status": status})
    return uid


def test_a_stream_that_has_killed_the_controller_is_not_replayed_again(monkeypatch):
    async def script(scene):
        uid, _ = [await held_and_abridged(scene, name) for name in ("bad", "good")]
        work = work_key(uid, (await scene.leader.process.controller.log.stream(uid)).version)
        monkeypatch.setattr(CrashCounter, "count", lambda _, each: crash_loop.MAX_CRASHES * (each == work))
        for name in "bad", "good":
            scene.server.delete("workflows", name, {})
        await asyncio.sleep(10)
        assert [each["metadata"]["name"] for each in scene.server.all("workflows")] == ["bad"]
        assert scene.status("bad")["conditions"][-1]["message"] == crash_loop.CRASH_LOOP_MESSAGE

    play(script)


@pytest.fixture
def most_reads_at_once(monkeypatch):
    under_way, counts, real = set(), [0], SqliteReader.read

    async def read(self, info):
        under_way.add(info)
        counts.append(len(under_way))
        await asyncio.sleep(1)
        under_way.remove(info)
        return await real(self, info)

    monkeypatch.setattr(SqliteReader, "read", read)
    return lambda: max(counts)


def test_streams_are_replayed_one_at_a_time(most_reads_at_once):
    async def script(scene):
        for name in "abc":
            await held_and_abridged(scene, name)
        for name in "abc":
            scene.server.delete("workflows", name, {})
        await scene.until(lambda: not scene.server.all("workflows"))
        assert most_reads_at_once() == 1

    assert play(script).errors == []
