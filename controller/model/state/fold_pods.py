"""Applying events about a node's pod or resource action."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.model.state.workflow import PodState, State


def _pod_requested(state: State, event: e.PodRequested) -> None:
    node = state.nodes[event.node]
    pod_request = event.pod_request
    to_save = (*pod_request.artifacts, *pod_request.logs.values()) if pod_request.logs else pod_request.artifacts
    restarts = node.pod.restarts + 1 if node.pod else 0
    recreations = node.pod.recreations + (event.rule == Rule.POD_RECREATE) if node.pod else 0
    node.pod = PodState(
        event.name,
        state.version,
        pod_request,
        event.adopted,
        event.replaces,
        pod_request.own,
        to_save,
        pod_request.pod_gc,
        restarts,
        recreations,
    )
    node.pod.requested_at, node.pod.is_daemon = state.time, pod_request.daemon
    node.pod.reports = pod_request.helper_action is None and bool(to_save or pod_request.output_paths)


def _pod(state: State, node: str) -> PodState:
    pod = state.nodes[node].pod
    assert pod, f"{node} has no pod"
    return pod


def _pod_observed(state: State, event: e.PodObserved) -> None:
    pod = _pod(state, event.node)
    pod.pod_request = None
    pod.progress = event.pod.progress or pod.progress
    pod.note(event.pod, state.time)


def _warning_observed(state: State, event: e.WarningObserved) -> None:
    pod = state.recorded.pods[event.pod_uid][1] if state.recorded else _pod(state, event.node)
    pod.warnings += ((state.time, event),)
    state.warning_count += 1


def _pod_gone(state: State, event: e.PodGone) -> None:
    _pod(state, event.node).gone = True


def _pod_refused(state: State, event: e.PodRefused) -> None:
    _pod(state, event.node).refusal = event.message


def _pod_stop_requested(state: State, event: e.PodStopRequested) -> None:
    pod = _pod(state, event.node)
    pod.pod_request = None
    pod.stop_requested = True
    pod.stopped_at = pod.stopped_at or state.time
    if event.phase:
        pod.verdict = event
        state.stopping.add(event.node)


def _pod_stop_refused(state: State, event: e.PodStopRefused) -> None:
    _pod(state, event.node).stop_refusal = event.message


def _pod_deletion_requested(state: State, event: e.PodDeletionRequested) -> None:
    pod = _pod(state, event.node)
    pod.deletion_requested = True
    pod.stop_refusal = ""


def _resource_requested(state: State, event: e.ResourceRequested) -> None:
    state.nodes[event.node].resource_action = ResourceAction(state.version, event.action)


def _update_resource_action(state: State, name: str, **progress: Any) -> None:
    node = state.nodes[name]
    assert node.resource_action, f"{name} acts on no resource"
    node.resource_action = replace(node.resource_action, **{"delay": ""} | progress)


EVOLVE: dict[type[e.Event], Callable[[State, Any], None]] = {
    e.PodObserved: _pod_observed,
    e.WarningObserved: _warning_observed,
    e.PodGone: _pod_gone,
    e.PodRefused: _pod_refused,
    e.ResourceLocated: lambda state, event: _update_resource_action(state, event.node, targets=event.targets),
    e.ResourceActed: lambda state, event: _update_resource_action(state, event.node, uid=event.uid),
    e.ResourceObserved: lambda state, event: _update_resource_action(state, event.node, fields=event.fields),
    e.ResourceRefused: lambda state, event: _update_resource_action(state, event.node, delay=event.message),
    e.PodRequested: _pod_requested,
    e.PodStopRequested: _pod_stop_requested,
    e.PodStopRefused: _pod_stop_refused,
    e.PodDeletionRequested: _pod_deletion_requested,
    e.ResourceRequested: _resource_requested,
}
