"""Requesting mutexes and semaphores, and the message while waiting. The lock manager decides who gets one."""

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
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
    if not all(each.name for each in wanted.mutexes):
        raise SpecError("synchronization: a mutex needs a name")
    if not all((ref := each.config_map_key_ref) and ref.name and ref.key for each in wanted.semaphores):
        raise SpecError("synchronization: a semaphore needs a configMapKeyRef with a name and a key")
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
    """Request the locks, and say whether to wait. `held` is for an adopted holder, which has them already."""
    if locks:
        priority = ctx.compiled_spec.spec.priority or 0
        ctx.emit(Rule.LOCKS_REQUEST, LocksRequested(node, locks, priority, held, parallelism_slot))
    return bool(locks) and not held


def on_awaited(ctx: DecisionContext, event: LocksAwaited) -> None:
    free = max(event.limit - event.taken, 0)
    # The limit is a value from a ConfigMap, which those who read this status may have no permission to read.
    is_foreign = event.lock.kind is LockKind.SEMAPHORE and event.lock.namespace != ctx.state.workflow.namespace
    count = "" if is_foreign else f" Lock status: {free}/{event.limit}"
    message = _POSTPONED if event.lock.is_slot else f"Waiting for {event.lock} lock.{count}"
    if event.node != WORKFLOW:
        ctx.change(Rule.LOCKS_WAITING, ctx.state.nodes[event.node], Phase.PENDING, message)
    elif message != ctx.state.message:
        ctx.emit(Rule.LOCKS_WAITING, WorkflowPostponed(message))
