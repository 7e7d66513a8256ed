"""A Workflow that is to be archived, and is not, is deleted by nothing."""

import asyncio

import pytest

from tests.kube.guards.scenes import configure, set_environment
from tests.simulation.clock import timestamp
from tests.simulation.scenes import play, spec_of

STATUS = "workflows.argoproj.io/workflow-archiving-status"
EXPIRING = spec_of(ttlStrategy={"secondsAfterCompletion": 5})


def left(scene):
    return {each["metadata"]["name"]: each["metadata"]["labels"].get(STATUS) for each in scene.server.all("workflows")}


def label(scene, name, status):
    scene.server.patch("workflows", name, {"metadata": {"labels": {STATUS: status}}})


def finished_by_argo(scene, name, **labels):
    metadata = {"name": name, "labels": labels | {"workflows.argoproj.io/completed": "true"}}
    status = {"phase": "Succeeded", "finishedAt": timestamp()}
    scene.server.create("workflows", {"metadata": metadata, "spec": EXPIRING, "status": status})


def test_a_ttl_waits_for_the_archive_of_those_that_the_selector_covers():
    selector = {"matchExpressions": [{"key": "audit", "operator": "NotIn", "values": ["no"]}]}

    async def script(scene):
        await configure(scene, persistence={"archive": True, "archiveLabelSelector": selector})
        scene.submit("covered", EXPIRING)
        scene.submit("invalid", EXPIRING | {"entrypoint": "none"})
        scene.submit("exempt", EXPIRING | {"workflowMetadata": {"labels": {"audit": "no"}}})
        scene.submit("pretending", EXPIRING | {"workflowMetadata": {"labels": {STATUS: "Archived"}}})
        finished_by_argo(scene, "earlier")
        finished_by_argo(scene, "archived", **{STATUS: "Archived"})
        await asyncio.sleep(60)
        await scene.restart()
        await asyncio.sleep(60)
        assert left(scene) == dict.fromkeys(["covered", "invalid", "pretending", "earlier"], "Pending")
        for name in ("covered", "earlier"):
            label(scene, name, "Archived")
        await scene.until(lambda: set(left(scene)) == {"invalid", "pretending"})

    assert play(script).errors == []


def test_what_argo_has_yet_to_archive_stays_whatever_the_settings():
    async def script(scene):
        finished_by_argo(scene, "pending", **{STATUS: "Pending"})
        finished_by_argo(scene, "plain")
        await asyncio.sleep(60)
        assert left(scene) == {"pending": "Pending"}

    play(script)


@pytest.mark.parametrize(
    "settings",
    [
        {"persistence": "archive: true"},
        {"persistence": "archive: true", "parallelism": "many"},
        {"persistence": "archive: [true"},
        {"persistence": "archiv: true"},
        {"persistance": "archive: true"},
    ],
)
def test_a_deletion_that_was_planned_before_the_setting_came_does_not_happen(settings):
    async def script(scene):
        scene.submit("w", EXPIRING)
        await scene.ended("w")
        await configure(scene, **settings)
        await asyncio.sleep(60)
        assert list(left(scene)) == ["w"]

    play(script)


def test_a_run_past_the_history_limit_goes_only_once_it_is_archived():
    async def script(scene):
        await configure(scene, persistence={"archive": True})
        spec = {"schedules": ["* * * * *"], "successfulJobsHistoryLimit": 1, "workflowSpec": spec_of()}
        scene.server.create("cronworkflows", {"metadata": {"name": "c"}, "spec": spec})
        await scene.until(lambda: list(left(scene).values()) == ["Pending"] * 3)
        scene.server.patch("cronworkflows", "c", {"spec": {"suspend": True}})
        await asyncio.sleep(10)
        _, second, third = sorted(kept := left(scene))
        for name in (second, third):
            label(scene, name, "Archived")
        await asyncio.sleep(10)
        assert set(left(scene)) == kept.keys() - {second}

    assert play(script).errors == []


def test_a_deletion_has_the_propagation_policy_of_argos_variable():
    async def script(scene):
        policies, delete = [], scene.server.delete

        def noting(plural, name, options):
            policies.append(options.get("propagationPolicy"))
            return delete(plural, name, options)

        scene.server.delete = noting
        set_environment(scene, WF_DEL_PROPAGATION_POLICY="Orphan")
        finished_by_argo(scene, "w")
        await scene.until(lambda: policies)
        assert policies == ["Orphan"]

    play(script)
