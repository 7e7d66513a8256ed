"""One more step costs the same in a large workflow as in a small one.

Cost is lines of Python run, so a copy or a search inside one call to C goes unseen. The benchmarks cover those.
"""

import sys

import pytest

from tests.engine.simulator import admitted, play
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.status.workflow import status_of


def loop(size, **more):
    return {"name": "each", "template": "work", "withSequence": {"count": size}, **more}


def task(index, *before):
    return {"name": f"t{index}", "template": "work", "dependencies": [f"t{each}" for each in before]}


def passing_on(index):
    text = f"{{{{steps.s{index - 1}.outputs.result}}}}" if index else "first"
    return {"name": f"s{index}", "template": "echo", "arguments": {"parameters": [{"name": "text", "value": text}]}}


SHAPES = {
    "fan-out": lambda size: {"steps": [[loop(size)], [{"name": "after", "template": "work"}]]},
    "fan-out with retries and exit handlers": lambda size: {"steps": [[loop(size, template="retried", onExit="work")]]},
    "chain of steps": lambda size: {"steps": [[passing_on(index)] for index in range(size)]},
    "chain of tasks": lambda size: {"dag": {"tasks": [task(0), *(task(i + 1, i) for i in range(size))]}},
    "wide join": lambda size: {"dag": {"tasks": [*map(task, range(size)), task(size, *range(size))]}},
    "loop under a template's parallelism": lambda size: {"dag": {"tasks": [loop(size)]}, "parallelism": 3},
}


def lines_run(main, **spec):
    workflow, lines = admitted({"templates": [{"name": "main", **main}], **spec}), 0

    def count(_frame, _event, _argument):
        nonlocal lines
        lines += 1
        return count

    play(workflow, {})  # So that what is cached does not depend on which tests ran before.
    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        status = status_of(play(workflow, {}).state)
    finally:
        sys.settrace(earlier)
    assert status.phase is Phase.SUCCEEDED, status.message
    return lines


def growth(cost):
    """What a step adds to a workflow of hundreds, over what it adds to one of tens."""
    tiny, small, large = cost(20), cost(40), cost(300)
    return ((large - small) / 260) / ((small - tiny) / 20)


@pytest.mark.parametrize("shape", SHAPES)
def test_cost_is_linear(shape):
    assert growth(lambda size: lines_run(SHAPES[shape](size))) < 1.04


def test_cost_is_linear_under_the_workflows_parallelism():
    assert growth(lambda size: lines_run({"steps": [[loop(size)]], "parallelism": 5}, parallelism=3)) < 1.04
