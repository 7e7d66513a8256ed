"""Which observations are dropped as saying nothing new."""

from tests.engine.simulator import admitted, play
from tiphys.controller.engine.core.dedupe import is_new
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.spec.base import Controls

ONE_POD = "templates: [{name: main, container: {image: i}}]"


def test_an_abandoned_workflow_logs_only_what_bears_on_stopping_its_pods():
    state = play(admitted(ONE_POD), {"w": "deaf; run", "workflow": "wait 1; delete"}).state
    assert state.is_abandoned and not state.finished
    assert not is_new(state, e.WorkflowEdited(Controls(suspend=True)))
    assert is_new(state, e.PodGone("w"))


def test_events_of_an_unknown_node_or_of_a_replaced_pod_are_dropped():
    spec = admitted(ONE_POD, settings=e.Settings(pod_restarts=1))
    state = play(spec, {"w": "stuck Pulling; evict drained | stuck Pulling"}).state
    assert not is_new(state, e.PodGone("other"))
    assert not is_new(state, e.PodGone("w", uid=state.root.pod.replaces))
    assert is_new(state, e.PodGone("w", uid=state.root.pod.latest.uid))
