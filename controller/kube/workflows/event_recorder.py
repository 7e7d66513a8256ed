"""Argo's Kubernetes Events. They are best effort: sent when the API client is idle, and dropped when too many wait."""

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
MIN_QUEUE_SHARE = 100  # Of the queue, for each namespace, however full the others have made it.
SEND_WAIT_SECONDS = 1.0
PAUSE_SECONDS = 0.02
MAX_MESSAGE_LENGTH = 1024

_FINAL_PHASES = (Phase.SUCCEEDED, Phase.FAILED, Phase.ERROR)

logger = logging.getLogger(__name__)


class _QueuedEvent(NamedTuple):
    """It holds no part of the state, which would keep a finished workflow in memory."""

    involved: dict[str, str]
    time: int
    reason: str
    phase: Phase
    message: str
    annotations: dict[str, str]


class _Queue:
    def __init__(self) -> None:
        self._by_namespace: dict[str, deque[_QueuedEvent]] = {}  # Round robin: the next comes first.
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def has_room(self, namespace: str) -> bool:
        queued = len(self._by_namespace.get(namespace, ()))
        return self._length < QUEUE_LENGTH or queued < min(MIN_QUEUE_SHARE, QUEUE_LENGTH)

    def append(self, queued: _QueuedEvent) -> None:
        self._by_namespace.setdefault(queued.involved["namespace"], deque()).append(queued)
        self._length += 1

    def take(self, skipping: set[str]) -> _QueuedEvent | None:
        if (namespace := next((each for each in self._by_namespace if each not in skipping), None)) is None:
            return None
        self._length -= 1
        if len(own := self._by_namespace.pop(namespace)) > 1:
            self._by_namespace[namespace] = own
        return own.popleft()


