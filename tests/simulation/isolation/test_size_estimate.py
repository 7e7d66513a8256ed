"""Nested loops are refused before they make their nodes, but only if they would have made too many."""

import pytest

from tests.engine.simulator import admitted, play
from tests.simulation.isolation import oversized
from tiphys.controller.engine.core import size_limits
from tiphys.controller.model.events import workflow as e

WIDTH = 4
KINDS = pytest.mark.parametrize("kind", ["steps", "tasks"])


def nested(kind, template=None, step=None, **fields):
    """With changes to the middle level's template and its loop."""
    spec = oversized.handed_down(kind, WIDTH) | fields
    middle = spec["templates"][1]
    (middle["steps"][0] if kind == "steps" else middle["dag"]["tasks"])[0].update(step or {})
    middle.update(template or {})
    return spec


def run_within(monkeypatch, limit, spec):
    monkeypatch.setattr(size_limits, "MAX_NODES", limit)
    return play(admitted(spec), {"w*.b(*": "exit 1", "ReadCache full": {"created": 0}})


def passing(**values):
    return {"arguments": {"parameters": [{"name": name, "value": value} for name, value in values.items()]}}


@KINDS
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"parallelism": 1},
        {"template": {"parallelism": 1, "retryStrategy": {"limit": 1}}},
        {"step": {"when": "{{item}} > 0"}},
        {"step": passing(list="{{=toJson(1..(asInt(item) + 3))}}", p="{{workflow.name}}")},
    ],
)
def test_too_many_are_refused_before_the_first_starts(monkeypatch, kind, changes):
    run = run_within(monkeypatch, 50, nested(kind, **changes))
    assert run.state.message == "a workflow may have at most 50 nodes"
    assert len(run.state.nodes) <= 4 and len(run.pod_requests) == 1


@KINDS
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"step": {"when": "{{item}} == {{inputs.parameters.p}}"}},
        {"step": {"when": "{{=sprig.randInt(0, 4)}} == 0"}},
        {"step": {"when": "{{workflow.duration}} < 1.5"}, "parallelism": 1},
        {"step": {"when": "'{{node.name}}' =~ 'never'"}},
        {"step": passing(list="{{=toJson(0..(3 - asInt(item)))}}", p="")},
        {"step": passing(list="{{inputs.parameters.list}}", p="{{=item == '3' ? asInt('x') : 0}}")},
        {"step": passing(list="{{inputs.parameters.list}}")},
        {"step": {"template": "level2", "withParam": "[1, 2]"}},
        {"template": {"parallelism": 1, "failFast": True}},
        {"template": {"memoize": {"key": "k", "cache": {"configMap": {"name": "full"}}}}},
        {"template": {"synchronization": {"mutexes": [{"name": "m"}]}}, "activeDeadlineSeconds": 1},
        {"parallelism": 1, "activeDeadlineSeconds": 1},
    ],
)
def test_a_workflow_that_just_fits_runs_as_it_would_with_no_limit(monkeypatch, kind, changes):
    free = run_within(monkeypatch, size_limits.MAX_NODES, nested(kind, **changes))
    listed = WIDTH + WIDTH**2  # Items count once they are listed, even in a group that then cannot start.
    fits = max(len(free.state.nodes) + len(free.events(e.CallDropped)), listed)
    tight = run_within(monkeypatch, fits, nested(kind, **changes))
    assert free.state.finished and tight.log == free.log
