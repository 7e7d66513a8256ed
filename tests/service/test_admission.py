import json

import pytest
import yaml
from msgspec import Raw

from tiphys.controller.kube.guards.workflow_restrictions import violation_in
from tiphys.controller.kube.workflows.edits import spec_edit
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import Entry, PodRequested, WorkflowEdited
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.state.fold import initial
from tiphys.controller.service.admission import (
    WorkflowTemplateName,
    admission,
    controls_of,
    late_workflow_template,
    templates_to_read,
    workflow_template_ref_of,
)
from tiphys.controller.service.runtime import TerminalError

METADATA = {"uid": "uid-of-w", "namespace": "ns", "name": "w", "creationTimestamp": "2024-01-01T00:00:00Z"}
WORKFLOW_TEMPLATE = WorkflowTemplateName("WorkflowTemplate", "library")
REFERENCE = {"workflowTemplateRef": {"name": "library"}}
TEMPLATE = yaml.safe_load("""
entrypoint: main
parallelism: 2
arguments: {parameters: [{name: a, value: theirs}, {name: b, value: theirs}]}
templates:
- {name: main, container: {image: i, args: ["{{workflow.parameters.a}}", "{{workflow.parameters.b}}"]}}
""")


def admit(spec, template=TEMPLATE):
    workflow = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": METADATA, "spec": spec}
    return admission(workflow, Settings(), {WORKFLOW_TEMPLATE: template})


@pytest.mark.parametrize(
    ("given", "strategy"), [(None, "OnPodSuccess"), ("OnWorkflowSuccess", "OnWorkflowSuccess"), ("Never", "")]
)
def test_a_template_s_pod_gc_strategy_may_be_a_parameter(given, strategy):
    def arguments(value):
        return {"arguments": {"parameters": [*TEMPLATE["arguments"]["parameters"], {"name": "gc", "value": value}]}}

    template = TEMPLATE | arguments("OnPodSuccess") | {"podGC": {"strategy": "{{workflow.parameters.gc}}"}}
    admitted = admit(REFERENCE | (arguments(given) if given else {}), template)
    assert (admitted.errors, admitted.spec["podGC"]["strategy"]) == ((), strategy)
    assert any("no pod is deleted" in each for each in admitted.warnings) == (not strategy)


async def test_a_workflow_runs_from_its_template_with_its_own_arguments(rig, runtime):
    await rig.run(admit(REFERENCE | {"arguments": {"parameters": [{"name": "b", "value": "mine"}]}}))
    (request,) = rig.events(PodRequested)
    assert request.pod_request.spec["containers"][0]["args"] == ["theirs", "mine"]
    status = runtime.published["w"][-1]
    assert status.phase is Phase.SUCCEEDED
    assert status.stored_workflow_template_spec["templates"] == TEMPLATE["templates"]


def test_the_templates_controls_apply_wherever_the_workflow_leaves_them_out():
    admitted = admit(REFERENCE | {"parallelism": 5})
    assert admitted.controls == Controls(parallelism=5)
    assert controls_of(REFERENCE | {"shutdown": "Stop"}, admitted.inherited) == Controls(shutdown="Stop", parallelism=2)
    assert controls_of({"parallelism": "many"}) is None


def test_a_reference_names_its_kind():
    assert workflow_template_ref_of(REFERENCE) == WORKFLOW_TEMPLATE
    assert workflow_template_ref_of({"workflowTemplateRef": {"name": "x", "clusterScope": True}}) == (
        "ClusterWorkflowTemplate",
        "x",
    )
    assert workflow_template_ref_of(TEMPLATE) is None


def dag(**second):
    tasks = [{"name": "a", "template": "main"}, {"name": "b", "template": "main", **second}]
    return TEMPLATE | {
        "entrypoint": "dag",
        "templates": [*TEMPLATE["templates"], {"name": "dag", "dag": {"tasks": tasks}}],
    }


