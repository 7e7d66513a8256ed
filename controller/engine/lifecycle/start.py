"""What comes before a workflow's first node, in order. Each stage that has to wait is left, and the next entered later.

Parameters from ConfigMaps, its labels, its turn under the controller's parallelism, its locks, its volumes.
"""

import contextlib
from collections.abc import Iterator

from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.core.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.lifecycle import finish as workflow
from tiphys.controller.engine.lifecycle.launch import dequeue
from tiphys.controller.engine.nodes import arguments, lookups
from tiphys.controller.engine.policies import gc_and_volumes, metrics, synchronization, workflow_metadata
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.scope.variables import fixed_workflow_variables
from tiphys.controller.model.events.locks import slots_in
from tiphys.controller.model.events.operations import OperationDone, OperationRequested, ReadConfigMap
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, Call, ConfigMapParameter, NodePosition
from tiphys.controller.model.events.workflow import ParameterRead, WorkflowFinished, WorkflowStarted
from tiphys.controller.model.phases import UNFINISHED, Phase


def admitted(ctx: DecisionContext) -> None:
    if ctx.state.workflow.forbidden:
        gc_and_volumes.plan_expiry(ctx, Phase.ERROR)
        ctx.emit(Rule.WORKFLOW_FORBIDDEN, WorkflowFinished(Phase.ERROR, "; ".join(ctx.state.workflow.errors)))
        return
    if errors := ctx.state.workflow.errors:
        gc_and_volumes.plan_expiry(ctx, Phase.FAILED)
        ctx.emit(Rule.WORKFLOW_INVALID, WorkflowFinished(Phase.FAILED, f"invalid spec: {'; '.join(errors)}"))
        return
    with _errors_end(ctx):
        if unread := _first_unread(ctx):
            ctx.emit(Rule.LOOKUP_REQUEST, OperationRequested(WORKFLOW, ReadConfigMap(unread[1].name, unread[1].key)))
            return
        workflow_metadata.label(ctx)
        # A slot comes first. At the head of a mutex's line without one, it could block the workflow that has the last.
        settings, namespace = ctx.state.workflow.settings, ctx.state.workflow.namespace
        if synchronization.must_wait(
            ctx, WORKFLOW, slots_in(namespace) if settings.limits_workflows else (), _was_running(ctx)
        ):
            workflow.edited(ctx)
        else:
            has_slot(ctx)


def parameter_read(ctx: DecisionContext, done: OperationDone) -> None:
    with _errors_end(ctx):
        if done.error:
            raise SpecError(done.error)
        if unread := _first_unread(ctx):
            name, source = unread
            value = lookups.value_of(f"workflow.parameters.{name}", source, done.answer)
            ctx.because(Rule.LOOKUP_PARAMETER, ParameterRead(name, value))
            ctx.memory.workflow_variables = fixed_workflow_variables(ctx.state, ctx.compiled_spec.spec)
        admitted(ctx)


def _first_unread(ctx: DecisionContext) -> tuple[str, ConfigMapParameter] | None:
    unread = (each for each in ctx.compiled_spec.spec.arguments.parameters if each.name not in ctx.state.parameters)
    return next(((each.name, source) for each in unread if (source := arguments.source_of(Scope(ctx), each))), None)


def has_slot(ctx: DecisionContext) -> None:
    with _errors_end(ctx):
        wanted = synchronization.locks_in(Scope(ctx), ctx.compiled_spec.spec.synchronization)
        if synchronization.must_wait(ctx, WORKFLOW, wanted, _was_running(ctx)):
            workflow.edited(ctx)
        else:
            has_locks(ctx)


def has_locks(ctx: DecisionContext) -> None:
    ctx.because(Rule.WORKFLOW_ADMITTED, WorkflowStarted())
    metrics.of_workflow(ctx)
    workflow.watch_deadline(ctx)
    with _errors_end(ctx):
        gc_and_volumes.set_up(ctx)
        _begin_once_set_up(ctx)


def set_up(ctx: DecisionContext, done: OperationDone) -> None:
    with _errors_end(ctx):
        if done.error:
            raise SpecError(done.error)
        _begin_once_set_up(ctx)


def _begin_once_set_up(ctx: DecisionContext) -> None:
    if ctx.state.operations:
        return
    if ctx.state.prior_nodes:
        ctx.catching_up = True
        ctx.later(Stage.CAUGHT_UP, _caught_up)
    scope = Scope(ctx)
    call = Call(ctx.state.workflow.name, NodePosition(), scope.leniently(ctx.compiled_spec.spec.entrypoint))
    ctx.request(arguments.with_workflow_arguments(scope, call))


@contextlib.contextmanager
def _errors_end(ctx: DecisionContext) -> Iterator[None]:
    try:
        yield
    except AUTHOR_ERRORS as error:
        workflow.finish(ctx, Rule.WORKFLOW_CANNOT_BEGIN, Phase.ERROR, str(error))


def _was_running(ctx: DecisionContext) -> bool:
    return any(prior_node.phase in UNFINISHED for prior_node in ctx.state.prior_nodes.values())


def _caught_up(ctx: DecisionContext) -> None:
    ctx.catching_up = False
    for limiter in ctx.state.queues:
        ctx.later(Stage.DEQUEUE, dequeue, limiter)
