"""What Argo's controller admits is an error only to lint. The workflow runs with a warning, and fails where it must."""

import pytest

from tests.engine import invariants
from tests.engine.simulator import play
from tests.lint.specs import calling, container_set, dag, echoing, passing, plain, pod, steps, workflow
from tiphys.controller.engine.spec.compiled import INVALID_TEMPLATES
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.phases import UNSUCCESSFUL, Phase
from tiphys.controller.service.admission import WorkflowTemplateName, admission, late_workflow_template

METADATA = {"uid": "uid-of-w", "namespace": "ns", "name": "w", "creationTimestamp": "2024-01-01T00:00:00Z"}
LIBRARY = WorkflowTemplateName("WorkflowTemplate", "lib")
MANIFEST = "manifest: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}'"
FAIL = {"*": "exit 1"}


def admit(document, library=None):
    return admission(document | {"metadata": METADATA}, Settings(), {LIBRARY: library} if library else {})


def run(admitted, world=None):
    assert admitted.errors == ()
    result = play(admitted, world or {})
    invariants.check(result.state, result.log)
    return result


def messages(result):
    return " | ".join([result.state.message, *(node.message for node in result.state.nodes.values())])


def reaching(fault, when):
    document = workflow(steps(f"template: faulty, when: '{when}'", "when: 'true'"))
    document["spec"]["templates"].append({"name": "faulty", **plain(fault)})
    return document


def hook(fields):
    return f"hooks: {{h: {{{fields}}}}}"


FAULTS = [
    (steps("when: 'a == == b'"), "when"),
    (steps("withParam: nonsense"), "withParam"),
    (steps("withSequence: {start: 1}"), "needs count or end"),
    (steps("withSequence: {count: many}"), "whole number"),
    (steps("onExit: absent"), "'absent' undefined"),
    (steps("onExit: needy"), "must was not supplied"),
    (steps(hook("template: leaf, expression: '1 +'")), "1 +"),
    (steps(hook("expression: 'true'")), "undefined"),
    (dag("when: 'true'", "depends: 'a &&'"), "a &&"),
    (dag("when: 'true'", "withParam: '{{tasks.a.outputs.result}}'"), "tasks.a.outputs.result"),
    ("suspend: {duration: soon}", "suspend.duration"),
    (pod("timeout: soon"), "timeout"),
    (pod("pendingTimeout: soon"), "pendingTimeout"),
    (pod("retryStrategy: {limit: many}"), "limit"),
    (pod("retryStrategy: {limit: 1, backoff: {factor: 2}}"), "duration"),
    (pod("retryStrategy: {limit: 1, backoff: {duration: 1s, cap: soon}}"), "cap"),
    (pod("retryStrategy: {limit: 1, expression: '1 +'}"), "1 +"),
    (pod("memoize: {key: 'a b', cache: {configMap: {name: c}}}"), "key"),
    (pod("memoize: {key: a}"), "cache"),
    (pod("synchronization: {mutexes: [{}]}"), "name"),
    (pod("synchronization: {semaphores: [{}]}"), "configMapKeyRef"),
    (pod("inputs: {parameters: [{name: p, valueFrom: {configMapKeyRef: {name: c}}}]}"), "key"),
    (container_set("name: main", more="retryStrategy: {retries: many}"), "retries"),
    ("{steps: [[{name: a, template: leaf}]], outputs: {artifacts: [{name: o}]}}", "artifact"),
    (f"resource: {{action: create, {MANIFEST}, successCondition: 'a >= '}}", "a >="),
    (f"resource: {{action: patch, {MANIFEST}, mergeStrategy: other}}", "mergeStrategy"),
    (f"resource: {{action: delete, {MANIFEST}, flags: [--grace-period=soon]}}", "--grace-period"),
    (f"resource: {{action: delete, {MANIFEST}, successCondition: a}}", "delete"),
    ("resource: {action: create, manifestFrom: {}}", "manifestFrom"),
    ("resource: {action: get, manifestFrom: {artifact: {name: absent}}}", "absent"),
    ("http: {url: 'http://127.0.0.1', headers: [{name: a, valueFrom: {secretKeyRef: {}}}]}", "Secret's name"),
    ("data: {transformation: [{expression: data}]}", "artifactPaths"),
]


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_fault_fails_only_the_node_that_reaches_it(fault, cause):
    skipped = reaching(fault, "false")
    (error, *_) = (each for each in check_workflow(skipped, Settings()) if each.severity == "error")
    assert str(error) in admit(skipped).warnings
    assert run(admit(skipped)).state.phase is Phase.SUCCEEDED
    reached = run(admit(reaching(fault, "true")), FAIL if "retryStrategy: {limit" in fault else {})
    assert any(cause in node.message and node.phase in UNSUCCESSFUL for node in reached.state.nodes.values()), messages(
        reached
    )


