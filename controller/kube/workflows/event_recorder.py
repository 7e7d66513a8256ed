"""Argo's Kubernetes Events. They are a courtesy: sent in a lull, by namespace, and dropped when too many wait."""

import logging
import time
from collections import deque
from datetime import UTC, datetime
from typing import Any, NamedTuple

import anyio

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.backpressure import BUSY_SECONDS, Backpressure
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import NodeChanged, NodeStarted, WorkflowFinished, WorkflowStarted
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.listener import Commit, Listener
from tiphys.controller.service.metrics import kubernetes as metrics

QUEUE_LENGTH = 1000
LEAST_SHARE = 100  # Of the queue, for each namespace, however full the others have made it.
PATIENCE_SECONDS = 1.0
PAUSE_SECONDS = 0.02
LONGEST_MESSAGE = 1024

_ENDINGS = (Phase.SUCCEEDED, Phase.FAILED, Phase.ERROR)

logger = logging.getLogger(__name__)


class _Notice(NamedTuple):
    """It holds no part of the state, which would keep a finished workflow in memory."""

    involved: dict[str, str]
    time: int
    reason: str
    phase: Phase
    message: str
    annotations: dict[str, str]


class _Queue:
    def __init__(self) -> None:
        self._by_namespace: dict[str, deque[_Notice]] = {}  # Whose turn it is comes first.
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def has_room(self, namespace: str) -> bool:
        return self._length < QUEUE_LENGTH or len(self._by_namespace.get(namespace, ())) < min(
            LEAST_SHARE, QUEUE_LENGTH
        )

    def append(self, notice: _Notice) -> None:
        self._by_namespace.setdefault(notice.involved["namespace"], deque()).append(notice)
        self._length += 1

    def take(self, but_for: set[str]) -> _Notice | None:
        if (namespace := next((each for each in self._by_namespace if each not in but_for), None)) is None:
            return None
        self._length -= 1
        if len(own := self._by_namespace.pop(namespace)) > 1:
            self._by_namespace[namespace] = own
        return own.popleft()


