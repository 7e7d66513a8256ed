"""Lifecycle hooks and exit handlers, of the workflow and of its steps and tasks."""

import contextlib
from collections.abc import Iterable

from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.errors import AUTHOR_ERRORS, AbsentOutput
from tiphys.controller.engine.lifecycle.launch import launch
from tiphys.controller.engine.nodes import adoption, arguments
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.scope.conditions import expression_holds
from tiphys.controller.engine.scope.scope import Scope, step_scope
from tiphys.controller.engine.scope.variables import Variables, node_variables
from tiphys.controller.engine.spec.changeable import is_changeable
from tiphys.controller.engine.spec.references import Path, overlaps, paths_read
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import NodePosition, Timer
from tiphys.controller.model.names import EXIT_HOOK, hook_name
from tiphys.controller.model.phases import NEVER_RAN, NodeType, Phase
from tiphys.controller.model.spec.workflow import Hook, Parameters, hooks_of
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

_POLL_INTERVAL = 10 * SECOND
# `workflow.failures` lists them all, so checking after each of many would be quadratic. The poll takes over.
_MAX_FAILURES_BEFORE_POLLING = 50
_POLLED = [("workflow", name) for name in ("duration", "failures", "outputs")]


def wake(ctx: DecisionContext, node: Node) -> None:
    """The node has changed, which its own hooks may read, and those of its group and of the workflow."""
    state = ctx.state
    ctx.schedule(Stage.HOOKS, check, node)
    is_early_failure = node.failed and len(state.failed_nodes) <= _MAX_FAILURES_BEFORE_POLLING
    if is_early_failure and state.root and ctx.compiled_spec.spec.hooks:
        ctx.schedule(Stage.HOOKS, check, state.root)
    if node.boundary and node.parent and node.parent.type is NodeType.STEP_GROUP and not node.position.item:
        readers = ctx.compiled_spec.compiled_template_of(node.boundary).hook_readers.get(node.position.step, ())
        for sibling in node.parent.members if readers else ():
            if sibling.position.step in readers:
                ctx.schedule(Stage.HOOKS, check, sibling)


def check(ctx: DecisionContext, node: Node) -> None:
    """Start whichever of the node's hooks have come due. Each runs at most once."""
    cause = ctx.cause
    for name, hook in sorted(_hooks_on(ctx, node).items(), key=lambda each: (each[0] == EXIT_HOOK, each[0])):
        if not ctx.state.knows(hook_name(node.name, name)) and (name != EXIT_HOOK or _is_exit_hook_due(ctx, node)):
            ctx.cause = cause
            _launch_if_due(ctx, node, name, hook)


def _hooks_on(ctx: DecisionContext, node: Node) -> dict[str, Hook]:
    if node is ctx.state.root:
        return hooks_of(ctx.compiled_spec.spec)
    step = ctx.compiled_spec.step_of(node)
    if step is None or node.is_attempt or not (hooks := hooks_of(step)):
        return {}
    assert node.boundary
    in_dag = node.boundary.type is NodeType.DAG
    if node.phase is Phase.OMITTED or (node.type is NodeType.SKIPPED and not in_dag):
        return {}
    if node.type is NodeType.TASK_GROUP or (in_dag and node.position.item):
        # Ordinary hooks watch the loop as a whole; each item has its own exit handler.
        return {name: hook for name, hook in hooks.items() if (name == EXIT_HOOK) == bool(node.position.item)}
    return hooks


def _is_exit_hook_due(ctx: DecisionContext, node: Node) -> bool:
    is_allowed = ctx.state.controls.shutdown != "Terminate" or hook_name(node.name, EXIT_HOOK) in ctx.state.prior_nodes
    return node.finished and node.settled and node.phase not in NEVER_RAN and is_allowed


