"""A damaged log costs history and no work: the real controller, on the simulator's cluster."""

import os
import random

import pytest

from tests.simulation import disk
from tests.simulation.isolation.test_quarantine import in_log
from tests.simulation.scenes import play, spec_of
from tiphys.controller.model import names
from tiphys.controller.service.metrics import tiphys as tiphys_metrics

STEPS = [[{"name": name, "template": "work"}] for name in "ab"]
TWO_STEPS = spec_of({"name": "main", "steps": STEPS}, synchronization={"mutexes": [{"name": "{{workflow.name}}"}]})
NAMES = "first", "second", "third"


async def start_three(scene):
    scene.lets_pods_end = False
    for name in NAMES:
        scene.submit(name, TWO_STEPS)
    await scene.running_pod()
    await scene.until(lambda: all(scene.status(name).get("progress") == "0/1" for name in NAMES))


async def all_succeed(scene, lives=2):
    scene.lets_pods_end = True
    assert [(await scene.ended(name))["phase"] for name in NAMES] == ["Succeeded"] * 3
    await scene.until(lambda: not scene.leader.process.workers.running)
    assert sorted(scene.kubelet.runs.values()) == [1] * 6
    await scene.until(lambda: not any(pod["metadata"].get("finalizers") for pod in scene.server.all("pods")))
    assert (len(scene.lives - {None}), scene.errors) == (lives, [])


def flip_in(scene, query, bit=0):
    """In the middle of the value that the query gives, wherever the file has it."""
    disk.settle(log := scene.hosts[0].log)
    [(value,)] = in_log(scene, query)
    value, data, at = value.encode() if isinstance(value, str) else value, log.read_bytes(), -1
    while (at := data.find(value, at + 1)) >= 0:
        disk.flip(log, at + len(value) // 2, bit)


def of_second(column, seq):
    return f"SELECT {column} FROM events JOIN streams ON stream = streams.id WHERE name = 'second' AND seq = {seq}"


def ruin_page_of(scene, table):
    disk.settle(log := scene.hosts[0].log)
    [(page,)] = in_log(scene, f"SELECT rootpage FROM sqlite_schema WHERE name = '{table}'")
    disk.flip(log, (page - 1) * 4096, 6)


def flip_in_index_of_keys(scene):
    disk.settle(log := scene.hosts[0].log)
    [(page,)] = in_log(scene, "SELECT rootpage FROM sqlite_schema WHERE name = 'sqlite_autoindex_streams_1'")
    disk.flip(log, page * 4096 - 2, 3)


def cut_short(scene):
    disk.settle(log := scene.hosts[0].log)
    log.write_bytes(log.read_bytes()[:-4096])


def flip_in_header(scene, at):
    disk.settle(scene.hosts[0].log)
    disk.flip(scene.hosts[0].log, at)


def outdate(scene):
    for lease in scene.server.all("leases"):
        scene.server.delete("leases", lease["metadata"]["name"])


def kept_aside(scene):
    streams = [name for (name,) in in_log(scene, "SELECT name FROM streams WHERE origin = 'damaged'")]
    return streams, len(list(scene.hosts[0].log.parent.glob("*-damaged-*Z")))


DAMAGE = {
    "a body": (lambda scene: flip_in(scene, of_second("body", 1)), ["second"], 0),
    "a byte that is not UTF-8": (lambda scene: flip_in(scene, of_second("body", 1), bit=7), ["second"], 0),
    "a hash": (lambda scene: flip_in(scene, of_second("hash", 3)), ["second"], 0),
    "a head": (lambda scene: flip_in(scene, "SELECT head FROM streams WHERE name = 'second'"), ["second"], 0),
    "a summary": (lambda scene: flip_in(scene, "SELECT summary FROM streams WHERE name = 'second'", bit=7), [], 0),
    "a page of streams": (lambda scene: ruin_page_of(scene, "streams"), [], 1),
    "a page of an index": (lambda scene: ruin_page_of(scene, "open_streams"), [], 1),
    "a key in its index": (flip_in_index_of_keys, [], 1),
    "a page that only a write reads": (lambda scene: ruin_page_of(scene, "closed_by_namespace"), [], 1),
    "the end of the file": (cut_short, [], 1),
    "the file's first byte": (lambda scene: flip_in_header(scene, 0), [], 1),
    "the version that SQLite writes": (lambda scene: flip_in_header(scene, 18), [], 1),
    "the schema's number": (lambda scene: flip_in_header(scene, 61), [], 1),
    "the low byte of that number": (lambda scene: flip_in_header(scene, 63), [], 1),
    "the application id": (lambda scene: flip_in_header(scene, 70), [], 1),
}


@pytest.mark.parametrize("is_outdated", [False, True])
@pytest.mark.parametrize("place", DAMAGE)
def test_damage_that_a_start_finds(place, is_outdated):
    strike, *expected = DAMAGE[place]

    async def script(scene):
        await start_three(scene)
        await scene.restart(lambda: (strike(scene), is_outdated and outdate(scene)))
        await all_succeed(scene)
        assert kept_aside(scene) == tuple(expected)

    play(script)


@pytest.mark.parametrize("change", ["version = version + 1", "version = version - 1"])
def test_an_index_that_is_damaged_while_running_is_not_taken_for_another_writer(change):
    async def script(scene):
        await start_three(scene)
        before = tiphys_metrics.log_damaged.series.get(("streams",), [0])[0]
        in_log(scene, f"UPDATE streams SET {change} WHERE name = 'second'")
        await all_succeed(scene, lives=1)
        assert (kept_aside(scene), tiphys_metrics.log_damaged.series[("streams",)]) == ((["second"], 0), [before + 1])

    play(script)


def test_a_table_that_is_lost_while_running():
    async def script(scene):
        await start_three(scene)
        in_log(scene, "ALTER TABLE ledger_head RENAME TO lost")
        await all_succeed(scene, lives=1)
        assert kept_aside(scene) == ([], 1)

    play(script)


def test_a_workflow_whose_finished_stream_is_damaged_can_be_retried():
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("second", TWO_STEPS)
        await scene.running_pod()
        scene.people.terminate()
        await scene.ended("second")
        await scene.until(lambda: not scene.leader.process.workers.running)
        await scene.restart(lambda: flip_in(scene, of_second("body", 1)))
        scene.lets_pods_end = True
        scene.people.retry()
        await scene.until(lambda: scene.status("second").get("phase") == "Succeeded")
        assert scene.server.get("workflows", "second")["metadata"]["labels"][names.COMPLETED_LABEL] == "true"
        assert kept_aside(scene) == (["second"], 0)

    play(script)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DAMAGE_SEEDS", 20))))
def test_any_flipped_bit(seed):
    async def script(scene):
        await start_three(scene)
        await scene.restart(lambda: disk.damage(scene.hosts[0].log, random.Random(seed)))
        await all_succeed(scene)

    play(script)