class EventRecorder(Listener):
    """Turns commits into Kubernetes Events. It never delays a commit, and `run` sends them in the background."""

    def __init__(self, api: Api, config_watcher: ConfigWatcher, backpressure: Backpressure | None = None) -> None:
        self._api = api
        self._config_watcher = config_watcher
        self._backpressure = backpressure
        # Apart, so that a large workflow's nodes cannot push out another's failure.
        self._workflow_events = _Queue()
        self._node_events = _Queue()
        self._sending: set[str] = set()  # Namespaces.
        self._running: dict[str, set[str]] = {}  # The nodes that are known to run, by workflow.
        self._wake_up = anyio.Event()
        self._has_warned = False
        self._pause = PAUSE_SECONDS

    def divide_among(self, replicas: int) -> None:
        """They have one API server, and one idle replica says little about its load."""
        self._pause = PAUSE_SECONDS * replicas

    def resumed(self, state: State) -> None:
        self._running[state.workflow.uid] = {n.name for n in state.open_nodes.values() if n.phase is Phase.RUNNING}

    def closed(self, state: State) -> None:
        self._running.pop(state.workflow.uid, None)

    def committed(self, commit: Commit) -> None:
        state = commit.state
        if state.deleted:
            return
        for entry in commit.entries:
            event = entry.event
            if isinstance(event, NodeStarted | NodeChanged):
                self._node_changed(state, state.nodes[event.node], event.phase, event.message, entry.time)
            elif isinstance(event, WorkflowStarted):
                self._queue_workflow_event(state, "WorkflowRunning", Phase.RUNNING, "Workflow Running", entry.time)
            elif isinstance(event, WorkflowFinished) and event.phase is Phase.SUCCEEDED:
                self._queue_workflow_event(state, "WorkflowSucceeded", event.phase, "Workflow completed", entry.time)
            elif isinstance(event, WorkflowFinished):
                self._queue_workflow_event(state, "WorkflowFailed", event.phase, event.message, entry.time)

    def status_refused(self, state: State, message: str) -> None:
        self._queue_workflow_event(state, "WorkflowStatusRefused", Phase.ERROR, message, state.time)

    def _queue_workflow_event(self, state: State, reason: str, phase: Phase, message: str, time: int) -> None:
        if self._config_watcher.now.workflow_events.enabled and self._has_room(self._workflow_events, state):
            self._workflow_events.append(
                _QueuedEvent(_reference(state), time, reason, phase, message[:MAX_MESSAGE_LENGTH], {})
            )

    def _node_changed(self, state: State, node: Node, phase: Phase, message: str, time: int) -> None:
        """As in Argo, a node that ends has always been Running first."""
        if node.is_kept or (phase is not Phase.RUNNING and phase not in _FINAL_PHASES):
            return
        running = self._running.setdefault(state.workflow.uid, set())
        if node.name not in running:
            running.add(node.name)
            self._queue_node_event(state, node, Phase.RUNNING, message, time)
        if phase is not Phase.RUNNING:
            running.remove(node.name)
            self._queue_node_event(state, node, phase, message, time)

    def _queue_node_event(self, state: State, node: Node, phase: Phase, message: str, time: int) -> None:
        wanted = self._config_watcher.now.node_events
        if not wanted.enabled or not self._has_room(self._node_events, state):
            return
        involved = _reference(state)
        annotations = {"node-type": node.type, "node-name": node.name, "node-id": node.id}
        annotations["node-start-time"] = str(node.started * 1_000_000)
        if wanted.send_as_pod and node.pod and node.pod.latest:
            annotations |= {"workflow-name": involved["name"], "workflow-uid": involved["uid"]}
            involved |= {"apiVersion": "v1", "kind": "Pod", "name": node.pod.name, "uid": node.pod.latest.uid}
        text = f"{phase} node {node.name}{': ' if message else ''}{message}"[:MAX_MESSAGE_LENGTH]
        self._node_events.append(_QueuedEvent(involved, time, f"WorkflowNode{phase}", phase, text, annotations))

    def _has_room(self, queue: _Queue, state: State) -> bool:
        if not queue.has_room(state.workflow.namespace):
            metrics.event_dropped()
            return False
        self._wake_up.set()
        return True

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                if self._backpressure and self._backpressure.is_busy_anywhere:  # Slow can pass for idle.
                    await anyio.sleep(BUSY_SECONDS)
                elif queued := self._workflow_events.take(self._sending) or self._node_events.take(self._sending):
                    self._sending.add(queued.involved["namespace"])
                    sent = anyio.Event()
                    tasks.start_soon(self._send_and_signal, queued, sent)
                    with anyio.move_on_after(SEND_WAIT_SECONDS):
                        await sent.wait()
                    await anyio.sleep(self._pause)
                else:
                    self._wake_up = anyio.Event()
                    await self._wake_up.wait()

    async def _send_and_signal(self, queued: _QueuedEvent, sent: anyio.Event) -> None:
        await self._send(queued)
        self._sending.remove(queued.involved["namespace"])
        self._wake_up.set()
        sent.set()

    async def _send(self, queued: _QueuedEvent) -> None:
        try:
            await self._api.call("POST", path_of("/api/v1", "events", queued.involved["namespace"]), _event(queued))
        except ApiError as error:
            metrics.event_dropped()
            if not (self._has_warned or error.transient or error.status == 404 or "being terminated" in str(error)):
                self._has_warned = True
                logger.warning("an Event was dropped, and any others will only be counted: %s", error)


def _reference(state: State) -> dict[str, str]:
    workflow = state.workflow
    identity = {"namespace": workflow.namespace, "name": workflow.name, "uid": workflow.uid}
    return {"apiVersion": names.API_VERSION, "kind": "Workflow"} | identity


def _event(queued: _QueuedEvent) -> dict[str, Any]:
    when = datetime.fromtimestamp(queued.time // SECOND, UTC)
    return {
        "metadata": {
            "name": f"{queued.involved['name'][:200].rstrip('.-')}.{time.time_ns():x}",
            "annotations": {names.ARGO + key: value for key, value in queued.annotations.items()},
        },
        "involvedObject": queued.involved,
        "type": "Normal" if queued.phase in (Phase.RUNNING, Phase.SUCCEEDED) else "Warning",
        "reason": queued.reason,
        "message": queued.message,
        "source": {"component": "workflow-controller"},
        "reportingComponent": "workflow-controller",
        "firstTimestamp": when,
        "lastTimestamp": when,
        "count": 1,
    }
