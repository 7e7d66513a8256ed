"""Asking for locks, and what waiting for one looks like. Who gets one is decided outside, across workflows."""

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.model.events.locks import Lock, LockKind, LocksAwaited, LocksRequested, ParallelismSlot
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import WorkflowPostponed
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.workflow import Synchronization

_POSTPONED = "Workflow processing has been postponed because too many workflows are already running"


def locks_in(scope: Scope, wanted: Synchronization | None) -> tuple[Lock, ...]:
    if wanted is None:
        return ()
    home, text = scope.ctx.state.workflow.namespace, scope.text
    mutexes = [Lock(LockKind.MUTEX, text(each.namespace) or home, text(each.name)) for each in wanted.mutexes]
    semaphores = [
        Lock(LockKind.SEMAPHORE, text(each.namespace) or home, text(source.name), text(source.key))
        for each in wanted.semaphores
        if (source := each.config_map_key_ref)
    ]
    return tuple(dict.fromkeys([*semaphores, *mutexes]))


def must_wait(
    ctx: DecisionContext,
    node: str,
    locks: tuple[Lock, ...],
    held: bool,
    parallelism_slot: ParallelismSlot = ParallelismSlot.GIVEN_UP,
) -> bool:
    if locks:
        ctx.emit(
            Rule.LOCKS_REQUEST,
            LocksRequested(node, locks, ctx.compiled_spec.spec.priority or 0, held, parallelism_slot),
        )
    return bool(locks) and not held


def awaited(ctx: DecisionContext, news: LocksAwaited) -> None:
    free = max(news.limit - news.taken, 0)
    # The limit is a value from a ConfigMap, which those who read this status may have no right to read.
    is_foreign = news.lock.kind is LockKind.SEMAPHORE and news.lock.namespace != ctx.state.workflow.namespace
    count = "" if is_foreign else f" Lock status: {free}/{news.limit}"
    message = _POSTPONED if news.lock.is_slot else f"Waiting for {news.lock} lock.{count}"
    if news.node != WORKFLOW:
        ctx.change(Rule.LOCKS_WAITING, ctx.state.nodes[news.node], Phase.PENDING, message)
    elif message != ctx.state.message:
        ctx.emit(Rule.LOCKS_WAITING, WorkflowPostponed(message))
