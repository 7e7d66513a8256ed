"""Starting a workflow: everything that comes before its first node.

In order: parameters from ConfigMaps, its labels, a slot under the controller's parallelism, its locks, those
parameters again if it had to ask for either, and its PVCs and PDB. A stage that has to wait returns, and an observation
later enters the next.
"""

import contextlib
from collections.abc import Iterator

from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.lifecycle import edits, finish
from tiphys.controller.engine.lifecycle.launch import dequeue
from tiphys.controller.engine.nodes import arguments, lookups
from tiphys.controller.engine.policies import (
    garbage_collection,
    metrics,
    pvc_and_pdb,
    synchronization,
    workflow_metadata,
)
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.scope.variables import fixed_workflow_variables
from tiphys.controller.engine.spec.changeable import is_changeable, mark_of, tag_for
from tiphys.controller.expressions.tags import replace_tags
from tiphys.controller.model.events.locks import slots_in
from tiphys.controller.model.events.operations import OperationDone, OperationRequested, ReadConfigMap
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, Call, ConfigMapParameter, NodePosition
from tiphys.controller.model.events.workflow import ParameterRead, WorkflowStarted
from tiphys.controller.model.phases import UNFINISHED, Phase


def on_admitted(ctx: DecisionContext) -> None:
    if ctx.state.workflow.forbidden:
        garbage_collection.plan_ttl(ctx, Phase.ERROR)
        ctx.emit(Rule.WORKFLOW_FORBIDDEN, finish.finished(ctx.state, Phase.ERROR, "; ".join(ctx.state.workflow.errors)))
        return
    if errors := ctx.state.workflow.errors:
        garbage_collection.plan_ttl(ctx, Phase.FAILED)
        ctx.emit(Rule.WORKFLOW_INVALID, finish.finished(ctx.state, Phase.FAILED, f"invalid spec: {'; '.join(errors)}"))
        return
    with _ending_on_error(ctx):
        if unread := _first_unread(ctx):
            _, source = unread
            ctx.emit(Rule.LOOKUP_REQUEST, OperationRequested(WORKFLOW, ReadConfigMap(source.name, source.key)))
            return
        _log_changeable_parameters(ctx)
        workflow_metadata.apply(ctx)
        # A slot comes first. At the head of a mutex's queue without one, it could block the workflow that has the last.
        workflow = ctx.state.workflow
        slots = slots_in(workflow.namespace) if workflow.settings.limits_workflows else ()
        if synchronization.must_wait(ctx, WORKFLOW, slots, _was_running(ctx)):
            edits.on_edited(ctx)
        else:
            on_slot_granted(ctx)


def on_parameter_read(ctx: DecisionContext, read: ReadConfigMap, done: OperationDone) -> None:
    with _ending_on_error(ctx):
        if done.error:
            raise SpecError(done.error)
        if unread := _first_unread(ctx):
            _take_parameter(ctx, *unread, done.answer)
            on_admitted(ctx)
            return
        for name, source in list(_sources(ctx)):
            if (source.name, source.key) == (read.name, read.key):
                _take_parameter(ctx, name, source, done.answer)
        _start_after_reading(ctx, after=read)


def _take_parameter(ctx: DecisionContext, name: str, source: ConfigMapParameter, answer: str | None) -> None:
    value = lookups.value_of(f"workflow.parameters.{name}", source, answer)
    if ctx.state.parameters.get(name) != value:
        ctx.emit_cause(Rule.LOOKUP_PARAMETER, ParameterRead(name, value))
        ctx.cache.workflow_variables = fixed_workflow_variables(ctx.state, ctx.compiled_spec.spec)


def _sources(ctx: DecisionContext) -> Iterator[tuple[str, ConfigMapParameter]]:
    """Lazily, since a ConfigMap's name or key may read an earlier parameter."""
    parameters = ctx.compiled_spec.spec.arguments.parameters
    return ((each.name, source) for each in parameters if (source := arguments.source_of(Scope(ctx), each)))


