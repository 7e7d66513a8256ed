"""What `argo retry` and `argo resubmit --memoized` keep of a run, even when its parameters change."""

import pytest
from msgspec.structs import replace

from tests.engine.nodes.test_adoption import created, prior_node_of, retried
from tests.engine.simulator import START, admitted, play, simulate
from tiphys.controller.engine.lifecycle.manual_retry import left_by_retry
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksRequested
from tiphys.controller.model.phases import NodeType, Phase

FAILS = {"*.last": "run; exit 1"}


def with_failed_pod(node):
    """Argo's retry resets a failed pod, and the nodes around it."""
    return (node.failed and node.type is NodeType.POD) or any(map(with_failed_pod, node.members))


def last_reads(text):
    return {"name": "last", "template": "echo", "arguments": {"parameters": [{"name": "text", "value": text}]}}


def given_to_last(run):
    (request,) = (request for name, request in run.pod_requests.items() if name.endswith(".last"))
    return request.spec["containers"][0]["args"][0]


def resubmitted(run, world):
    def as_left(node):
        if node.type is NodeType.POD and not node.failed:
            return replace(prior_node_of(node), type=NodeType.SKIPPED, phase=Phase.SKIPPED, message="original pod: x")
        return replace(prior_node_of(node), phase=Phase.PENDING, message="")

    workflow = run.state.workflow
    adoption = e.WorkflowAdopted(None, left_by_retry({name: as_left(node) for name, node in run.state.nodes.items()}))
    return play(workflow, world, [e.Entry(1, START, workflow), e.Entry(2, START, adoption)])


FAIL_FAST = """
    templates:
    - name: main
      failFast: true
      parallelism: 2
      dag:
        tasks:
        - {name: a, template: work}
        - {name: loop, template: work, withItems: [1, 2, 3]}
        - {name: z, template: work, depends: a && loop}
"""


def test_a_retry_runs_the_items_that_fail_fast_dropped():
    first = simulate(FAIL_FAST, {"w.a": "run; exit 1"})
    second = retried(first, {}, with_failed_pod)
    assert second.state.phase is Phase.SUCCEEDED
    assert sorted(created(second.log[len(first.log) :])) == ["w.a", "w.loop(1:2)", "w.loop(2:3)", "w.z"]


@pytest.mark.parametrize("body", ["steps", "tasks"])
def test_a_retry_keeps_what_failed_fast_in_a_part_that_it_keeps(body):
    attempt = {"name": "try", "template": "inner", "continueOn": {"failed": True}}
    ok, last = {"name": "ok", "template": "work"}, last_reads(f"{{{{{body}.try.status}}}}")
    tasks = [attempt, ok | {"dependencies": ["try"]}, last | {"dependencies": ["try", "ok"]}]
    main = {"steps": [[attempt], [ok], [last]]} if body == "steps" else {"dag": {"tasks": tasks}}
    loop = {"name": "l", "template": "work", "withItems": [1, 2, 3]}
    inner = {"name": "inner", "failFast": True, "parallelism": 1, "steps": [[loop]]}
    first = simulate({"templates": [{"name": "main"} | main, inner]}, FAILS | {"*.l(0:1)": "run; exit 1"})
    second = retried(first, {}, lambda node: ".try" not in node.name and with_failed_pod(node) and node.failed)
    assert (second.state.phase, given_to_last(second)) == (Phase.SUCCEEDED, "Failed")
    assert [name.rpartition(".")[2] for name in created(second.log[len(first.log) :])] == ["last"]


def test_a_loop_that_stays_failed_does_not_succeed_without_its_items():
    first = simulate(FAIL_FAST, {"w.a": "run; exit 1"})
    first.state.nodes["w.loop"].message = "for some other reason"
    second = retried(first, {}, with_failed_pod)
    assert (second.state.phase, second.state.nodes["w.loop"].phase) == (Phase.FAILED, Phase.FAILED)


@pytest.mark.parametrize("body", ["steps", "tasks"])
@pytest.mark.parametrize("now", ['[{"v": "z"}]', '[{"v": "x"}]', "[]", "no list"])
def test_a_finished_loop_keeps_its_items_when_its_list_changes(body, now):
    def spec(items):
        given = {"parameters": [{"name": "text", "value": "{{item.v}}"}]}
        loop = {"name": "l", "template": "save", "withParam": "{{workflow.parameters.l}}", "arguments": given}
        last = last_reads(f"{{{{{body}.l.outputs.parameters.out}}}}")
        main = {"steps": [[loop], [last]]} if body == "steps" else {"dag": {"tasks": [loop, last | {"depends": "l"}]}}
        return {"arguments": {"parameters": [{"name": "l", "value": items}]}, "templates": [{"name": "main"} | main]}

    first = simulate(spec('[{"v": "x"}, {"v": "y", "more": {"k": "(1)"}}]'), FAILS)
    second = retried(first, {}, with_failed_pod, admitted(spec(now)))
    assert (second.state.phase, given_to_last(second)) == (Phase.SUCCEEDED, '["x","y"]')
    assert second.state.nodes.keys() == first.state.nodes.keys()