class EventRecorder(Listener):
    def __init__(self, api: Api, config_watcher: ConfigWatcher, backpressure: Backpressure | None = None) -> None:
        self._api, self._config_watcher, self._backpressure = api, config_watcher, backpressure
        # Apart, so that a large workflow's nodes cannot push out another's failure.
        self._of_workflows, self._of_nodes = _Queue(), _Queue()
        self._sending: set[str] = set()  # Namespaces.
        self._running: dict[str, set[str]] = {}  # The nodes that are known to run, by workflow.
        self._queued, self._has_warned = anyio.Event(), False
        self._pause = PAUSE_SECONDS

    def divide_among(self, replicas: int) -> None:
        """They have one API server, and a lull in one of them says little about that."""
        self._pause = PAUSE_SECONDS * replicas

    def resumed(self, state: State) -> None:
        self._running[state.workflow.uid] = {n.name for n in state.open_nodes.values() if n.phase is Phase.RUNNING}

    def closed(self, state: State) -> None:
        self._running.pop(state.workflow.uid, None)

    def committed(self, commit: Commit) -> None:
        state = commit.state
        for entry in () if state.deleted else commit.entries:
            event = entry.event
            if isinstance(event, NodeStarted | NodeChanged):
                self._node_is(state, state.nodes[event.node], event.phase, event.message, entry.time)
            elif isinstance(event, WorkflowStarted):
                self._workflow_is(state, "WorkflowRunning", Phase.RUNNING, "Workflow Running", entry.time)
            elif isinstance(event, WorkflowFinished) and event.phase is Phase.SUCCEEDED:
                self._workflow_is(state, "WorkflowSucceeded", event.phase, "Workflow completed", entry.time)
            elif isinstance(event, WorkflowFinished):
                self._workflow_is(state, "WorkflowFailed", event.phase, event.message, entry.time)

    def status_refused(self, state: State, message: str) -> None:
        self._workflow_is(state, "WorkflowStatusRefused", Phase.ERROR, message, state.time)

    def _workflow_is(self, state: State, reason: str, phase: Phase, message: str, time: int) -> None:
        if self._config_watcher.now.workflow_events.enabled and self._has_room(self._of_workflows, state):
            self._of_workflows.append(_Notice(_reference(state), time, reason, phase, message[:LONGEST_MESSAGE], {}))

    def _node_is(self, state: State, node: Node, phase: Phase, message: str, time: int) -> None:
        """As in Argo, a node that ends has always been Running first."""
        if node.is_kept or (phase is not Phase.RUNNING and phase not in _ENDINGS):
            return
        running = self._running.setdefault(state.workflow.uid, set())
        if node.name not in running:
            running.add(node.name)
            self._of_node(state, node, Phase.RUNNING, message, time)
        if phase is not Phase.RUNNING:
            running.remove(node.name)
            self._of_node(state, node, phase, message, time)

    def _of_node(self, state: State, node: Node, phase: Phase, message: str, time: int) -> None:
        wanted = self._config_watcher.now.node_events
        if not wanted.enabled or not self._has_room(self._of_nodes, state):
            return
        involved = _reference(state)
        facts = {"node-type": node.type, "node-name": node.name, "node-id": node.id}
        facts["node-start-time"] = str(node.started * 1_000_000)
        if wanted.send_as_pod and node.pod and node.pod.latest:
            facts |= {"workflow-name": involved["name"], "workflow-uid": involved["uid"]}
            involved |= {"apiVersion": "v1", "kind": "Pod", "name": node.pod.name, "uid": node.pod.latest.uid}
        text = f"{phase} node {node.name}{': ' if message else ''}{message}"[:LONGEST_MESSAGE]
        self._of_nodes.append(_Notice(involved, time, f"WorkflowNode{phase}", phase, text, facts))

    def _has_room(self, queue: _Queue, state: State) -> bool:
        if not queue.has_room(state.workflow.namespace):
            metrics.event_dropped()
            return False
        self._queued.set()
        return True

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                if self._backpressure and self._backpressure.is_busy_anywhere:  # A slow API server can pass for a lull.
                    await anyio.sleep(BUSY_SECONDS)
                elif notice := self._of_workflows.take(self._sending) or self._of_nodes.take(self._sending):
                    self._sending.add(notice.involved["namespace"])
                    tasks.start_soon(self._send_in_turn, notice, sent := anyio.Event())
                    with anyio.move_on_after(PATIENCE_SECONDS):
                        await sent.wait()
                    await anyio.sleep(self._pause)
                else:
                    self._queued = anyio.Event()
                    await self._queued.wait()

    async def _send_in_turn(self, notice: _Notice, sent: anyio.Event) -> None:
        await self._send(notice)
        self._sending.remove(notice.involved["namespace"])
        self._queued.set()
        sent.set()

    async def _send(self, notice: _Notice) -> None:
        try:
            await self._api.call("POST", path_of("/api/v1", "events", notice.involved["namespace"]), _event(notice))
        except ApiError as error:
            metrics.event_dropped()
            if not (self._has_warned or error.transient or error.status == 404 or "being terminated" in str(error)):
                self._has_warned = True
                logger.warning("an Event was dropped, and any others will only be counted: %s", error)


def _reference(state: State) -> dict[str, str]:
    workflow = state.workflow
    identity = {"namespace": workflow.namespace, "name": workflow.name, "uid": workflow.uid}
    return {"apiVersion": names.API_VERSION, "kind": "Workflow"} | identity


def _event(notice: _Notice) -> dict[str, Any]:
    when = datetime.fromtimestamp(notice.time // SECOND, UTC)
    return {
        "metadata": {
            "name": f"{notice.involved['name'][:200].rstrip('.-')}.{time.time_ns():x}",
            "annotations": {names.ARGO + key: value for key, value in notice.annotations.items()},
        },
        "involvedObject": notice.involved,
        "type": "Normal" if notice.phase in (Phase.RUNNING, Phase.SUCCEEDED) else "Warning",
        "reason": notice.reason,
        "message": notice.message,
        "source": {"component": "workflow-controller"},
        "reportingComponent": "workflow-controller",
        "firstTimestamp": when,
        "lastTimestamp": when,
        "count": 1,
    }