def _first_unread(ctx: DecisionContext) -> tuple[str, ConfigMapParameter] | None:
    return next(((name, source) for name, source in _sources(ctx) if name not in ctx.state.parameters), None)


def _log_changeable_parameters(ctx: DecisionContext) -> None:
    """The values of those that are random or read the clock, which no manifest shows."""
    spec, scope = ctx.compiled_spec.spec, Scope(ctx)

    def resolve(tag: str) -> str | None:
        return scope.text(tag_for(tag[1:])) if mark_of(tag[1:]) else None

    written = {each.name: each.value for each in spec.arguments.parameters if each.value and is_changeable(each.value)}
    for name, text in written.items():
        if (value := replace_tags(text, resolve)) != text:
            ctx.emit_cause(Rule.WORKFLOW_PARAMETER, ParameterRead(name, value))
    if written:
        ctx.cache.workflow_variables = fixed_workflow_variables(ctx.state, spec)


def on_slot_granted(ctx: DecisionContext) -> None:
    with _ending_on_error(ctx):
        wanted = synchronization.locks_in(Scope(ctx), ctx.compiled_spec.spec.synchronization)
        if synchronization.must_wait(ctx, WORKFLOW, wanted, _was_running(ctx)):
            edits.on_edited(ctx)
        else:
            on_locks_granted(ctx)


def on_locks_granted(ctx: DecisionContext) -> None:
    """The last holder may have changed the ConfigMaps that its parameters came from."""
    if ctx.state.lock_requests and not _was_running(ctx):
        _start_after_reading(ctx, after=None)
    else:
        _start(ctx)


def _start_after_reading(ctx: DecisionContext, after: ReadConfigMap | None) -> None:
    if read := lookups.next_read((source for _, source in _sources(ctx)), after):
        ctx.emit(Rule.LOOKUP_REQUEST, OperationRequested(WORKFLOW, read))
    else:
        _start(ctx)


def _start(ctx: DecisionContext) -> None:
    ctx.emit_cause(Rule.WORKFLOW_ADMITTED, WorkflowStarted())
    metrics.emit_for_workflow(ctx)
    edits.check_deadline(ctx)
    with _ending_on_error(ctx):
        pvc_and_pdb.request_creation(ctx)
        _begin_once_set_up(ctx)


def on_pvc_or_pdb_created(ctx: DecisionContext, done: OperationDone) -> None:
    """A PVC or the PDB has been created, or could not be."""
    with _ending_on_error(ctx):
        if done.error:
            raise SpecError(done.error)
        _begin_once_set_up(ctx)


def _begin_once_set_up(ctx: DecisionContext) -> None:
    if ctx.state.operations:
        return
    if ctx.state.prior_nodes:
        ctx.catching_up = True
        ctx.schedule(Stage.CAUGHT_UP, _caught_up)
    scope = Scope(ctx)
    call = Call(ctx.state.workflow.name, NodePosition(), scope.lenient_text(ctx.compiled_spec.spec.entrypoint))
    ctx.request_call(arguments.with_workflow_arguments(scope, call))


@contextlib.contextmanager
def _ending_on_error(ctx: DecisionContext) -> Iterator[None]:
    """An author's error in the block ends the workflow."""
    try:
        yield
    except AUTHOR_ERRORS as error:
        finish.finish_workflow(ctx, Rule.WORKFLOW_CANNOT_BEGIN, Phase.ERROR, str(error))


def _was_running(ctx: DecisionContext) -> bool:
    return any(prior_node.phase in UNFINISHED for prior_node in ctx.state.prior_nodes.values())


def _caught_up(ctx: DecisionContext) -> None:
    ctx.catching_up = False
    for limiter in ctx.state.queues:
        ctx.schedule(Stage.DEQUEUE, dequeue, limiter)
