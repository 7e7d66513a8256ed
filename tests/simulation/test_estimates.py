"""`estimatedDuration` comes from the newest run that succeeded, and no workflow depends on it."""

import asyncio
import base64
import gzip
import json

import pytest

from tests.kube.guards.scenes import set_environment
from tests.simulation.api_server import NAMESPACE, Refusal
from tests.simulation.scenes import play, spec_of
from tests.simulation.test_metadata import OF_TEMPLATE, add_template, submit
from tiphys.controller.kube.admission import baselines
from tiphys.controller.kube.status import baseline
from tiphys.controller.model import names

STEPS = {"name": "main", "steps": [[{"name": "a", "template": "wait"}], [{"name": "b", "template": "work"}]]}
SPEC = spec_of(STEPS, {"name": "wait", "suspend": {"duration": "7"}})
LABELS = {names.WORKFLOW_TEMPLATE_LABEL: "nightly"}


def timed(seconds):
    return {"startedAt": "2020-01-01T00:00:00Z", "finishedAt": f"2020-01-01T00:00:{seconds:02}Z"}


def add_run(scene, name, seconds, day=1, phase="Succeeded", labels=LABELS, namespace=NAMESPACE, **status):
    """One that another controller ran."""
    metadata = {
        "name": name,
        "namespace": namespace,
        "uid": name,
        "creationTimestamp": f"2020-01-{day:02}T00:00:00Z",
        "labels": labels | {names.PHASE_LABEL: phase, names.COMPLETED_LABEL: "true"},
    }
    scene.put("workflows", {"metadata": metadata, "spec": {}, "status": {"phase": phase} | timed(seconds) | status})


async def run(scene, name, spec=OF_TEMPLATE, **metadata):
    await asyncio.sleep(1)
    submit(scene, name, spec, **metadata)
    status = await scene.ended(name)
    assert status["phase"] == "Succeeded"
    return status


async def estimate(scene, name, spec=OF_TEMPLATE, **metadata):
    """The run is then deleted, so that it is no baseline itself."""
    status = await run(scene, name, spec, **metadata)
    scene.server.delete("workflows", name)
    return status.get("estimatedDuration")


def by_node(status):
    return {node["displayName"]: node.get("estimatedDuration") for node in status["nodes"].values()}


def counting_lists(scene, refusal=None):
    """The lists of a template's runs."""
    lists, original = [], scene.server.list

    def counted(plural, query, *rest):
        if names.WORKFLOW_TEMPLATE_LABEL in query.get("labelSelector", ""):
            lists.append(query)
            if refusal:
                raise refusal
        return original(plural, query, *rest)

    scene.server.list = counted
    return lists


def test_a_run_is_estimated_from_the_one_before_with_one_list_for_each_start_of_the_controller():
    async def script(scene):
        lists = counting_lists(scene)
        add_template(scene, SPEC)
        first = await run(scene, "first")
        assert "estimatedDuration" not in json.dumps(first)
        second = await run(scene, "second")
        assert (by_node(second)["a"], len(lists)) == (7, 1)
        assert second["estimatedDuration"] == by_node(second)["second"] >= 7
        await scene.restart(lambda: submit(scene, "third", OF_TEMPLATE))
        assert (by_node(await scene.ended("third"))["a"], len(lists)) == (7, 2)

    assert play(script).errors == []


def test_the_baseline_is_the_newest_success_that_is_left_in_its_namespace():
    async def script(scene):
        add_template(scene, spec_of())
        for day in range(1, baselines.RUNS_KEPT + 2):
            add_run(scene, f"day-{day}", seconds=day, day=day)
        add_run(scene, "failed", 50, day=20, phase="Failed")
        add_run(scene, "of-another-instance", 51, day=20, labels=LABELS | {names.INSTANCE_LABEL: "b"})
        assert await estimate(scene, "a") == baselines.RUNS_KEPT + 1
        add_run(scene, "elsewhere", 52, day=21, namespace="other")
        assert await estimate(scene, "b") == baselines.RUNS_KEPT + 1
        for day in range(2, baselines.RUNS_KEPT + 2):
            scene.server.delete("workflows", f"day-{day}")
        assert await estimate(scene, "c") == 1
        scene.server.delete("workflows", "day-1")
        assert await estimate(scene, "d") is None

    assert play(script).errors == []


