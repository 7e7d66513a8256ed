"""Between a node's start and its template's own rule: its precedent, its locks, and its cache."""

import contextlib
from collections.abc import Callable, Iterator

from controller.engine import (
    dag,
    halting,
    limits,
    locks,
    memoizing,
    pods,
    precedents,
    resources,
    retry,
    steps,
    stopping,
    suspend,
)
from controller.engine.errors import AUTHOR_ERRORS
from controller.engine.scope import template_scope
from controller.engine.turn import Turn
from controller.model.chores import ChoreDone, ReadCache
from controller.model.events import CallQueued, NodeLetIn
from controller.model.facts import Call
from controller.model.phases import WITH_POD, NodeType, Phase
from controller.model.rules import Rule
from controller.model.state import Node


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
        if precedents.ended_alone(turn, node):
            memoizing.keep_hit(turn, node)
            precedents.keep(turn, node)
        elif not _waits_for_locks(turn, node):
            _past_locks(turn, node)


def _waits_for_locks(turn: Turn, node: Node) -> bool:
    """A Retry node holds them for all its attempts."""
    wanted = turn.program.routine_of(node).template.synchronization
    if wanted is None or node.is_attempt or node.is_kept:
        return False
    before = node.precedent
    held = before is not None and (before.phase is Phase.RUNNING or bool(before.pod_uid))
    if not held and halting.halted(turn.state, node.in_exit_handler):  # A holder's pods have yet to stop.
        return False
    needed = locks.locks_in(template_scope(turn, node), wanted)
    if waits := locks.must_wait(turn, node.name, needed, held, limits.seat_of(turn, node)):
        turn.change(Rule.LOCKS_WAITING, node, Phase.PENDING)
    return waits


def has_locks(turn: Turn, node: Node) -> None:
    call = Call(node.name, node.place)
    if limits.is_unwanted(turn, call):
        turn.change(Rule.LIMITS_FAIL_FAST, node, Phase.FAILED, limits.FAIL_FAST_MESSAGE)
    elif (limiter := limits.limiter_of(turn, call)) is not None:
        turn.emit(Rule.LIMITS_NO_ROOM, CallQueued(call, limiter))
    else:
        turn.because(Rule.LOCKS_GRANTED, NodeLetIn(node.name))
        turn.change(Rule.LOCKS_GRANTED, node, first_phase(node.type))
        with _errors_end(turn, node):
            _past_locks(turn, node)


def _past_locks(turn: Turn, node: Node) -> None:
    if not memoizing.must_wait(turn, node):
        _BEGIN[node.type](turn, node)


def cache_read(turn: Turn, node: Node, chore: ReadCache, done: ChoreDone) -> None:
    with _errors_end(turn, node):
        if not node.finished and not memoizing.is_hit(turn, node, chore, done):
            _BEGIN[node.type](turn, node)


@contextlib.contextmanager
def _errors_end(turn: Turn, node: Node) -> Iterator[None]:
    try:
        yield
    except AUTHOR_ERRORS as error:
        stopping.stop(turn, Rule.TEMPLATE_INVALID, node, Phase.ERROR, str(error))
