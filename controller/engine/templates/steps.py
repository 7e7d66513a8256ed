"""Steps templates: the groups run one after another, and the steps of each group in parallel."""

from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.nodes import adoption, outputs, size_estimate
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.nodes.expand_loops import (
    PlannedCall,
    has_blank_list,
    plan_call,
    plan_item,
    plan_loop,
    schedule_call,
)
from tiphys.controller.engine.policies import parallelism, retry
from tiphys.controller.engine.scope.scope import Scope, template_scope
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Item, NodePosition
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.spec.workflow import Step
from tiphys.controller.model.state.workflow import Node

_Listed = dict[str, list[Item] | PlannedCall]  # What `plan_loop` gave, by step.


def begin(ctx: DecisionContext, node: Node) -> None:
    ctx.schedule(Stage.START, conclude, node)


def conclude(ctx: DecisionContext, node: Node) -> None:
    """No group is running: start the next one, or end."""
    groups = ctx.template_of(node).steps or []
    last = node.members[-1] if node.members else None
    outbound = nodes.outbound(ctx.state, last.members) if last else ()
    # Groups that had started before an earlier one's daemon failed are adopted, so that they are stopped too.
    has_prior_group = f"{node.name}[{len(node.members)}]" in ctx.state.prior_nodes and len(node.members) < len(groups)
    if (failed := node.failed_group) and not has_prior_group:
        # In Argo, a hook that cannot start is an Error only of the entrypoint, and a failure of any other template.
        is_error = node is ctx.state.root and nodes.invalid_hook(failed.members)
        phase = adoption.phase_of_failure(ctx, node, Phase.ERROR if is_error else Phase.FAILED)
        ctx.change(Rule.STEPS_GROUP_FAILED, node, phase, failed.message, outbound=outbound, culprits=(failed.name,))
    elif not has_prior_group and adoption.fails_as_before(ctx, node, outbound):
        return
    elif len(node.members) == len(groups):
        outputs.succeed(ctx, Rule.STEPS_DONE, node, outbound)
    else:
        _start_group(ctx, node, groups[len(node.members)], outbound or ((last or node).name,))


def _start_group(ctx: DecisionContext, node: Node, steps: list[Step], after: tuple[str, ...]) -> None:
    index = len(node.members)
    position = NodePosition(node.name, node.name, after, index=index)
    group = nodes.start(ctx, Rule.STEPS_NEXT_GROUP, f"{node.name}[{index}]", position, NodeType.STEP_GROUP)
    scope = template_scope(ctx, node)
    listed = _Listed()
    size_estimate.check(ctx, node, steps)

    def list_items(_: DecisionContext, step: Step) -> None:
        listed[step.name] = _plan(scope.plus({}), step, *_name_and_position(group, step))

    def postpone(_: DecisionContext) -> None:
        planned = (listed.get(step.name) for step in steps)
        calls = sum(len(items) if isinstance(items, list) else 1 for items in planned)
        ctx.postpone(node, steps, calls, lambda: _plan_group(ctx, scope, group, steps, listed))

    if ctx.should_postpone and (len(steps) > 1 or any(step.loops for step in steps)):
        for step in (each for each in steps if each.loops):
            ctx.schedule(Stage.START, list_items, step)
        ctx.schedule(Stage.START, postpone)
    else:
        _plan_group(ctx, scope, group, steps, listed)


def _plan_group(ctx: DecisionContext, scope: Scope, group: Node, steps: list[Step], listed: _Listed) -> None:
    plans = list[PlannedCall]()
    for step in steps:
        ctx.schedule(Stage.START, _plan_step, scope.plus({}), group, step, listed.get(step.name), plans)
    ctx.schedule(Stage.START, _schedule_calls, plans)


def _name_and_position(group: Node, step: Step) -> tuple[str, NodePosition]:
    return f"{group.name}.{step.name}", NodePosition(group.name, group.position.boundary, (group.name,), step.name)


def _plan(scope: Scope, step: Step, name: str, position: NodePosition) -> list[Item] | PlannedCall:
    plan = plan_loop if step.loops else plan_call
    planned = plan(scope, step, name, position)
    has_no_list = isinstance(planned, PlannedCall) and planned.rule is Rule.LOOP_UNRESOLVABLE
    return plan_call(scope, step, name, position) if has_no_list and has_blank_list(scope, step) else planned


def _plan_step(
    ctx: DecisionContext,
    scope: Scope,
    group: Node,
    step: Step,
    listed: list[Item] | PlannedCall | None,
    plans: list[PlannedCall],
) -> None:
    name, position = _name_and_position(group, step)

    def plan_one(_: DecisionContext, item: Item) -> None:
        plans.append(plan_item(scope, step, name, position, item))

    planned = listed or _plan(scope, step, name, position)
    if isinstance(planned, PlannedCall):
        plans.append(planned)
    else:
        for item in planned:
            ctx.schedule(Stage.START, plan_one, item)


def _schedule_calls(ctx: DecisionContext, plans: list[PlannedCall]) -> None:
    """As in Argo, a step that cannot be resolved keeps its whole group from starting."""
    errors = [plan for plan in plans if plan.phase is Phase.ERROR]
    for plan in errors[:1] or plans:
        schedule_call(ctx, plan)


def conclude_group(ctx: DecisionContext, group: Node) -> None:
    assert group.boundary
    steps = ctx.compiled_spec.compiled_template_of(group.boundary).steps
    if failed := [member for member in group.members if member.failed]:
        order = {name: index for index, name in enumerate(steps)}  # A step that waited for a lookup joined late.
        failed.sort(key=lambda each: order[each.position.step])
    # As in Argo, continueOn does not forgive a step that could not start, unless its retryStrategy is for errors.
    unstarted = [each for each in failed if nodes.could_not_start(each) and not retry.is_for_errors(ctx, each)]
    culprits = unstarted or [each for each in failed if not steps[each.position.step].continues_on(each.phase)]
    names = tuple(culprit.name for culprit in culprits)
    if group.had_succeeded and all(each.is_kept for each in culprits):  # Otherwise its daemon has failed since.
        ctx.change(Rule.GROUP_DONE, group, Phase.SUCCEEDED)
    elif unstarted:
        message = f"step group deemed errored due to child {unstarted[0].name} error: {unstarted[0].message}"
        ctx.change(Rule.GROUP_CHILD_INVALID, group, Phase.ERROR, message, culprits=names)
    elif hook := nodes.invalid_hook(group.members):
        ctx.change(Rule.GROUP_CHILD_INVALID, group, Phase.ERROR, hook.message, culprits=(hook.name,))
    elif parallelism.failing_fast(ctx, group.boundary):
        names = tuple(member.name for member in failed)
        ctx.change(Rule.GROUP_FAIL_FAST, group, Phase.FAILED, parallelism.FAIL_FAST_MESSAGE, culprits=names)
    elif culprits:
        ctx.change(Rule.GROUP_CHILD_FAILED, group, Phase.FAILED, f"child '{culprits[0].id}' failed", culprits=names)
    elif not adoption.fails_as_before(ctx, group):
        ctx.change(Rule.GROUP_DONE, group, Phase.SUCCEEDED)