@pytest.mark.parametrize(
    "call",
    [
        {"template": "{{workflow.parameters.t}}"},
        {"template": "{{item.t}}", "withParam": '[{"t": "{{workflow.parameters.t}}"}]'},
        {"templateRef": {"name": "{{workflow.parameters.t}}", "template": "{{workflow.parameters.t}}"}},
    ],
)
def test_a_finished_step_keeps_its_template_when_the_variable_that_names_it_changes(call):
    inner = {"name": "inner", "steps": [[{"name": "x", "template": "leaf"}]]}
    own = [inner, {"name": "leaf", "container": {"image": "i"}}]

    def spec(template):
        main = {"name": "main", "steps": [[{"name": "a"} | call], [last_reads("text")]]}
        return {"arguments": {"parameters": [{"name": "t", "value": template}]}, "templates": [main, *own]}

    def shown(run):
        nodes = run.state.nodes.items()
        return {
            name: (node.phase, node.template, node.position.workflow_template) for name, node in nodes if ".a" in name
        }

    world = {"ReadTemplate namespaced/inner": {"templates": own}}
    first = simulate(spec("inner"), FAILS | world)
    second = retried(first, world, with_failed_pod, admitted(spec("work")))
    assert (second.state.phase, shown(second)) == (Phase.SUCCEEDED, shown(first))
    assert created(second.log[len(first.log) :]) == ["w[1].last"]


def test_a_finished_template_keeps_its_outputs_when_a_parameter_changes():
    def spec(value):
        outputs = {"parameters": [{"name": "o", "valueFrom": {"expression": "workflow.parameters.p"}}]}
        inner = {"name": "inner", "steps": [[{"name": "x", "template": "work"}]], "outputs": outputs}
        steps = [[{"name": "a", "template": "inner"}], [last_reads("{{steps.a.outputs.parameters.o}}")]]
        given = {"parameters": [{"name": "p", "value": value}]}
        return {"arguments": given, "templates": [{"name": "main", "steps": steps}, inner]}

    assert given_to_last(retried(simulate(spec("old"), FAILS), {}, with_failed_pod, admitted(spec("new")))) == "old"


def exporting(*names):
    outputs = {"parameters": [{"name": "o", "globalName": "g", "valueFrom": {"path": "/o"}}]}
    exports = {"name": "exports", "container": {"image": "i", "args": ["{{steps.name}}"]}, "outputs": outputs}
    steps = [
        [{"name": name, "template": "exports"} for name in names],
        [last_reads("{{workflow.outputs.parameters.g}}")],
    ]
    return {"templates": [{"name": "main", "steps": steps}, exports]}


def test_a_retry_keeps_the_global_output_that_was_exported_last():
    first = simulate(exporting("slow", "quick"), FAILS | {"*.slow": "run; wait 5; exit 0"})
    assert given_to_last(first) == given_to_last(retried(first, {}, with_failed_pod)) == "slow"


def test_a_memoized_resubmission_exports_what_its_kept_pods_did():
    assert given_to_last(resubmitted(simulate(exporting("a"), FAILS), {})) == "a"


def test_a_memoized_resubmission_waits_again_with_the_supplied_values_and_for_its_lock():
    outputs = {"parameters": [{"name": "to", "valueFrom": {"supplied": {}, "default": "dev"}}]}
    steps = [[{"name": "ask", "template": "asks"}], [last_reads("{{steps.ask.outputs.parameters.to}}")]]
    templates = [{"name": "main", "steps": steps}, {"name": "asks", "suspend": {}, "outputs": outputs}]
    spec = {"synchronization": {"mutexes": [{"name": "m"}]}, "templates": templates}
    first = simulate(spec, FAILS | {"workflow": "wait 1; node w[0].ask Succeeded to=prod"})
    second = resubmitted(first, {"workflow": "wait 7; node w[0].ask Succeeded"})
    assert (given_to_last(second), second.state.nodes["w[0].ask"].finished_at) == ("prod", START + 7000)
    assert [each.held for each in second.events(LocksRequested)] == [False]
