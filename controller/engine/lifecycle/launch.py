"""From a call to a node: wait for a parallelism slot and for lookups, then bind the inputs."""

from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.core.size_limits import check_attempts
from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.lifecycle import preconditions
from tiphys.controller.engine.nodes import adoption, arguments, artifacts, lookups
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.policies import metrics, parallelism, retry
from tiphys.controller.engine.scope.scope import call_scope, input_variables
from tiphys.controller.engine.templates import suspend
from tiphys.controller.model.events.operations import OperationDone, ReadConfigMap, ReadTemplate, queue_of
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, Call
from tiphys.controller.model.events.workflow import CallDropped, CallQueued
from tiphys.controller.model.names import DISPLAY_NAME_ANNOTATION
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node


def launch(ctx: DecisionContext, call: Call) -> None:
    """Start, queue or drop the call. If its node exists, it has its locks and was queued for a slot."""
    if node := ctx.state.nodes.get(call.node):
        preconditions.on_locks_granted(ctx, node)
    elif adoption.was_skipped(ctx.state, call.node):
        adoption.skip_again(ctx, call)
    elif call.node in ctx.state.prior_nodes:
        _start(ctx, call)
    elif parallelism.is_dropped_by_fail_fast(ctx, call):
        ctx.emit(Rule.LIMITS_FAIL_FAST, CallDropped(call.node, call.position.parent))
    elif adoption.is_closed(ctx.state, call.position):
        adoption.omit(ctx, call)
    elif (limiter := parallelism.limiter_of(ctx, call)) is not None:
        ctx.emit(Rule.PRIOR_NODE_CATCHING_UP if ctx.catching_up else Rule.LIMITS_NO_ROOM, CallQueued(call, limiter))
    else:
        _start(ctx, call)


def dequeue(ctx: DecisionContext, limiter: str) -> None:
    """Launch the call that has waited longest for `limiter`, and come back for the next."""
    if limiter.startswith("#") or not (queue := ctx.state.queues.get(limiter)):
        return
    call = next(iter(queue.values()))
    if parallelism.limiter_of(ctx, call) == limiter and not parallelism.is_dropped_by_fail_fast(ctx, call):
        return
    launch(ctx, call)
    # If the call only moved to the workflow's queue, the rest would too. They stay, and it wakes them when it starts.
    if ctx.state.queued.get(call.node) != WORKFLOW:
        for waiting in dict.fromkeys([limiter, call.position.boundary]):
            ctx.schedule(Stage.DEQUEUE, dequeue, waiting)


def on_lookup_done(ctx: DecisionContext, operation: ReadTemplate | ReadConfigMap, done: OperationDone) -> None:
    """Launch the calls that waited for this answer."""

    def go_on(_: DecisionContext, call: Call) -> None:
        try:
            launch(ctx, lookups.with_answer(ctx, call, operation, done))
        except AUTHOR_ERRORS as error:
            _cannot_start(ctx, call, error)

    for call in ctx.state.queues.get(queue_of(done.request), {}).values():
        ctx.schedule(Stage.START, go_on, call)


def _start(ctx: DecisionContext, call: Call) -> None:
    queue = ctx.state.queued.get(call.node)
    is_new = call.node not in ctx.state.prior_nodes
    is_further_attempt = bool(call.position.index)
    waited_for_slot = queue is not None and not queue.startswith("#")
    try:
        if lookups.must_wait(ctx, call):
            return
        node = _start_node(ctx, call)
    except AUTHOR_ERRORS as error:
        _cannot_start(ctx, call, error)
    else:
        metrics.emit_for_node(ctx, node)
        preconditions.enter(
            ctx,
            node,
            has_old_arguments=is_new and (is_further_attempt or queue is not None),
            has_old_reads=is_new and (is_further_attempt or waited_for_slot),
        )


def _cannot_start(ctx: DecisionContext, call: Call, error: Exception) -> None:
    nodes.skip(ctx, Rule.CALL_INVALID, call.node, call.position, call.template, Phase.ERROR, str(error))


def _start_node(ctx: DecisionContext, call: Call) -> Node:
    state, position = ctx.state, call.position
    parent, boundary = state.nodes.get(position.parent), state.nodes.get(position.boundary)
    if boundary and parallelism.is_too_deep(state, boundary, call.template):
        max_depth = state.workflow.settings.max_depth
        raise SpecError(f"Maximum recursion depth exceeded: templates are nested {max_depth} deep")
    template = ctx.compiled_spec.compiled_template(call.template, position, boundary).template
    is_attempt = parent is not None and parent.type is NodeType.RETRY
    prior_node = state.prior_nodes.get(call.node)
    if parent and is_attempt and not prior_node:
        check_attempts(parent, ctx.now)
    if prior_node:
        retries = prior_node.type == NodeType.RETRY
    else:
        retries = not is_attempt and retry.strategy_for(ctx, template) is not None
    kind = NodeType.RETRY if retries else template.node_type
    node_id = nodes.free_id(state, call.node)
    # Only an attempt knows its pod's name.
    scope = call_scope(ctx, call.node, "" if kind is NodeType.RETRY else node_id, position, call.template, template)
    if not (inputs := prior_node.inputs if prior_node else ()):
        inputs = arguments.bind_inputs(scope, template.inputs.parameters, call.arguments)
        inputs = arguments.with_sources(inputs, call.sourced, parent if is_attempt else None)
    display_name = "" if is_attempt else template.annotations.get(DISPLAY_NAME_ANNOTATION, "")
    if display_name or template.inputs.artifacts:
        scope = scope.plus(input_variables(inputs))
        scope.inputs = inputs
    try:
        files = artifacts.bind_inputs(scope, template, call.artifacts, kind is NodeType.RETRY)
    except AUTHOR_ERRORS:
        if not adoption.had_ended(state, call.node):
            raise
        files = ()
    return nodes.start(
        ctx,
        Rule.CALL,
        call.node,
        position,
        kind,
        preconditions.first_phase(kind),
        node_id=node_id,
        template=call.template,
        display_name=scope.text(display_name),
        inputs=suspend.with_choices(inputs) if kind is NodeType.SUSPEND else inputs,
        artifacts=files,
    )
