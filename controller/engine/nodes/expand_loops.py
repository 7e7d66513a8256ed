"""From a step or task as written to the calls that it makes: its loop, its `when` and its arguments."""

from dataclasses import dataclass

from msgspec.structs import replace

from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.errors import AUTHOR_ERRORS
from tiphys.controller.engine.nodes import adoption, arguments
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.scope.conditions import when_holds
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.spec.loop_items import item_suffix, item_variables, items_of
from tiphys.controller.engine.spec.references import paths_read
from tiphys.controller.expressions.when.condition import evaluate_when
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Call, Item, NodePosition
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.workflow import Step


@dataclass(frozen=True, slots=True)
class PlannedCall:
    """A call, or with a `phase`, the reason for not making it."""

    call: Call
    cause: int
    rule: Rule = Rule.CALL
    phase: Phase | None = None
    message: str = ""


def plan_call(scope: Scope, step: Step, name: str, position: NodePosition) -> PlannedCall:
    ctx = scope.ctx
    call = arguments.call_to(scope, step, name, position, str)
    if adoption.was_skipped(ctx.state, name):
        return PlannedCall(call, ctx.cause)
    try:
        if step.when and name not in ctx.state.prior_nodes:
            holds, text = when_holds(scope, name, step.when)
            if not holds:
                return PlannedCall(call, ctx.cause, Rule.WHEN_FALSE, Phase.SKIPPED, f"when '{text}' evaluated false")
        call = arguments.call_to(scope, step, name, position, scope.text)
        return PlannedCall(arguments.with_arguments(scope, call, step.arguments, scope.argument), ctx.cause)
    except AUTHOR_ERRORS as error:
        if adoption.had_ended(ctx.state, name):  # It needs no arguments.
            return PlannedCall(call, ctx.cause)
        return PlannedCall(call, ctx.cause, Rule.STEP_UNRESOLVABLE, Phase.ERROR, str(error))


def plan_loop(scope: Scope, step: Step, name: str, position: NodePosition) -> list[Item] | PlannedCall:
    """The loop's items, or why it has none. One that had ended keeps its items, though `argo retry -p` lists others."""
    ctx = scope.ctx
    if adoption.was_skipped(ctx.state, name):
        return plan_call(scope, step, name, position)
    planned = _list_items(scope, step, name, position)
    has_ended = adoption.had_ended(ctx.state, name) or adoption.is_closed(ctx.state, position)
    if has_ended and (before := ctx.prior_items.get(name)):
        now = {item_suffix(item): item for item in planned} if isinstance(planned, list) else {}
        return [now.get(item_suffix(item), item) for item in before]
    return planned


def _list_items(scope: Scope, step: Step, name: str, position: NodePosition) -> list[Item] | PlannedCall:
    call = arguments.call_to(scope, step, name, position, str)
    # Argo reads no other step's output for a step that is not going to run, and so skips its loop as a whole. It does
    # so even if `when` reads the item, by comparing the variable's own text, which loses work.
    is_guarded = _lists_an_output(step) and not _reads_item(step.when)
    is_ruled_out = is_guarded and _ruled_out(scope, step) and name not in scope.ctx.prior_items
    try:
        items = [] if is_ruled_out else items_of(step, scope.substitute)
    except AUTHOR_ERRORS as error:
        if not (is_ruled_out := _ruled_out(scope, step)):
            return PlannedCall(call, scope.ctx.cause, Rule.LOOP_UNRESOLVABLE, Phase.ERROR, str(error))
        items = []
    if is_ruled_out:
        when_holds(scope, name, step.when)  # Only to log it.
    scope.ctx.budget.plan([item.json for item in items], name)
    return items or PlannedCall(call, scope.ctx.cause, Rule.LOOP_EMPTY, Phase.SKIPPED, "Skipped, empty params")


def has_blank_list(scope: Scope, step: Step) -> bool:
    """In Argo, a step (but not a task) whose `withParam` comes to no text at all has no loop, and runs once.

    One that reads its item would run with the variable's text there, so here it stays a loop, which fails.
    """
    if not step.with_param or _reads_item(to_plain(step)):
        return False
    try:
        return not scope.plus({}).text(step.with_param)
    except AUTHOR_ERRORS:
        return False


def _reads_item(written: object) -> bool:
    return any(path[0] == "item" for path in paths_read([written]))


def _lists_an_output(step: Step) -> bool:
    written = [step.with_param, to_plain(step.with_sequence)] if step.when else []
    return any(path[0] in ("steps", "tasks") for path in paths_read(written))


def _ruled_out(scope: Scope, step: Step) -> bool:
    """A `when` that is false for every item may be what guards a list that does not exist."""
    try:
        return bool(step.when) and not evaluate_when(scope.text(step.when))
    except AUTHOR_ERRORS:
        return False


def plan_item(scope: Scope, step: Step, name: str, position: NodePosition, item: Item) -> PlannedCall:
    """As in Argo, a random value is the same for every item, unless its expression reads the item."""
    return plan_call(
        scope.plus(item_variables(item)).seeded(name), step, name + item_suffix(item), replace(position, item=item)
    )


def schedule_call(ctx: DecisionContext, plan: PlannedCall) -> None:
    ctx.cause = plan.cause
    call = plan.call
    if plan.phase is None:
        ctx.request_call(call)
    else:
        ctx.schedule(
            Stage.START, nodes.skip, plan.rule, call.node, call.position, call.template, plan.phase, plan.message
        )