CLAIM = "{metadata: {name: a}, spec: {}}"
TAKES_WORD = "inline: {inputs: {parameters: [{name: word}]}, container: {image: a}}"
INLINE = "inline: {container: {image: a}}"


@pytest.mark.parametrize(
    ("main", "spec", "warning"),
    [
        (pod("metrics: {prometheus: [{name: m, help: h}]}"), "", "a metric needs a kind"),
        (pod("memoize: {key: a, maxAge: soon, cache: {configMap: {name: c}}}"), "", "maxAge"),
        (pod(""), "podGC: {strategy: OnPodCompletion, deleteDelayDuration: soon}", "deleteDelayDuration"),
        (pod(""), "retryStrategy: {retryPolicy: Sometimes}", "not a valid RetryPolicy"),
        (pod(""), f"volumeClaimTemplates: [{CLAIM}, {CLAIM}]", "not unique"),
        (pod(""), hook("template: absent, expression: 'false'"), "'absent' undefined"),
        (steps(hook("template: needy, expression: 'false'")), "", "was not supplied"),
        (steps(hook(f"{calling('a', 'absent')}, expression: 'false'")), "", "not found"),
        (steps("withItems: [{k: 1}]", f"when: 'false', {passing('{{item.k}}')}"), "", "{{item.k}}"),
        (steps(INLINE, "inline: {container: {image: a}, parallelism: 1}"), "", "parallelism is not valid"),
        (steps(f"{TAKES_WORD}, when: 'false', {passing('{{inputs.parameters.word}}')}"), "", "no such input"),
        (steps(f"{INLINE}, template: needy"), "", "template does nothing beside inline"),
    ],
)
def test_a_fault_that_does_no_harm_is_a_warning(main, spec, warning):
    admitted = admit(workflow(main, spec))
    assert warning in " ".join(admitted.warnings)
    assert run(admitted).state.phase is Phase.SUCCEEDED


def test_an_unknown_strategy_deletes_no_claim():
    def deletions(strategy):
        admitted = admit(workflow(spec=f"{{volumeClaimTemplates: [{CLAIM}], volumeClaimGC: {{strategy: {strategy}}}}}"))
        return repr(run(admitted).log).count("DeletePVC")

    assert deletions("OnWorkflowSuccess") > deletions("Never") == 0


@pytest.mark.parametrize(
    ("main", "spec", "cause"),
    [
        (pod(""), "onExit: absent", "'absent' undefined"),
        (pod(""), "onExit: needy", "was not supplied"),
        (pod("retryStrategy: {retryPolicy: Sometimes}"), "", "not a valid RetryPolicy"),
        (steps(INLINE, "inline: {dag: {tasks: []}}"), "", "a DAG needs a task"),
        (steps(f"{INLINE}, template: absent"), "", "'absent' undefined"),
        (steps("template: '{{=1 +}}'"), "", "1 +"),
        (steps(passing("{{steps.b.id}}"), "when: 'true'"), "", "not in an earlier group"),
        (steps("inline: {container: {image: a}, parallelism: 1}"), "", "parallelism is not valid"),
        (dag("when: 'true'", passing("{{tasks.a.id}}")), "", "does not depend on"),
        (dag("when: 'true'", "when: '{{tasks.a.status}} == Failed'"), "", "does not depend on"),
        (dag("when: 'true'", "depends: a.Finished"), "", "Finished"),
        (dag("when: 'true'", "depends: 'c &&'"), "", "c &&"),
        (echoing("{{=sprig.genCA('a', 1)}}"), "", "unsupported function sprig.genCA"),
        (f"resource: {{action: apply, {MANIFEST}, flags: [--prune]}}", "", "--prune is not supported"),
    ],
)
def test_what_argo_rejects_or_tiphys_lacks_is_refused(main, spec, cause):
    assert cause in " ".join(admit(workflow(main, spec)).errors)


