"""What comes before a workflow's first node, in order. Each stage that has to wait is left, and the next entered later.

Parameters from ConfigMaps, its labels, its turn under the controller's parallelism, its locks, its volumes.
"""

import contextlib
from collections.abc import Iterator

from tiphys.controller.engine.core.context import Stage, Turn
from tiphys.controller.engine.core.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.lifecycle import finish as workflow
from tiphys.controller.engine.lifecycle.launch import dequeue
from tiphys.controller.engine.nodes import arguments, lookups
from tiphys.controller.engine.policies import gc_and_volumes, metrics, synchronization, workflow_metadata
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.scope.variables import fixed_workflow_variables
from tiphys.controller.model.events.locks import slots_in
from tiphys.controller.model.events.operations import ChoreDone, ChoreRequested, ReadConfigMap
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, Call, Place, Sourced
from tiphys.controller.model.events.workflow import ParameterRead, WorkflowFinished, WorkflowStarted
from tiphys.controller.model.phases import UNFINISHED, Phase


def admitted(turn: Turn) -> None:
    if turn.state.workflow.forbidden:
        gc_and_volumes.plan_expiry(turn, Phase.ERROR)
        turn.emit(Rule.WORKFLOW_FORBIDDEN, WorkflowFinished(Phase.ERROR, "; ".join(turn.state.workflow.errors)))
        return
    if errors := turn.state.workflow.errors:
        gc_and_volumes.plan_expiry(turn, Phase.FAILED)
        turn.emit(Rule.WORKFLOW_INVALID, WorkflowFinished(Phase.FAILED, f"invalid spec: {'; '.join(errors)}"))
        return
    with _errors_end(turn):
        if unread := _first_unread(turn):
            turn.emit(Rule.LOOKUP_REQUEST, ChoreRequested(WORKFLOW, ReadConfigMap(unread[1].name, unread[1].key)))
            return
        workflow_metadata.label(turn)
        # A slot comes first. At the head of a mutex's line without one, it could block the workflow that has the last.
        settings, namespace = turn.state.workflow.settings, turn.state.workflow.namespace
        if synchronization.must_wait(
            turn, WORKFLOW, slots_in(namespace) if settings.limits_workflows else (), _was_running(turn)
        ):
            workflow.edited(turn)
        else:
            has_slot(turn)


def parameter_read(turn: Turn, done: ChoreDone) -> None:
    with _errors_end(turn):
        if done.error:
            raise SpecError(done.error)
        if unread := _first_unread(turn):
            name, source = unread
            value = lookups.value_of(f"workflow.parameters.{name}", source, done.answer)
            turn.because(Rule.LOOKUP_PARAMETER, ParameterRead(name, value))
            turn.memory.workflow_variables = fixed_workflow_variables(turn.state, turn.program.spec)
        admitted(turn)


def _first_unread(turn: Turn) -> tuple[str, Sourced] | None:
    unread = (each for each in turn.program.spec.arguments.parameters if each.name not in turn.state.parameters)
    return next(((each.name, source) for each in unread if (source := arguments.source_of(Scope(turn), each))), None)


def has_slot(turn: Turn) -> None:
    with _errors_end(turn):
        wanted = synchronization.locks_in(Scope(turn), turn.program.spec.synchronization)
        if synchronization.must_wait(turn, WORKFLOW, wanted, _was_running(turn)):
            workflow.edited(turn)
        else:
            has_locks(turn)


def has_locks(turn: Turn) -> None:
    turn.because(Rule.WORKFLOW_ADMITTED, WorkflowStarted())
    metrics.of_workflow(turn)
    workflow.watch_deadline(turn)
    with _errors_end(turn):
        gc_and_volumes.set_up(turn)
        _begin_once_set_up(turn)


def set_up(turn: Turn, done: ChoreDone) -> None:
    with _errors_end(turn):
        if done.error:
            raise SpecError(done.error)
        _begin_once_set_up(turn)


def _begin_once_set_up(turn: Turn) -> None:
    if turn.state.chores:
        return
    if turn.state.precedents:
        turn.catching_up = True
        turn.later(Stage.CAUGHT_UP, _caught_up)
    scope = Scope(turn)
    call = Call(turn.state.workflow.name, Place(), scope.leniently(turn.program.spec.entrypoint))
    turn.request(arguments.with_workflow_arguments(scope, call))


@contextlib.contextmanager
def _errors_end(turn: Turn) -> Iterator[None]:
    try:
        yield
    except AUTHOR_ERRORS as error:
        workflow.finish(turn, Rule.WORKFLOW_CANNOT_BEGIN, Phase.ERROR, str(error))


def _was_running(turn: Turn) -> bool:
    return any(precedent.phase in UNFINISHED for precedent in turn.state.precedents.values())


def _caught_up(turn: Turn) -> None:
    turn.catching_up = False
    for limiter in turn.state.queues:
        turn.later(Stage.DEQUEUE, dequeue, limiter)
