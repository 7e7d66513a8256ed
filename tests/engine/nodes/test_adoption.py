"""Adoption and manual retry repeat nothing that had been done, and leave nothing undone."""

from itertools import starmap

import pytest
from msgspec.structs import replace

from tests.engine.simulator import START, admitted, play, simulate
from tests.engine.test_generated import BATCHES, SEEDS, given
from tiphys.controller.engine.lifecycle.manual_retry import left_by_retry
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import Outputs, PriorNode, Value
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.status.workflow import status_of


def prior_node_of(node):
    pod = (node.pod.name, f"uid-of-{node.name}") if node.pod and not node.finished else ()
    facts = node.message, node.inputs, node.outputs, node.host, *pod
    cached = node.prior_node.cached if node.is_kept else bool(node.memo and node.memo.hit)
    more = {"cached": cached, "usage": node.usage or {}, "ip": "" if node.finished else node.ip or ""}
    more |= {"template": node.template, "workflow_template": node.position.workflow_template}
    return PriorNode(node.type, node.phase, node.started, node.finished_at, *facts, **more)


def adopted(state, world):
    workflow = replace(state.workflow, controls=state.controls)
    nodes = {name: prior_node_of(node) for name, node in state.nodes.items()}
    adoption = e.WorkflowAdopted(state.started, nodes, Outputs(tuple(starmap(Value, state.global_outputs.items()))))
    return play(workflow, world, [e.Entry(1, state.time, workflow), e.Entry(2, state.time, adoption)])


def retried(run, world, wiped, workflow=None):
    kept = {name: prior_node_of(node) for name, node in run.state.nodes.items() if not wiped(node)}
    retry = e.WorkflowRetried(workflow or run.state.workflow, left_by_retry(kept), outputs=status_of(run.state).outputs)
    return play(retry.workflow, world, [*run.log, e.Entry(len(run.log) + 1, run.state.time + 60_000, retry)])


def created(log):
    return [each.event.node for each in log if isinstance(each.event, e.PodRequested) and not each.event.adopted]