@pytest.mark.parametrize(
    ("spec", "template", "cause"),
    [
        ({"workflowTemplateRef": {"name": "other"}}, TEMPLATE, 'WorkflowTemplate "other" not found'),
        (REFERENCE, "the controller may not read it", "spec.workflowTemplateRef: the controller may not read it"),
        (REFERENCE, TEMPLATE | {"parallelism": "two"}, "spec.parallelism"),
        (REFERENCE, TEMPLATE | {"executorPlugins": [{"spec": {}}]}, "executorPlugins"),
        (REFERENCE, TEMPLATE | {"entrypoint": None, "entrypiont": "main"}, "unknown field 'entrypiont'"),
        (REFERENCE | {"entrypoint": "absent"}, TEMPLATE, "spec.entrypoint"),
        (REFERENCE | {"arguments": "a=1"}, TEMPLATE, "spec.arguments"),
        (dag(depends="{{workflow.name}}"), TEMPLATE, "tasks[1].depends: among a task's dependencies, a tag"),
        (dag(dependencies=["{{workflow.name}}"]), TEMPLATE, "tasks[1].dependencies: among"),
        (dag(name="b-{{workflow.name}}"), TEMPLATE, "tasks[1].name"),
        (None, TEMPLATE, "spec"),
    ],
)
async def test_an_invalid_workflow_fails_with_the_cause_and_runs_nothing(rig, runtime, spec, template, cause):
    await rig.run(admit(spec, template))
    status = runtime.published["w"][-1]
    assert status.phase is Phase.FAILED and cause in status.message
    assert (runtime.asked("create"), rig.unclosed()) == ([], [])


async def test_a_warning_is_published_and_the_workflow_runs(rig, runtime):
    steps = {"name": "steps", "steps": [[{"name": "b-{{workflow.parameters.a}}", "template": "main"}]]}
    await rig.run(admit(REFERENCE | {"entrypoint": "steps"}, TEMPLATE | {"templates": [*TEMPLATE["templates"], steps]}))
    status = runtime.published["w"][-1]
    (warning,) = (each["message"] for each in status.conditions if each["type"] == "SpecWarning")
    assert status.phase is Phase.SUCCEEDED and "tags in a step's name" in warning


async def test_unknown_fields_are_named_in_a_warning_and_reach_no_pod(rig, runtime):
    leaf = {"name": "leaf", "container": {"image": "i", "tag": "v1"}}
    spec = calling("leaf") | {"parameters": []}
    admitted = admit(spec, {"templates": [leaf, {"name": "unused", "other": 1}]})
    assert admitted.written == spec  # Edits are found by comparing the Workflow with this.
    await rig.run(admitted)
    status = runtime.published["w"][-1]
    (warning,) = (each["message"] for each in status.conditions if each["type"] == "SpecWarning")
    assert warning.split("; ") == [
        "spec.parameters: unknown field 'parameters' is ignored",
        """in WorkflowTemplate "library", templates.leaf.container.tag: unknown field 'tag' is ignored""",
    ]
    (request,) = rig.events(PodRequested)
    assert status.phase is Phase.SUCCEEDED and "tag" not in request.pod_request.spec["containers"][0]


def test_an_unknown_field_of_a_workflows_template_is_left_out_of_its_spec():
    admitted = admit(REFERENCE, TEMPLATE | {"paralelism": 1})
    assert (admitted.errors, admitted.spec) == ((), TEMPLATE) and "paralelism" in admitted.warnings[0]


def calling(template, workflow_template="library"):
    step = {"name": "a", "templateRef": {"name": workflow_template, "template": template}}
    return {"entrypoint": "outer", "templates": [{"name": "outer", "steps": [[step]]}]}


LEAF = {"name": "leaf", "container": {"image": "i"}}
PLUGGED = {"name": "plugged", "plugin": {"any": {}}}
SAVING = LEAF | {"outputs": {"artifacts": [{"name": "a", "path": "/a"}]}}


async def test_a_referenced_template_is_recorded_and_runs(rig, runtime):
    admitted = admit(calling("leaf"), {"templates": [PLUGGED, LEAF]})
    assert admitted.workflow_templates == {"namespaced/library": {"templates": [LEAF]}}
    await rig.run(admitted)
    assert runtime.published["w"][-1].phase is Phase.SUCCEEDED


def test_a_referenced_template_is_refused_by_name():
    (error,) = admit(calling("plugged"), {"templates": [PLUGGED, LEAF]}).errors
    assert error.endswith('"library", templates.plugged.plugin: plugin is not supported by Tiphys')