def test_all_inputs_may_be_read_where_there_are_none():
    assert check_workflow(workflow(echoing("{{inputs.parameters}}")), Settings()) == []


def test_a_variable_of_cron_conditions_is_only_a_warning_in_a_template():
    admitted = admit(workflow(echoing("{{=cronworkflow.lastScheduledTime}}")))
    assert admitted.errors == () and "unknown name 'cronworkflow'" in admitted.warnings[0]


def test_dependencies_and_the_names_of_arguments_may_read_the_workflows_parameters():
    given = "arguments: {parameters: [{name: '{{workflow.parameters.input}}', value: mine}]}"
    main = dag("when: 'true'", f"template: needy, depends: '{{{{workflow.parameters.first}}}}', {given}")
    document = workflow(main, "arguments: {parameters: [{name: first, value: a}, {name: input, value: must}]}")
    nodes = run(admit(document)).state.nodes
    assert [child.name for child in nodes["w.a"].children] == ["w.b"]
    assert [(each.name, each.value) for each in nodes["w.b"].inputs] == [("must", "mine")]


GOOD = {"name": "good", "container": {"image": "i"}}
BAD = {"name": "bad", "container": {}}
PLUGGED = {"name": "plugged", "plugin": {"any": {}}}


@pytest.mark.parametrize(
    ("chosen", "cause"), [("good", ""), ("bad", "an image is required"), ("plugged", "plugin is not supported")]
)
def test_of_the_templates_that_a_variable_may_name_only_the_chosen_must_be_valid(chosen, cause):
    spec = f"arguments: {{parameters: [{{name: t, value: {chosen}}}]}}"
    admitted = admit(workflow(steps(calling("{{workflow.parameters.t}}")), spec), {"templates": [GOOD, BAD, PLUGGED]})
    assert admitted.workflow_templates[LIBRARY.key]["templates"] == [GOOD]
    result = run(admitted)
    assert cause in messages(result) and (result.state.phase is Phase.SUCCEEDED) == (not cause)


def test_a_template_that_only_a_hook_refers_to_may_be_invalid_but_not_unsupported():
    def errors(main):
        return admit(workflow(main), {"templates": [BAD, PLUGGED]}).errors

    assert errors(steps(hook(f"{calling('bad')}, expression: 'false'"))) == ()
    assert errors(steps(hook(f"{calling('plugged')}, expression: 'false'")))
    assert errors(steps(calling("bad")))


def test_a_template_that_is_read_late_loses_its_invalid_templates_and_unknown_fields():
    read = late_workflow_template(LIBRARY, {"templates": [GOOD | {"stray": 1}, BAD, PLUGGED]}, Settings(), {})
    assert read["templates"] == [GOOD] and read[INVALID_TEMPLATES].keys() == {"bad", "plugged"}


def test_a_workflow_template_may_repeat_a_name_or_have_an_odd_one():
    templates = [{"name": "my_main", **plain(steps("template: good"))}, GOOD, GOOD | {"container": {"image": "later"}}]
    library = {"entrypoint": "my_main", "templates": templates}
    for document in ({"spec": {"workflowTemplateRef": {"name": "lib"}}}, workflow(steps(calling("my_main")))):
        (request,) = run(admit(document, library)).pod_requests.values()
        assert request.spec["containers"][0]["image"] == "i"
    assert admit({"spec": library}).errors


def test_argo_validates_neither_the_pod_gc_of_a_workflow_template_nor_repeats_in_its_arguments():
    library = workflow(spec="{podGC: {strategy: Never}, arguments: {parameters: [&a {name: a, value: b}, *a]}}")["spec"]
    admitted = admit({"spec": {"workflowTemplateRef": {"name": "lib"}}}, library)
    assert len(admitted.warnings) == 2 and run(admitted).state.phase is Phase.SUCCEEDED
    assert admit({"spec": library}).errors


def test_a_reference_within_a_workflow_template_is_not_followed():
    library = workflow(spec="workflowTemplateRef: {name: other}")["spec"]
    admitted = admit({"spec": {"workflowTemplateRef": {"name": "lib"}}}, library)
    assert "workflowTemplateRef: it is ignored" in admitted.warnings[0] and run(admitted).state.phase is Phase.SUCCEEDED
