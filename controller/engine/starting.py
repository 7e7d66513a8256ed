"""What comes before a workflow's first node: its labels, its turn under the controller's parallelism, and its locks."""

from controller.engine import labelling, locks, metrics, workflow
from controller.engine.errors import AUTHOR_ERRORS
from controller.engine.launching import dequeue
from controller.engine.scope import Scope
from controller.engine.turn import Stage, Turn
from controller.model.events import WORKFLOW, Call, Place, WorkflowFinished, WorkflowStarted
from controller.model.locks import slots_in
from controller.model.phases import UNFINISHED, Phase


def admitted(turn: Turn) -> None:
    state = turn.state
    if state.workflow.errors:
        turn.emit(
            "workflow.invalid", WorkflowFinished(Phase.FAILED, f"invalid spec: {'; '.join(state.workflow.errors)}")
        )
        return
    try:
        labelling.label(turn)
    except AUTHOR_ERRORS as error:
        refused(turn, "workflow.metadata-invalid", str(error))
        return
    # A slot comes first. At the head of a mutex's line without one, it could block the workflow that has the last.
    slots = slots_in(state.workflow.namespace) if state.workflow.settings.limits_workflows else ()
    if locks.must_wait(turn, WORKFLOW, slots, _was_running(turn)):
        workflow.edited(turn)
    else:
        has_slot(turn)


def has_slot(turn: Turn) -> None:
    try:
        wanted = locks.locks_in(Scope(turn), turn.program.spec.synchronization)
    except AUTHOR_ERRORS as error:
        refused(turn, "locks.invalid", str(error))
        return
    if locks.must_wait(turn, WORKFLOW, wanted, _was_running(turn)):
        workflow.edited(turn)
    else:
        has_locks(turn)


def has_locks(turn: Turn) -> None:
    turn.because("workflow.admitted", WorkflowStarted())
    metrics.of_workflow(turn)
    workflow.watch_deadline(turn)
    if turn.state.precedents:
        turn.catching_up = True
        turn.later(Stage.CAUGHT_UP, _caught_up)
    spec = turn.program.spec
    arguments = {parameter.name: parameter.value for parameter in spec.arguments.parameters}
    turn.request(Call(turn.state.workflow.name, Place(), Scope(turn).leniently(spec.entrypoint), {**arguments}))


def refused(turn: Turn, rule: str, message: str) -> None:
    turn.emit(rule, WorkflowFinished(Phase.ERROR, message))


def _was_running(turn: Turn) -> bool:
    return any(precedent.phase in UNFINISHED for precedent in turn.state.precedents.values())


def _caught_up(turn: Turn) -> None:
    turn.catching_up = False
    for limiter in turn.state.queues:
        turn.later(Stage.DEQUEUE, dequeue, limiter)
