"""Applying events about nodes, queued calls and locks, and keeping the counts over them."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from tiphys.controller.model.events import locks
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import NodePosition
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import TAKES_A_SLOT, UNFINISHED, UNSUCCESSFUL, WITH_POD, NodeType
from tiphys.controller.model.state.workflow import Node, State

_FAILS_FAST = (NodeType.POD, NodeType.STEPS, NodeType.DAG, NodeType.RETRY)


def _node_started(state: State, event: e.NodeStarted) -> None:
    position = event.position
    parent, boundary = state.nodes.get(position.parent), state.nodes.get(position.boundary)
    prior_node = state.prior_nodes.pop(event.node, None)
    started = prior_node.started if prior_node else state.time
    depth = boundary.depth + 1 if boundary else 0
    in_exit_handler = position.hook == EXIT_HOOK or (parent is not None and parent.in_exit_handler)
    # By position, since keywords make a replay measurably slower.
    node = Node(
        event.node, event.id, event.type, event.phase, position, event.display_name, event.template, event.message,
        event.inputs, event.outputs, started, parent, boundary, depth, in_exit_handler,
    )  # fmt: skip
    node.prior_node = prior_node
    if boundary and boundary.failed_group:
        state.has_late_failure = True
    node.artifacts = event.artifacts
    if node.type in TAKES_A_SLOT and not (parent and parent.type is NodeType.RETRY and parent.keeps_slot):
        node.slots = 1
    if state.queued:
        _dequeue(state, node.name)
    state.nodes[node.name] = state.open_nodes[node.name] = node
    state.ids.add(node.id)
    for earlier in position.after:
        state.nodes[earlier].children.append(node)
    if position.hook:
        state.nodes[position.hook_of].hooks += (node,)
    elif parent:
        parent.members.append(node)
    if node.type is NodeType.SUSPEND:
        state.suspended_nodes[node.name] = node
    _count(state, node, +1)
    if event.phase not in UNFINISHED:
        _close(state, node)


def _node_inputs_changed(state: State, event: e.NodeInputsChanged) -> None:
    node = state.nodes[event.node]
    node.inputs, node.artifacts = event.inputs, event.artifacts


def _node_changed(state: State, event: e.NodeChanged) -> None:
    node = state.nodes[event.node]
    if node.finished:
        _reopen(state, node)
    node.phase, node.message, node.outbound, node.culprits = event.phase, event.message, event.outbound, event.culprits
    node.outputs = event.outputs or node.outputs
    node.rule = event.rule
    if event.phase not in UNFINISHED:
        _close(state, node)


def _node_daemoned(state: State, event: e.NodeDaemoned) -> None:
    node = state.nodes[event.node]
    if node.ip is None:
        _count(state, node, -1)
        if node.boundary and not node.is_attempt:
            node.boundary.daemons.append(node)
    node.ip = event.ip
    if event.frees_locks and node.lock_request:
        state.lock_requests.pop(node.lock_request.request, None)


def _cache_consulted(state: State, event: e.CacheConsulted) -> None:
    state.nodes[event.node].memo = event
    if event.message:
        state.cache_error = f"the key {event.key} was not written to the cache {event.cache}: {event.message}"


def _reopen(state: State, group: Node) -> None:
    """A step group that had succeeded is judged again when its daemon fails."""
    assert group.type is NodeType.STEP_GROUP and group.parent, f"{group.name} had ended"
    state.has_late_failure = True
    state.open_nodes[group.name] = group
    group.finished_at = None
    _count(state, group, +1)
    if group.usage and (total := group.parent.usage):
        total |= {name: total.get(name, 0) - seconds for name, seconds in group.usage.items()}


def _close(state: State, node: Node) -> None:
    node.finished_at = (node.prior_node and node.prior_node.finished) or state.time
    del state.open_nodes[node.name]
    if node.prior_node and node.prior_node.outputs and node.is_kept:
        state.prior_exports.subtract(node.prior_node.outputs.global_names)
    state.suspended_nodes.pop(node.name, None)
    state.timers.pop(node.name, None)
    state.live_metrics.pop(node.name, None)
    if state.queued:
        _dequeue(state, node.name)
    _count(state, node, -1)
    if node.lock_request:
        state.lock_requests.pop(node.lock_request.request, None)
    if node.pod:
        node.pod.pod_request = None
        state.stopping.discard(node.name)
        node.usage = node.pod.latest.usage if node.pod.latest else None
    elif node.prior_node and node.type is NodeType.POD:
        node.usage = dict(node.prior_node.usage)
    if node.usage and node.parent:
        total = node.parent.usage = node.parent.usage or {}
        total |= {name: total.get(name, 0) + seconds for name, seconds in node.usage.items()}
    if node.phase in UNSUCCESSFUL:
        state.failed_nodes.append(node)
        state.deepest_failure = max(state.deepest_failure, node.depth)
        if node.boundary and node.type is NodeType.STEP_GROUP:
            node.boundary.failed_group = node.boundary.failed_group or node
        elif node.boundary and not (node.is_attempt or node.position.hook):
            last = node.members[-1] if node.type is NodeType.RETRY and node.members else node
            node.boundary.failed_within += last.type in _FAILS_FAST


def _count(state: State, node: Node, change: int) -> None:
    """Add the node to the counts of unfinished work, or take it off. A daemon counts in none."""
    if node.ip is not None:
        return
    _count_unfinished(state, node.position, change)
    _count_slots(state, node, change)


def _count_slots(state: State, node: Node, change: int) -> None:
    if node.type in WITH_POD and not node.waits_for_lock:
        state.active_pods += change
    if node.boundary:
        node.boundary.active_within += change * node.slots


def _set_lock_wait(state: State, node: Node, waiting: bool) -> None:
    assert node.lock_request
    parallelism_slot = node.lock_request.asked.parallelism_slot
    _count_slots(state, node, -1)
    node.waits_for_lock = waiting
    node.slots = int(parallelism_slot is locks.ParallelismSlot.KEPT or (node.type in TAKES_A_SLOT and not waiting))
    _count_slots(state, node, +1)


def _count_unfinished(state: State, position: NodePosition, change: int) -> None:
    if parent := state.nodes.get(position.parent):
        parent.unfinished += change
    if position.hook:
        state.nodes[position.hook_of].unfinished_hooks += change


def _call_queued(state: State, event: e.CallQueued) -> None:
    call = event.call
    _dequeue(state, call.node)
    state.queues.setdefault(event.limiter, OrderedDict())[call.node] = call
    state.queued[call.node] = event.limiter
    _count_unfinished(state, call.position, +1)


def _call_dropped(state: State, event: e.CallDropped) -> None:
    _dequeue(state, event.node)
    if parent := state.nodes.get(event.parent):
        parent.dropped += 1


def _dequeue(state: State, node: str) -> None:
    if (limiter := state.queued.pop(node, None)) is not None:
        queue = state.queues[limiter]
        _count_unfinished(state, queue.pop(node).position, -1)
        if not queue:
            del state.queues[limiter]


def _locks_requested(state: State, event: locks.LocksRequested) -> None:
    state.lock_requests[state.version] = lock_request = locks.LockRequest(state.version, event, event.held)
    if node := state.nodes.get(event.node):
        node.lock_request = lock_request
        _set_lock_wait(state, node, waiting=not event.held)
        if node.boundary and event.parallelism_slot is locks.ParallelismSlot.GIVEN_UP:
            node.boundary.has_given_up_slot = True


def _locks_awaited(state: State, event: locks.LocksAwaited) -> None:
    state.lock_requests[event.request].awaited = event
    if not event.node:
        state.awaited = event


def _locks_granted(state: State, event: locks.LocksGranted) -> None:
    lock_request = state.lock_requests[event.request]
    lock_request.granted = True
    lock_request.awaited = None
    if not event.node:
        state.awaited = None


def _node_admitted(state: State, event: e.NodeAdmitted) -> None:
    node = state.nodes[event.node]
    _dequeue(state, node.name)
    _set_lock_wait(state, node, waiting=False)


EVOLVE: dict[type[e.Event], Callable[[State, Any], None]] = {
    e.CallQueued: _call_queued,
    e.CallDropped: _call_dropped,
    e.NodeStarted: _node_started,
    e.NodeChanged: _node_changed,
    e.CacheConsulted: _cache_consulted,
    e.NodeDaemoned: _node_daemoned,
    e.NodeAdmitted: _node_admitted,
    e.NodeInputsChanged: _node_inputs_changed,
    locks.LocksRequested: _locks_requested,
    locks.LocksAwaited: _locks_awaited,
    locks.LocksGranted: _locks_granted,
}
