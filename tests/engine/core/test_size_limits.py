"""A workflow that outgrows a limit ends in Error, and the limits change nothing for one that does not."""

import pytest

from tests.engine.simulator import admitted, play, simulate
from tiphys.controller.engine.core import size_limits
from tiphys.controller.engine.scope import scope
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.phases import Phase

LOOP_THEN_READ = """
    templates:
    - name: main
      steps:
      - [{name: a, template: save, withItems: [1, 2, 3], arguments: {parameters: [{name: text, value: "[{{=1+1}}]"}]}}]
      - [{name: b, template: work, when: "'{{steps.a.outputs.parameters.out}}' != ''"}]
"""


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_NODES", "a workflow may have at most"),
        ("MAX_LOG_BYTES", "a workflow may log"),
        ("MAX_OBSERVATION_BYTES", "the steps that start at one time"),
        ("MAX_OBSERVATION_MEMORY", "the memory of the steps"),
        ("MAX_STEPS_AT_ONCE", "the expressions of one node"),
        ("MAX_GATHERED_BYTES", "the outputs of a loop that a later step reads may come to"),
        ("MAX_DECODED_BYTES", "the outputs of a loop that a later step reads may take, as JSON"),
    ],
)
def test_a_limit_ends_the_whole_workflow_and_says_which_it_was(monkeypatch, limit, message):
    monkeypatch.setattr(size_limits, limit, 0)
    state = play(admitted(LOOP_THEN_READ), {}).state
    assert state.phase is Phase.ERROR and not state.open_nodes
    assert state.message.startswith(message)


def test_endless_quick_retries_are_ended(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_QUICK_ATTEMPTS", 3)
    run = play(admitted("templates: [{name: main, retryStrategy: {}, container: {image: i}}]"), {"w(*": "exit 1"})
    assert len(run.pod_requests) == 3
    assert "at most 3 attempts" in run.state.message


def test_too_many_variables_are_an_error_of_the_node(monkeypatch):
    monkeypatch.setattr(scope, "MAX_TAGS", 1)
    run = simulate("templates: [{name: main, container: {image: '{{workflow.name}}{{workflow.uid}}'}}]")
    assert "at most 1 tags" in run.state.root.message


@pytest.mark.parametrize(
    "inner",
    [
        "steps: [[{name: x, template: work, withItems: [1, 2]}, {name: y, inline: {container: {image: i}}}]]",
        "dag: {tasks: [{name: x, template: work, withItems: [1, 2]}, {name: y, template: work}]}",
    ],
)
def test_postponing_a_large_fan_out_changes_the_order_of_its_nodes_and_nothing_else(monkeypatch, inner):
    spec = f"""
        templates:
        - {{name: main, steps: [[{{name: a, template: inner, withItems: [1, 2, 3]}}]]}}
        - {{name: inner, {inner}}}
    """
    usual = simulate(spec).state.nodes
    monkeypatch.setattr(size_limits, "LARGE_FAN_OUT_NODES", 1)
    postponed = simulate(spec).state.nodes
    assert list(postponed) != list(usual)
    assert {name: node.phase for name, node in postponed.items()} == {name: node.phase for name, node in usual.items()}


def test_a_stop_reaches_every_node_of_a_wide_workflow():
    spec = "templates: [{name: main, steps: [[{name: a, template: gate, withSequence: {count: '250'}}]]}]"
    run = simulate(spec, {"workflow": 'wait 1; edit shutdown "Stop"'})
    assert sum(event.rule == "suspend.shut-down" for event in run.events(e.NodeChanged)) == 250
