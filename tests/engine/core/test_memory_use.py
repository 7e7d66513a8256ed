"""The estimate of a workflow's memory."""

from tests.engine.simulator import admitted, play
from tiphys.controller.engine.core.memory_use import size_of_state


def test_a_queued_call_counts_with_its_arguments():
    def size(text):
        step = {"name": "a", "template": "echo", "withSequence": {"count": "11"}}
        step["arguments"] = {"parameters": [{"name": "text", "value": text}]}
        state = play(
            admitted({"parallelism": 1, "templates": [{"name": "main", "steps": [[step]]}]}), {"*": "run"}
        ).state
        assert len(state.queued) == 10
        return size_of_state(state)

    assert size("{{=repeat('x', 10000)}}") - size("x") > 10 * 10000
