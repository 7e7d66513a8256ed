"""The critical path of a workflow that Argo ran."""

import pytest

from tests.audit.timing.helpers import told
from tests.recorder.argo import START, node, pod, recorder, sample, workflow
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.audit.timing.run_timing import timing_of
from tiphys.controller.model.times import rfc3339


@pytest.fixture
async def watcher(tmp_path):
    async with recorder(tmp_path / "log.db") as watcher:
        yield watcher


def at(seconds):
    return rfc3339(START + seconds * 1000)


def ran(name, start, end, *more, phase="Succeeded", within="w", **fields):
    return node(name, *more, phase=phase, within=within, at=start, finishedAt=at(end), **fields)


def ended(*nodes, seconds, **more):
    return workflow(*nodes, phase="Succeeded", finishedAt=at(seconds), **more)


def done_pod(name, scheduled, start, end):
    state = {"terminated": {"exitCode": 0, "startedAt": at(start), "finishedAt": at(end)}}
    conditions = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": at(scheduled)}]
    return pod(name, 0, containerStatuses=[{"name": "main", "state": state}], conditions=conditions)


async def sees_at(watcher, seconds, *things):
    watcher.now = START + (seconds - 1) * 1000
    await watcher.sees(*things)


async def path(watcher, details=False):
    history = await watcher.history()
    assert len(told(timing_of(redacted(history)))) == len(told(timing_of(history)))
    return told(timing_of(history), details)


async def test_pods_are_split_and_the_time_between_them_is_argos(watcher):
    await watcher.sees(workflow())
    await sees_at(watcher, 10, done_pod("w.a", 1, 4, 9))
    await sees_at(watcher, 26, done_pod("w.b", 19, 20, 25))
    root = ran("w", 0, 35, "DAG", within=None, children=["w.a"])
    await sees_at(watcher, 35, ended(root, ran("w.a", 0, 9, children=["w.b"]), ran("w.b", 19, 25), seconds=35))
    assert await path(watcher) == [
        *("a scheduling 1", "a pulling 3", "a running 5", "w controller 10"),
        *("b pulling 1", "b running 5", "w controller 10"),
    ]


async def test_a_lock_is_awaited_until_the_status_no_longer_says_so(watcher):
    await watcher.sees(workflow(node("w", phase="Pending", synchronizationStatus={"waiting": "ns/Mutex/db"})))
    await sees_at(watcher, 20, workflow(node("w", phase="Pending")))
    await sees_at(watcher, 26, done_pod("w", 20, 20, 25), ended(ran("w", 0, 25, within=None), seconds=25))
    assert await path(watcher, details=True) == ["w waiting 20 (lock ns/Mutex/db)", "w running 5"]


async def test_a_backoff_and_a_wait_for_a_slot_are_inferred_from_the_spec(watcher):
    templates = [{"name": "main", "parallelism": 1}, {"name": "flaky", "retryStrategy": {"backoff": {"duration": "8"}}}]
    nodes = [
        ran("w", 0, 22, "DAG", within=None, children=["w.a", "w.b"], templateName="main"),
        ran("w.a", 0, 5),
        ran("w.b", 7, 22, "Retry", children=["w.b(0)", "w.b(1)"], templateName="flaky"),
        ran("w.b(0)", 7, 10, phase="Failed"),
        ran("w.b(1)", 18, 22),
    ]
    await watcher.sees(workflow(spec={"templates": templates}))
    await sees_at(watcher, 23, ended(*nodes, seconds=22, spec={"templates": templates}))
    assert await path(watcher) == ["b waiting 5", "b controller 2", "b(0) unknown 3", "b backoff 8", "b(1) unknown 4"]


async def test_what_came_before_the_recording_is_unknown(watcher):
    root = ran("w", 0, 9, "DAG", within=None, children=["w.a"])
    await sees_at(watcher, 600, ended(root, ran("w.a", 0, 5, "Suspend"), seconds=9))
    assert await path(watcher) == ["a suspended 5", "w unknown 4"]


async def test_argo_retry_starts_another_execution(watcher):
    failed, again = sample("failed"), sample("retried")
    failed["metadata"]["creationTimestamp"] = failed["status"]["startedAt"]
    await watcher.sees(failed, again)
    steps = [part for part in await path(watcher) if not part.startswith(("w unknown", "a unknown", "b unknown"))]
    assert steps == [
        *("a(0:x) unknown 15", "b(0) unknown 6", "b(1) unknown 5", "onExit unknown 4", "w awaiting-retry 1"),
        *("a(1:y1.z) unknown 7", "a controller 2", "b(0) unknown 5", "b controller 2", "b.onExit unknown 4"),
        *("w controller 1", "c unknown 4", "w controller 3", "onExit unknown 6", "w controller 3"),
    ]