def test_a_cron_workflows_own_runs_come_first_and_workflow_metadata_may_give_the_label():
    async def script(scene):
        add_template(scene, spec_of())
        add_run(scene, "by-hand", 10, day=2)
        add_run(scene, "scheduled", 20, labels=LABELS | {names.CRON_LABEL: "c"})
        assert await estimate(scene, "a", labels={names.CRON_LABEL: "c"}) == 20
        assert await estimate(scene, "b", labels={names.CRON_LABEL: "new"}) == 10
        assert await estimate(scene, "c", spec_of(workflowMetadata={"labels": LABELS})) == 10
        assert await estimate(scene, "d", spec_of()) is None

    play(script)


def test_of_a_large_compressed_baseline_the_shortest_pods_are_left_out(monkeypatch):
    monkeypatch.setattr(baseline, "MAX_ESTIMATED_NODES", 2)

    async def script(scene):
        add_template(scene, SPEC)
        took = (("old[0]", "StepGroup", 3), ("old[0].a", "Pod", 4), ("old[1].b", "Pod", 9))
        nodes = {name: {"name": name, "type": kind} | timed(seconds) for name, kind, seconds in took}
        add_run(scene, "old", 30, compressedNodes=base64.b64encode(gzip.compress(json.dumps(nodes).encode())).decode())
        assert by_node(await run(scene, "w")) == {"w": None, "[0]": 3, "a": None, "[1]": None, "b": 9}

    play(script)


@pytest.mark.parametrize("status", [{"compressedNodes": "AAAA"}, {"nodes": {"a": 3}}, {"startedAt": "soon"}])
def test_a_baseline_that_cannot_be_read_gives_no_estimate(status):
    async def script(scene):
        add_template(scene, spec_of())
        add_run(scene, "old", 30, **status)
        assert await estimate(scene, "w") is None

    assert play(script).errors == []


def test_a_list_that_fails_stops_no_workflow_and_is_not_repeated_for_each():
    async def script(scene):
        lists = counting_lists(scene, Refusal(500, "", "unavailable"))
        add_template(scene, spec_of({"name": "none", "suspend": {"duration": "0"}}))
        assert [await estimate(scene, name) for name in "abc"] == [None] * 3
        assert len(lists) == 1

    assert play(script).errors == []


def test_a_list_that_never_ends_holds_up_only_the_first_workflow_and_only_briefly(monkeypatch):
    monkeypatch.setattr(baselines.Baselines, "_list", lambda *_: asyncio.Event().wait())

    async def script(scene):
        add_template(scene, spec_of())
        clock = asyncio.get_running_loop().time
        began = clock()
        for index in range(5):
            submit(scene, f"w{index}", OF_TEMPLATE)
        await scene.until(lambda: len(scene.server.all("pods")) == 5)
        assert clock() - began < 2 * baselines.WAIT_SECONDS  # In virtual time.

    play(script)


def test_the_environment_can_turn_estimates_off():
    async def script(scene):
        set_environment(scene, SKIP_WORKFLOW_DURATION_ESTIMATION="true")
        add_run(scene, "old", 30)
        assert await estimate(scene, "w", spec_of(), labels=LABELS) is None

    play(script)


def test_what_is_remembered_is_bounded_and_the_rest_is_listed_again(monkeypatch):
    monkeypatch.setattr(baselines, "MAX_BYTES", 10_000)

    async def script(scene):
        lists = counting_lists(scene)
        add_run(scene, "old", 30)
        for index, template in enumerate(["nightly", "b", "c"]):
            await estimate(scene, f"w{index}", spec_of(), labels={names.WORKFLOW_TEMPLATE_LABEL: template})
        assert (await estimate(scene, "again", spec_of(), labels=LABELS), len(lists)) == (30, 4)

    assert play(script).errors == []
