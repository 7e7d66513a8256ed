"""Nothing that a user can write stops the controller. There is no status subresource, so that includes statuses."""

import asyncio
import copy
import os
import random
from datetime import datetime

import pytest

from tests.simulation.clock import timestamp
from tests.simulation.scenes import WORK, play, spec_of
from tiphys.controller.kube.cron.watcher import CronWorkflowWatcher
from tiphys.controller.kube.gc.artifact_gc_on_delete import ArtifactFinalizer
from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.workflows.event_recorder import EventRecorder
from tiphys.controller.model import names
from tiphys.controller.model.times import rfc3339, time_of

SEEDS = int(os.environ.get("FUZZ_SEEDS", "1"))
THEN = "2020-01-01T00:00:00Z"
ODD_TEXT = ["", "x", "../..", "{{", "-1", "9" * 30, "true", "0001-01-01T00:00:00", "9999-12-31T23:59:59-23:00"]
ODD = [*ODD_TEXT, None, 5, -1, 10**18, 0.5, True, [], ["x"], [{}], [None], {}, {"a": 1}]

_SECRET = {"name": "a", "key": "k"}
_GC = {"strategy": "OnWorkflowDeletion", "podMetadata": {"labels": {"a": "b"}}, "podSpecPatch": "{}"}
_S3 = {"endpoint": "e", "bucket": "b", "key": "k", "accessKeySecret": _SECRET, "secretKeySecret": _SECRET}
_OUTPUTS = {"parameters": [{"name": "p", "value": "v"}], "artifacts": [{"name": "o", "s3": _S3, "artifactGC": _GC}]}
_NODE = {"name": "w[0].a", "type": "Pod", "phase": "Succeeded", "startedAt": THEN, "finishedAt": THEN}
_STATUS = {
    "phase": "Running",
    "startedAt": THEN,
    "conditions": [{"type": "x"}],
    "nodes": {"a": _NODE | {"outputs": _OUTPUTS, "resourcesDuration": {"cpu": 1}}},
    "artifactRepositoryRef": {"artifactRepository": {"s3": _S3}},
    "storedTemplates": {"namespaced/l/work": WORK},
}
_SPEC = spec_of(
    {"name": "main", "steps": [[{"name": "a", "template": "work"}]]},
    ttlStrategy={"secondsAfterCompletion": 10**9},
    activeDeadlineSeconds=10**9,
    podGC={"strategy": "OnPodSuccess", "deleteDelayDuration": "1s"},
    podMetadata={"labels": {"a": "b"}},
    podSpecPatch="{}",
    synchronization={"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "two"}}]},
)
_MARKS = {names.SCHEDULED_TIME_ANNOTATION: THEN, "tiphys.dev/delete-pods-at": "1", names.LAST_SCHEDULE_ANNOTATION: "x"}
_DONE = {"labels": {names.COMPLETED_LABEL: "true", names.CRON_LABEL: "c"}, "annotations": _MARKS}
_ENDED = _STATUS | {"phase": "Succeeded", "finishedAt": THEN}
_DELETED = {"deletionTimestamp": THEN, "deletionGracePeriodSeconds": 0, "finalizers": [names.ARTIFACT_FINALIZER]}
_COUNTERS = {"lastScheduledTime": THEN, "active": [{"name": "a", "uid": "u"}], "succeeded": 1, "phase": "Active"}
_CRON = {"schedules": ["0 0 1 1 *"], "timezone": "UTC", "startingDeadlineSeconds": 5, "workflowSpec": spec_of()}

NEW = "workflows", {"metadata": {"annotations": _MARKS}, "spec": _SPEC}
BEGUN = "workflows", {"metadata": {}, "spec": _SPEC, "status": _STATUS}
FINISHED = "workflows", {"metadata": _DONE, "spec": _SPEC, "status": _ENDED}
DELETED = "workflows", {"metadata": _DONE | _DELETED, "spec": {"artifactGC": copy.deepcopy(_GC)}, "status": _ENDED}
CRON = "cronworkflows", {"metadata": {"annotations": _MARKS}, "spec": _CRON, "status": _COUNTERS}


def places_in(value, place=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if place[:1] != ("metadata",) or place[1:] in (("labels",), ("annotations",)):
            yield from [(*place, key)] if (*place, key) != ("metadata",) else ()
        yield from places_in(item, (*place, key))


def with_value(found, place, value):
    holder = changed = copy.deepcopy(found)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    return changed


def write(scene, name, plural, found):
    """What the API server checks of metadata stays valid."""
    identity = {"name": name, "namespace": "ns", "uid": f"uid-{name}", "creationTimestamp": timestamp()}
    scene.put(plural, found | {"metadata": found["metadata"] | identity})


async def others_go_on(scene):
    await asyncio.sleep(8)
    scene.submit("good", spec_of())
    assert (await scene.ended("good"))["phase"] == "Succeeded"
    assert len(scene.lives - {None}) == 1, scene.errors


def ignore_pods_of_others(scene):
    watch = scene.kubelet._pod_changed

    def changed(before, pod):
        if names.NODE_NAME_ANNOTATION in pod["metadata"]["annotations"]:
            watch(before, pod)

    scene.kubelet._pod_changed = changed


@pytest.mark.parametrize("seed", range(SEEDS))
def test_odd_values_anywhere_raise_nothing(seed):
    async def script(scene):
        ignore_pods_of_others(scene)
        chance = random.Random(seed)
        for index in range(150):
            plural, found = chance.choice([NEW, BEGUN, FINISHED, DELETED, CRON])
            place = chance.choice([*places_in(found)])
            odd = with_value(found, place, chance.choice(ODD_TEXT if place[0] == "metadata" else ODD))
            write(scene, f"w{index}", plural, odd)
        await others_go_on(scene)

    assert play(script).errors == []


def test_odd_times_and_clean_up_wishes_raise_nothing():
    artifact = ("status", "nodes", "a", "outputs", "artifacts", 0)
    cases = [
        (CRON, ("status", "lastScheduledTime"), "0001-01-01T00:00:00"),
        (FINISHED, ("status", "finishedAt"), "0001-01-01T00:00:00"),
        (BEGUN, ("status", "startedAt"), "9999-12-31T23:59:59-23:00"),
        (DELETED, (*artifact, "artifactGC", "podMetadata"), None),
        (DELETED, (*artifact, "artifactGC", "podSpecPatch"), 5),
        (DELETED, (*artifact, "s3", "accessKeySecret"), {"name": ["x"], "key": "k"}),
        (DELETED, (*artifact, "artifactGC", "podMetadata"), "x"),
    ]

    async def script(scene):
        ignore_pods_of_others(scene)
        for index, ((plural, found), place, value) in enumerate(cases):
            write(scene, f"w{index}", plural, with_value(found, place, value))
        await others_go_on(scene)

    scene = play(script)
    assert scene.errors == []
    assert "artifactGC is malformed" in scene.status("w5")["conditions"][-1]["message"]


def test_a_time_with_no_zone_is_in_utc():
    assert rfc3339(time_of(datetime(2020, 1, 1))) == THEN


@pytest.mark.parametrize(
    ("owner", "method", "written"),
    [
        (CronWorkflowWatcher, "_cron_seen", CRON),
        (GarbageCollector, "finished", FINISHED),
        (ArtifactFinalizer, "finalize", DELETED),
        (EventRecorder, "committed", NEW),
    ],
    ids=["watch", "census", "agenda", "listener"],
)
def test_an_unforeseen_fault_is_logged_and_stops_nothing_else(monkeypatch, owner, method, written):
    monkeypatch.setattr(owner, method, lambda *_: 1 / 0)

    async def script(scene):
        write(scene, "w", *written)
        await others_go_on(scene)

    errors = play(script).errors
    assert errors and all("ZeroDivisionError" in error for error in errors)
