"""What an operator sees of a running process: its probes, its lines of output and its Events."""

import json
import logging

import aiohttp
import anyio
import pytest

from tests.harness.processes import free_port
from tests.store.logs import open_writer
from tiphys.controller.cli.log_format import JsonLines, TextLines
from tiphys.controller.engine.decide import Engine
from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.log_context import logging_for_workflow
from tiphys.controller.kube.workflows import event_recorder
from tiphys.controller.kube.workflows.event_recorder import EventRecorder
from tiphys.controller.manager import healthz
from tiphys.controller.manager.healthz import Health
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.state.fold import fold
from tiphys.controller.service.admission import admission
from tiphys.controller.service.listener import Commit
from tiphys.store import open_log
from tiphys.store.errors import LogError
from tiphys.store.records import Append, Stream


async def test_the_probes_follow_the_log_and_the_workers(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(healthz, "CHECK_SECONDS", 0.01)
    monkeypatch.setattr(healthz, "STUCK_SECONDS", 0.1)
    log, port, inboxes = tmp_path / "log.db", free_port(), {}
    async with open_writer(log):
        probes = Health(open_log(log))

    async def until(path, status, text=""):
        with anyio.fail_after(10):
            while True:
                async with http.get(f"http://127.0.0.1:{port}/{path}") as reply:
                    if reply.status == status and text in await reply.text():
                        return

    async with aiohttp.ClientSession() as http, anyio.create_task_group() as tasks:
        await tasks.start(probes.serve, port)
        await tasks.start(Health(open_log(log)).serve, port)
        assert f"not served on port {port}" in caplog.text
        await until("startupz", 503)
        probes.mark_ready([], lambda: inboxes)
        await until("readyz", 200)
        inboxes["w"] = object()
        await until("healthz", 503, "w is stuck")
        log.unlink()
        await until("readyz", 503, "cannot open the log")
        await until("healthz", 200)
        await until("startupz", 200)
        tasks.cancel_scope.cancel()


async def test_a_log_with_a_recorders_streams_is_refused(tmp_path):
    async with open_writer(log := tmp_path / "log.db") as writer:
        await writer.append(Append(Stream("uid", "recorder", "argo", "w"), 0, [], "{}", True))
    await open_log(log).refuse_streams_of("controller")
    with pytest.raises(LogError, match="holds a recorder's streams"):
        await open_log(log).refuse_streams_of("recorder")


def test_a_message_stays_one_field_of_one_line():
    record = logging.makeLogRecord({"levelname": "WARNING", "msg": 'a" level=INFO\n\x1b[2J\x9b', "created": 0})
    with logging_for_workflow("argo", "w"):
        text, fields = TextLines().format(record), json.loads(JsonLines().format(record))
    quoted = r'"a\" level=INFO\n\u001b[2J\x9b"'
    assert text == f"time=1970-01-01T00:00:00.000Z level=WARN msg={quoted} namespace=argo workflow=w"
    assert (fields["msg"], fields["workflow"]) == (record.msg, "w")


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

    announcer = EventRecorder(Server(), ConfigWatcher("settings"))
    announcer.divide_among(replicas)
    announcer.committed(Commit(state, entries, 0, 0, 0))
    with anyio.move_on_after(10) as scope:
        await announcer.run()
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
