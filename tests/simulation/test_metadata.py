"""The labels and annotations that a Workflow gets, and when."""

import asyncio
import json

import pytest

from tests.simulation.api_server import Refusal
from tests.simulation.process import SETTINGS_NAME
from tests.simulation.scenes import WORK, play, spec_of
from tiphys.controller.model import names

OF_TEMPLATE = {"workflowTemplateRef": {"name": "nightly"}}


def add_template(scene, spec, name="nightly", plural="workflowtemplates"):
    scene.server.create(plural, {"metadata": {"name": name}, "spec": spec})


def submit(scene, name, spec, **metadata):
    scene.server.create("workflows", {"metadata": {"name": name, **metadata}, "spec": spec})


async def set_defaults(scene, defaults):
    scene.server.patch("configmaps", SETTINGS_NAME, {"data": {"workflowDefaults": json.dumps(defaults)}})
    await asyncio.sleep(2)


async def metadata_at_end(scene, name="w"):
    await scene.ended(name)
    return scene.server.get("workflows", name)["metadata"]


def echoing(text):
    return {"name": "echo", "container": WORK["container"] | {"args": [text]}}


@pytest.mark.parametrize(
    ("plural", "label"),
    [
        ("workflowtemplates", names.WORKFLOW_TEMPLATE_LABEL),
        ("clusterworkflowtemplates", names.CLUSTER_WORKFLOW_TEMPLATE_LABEL),
    ],
)
def test_a_run_has_the_label_of_its_template_whatever_it_came_with_and_can_read_it(plural, label):
    async def script(scene):
        add_template(scene, spec_of(echoing("{{workflow.labels." + label + "}}")), plural=plural)
        reference = {"name": "nightly", "clusterScope": plural.startswith("cluster")}
        submit(scene, "w", {"workflowTemplateRef": reference}, labels={label: "another"})
        labels = (await metadata_at_end(scene))["labels"]
        assert labels == {label: "nightly", names.PHASE_LABEL: "Succeeded", names.COMPLETED_LABEL: "true"}
        assert scene.server.get("pods", "w")["spec"]["containers"][0]["args"] == ["nightly"]

    assert play(script).errors == []


def test_an_invalid_run_is_labelled_unless_its_template_is_missing():
    async def script(scene):
        await set_defaults(scene, {"metadata": {"labels": {"team": "a"}}})
        add_template(scene, spec_of())
        submit(scene, "invalid", OF_TEMPLATE | {"entrypoint": "absent"})
        submit(scene, "missing", {"workflowTemplateRef": {"name": "absent"}})
        invalid = await metadata_at_end(scene, "invalid")
        assert invalid["labels"].items() >= {names.WORKFLOW_TEMPLATE_LABEL: "nightly", "team": "a"}.items()
        assert names.POD_NAME_FORMAT_ANNOTATION not in invalid["annotations"]
        assert (await metadata_at_end(scene, "missing"))["labels"].keys() == {names.PHASE_LABEL, names.COMPLETED_LABEL}

    play(script)


def test_a_template_whose_name_is_too_long_for_a_label_still_runs():
    async def script(scene):
        add_template(scene, spec_of(), name := "n" * 64)
        submit(scene, "w", {"workflowTemplateRef": {"name": name}})
        labels = (await metadata_at_end(scene))["labels"]
        assert labels == {names.PHASE_LABEL: "Succeeded", names.COMPLETED_LABEL: "true"}

    play(script)


def test_each_source_of_metadata_has_argos_precedence_and_can_read_those_beneath():
    async def script(scene):
        by_default = {"labels": dict.fromkeys("abcdef", "default"), "annotations": {"raw": "{{workflow.name}}"}}
        in_default_spec = {"labels": dict.fromkeys("cdef", "default-spec")}
        await set_defaults(scene, {"metadata": by_default, "spec": {"workflowMetadata": in_default_spec}})
        add_template(scene, spec_of(workflowMetadata={"labels": dict.fromkeys("def", "template")}))
        own = {
            "labels": dict.fromkeys("ef", "spec") | {"g": "{{workflow.labels.a}}-{{workflow.labels.d}}"},
            "labelsFrom": {"f": {"expression": "workflow.labels.e + '-from'"}},
            "annotations": {"note": "{{workflow.labels.e}} {{= other.tool }}"},
        }
        submit(scene, "w", OF_TEMPLATE | {"workflowMetadata": own}, labels=dict.fromkeys("bcdef", "own"))
        metadata = await metadata_at_end(scene)
        assert [metadata["labels"].get(key) for key in "abcdefg"] == [
            *("default", "own", "default-spec", "template", "spec", "spec-from", "default-template")
        ], scene.status("w").get("message")
        assert metadata["annotations"]["raw"] == "{{workflow.name}}"
        assert metadata["annotations"]["note"] == "spec {{= other.tool }}"
        assert "a" not in scene.status("w")["storedWorkflowTemplateSpec"]["workflowMetadata"]["labels"]

    play(script)


