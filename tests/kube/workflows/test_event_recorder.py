"""Which Kubernetes Events are sent, and how fast."""

import anyio
import pytest

from tiphys.controller.engine.decide import Engine
from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.workflows import event_recorder
from tiphys.controller.kube.workflows.event_recorder import EventRecorder
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.state.fold import fold
from tiphys.controller.service.admission import admission
from tiphys.controller.service.listener import Commit


async def reasons_sent(tmp_path, count, replicas=1):
    """The first Events of a workflow that has twelve to send."""
    sent = []
    steps = [[{"name": f"s{i}", "template": "main", "when": "false"}] for i in range(4)]
    metadata = {"name": "w", "namespace": "argo", "uid": "u", "creationTimestamp": "2000-01-01T00:00:00Z"}
    spec = {"entrypoint": "main", "templates": [{"name": "main", "steps": steps}]}
    admitted = admission({"metadata": metadata, "spec": spec}, Settings())
    state = fold(entries := [Entry(1, 0, admitted)])
    list(Engine(state).decide(admitted, entries))

    class Server:
        async def call(self, method, path, body):
            sent.append(body["reason"])
            if len(sent) == count:
                scope.cancel()

    recorder = EventRecorder(Server(), ConfigWatcher("settings"))
    recorder.divide_among(replicas)
    recorder.committed(Commit(state, entries, 0, 0, 0))
    with anyio.move_on_after(10) as scope:
        await recorder.run()
    return sent


async def test_a_flood_of_node_events_is_dropped_and_the_workflows_own_go_first(tmp_path, monkeypatch):
    monkeypatch.setattr(event_recorder, "QUEUE_LENGTH", 3)
    monkeypatch.setattr(event_recorder.metrics, "event_dropped", lambda: dropped.append(1))
    dropped = []
    sent = await reasons_sent(tmp_path, 5)
    assert sent[:3] == ["WorkflowRunning", "WorkflowSucceeded", "WorkflowNodeRunning"]
    assert (len(sent), len(dropped)) == (5, 7)


@pytest.mark.parametrize("replicas", [1, 3])
async def test_replicas_together_send_at_most_fifty_events_a_second(tmp_path, monkeypatch, replicas):
    pauses, sleep = [], anyio.sleep
    monkeypatch.setattr(anyio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    await reasons_sent(tmp_path, 3, replicas)
    assert [replicas / pause for pause in pauses[:2]] == pytest.approx([50, 50])


async def test_events_take_no_token_that_work_might_need():
    gate = RequestGate(qps=0.001, burst=2)
    await gate.throttle("POST")
    with anyio.move_on_after(0.1) as event:
        await gate.wait_until_idle("POST")
    await gate.throttle("POST")
    with anyio.move_on_after(0.05) as third:
        await gate.throttle("GET")
    assert event.cancelled_caught and third.cancelled_caught