def test_reading_one_template_brings_the_next_to_light():
    far = WorkflowTemplateName("WorkflowTemplate", "far")
    assert templates_to_read(REFERENCE, {}) == [WORKFLOW_TEMPLATE]
    assert templates_to_read(REFERENCE, {WORKFLOW_TEMPLATE: calling("leaf", "far")}) == [far]
    assert templates_to_read(REFERENCE, {WORKFLOW_TEMPLATE: calling("leaf", "far"), far: "not found"}) == []
    assert templates_to_read({}, {}, {"hooks": {"exit": {"templateRef": {"name": "far", "template": "a"}}}}) == [far]


def test_a_template_that_is_read_late_is_checked_with_the_workflows_defaults():
    bare, defaults = {"templates": [LEAF | {"container": {}}]}, {"templateDefaults": {"container": {"image": "i"}}}
    assert late_workflow_template(WORKFLOW_TEMPLATE, bare, Settings(), defaults) == bare
    assert late_workflow_template(WORKFLOW_TEMPLATE, bare, Settings(), {})["templates"] == []
    for read, cause in (({"templates": [LEAF | {"daemon": "yes"}]}, "expected true or false"), ("gone", "gone")):
        with pytest.raises(TerminalError, match=cause):
            late_workflow_template(WORKFLOW_TEMPLATE, read, Settings(), {})


@pytest.mark.parametrize(
    ("template", "repository", "is_refused"),
    [
        (SAVING, {"oss": {"bucket": "b"}}, True),
        (LEAF, {"hdfs": {"path": "/"}, "archiveLogs": True}, True),
        (SAVING, {"s3": {"encryptionOptions": {"kmsEncryptionContext": "{}"}}}, True),
        (LEAF, {"oss": {"bucket": "b"}}, False),
        (SAVING | {"archiveLocation": {"gcs": {"bucket": "b", "key": "k"}}}, {"oss": {"bucket": "b"}}, False),
        (SAVING, {"s3": {"bucket": "b"}}, False),
    ],
)
def test_an_unsupported_repository_refuses_the_workflows_that_use_it(template, repository, is_refused):
    workflow, shared = {"metadata": METADATA, "spec": calling("leaf")}, {WORKFLOW_TEMPLATE: {"templates": [template]}}
    admitted = admission(workflow, Settings(), shared, repository=repository, repository_ref={"default": True})
    assert (admitted.repository, admitted.repository_ref) == (repository, {"default": True})
    assert [next(iter(repository)) in error for error in admitted.errors] == [True] * is_refused


def test_an_artifact_argument_completes_a_location_of_its_kind_and_replaces_another():
    def giving(*locations):
        return {"arguments": {"artifacts": [{"name": name} | at for name, at in zip("ab", locations, strict=True)]}}

    bucket, raw = {"s3": {"bucket": "b", "key": "theirs"}}, {"raw": {"data": "mine"}}
    template = {"entrypoint": "leaf", "templates": [LEAF]} | giving(bucket, bucket)
    admitted = admit(REFERENCE | giving({"s3": {"key": "mine"}}, raw), template)
    assert admitted.spec["arguments"] == giving({"s3": {"bucket": "b", "key": "mine"}}, raw)["arguments"]


def test_an_unknown_field_is_neither_an_override_nor_an_edit_when_a_client_drops_it():
    written = REFERENCE | {"parameters": ["left over"]}
    assert violation_in(written, ()) == ""
    state = initial(Entry(1, 0, admit(written)))
    assert spec_edit(state, Raw(json.dumps(REFERENCE).encode()), {}) == WorkflowEdited(state.controls)


def test_a_field_in_another_letter_case_does_not_get_past_the_restrictions():
    written = REFERENCE | {"artifactGC": {"PodSpecPatch": "{}"}, "arguments": {"parameters": [{"value": 1}]}}
    assert "ArtifactGC.PodSpecPatch" in violation_in(written, ())


def test_beside_a_reference_a_default_templates_variables_refuse_nothing():
    notify = {"name": "notify", "container": {"image": "i", "args": ["{{workflow.labels.team}}"]}}
    workflow = {"metadata": METADATA, "spec": {"workflowTemplateRef": {"name": WORKFLOW_TEMPLATE.name}}}

    def errors(own, defaults):
        shared = {WORKFLOW_TEMPLATE: {"entrypoint": LEAF["name"], "templates": [LEAF, *own]}}
        return admission(workflow, Settings(), shared, {"templates": defaults}).errors

    assert errors([], [notify]) == ()
    assert "workflow.labels.team" in errors([notify], [])[0]
