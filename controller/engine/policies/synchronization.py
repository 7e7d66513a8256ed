"""Requesting mutexes and semaphores, and the message while waiting. The lock manager decides who gets one."""

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.model.events.locks import Lock, LockKind, LocksAwaited, LocksRequested, ParallelismSlot
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import WorkflowPostponed
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.workflow import Mutex, Semaphore, Synchronization

_POSTPONED = "Workflow processing has been postponed because too many workflows are already running"


def locks_in(scope: Scope, wanted: Synchronization | None) -> tuple[Lock, ...]:
    if wanted is None:
        return ()
    semaphores = [_semaphore(scope, each) for each in wanted.all_semaphores]
    return tuple(dict.fromkeys([*semaphores, *(_mutex(scope, each) for each in wanted.all_mutexes)]))


def _mutex(scope: Scope, mutex: Mutex) -> Lock:
    if not mutex.name:
        raise SpecError("synchronization: a mutex needs a name")
    kind = LockKind.DATABASE_MUTEX if mutex.database else LockKind.MUTEX
    return Lock(kind, scope.text(mutex.namespace) or scope.ctx.state.workflow.namespace, scope.text(mutex.name))


def _semaphore(scope: Scope, semaphore: Semaphore) -> Lock:
    namespace = scope.text(semaphore.namespace) or scope.ctx.state.workflow.namespace
    source, key = semaphore.config_map_key_ref, semaphore.database and semaphore.database.key
    if key and not source:
        return Lock(LockKind.DATABASE_SEMAPHORE, namespace, scope.text(key))
    if key or not (source and source.name and source.key):
        raise SpecError("synchronization: a semaphore needs a configMapKeyRef with a name and a key, or a database key")
    return Lock(LockKind.SEMAPHORE, namespace, scope.text(source.name), scope.text(source.key))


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
    is_foreign = event.lock.is_semaphore and event.lock.namespace != ctx.state.workflow.namespace
    count = "" if is_foreign else f" Lock status: {free}/{event.limit}"
    if event.is_unreachable:
        count = " The controller cannot use its database."
    message = _POSTPONED if event.lock.is_slot else f"Waiting for {event.lock} lock.{count}"
    if event.node != WORKFLOW:
        ctx.change(Rule.LOCKS_WAITING, ctx.state.nodes[event.node], Phase.PENDING, message)
    elif message != ctx.state.message:
        ctx.emit(Rule.LOCKS_WAITING, WorkflowPostponed(message))