def _scope(ctx: DecisionContext, node: Node) -> Scope:
    if node.boundary is None:
        return Scope(ctx, {"workflow.status": node.phase})
    prefix = f"{ctx.compiled_spec.compiled_template_of(node.boundary).variable_prefix}.{node.position.step}"
    has_reported = (
        node.failed and node.outputs is not None
    )  # As in Argo, a parameter that it never wrote is then empty.
    declared = ctx.template_of(node).outputs.parameters if has_reported else ()
    unwritten: Variables = {f"{prefix}.outputs.parameters.{each.name}": "" for each in declared}
    return step_scope(ctx, node.boundary, node.position.item).plus(unwritten | node_variables(prefix, node))


def _launch_if_due(ctx: DecisionContext, node: Node, name: str, hook: Hook) -> None:
    """Launch the hook, if its expression holds."""
    hook_node = hook_name(node.name, name)
    scope = _scope(ctx, node)
    after = () if name == EXIT_HOOK and node.boundary is None else (node.name,)
    position = NodePosition(node.position.parent, node.position.boundary, after, hook=name, hook_of=node.name)
    has_run = hook_node in ctx.state.prior_nodes
    is_replayed = node.is_kept and not node.finished  # It only passes through Running again.
    if not has_run and (is_replayed or adoption.is_closed(ctx.state, position)):
        return
    is_due = False
    try:
        if hook.expression and not has_run and not _newly_holds(scope, node, f"hooks.{name}", hook.expression):
            return
        is_due = not has_run
        call = arguments.call_to(scope, hook, hook_node, position, scope.text)
        if name == EXIT_HOOK and hook.arguments == Parameters():
            call = arguments.with_workflow_arguments(scope, call)
        else:
            call = arguments.with_arguments(scope, call, hook.arguments, lambda text: _argument(scope, text))
    except AUTHOR_ERRORS as error:
        if is_due or _all_read_is_final(ctx, node):  # Until then, what its expression reads may yet come to exist.
            nodes.skip(ctx, Rule.HOOK_INVALID, hook_node, position, hook.template, Phase.ERROR, str(error))
    else:
        launch(ctx, call)


def _all_read_is_final(ctx: DecisionContext, node: Node) -> bool:
    """Whether the node, and every step of its group that its hooks read, has finished."""
    if not (node.finished and node.boundary and node.parent and node.parent.type is NodeType.STEP_GROUP):
        return node.finished
    hook_readers = ctx.compiled_spec.compiled_template_of(node.boundary).hook_readers
    watched = (f"{node.parent.name}.{step}" for step, readers in hook_readers.items() if node.position.step in readers)
    return not any(name in ctx.state.open_nodes or name in ctx.state.queued for name in watched)


def _newly_holds(scope: Scope, node: Node, subject: str, source: str) -> bool:
    """The expression is evaluated, and so logged, only if what it reads has changed since the last time."""
    ctx, state = scope.ctx, scope.ctx.state
    with contextlib.suppress(*AUTHOR_ERRORS):  # Evaluating it logs the error.
        if OPEN in source and (is_changeable(source) or _reads_polled(paths_read(source))):
            _poll(ctx, node)
        expression = parse_expr(text := scope.text(source))
        if expression.reads_clock or _reads_polled(expression.paths):
            _poll(ctx, node)
        seen = "" if text == source else text, scope.under(expression.paths)
        if not expression.reads_clock and state.hook_inputs.get((node.name, subject)) == seen:
            return False
    return expression_holds(scope, node.name, subject, source)


def _reads_polled(paths: Iterable[Path]) -> bool:
    """Whether one of them can change with no event that wakes the hook."""
    return any(overlaps(path, polled) for path in paths for polled in _POLLED)


def _poll(ctx: DecisionContext, node: Node) -> None:
    if not (node.finished or Timer.HOOKS in ctx.state.timers.get(node.name, ())):
        ctx.set_timer(Rule.HOOK_POLL, node.name, Timer.HOOKS, ctx.now + _POLL_INTERVAL)


def _argument(scope: Scope, text: str) -> str | None:
    """As in Argo, a hook runs despite an output that a failed step never wrote, or a skipped step's `result`."""
    try:
        return scope.argument(text)
    except AUTHOR_ERRORS as error:
        if isinstance(error, AbsentOutput) and ".outputs.result}}" not in str(error):
            raise
        return scope.lenient_text(text)
