"""Between a node's start and its template's own rule: its precedent, its locks, and its cache."""

import contextlib
from collections.abc import Callable, Iterator

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import Turn
from tiphys.controller.engine.core.errors import AUTHOR_ERRORS
from tiphys.controller.engine.nodes import adoption
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.engine.pods import stop as pod_stop
from tiphys.controller.engine.policies import memoize, parallelism, retry, synchronization
from tiphys.controller.engine.scope.scope import template_scope
from tiphys.controller.engine.templates import dag, steps, suspend
from tiphys.controller.engine.templates import resource as resources
from tiphys.controller.model.events.operations import ChoreDone, ReadCache
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Call
from tiphys.controller.model.events.workflow import CallQueued, NodeLetIn
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.state.workflow import Node


def _begin_leaf(turn: Turn, node: Node) -> None:
    (pods if resources.needs_pod(turn, node) else resources).begin(turn, node)


_BEGIN: dict[NodeType, Callable[[Turn, Node], None]] = {
    NodeType.POD: _begin_leaf,
    NodeType.HTTP: pods.begin,
    NodeType.STEPS: steps.begin,
    NodeType.DAG: dag.begin,
    NodeType.SUSPEND: suspend.begin,
    NodeType.RETRY: retry.begin,
}


def first_phase(kind: NodeType) -> Phase:
    return Phase.PENDING if kind in WITH_POD else Phase.RUNNING


def enter(turn: Turn, node: Node) -> None:
    with _errors_end(turn, node):
        if adoption.ended_alone(turn, node):
            memoize.keep_hit(turn, node)
            adoption.keep(turn, node)
        elif not _waits_for_locks(turn, node):
            _past_locks(turn, node)


def _waits_for_locks(turn: Turn, node: Node) -> bool:
    """A Retry node holds them for all its attempts."""
    wanted = turn.program.routine_of(node).template.synchronization
    if wanted is None or node.is_attempt or node.is_kept:
        return False
    before = node.precedent
    held = before is not None and (before.phase is Phase.RUNNING or bool(before.pod_uid))
    if not held and shutdown.halted(turn.state, node.in_exit_handler):  # A holder's pods have yet to stop.
        return False
    needed = synchronization.locks_in(template_scope(turn, node), wanted)
    if waits := synchronization.must_wait(turn, node.name, needed, held, parallelism.seat_of(turn, node)):
        turn.change(Rule.LOCKS_WAITING, node, Phase.PENDING)
    return waits


def has_locks(turn: Turn, node: Node) -> None:
    call = Call(node.name, node.place)
    if parallelism.is_unwanted(turn, call):
        turn.change(Rule.LIMITS_FAIL_FAST, node, Phase.FAILED, parallelism.FAIL_FAST_MESSAGE)
    elif (limiter := parallelism.limiter_of(turn, call)) is not None:
        turn.emit(Rule.LIMITS_NO_ROOM, CallQueued(call, limiter))
    else:
        turn.because(Rule.LOCKS_GRANTED, NodeLetIn(node.name))
        turn.change(Rule.LOCKS_GRANTED, node, first_phase(node.type))
        with _errors_end(turn, node):
            _past_locks(turn, node)


def _past_locks(turn: Turn, node: Node) -> None:
    if not memoize.must_wait(turn, node):
        _BEGIN[node.type](turn, node)


def cache_read(turn: Turn, node: Node, chore: ReadCache, done: ChoreDone) -> None:
    with _errors_end(turn, node):
        if not node.finished and not memoize.is_hit(turn, node, chore, done):
            _BEGIN[node.type](turn, node)


@contextlib.contextmanager
def _errors_end(turn: Turn, node: Node) -> Iterator[None]:
    try:
        yield
    except AUTHOR_ERRORS as error:
        pod_stop.stop(turn, Rule.TEMPLATE_INVALID, node, Phase.ERROR, str(error))