@pytest.mark.parametrize("batch", range(BATCHES))
def test_a_generated_workflow_can_be_adopted_at_any_moment(batch):
    for seed in range(batch, SEEDS, BATCHES):
        spec, world = given(seed)
        log = play(admitted(spec), world).log
        moments = [index for index, entry in enumerate(log) if isinstance(entry.event, e.Observation)][1:]
        for cut in moments[:: len(moments) // 3 + 1]:
            before = fold(log[:cut])
            resume = "edit suspend false" if before.controls.suspend else ""
            after = adopted(before, world | {"workflow": resume})
            where = f"seed {seed}, before event {cut + 1}"
            assert after.state.finished and not after.state.open_nodes, where
            assert not after.state.message.startswith("internal error"), where
            assert not set(created(after.log)) & {
                name for name, node in before.nodes.items() if node.pod or node.finished
            }, where
            for name, node in before.nodes.items():
                if node.type in (NodeType.POD, NodeType.SUSPEND, NodeType.SKIPPED) and (node.finished or node.pod):
                    again = after.state.nodes.get(name)
                    assert again, f"{where}: {name} is lost"
                    if node.finished:
                        assert prior_node_of(again) == prior_node_of(node), where


STEPS = """
    onExit: work
    arguments: {parameters: [{name: p, value: old}]}
    templates:
    - name: main
      steps:
      - - {name: a, template: save, arguments: {parameters: [{name: text, value: "{{workflow.parameters.p}}"}]}}
        - {name: extra, template: work, when: "{{workflow.parameters.p}} == new"}
      - - name: b
          template: echo
          arguments: {parameters: [{name: text, value: "{{steps.a.outputs.parameters.out}} {{workflow.parameters.p}}"}]}
      - [{name: c, template: work}]
"""


def test_a_retry_runs_what_was_wiped_with_the_kept_outputs_and_the_new_parameters():
    first = simulate(STEPS, {"w[1].b": "run; exit 1"})
    second = retried(
        first, {}, lambda node: node.failed or node.in_exit_handler, admitted(STEPS.replace("value: old", "value: new"))
    )
    assert second.state.phase is Phase.SUCCEEDED
    assert created(second.log[len(first.log) :]) == ["w[1].b", "w[2].c", "w.onExit"]
    assert second.pod_requests["w[1].b"].spec["containers"][0]["args"] == ["old new"]
    assert second.state.nodes["w[0].extra"].phase is Phase.SKIPPED
    assert prior_node_of(second.state.nodes["w[0].a"]) == prior_node_of(first.state.nodes["w[0].a"])
    assert fold(second.log[: len(first.log)]).nodes["w[1].b"].phase is Phase.FAILED


def test_nothing_new_starts_inside_a_group_that_had_ended():
    spec = "templates: [{name: main, steps: [[{name: a, template: work}, %s], [{name: b, template: work}]]}]"
    first = simulate(spec % "", {"w[1].b": "run; exit 1"})
    second = retried(first, {}, lambda node: node.failed, admitted(spec % "{name: new, template: work}"))
    assert created(second.log[len(first.log) :]) == ["w[1].b"]
    assert second.state.nodes["w[0].new"].phase is Phase.OMITTED


def test_running_pods_are_counted_before_anything_new_takes_their_slot():
    tasks = [{"name": name, "template": "work"} for name in "ab"]
    spec = {"templates": [{"name": "main", "parallelism": 1, "dag": {"tasks": tasks}}]}
    state = fold(play(admitted(spec), {"w.b": "run"}).log)
    del state.nodes["w.a"]
    run = adopted(state, {})
    assert run.state.nodes["w.a"].started == run.state.nodes["w.b"].finished_at


def test_a_running_node_whose_pod_has_gone_is_not_run_again():
    state = fold(play(admitted("templates: [{name: main, container: {image: i}}]"), {"w": "run"}).log)
    state.nodes["w"].pod = None
    run = adopted(state, {})
    assert (run.state.phase, run.state.message, created(run.log)) == (Phase.ERROR, "pod deleted", [])


@pytest.mark.parametrize(("waiter", "holder"), ["ab", "ba"])
def test_an_adopted_holder_is_retried_though_its_waiter_has_the_templates_only_slot(waiter, holder):
    step = {"retryStrategy": {"limit": 2}, "synchronization": {"mutexes": [{"name": "m"}]}, "container": {"image": "i"}}
    main = {"name": "main", "parallelism": 1, "steps": [[{"name": name, "template": "t"} for name in "ab"]]}
    workflow = admitted({"templates": [main, {"name": "t"} | step]})
    nodes = {
        "w": PriorNode(NodeType.STEPS, Phase.RUNNING, START),
        "w[0]": PriorNode(NodeType.STEP_GROUP, Phase.RUNNING, START),
        f"w[0].{waiter}": PriorNode(NodeType.RETRY, Phase.PENDING, START),
        f"w[0].{holder}": PriorNode(NodeType.RETRY, Phase.RUNNING, START),
        f"w[0].{holder}(0)": PriorNode(NodeType.POD, Phase.RUNNING, START, pod_name="p", pod_uid="u"),
    }
    opening = [e.Entry(1, START, workflow), e.Entry(2, START, e.WorkflowAdopted(START, nodes))]
    run = play(workflow, {f"w[0].{holder}(0)": "run; wait 2; exit 1"}, opening)
    assert run.state.phase is Phase.SUCCEEDED
    assert sorted(created(run.log)) == sorted([f"w[0].{holder}(1)", f"w[0].{waiter}(0)"])


WITH_DAEMON = """
    templates:
    - name: main
      steps: [[{name: db, template: serve}], [{name: a, template: work}], [{name: b, template: work}]]
"""


def test_a_daemon_that_fails_after_an_adoption_fails_its_template():
    state = fold(play(admitted(WITH_DAEMON), {"*.a": "run"}).log)
    run = adopted(state, {"*.db": "run; ready; wait 1; exit 1", "*.a": "run; wait 9; exit 0"})
    assert (run.state.phase, run.state.nodes["w[1].a"].message) == (Phase.FAILED, "Stopped because w[0].db failed")


def test_steps_that_a_failed_daemon_is_stopping_are_adopted_and_stopped():
    state = fold(play(admitted(WITH_DAEMON), {"*.db": "run; ready; wait 1; exit 1", "*.a": "run; deaf"}).log[:-3])
    assert state.nodes["w[0]"].failed and not state.nodes["w[1].a"].finished
    run = adopted(state, {"*.a": "run; wait 9; exit 0"})
    assert (run.state.phase, run.state.nodes["w[1].a"].phase, created(run.log)) == (Phase.FAILED, Phase.FAILED, [])


def test_a_retry_runs_the_tasks_that_a_refused_hook_kept_from_starting():
    tasks = [{"name": "a", "template": "work", "onExit": "work"}, {"name": "b", "template": "work", "depends": "a"}]
    first = simulate({"templates": [{"name": "main", "dag": {"tasks": tasks}}]}, {"w.a.onExit": "refuse no"})
    after_the_hook = first.state.nodes["w.a.onExit"].children  # `argo retry` wipes what follows a failed pod.
    second = retried(first, {}, lambda node: node.failed or node in after_the_hook)
    assert created(second.log[len(first.log) :]) == ["w.a.onExit", "w.b"]


SETS = """
    - name: set
      inputs: {parameters: [{name: v}]}
      container: {image: i, args: ["{{inputs.parameters.v}}"]}
      outputs: {parameters: [{name: o, globalName: g, valueFrom: {path: /o}}]}
"""


def test_an_adopted_loop_has_the_list_that_a_global_output_held_when_it_began():
    spec = """
    templates:
    - name: main
      steps:
      - [{name: a, template: set, arguments: {parameters: [{name: v, value: '["x", "y"]'}]}}]
      - - name: l
          template: set
          withParam: "{{workflow.outputs.parameters.g}}"
          arguments: {parameters: [{name: v, value: "[]"}]}
    """
    run = adopted(fold(play(admitted(spec.rstrip() + SETS), {"*(1:y)": "run"}).log), {})
    assert [node.phase for node in run.state.nodes["w[1]"].members] == [Phase.SUCCEEDED] * 2
    assert (created(run.log), run.state.global_outputs) == ([], {"g": "[]"})


def test_a_global_output_is_there_for_a_branch_that_is_adopted_before_its_exporter():
    spec = """
    templates:
    - name: main
      dag:
        tasks:
        - {name: slow, template: work}
        - {name: use, template: work, depends: slow, withParam: "{{workflow.outputs.parameters.g}}"}
        - {name: deep, template: nested}
    - name: nested
      steps:
      - [{name: a, template: work}]
      - [{name: b, template: set, arguments: {parameters: [{name: v, value: "[1]"}]}}]
    """
    run = adopted(
        fold(play(admitted(spec.rstrip() + SETS), {"*.slow": "run; wait 9; exit 0", "*.use*": "run"}).log), {}
    )
    assert (run.state.phase, created(run.log)) == (Phase.SUCCEEDED, [])


def with_hook(expression, **hook):
    step = {"name": "a", "template": "inner", "hooks": {"h": {"template": "work", "expression": expression} | hook}}
    inner = {"name": "inner", "steps": [[{"name": "x", "template": "work"}]]}
    return {"templates": [{"name": "main", "dag": {"tasks": [step, {"name": "b", "template": "work"}]}}, inner]}


def test_a_template_that_had_ended_does_not_fire_its_running_hook_on_adoption():
    state = fold(play(admitted(with_hook("tasks.a.status == 'Running'")), {"w.b": "run"}).log)
    del state.nodes["w.a.hooks.h"]
    assert created(adopted(state, {}).log) == []


def test_a_hook_that_had_run_is_adopted_once_what_it_reads_is_there_again():
    spec = with_hook("tasks.a.status == 'Succeeded'", template="{{tasks.a.outputs.parameters.next}}")
    spec["templates"][1]["outputs"] = {"parameters": [{"name": "next", "valueFrom": {"expression": "'work'"}}]}
    run = adopted(fold(play(admitted(spec), {"*.hooks.h": "run"}).log), {})
    assert (run.state.nodes["w.a.hooks.h"].phase, created(run.log)) == (Phase.SUCCEEDED, [])


@pytest.mark.parametrize(
    ("body", "inside"),
    [
        ("steps: [[{name: a, template: work}], [{name: b, template: work}]]", {"w[0]": "StepGroup", "w[0].a": "Pod"}),
        ("dag: {tasks: [{name: a, template: work}, {name: b, template: work, depends: a}]}", {"w.a": "Pod"}),
    ],
)
def test_a_template_that_argo_had_failed_stays_so(body, inside):
    workflow = admitted(f"templates: [{{name: main, {body}}}]")
    nodes = {name: PriorNode(kind, Phase.SUCCEEDED, START) for name, kind in inside.items()}
    nodes["w"] = PriorNode("DAG" if "dag" in body else "Steps", Phase.ERROR, START, message="why")
    run = play(workflow, {}, [e.Entry(1, START, workflow), e.Entry(2, START, e.WorkflowAdopted(START, nodes))])
    assert (run.state.phase, run.state.root.message, created(run.log)) == (Phase.ERROR, "why", [])
