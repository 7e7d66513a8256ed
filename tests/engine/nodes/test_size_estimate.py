"""Nested loops are refused before they start, but only if they are sure to make too many nodes."""

import pytest

from tests.engine.simulator import admitted, play
from tiphys.controller.engine.core import size_limits
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.phases import Phase

LIMIT = 500


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_NODES", LIMIT)


def nested(count, **inner_step):
    """A loop of 30 over a loop of `count`."""
    outer = {"name": "a", "template": "inner", "withSequence": {"count": "30"}}
    inner = {"name": "b", "template": "work", "withSequence": {"count": count}} | inner_step
    inputs = {"parameters": [{"name": "n", "value": "30"}]}
    templates = [{"name": "main", "steps": [[outer]]}, {"name": "inner", "inputs": inputs, "steps": [[inner]]}]
    return play(admitted({"arguments": inputs, "templates": templates}), {}).state


def recursive(depth, max_depth=100):
    """A tree in which each level calls the next three times."""
    spec = (
        f"""
        arguments: {{parameters: [{{name: n, value: "{depth}"}}]}}
        templates:
        - name: main
          inputs: {{parameters: [{{name: n}}]}}
    """
        """
          steps:
          - - name: a
              template: main
              withItems: [1, 2, 3]
              when: "{{inputs.parameters.n}} > 0"
              arguments: {parameters: [{name: n, value: "{{=asInt(inputs.parameters.n) - 1}}"}]}
    """
    )
    return play(admitted(spec, settings=Settings(max_depth=max_depth)), {}).state


def was_refused(state):
    return f"at most {LIMIT} nodes" in state.message


@pytest.mark.parametrize("count", ["30", "{{inputs.parameters.n}}", "{{workflow.parameters.n}}", "{{=5 * 6}}"])
def test_a_count_that_cannot_change_is_refused_before_any_inner_node_exists(count):
    state = nested(count)
    assert was_refused(state) and len(state.nodes) == 2


@pytest.mark.parametrize(
    "step",
    [
        {"when": "{{workflow.status}} == Running"},
        {"when": "{{=now().Unix() > 0}}"},
        {"arguments": {"artifacts": [{"name": "in", "raw": {"data": "d"}}]}},
    ],
)
def test_a_step_that_cannot_be_foreseen_is_counted_only_as_it_starts(step):
    state = nested("30", **step)
    assert was_refused(state) and len(state.nodes) > LIMIT / 2


def test_a_spent_estimate_budget_leaves_the_limit_in_force(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_ESTIMATE_BYTES", 0)
    state = nested("30")
    assert was_refused(state) and len(state.nodes) > LIMIT / 2


def test_a_recursion_is_refused_at_once_only_if_it_is_too_large():
    assert recursive(3).phase is Phase.SUCCEEDED
    state = recursive(8)
    assert was_refused(state) and len(state.nodes) == 2


def test_a_recursion_that_hits_the_depth_limit_first_reports_that():
    assert "Maximum recursion depth exceeded" in recursive(8, max_depth=6).message