@pytest.mark.parametrize("restarts", [False, True])
def test_what_workflow_metadata_set_may_be_changed_while_it_runs(restarts):
    async def script(scene):
        scene.lets_pods_end = False
        wanted = {"labels": {"stage": "new", "lock": "held"}, "annotations": {"note": "first"}}
        scene.submit("w", spec_of(workflowMetadata=wanted))
        await scene.running_pod()
        assert scene.server.get("workflows", "w")["metadata"]["labels"]["stage"] == "new"

        def edit():
            changes = {"labels": {"stage": "approved", "lock": None}, "annotations": {"note": "second"}}
            scene.server.patch("workflows", "w", {"metadata": changes})

        await scene.restart(edit) if restarts else edit()
        scene.lets_pods_end = True
        metadata = await metadata_at_end(scene)
        assert (metadata["labels"]["stage"], metadata["annotations"]["note"]) == ("approved", "second")
        assert "lock" not in metadata["labels"]

    play(script)


DEFAULT_SPEC = {
    "serviceAccountName": "runner",
    "ttlStrategy": {"secondsAfterCompletion": 30},
    "onExit": "notify",
    "templates": [{"name": "notify", "suspend": {"duration": "0"}}],
}


def test_the_default_spec_is_written_into_the_workflow_and_is_no_edit():
    async def script(scene):
        await set_defaults(scene, {"spec": DEFAULT_SPEC})
        scene.lets_pods_end = False
        scene.submit("w", spec_of())
        await scene.running_pod()
        await scene.restart(lambda: scene.server.patch("workflows", "w", {"spec": {"parallelism": 3}}))
        scene.lets_pods_end = True
        status = await scene.ended("w")
        spec = scene.server.get("workflows", "w")["spec"]
        assert spec == spec_of() | DEFAULT_SPEC | {"templates": [WORK, *DEFAULT_SPEC["templates"]], "parallelism": 3}
        assert [condition["type"] for condition in status["conditions"]] == ["PodRunning", "Completed"]
        await scene.until(lambda: not scene.server.find("workflows", "w"))

    assert play(script).errors == []


def test_the_defaults_apply_even_if_a_policy_keeps_them_out_of_the_spec():
    def policy(plural, written):
        if plural == "workflows" and "onExit" in written["spec"]:
            raise Refusal(422, "Invalid", "the spec is immutable")

    async def script(scene):
        await set_defaults(scene, {"spec": DEFAULT_SPEC})
        scene.server.policies.append(policy)
        scene.submit("w", spec_of())
        status = await scene.ended("w")
        assert (status["phase"], len(status["nodes"])) == ("Succeeded", 2)
        assert scene.server.get("workflows", "w")["spec"] == spec_of()
        await scene.until(lambda: not scene.server.find("workflows", "w"))

    assert play(script).errors == []


@pytest.mark.parametrize("spec", [OF_TEMPLATE, spec_of()], ids=["template", "defaults"])
def test_a_workflow_is_adopted_from_the_spec_and_the_templates_that_were_written_to_it(spec):
    async def script(scene):
        await set_defaults(scene, {"spec": DEFAULT_SPEC})
        steps = [[{"name": "a", "inline": {"container": WORK["container"]}}], [{"name": "b", "template": "work"}]]
        add_template(scene, spec_of({"name": "main", "steps": steps}))
        scene.lets_pods_end = False
        scene.submit("w", spec)
        await scene.running_pod()
        await scene.lose_log(lambda: scene.server.delete("workflowtemplates", "nightly"))
        scene.lets_pods_end = True
        status = await scene.ended("w")
        assert (status["phase"], [each["type"] for each in status["conditions"]]) == (
            "Succeeded",
            ["PodRunning", "Completed"],
        )
        assert "w.onExit" in {node["name"] for node in status["nodes"].values()}

    play(script)
