"""The fold of the tree of nodes, of the calls that wait, and of the counts over both."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from tiphys.controller.model.events import locks
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import Place
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import TAKES_A_PLACE, UNFINISHED, UNSUCCESSFUL, WITH_POD, NodeType
from tiphys.controller.model.state.workflow import Node, State


def _node_started(state: State, event: e.NodeStarted) -> None:
    place = event.place
    parent, boundary = state.nodes.get(place.parent), state.nodes.get(place.boundary)
    precedent = state.precedents.pop(event.node, None)
    started, depth = precedent.started if precedent else state.time, boundary.depth + 1 if boundary else 0
    in_exit_handler = place.hook == EXIT_HOOK or (parent is not None and parent.in_exit_handler)
    # By position, since keywords make a replay measurably slower.
    node = Node(
        event.node, event.id, event.type, event.phase, place, event.display_name, event.template, event.message,
        event.inputs, event.outputs, started, parent, boundary, depth, in_exit_handler,
    )  # fmt: skip
    node.precedent, node.artifacts = precedent, event.artifacts
    if node.type in TAKES_A_PLACE and not (parent and parent.type is NodeType.RETRY and parent.keeps_place):
        node.places = 1
    if state.queued:
        _dequeue(state, node.name)
    state.nodes[node.name] = state.open_nodes[node.name] = node
    state.ids.add(node.id)
    for earlier in place.after:
        state.nodes[earlier].children.append(node)
    if parent and not place.hook:
        parent.members.append(node)
    if node.type is NodeType.SUSPEND:
        state.suspended_nodes[node.name] = node
    _count(state, node, +1)
    if event.phase not in UNFINISHED:
        _close(state, node)


def _node_changed(state: State, event: e.NodeChanged) -> None:
    node = state.nodes[event.node]
    node.phase, node.message, node.outbound, node.culprits = event.phase, event.message, event.outbound, event.culprits
    node.outputs = event.outputs or node.outputs
    if event.phase not in UNFINISHED:
        _close(state, node)


def _node_daemoned(state: State, event: e.NodeDaemoned) -> None:
    node = state.nodes[event.node]
    if node.ip is None:
        _count(state, node, -1)
        if node.boundary and not node.is_attempt:
            node.boundary.daemons.append(node)
    node.ip = event.ip


def _cache_consulted(state: State, event: e.CacheConsulted) -> None:
    state.nodes[event.node].memo = event
    if event.message:
        state.cache_error = f"the key {event.key} was not written to the cache {event.cache}: {event.message}"


def _close(state: State, node: Node) -> None:
    node.finished_at = (node.precedent and node.precedent.finished) or state.time
    del state.open_nodes[node.name]
    state.suspended_nodes.pop(node.name, None)
    state.timers.pop(node.name, None)
    state.live_metrics.pop(node.name, None)
    if state.queued:
        _dequeue(state, node.name)
    _count(state, node, -1)
    if node.claim:
        state.claims.pop(node.claim.request, None)
    if node.pod:
        node.pod.job = None
        state.stopping.discard(node.name)
        node.usage = node.pod.latest.usage if node.pod.latest else None
    elif node.precedent and node.type is NodeType.POD:
        node.usage = dict(node.precedent.usage)
    if node.usage and node.parent:
        total = node.parent.usage = node.parent.usage or {}
        total |= {name: total.get(name, 0) + seconds for name, seconds in node.usage.items()}
    if node.phase in UNSUCCESSFUL:
        state.failed_nodes.append(node)
        state.deepest_failure = max(state.deepest_failure, node.depth)
        if node.boundary and node.type is not NodeType.STEP_GROUP and not (node.is_attempt or node.place.hook):
            node.boundary.failed_within += 1


def _count(state: State, node: Node, change: int) -> None:
    if node.ip is not None:
        return
    _await(state, node.place, change)
    _take_room(state, node, change)


def _take_room(state: State, node: Node, change: int) -> None:
    if node.type in WITH_POD and not node.stands_aside:
        state.active_pods += change
    if node.boundary:
        node.boundary.active_within += change * node.places


def _stand(state: State, node: Node, aside: bool) -> None:
    seat = node.claim.asked.seat if node.claim else locks.Seat.GIVEN_UP
    _take_room(state, node, -1)
    node.stands_aside = aside
    node.places = int(seat is locks.Seat.KEPT or (node.type in TAKES_A_PLACE and not aside))
    _take_room(state, node, +1)


def _await(state: State, place: Place, change: int) -> None:
    if parent := state.nodes.get(place.parent):
        parent.unfinished += change
    if place.hook:
        state.nodes[place.hook_of].unfinished_hooks += change


def _call_queued(state: State, event: e.CallQueued) -> None:
    call = event.call
    _dequeue(state, call.node)
    state.queues.setdefault(event.limiter, OrderedDict())[call.node] = call
    state.queued[call.node] = event.limiter
    _await(state, call.place, +1)


def _call_dropped(state: State, event: e.CallDropped) -> None:
    _dequeue(state, event.node)
    if parent := state.nodes.get(event.parent):
        parent.dropped += 1


def _dequeue(state: State, node: str) -> None:
    if (limiter := state.queued.pop(node, None)) is not None:
        queue = state.queues[limiter]
        _await(state, queue.pop(node).place, -1)
        if not queue:
            del state.queues[limiter]


def _locks_requested(state: State, event: locks.LocksRequested) -> None:
    state.claims[state.version] = claim = locks.Claim(state.version, event, event.held)
    if node := state.nodes.get(event.node):
        node.claim = claim
        _stand(state, node, aside=not event.held)
        if node.boundary and event.seat is locks.Seat.GIVEN_UP:
            node.boundary.lends_places = True


def _locks_awaited(state: State, event: locks.LocksAwaited) -> None:
    state.claims[event.request].awaited = event


def _locks_granted(state: State, event: locks.LocksGranted) -> None:
    claim = state.claims[event.request]
    claim.granted, claim.awaited = True, None


def _node_let_in(state: State, event: e.NodeLetIn) -> None:
    node = state.nodes[event.node]
    _dequeue(state, node.name)
    _stand(state, node, aside=False)


EVOLVE: dict[type[e.Event], Callable[[State, Any], None]] = {
    e.CallQueued: _call_queued,
    e.CallDropped: _call_dropped,
    e.NodeStarted: _node_started,
    e.NodeChanged: _node_changed,
    e.CacheConsulted: _cache_consulted,
    e.NodeDaemoned: _node_daemoned,
    e.NodeLetIn: _node_let_in,
    locks.LocksRequested: _locks_requested,
    locks.LocksAwaited: _locks_awaited,
    locks.LocksGranted: _locks_granted,
}
