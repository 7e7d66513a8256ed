"""DAG templates: a task starts when every task that it names has settled, and its `depends` holds."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from msgspec.structs import replace

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.nodes import adoption, arguments, outputs, size_estimate
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.nodes.expand_loops import PlannedCall, plan_call, plan_item, plan_loop, schedule_call
from tiphys.controller.engine.policies import parallelism
from tiphys.controller.engine.scope.conditions import logged
from tiphys.controller.engine.scope.scope import Scope, template_scope
from tiphys.controller.engine.spec.dag_graph import DagGraph
from tiphys.controller.expressions.depends import Depends
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Item, NodePosition
from tiphys.controller.model.phases import NEVER_RAN, NodeType, Phase
from tiphys.controller.model.spec.workflow import Task
from tiphys.controller.model.state.workflow import TARGET, Node

T = TypeVar("T")

_RESULT_PHASES = {
    "Succeeded": Phase.SUCCEEDED,
    "Failed": Phase.FAILED,
    "Errored": Phase.ERROR,
    "Skipped": Phase.SKIPPED,
    "Omitted": Phase.OMITTED,
}


def begin(ctx: DecisionContext, dag: Node) -> None:
    if OPEN in (source := _written_target(ctx, dag)):  # Logged, since its variables may mean something else later.
        with logged(ctx, dag.name, TARGET, source) as record:
            scope = template_scope(ctx, dag)
            record.inputs = scope.read
            record.result = scope.text(source)
    graph = _graph(ctx, dag)
    _, needed = _targets(ctx, dag)
    first = [task for name, task in graph.tasks.items() if name in needed and not graph.dependencies[name]]
    if ctx.should_postpone:
        size_estimate.check(ctx, dag, [task for task in first if not task.loops])
    _start_each(ctx, dag, first, first, lambda _, task: _start_if_ready(ctx, dag, task.name))


def _start_each(
    ctx: DecisionContext,
    dag: Node,
    tasks: list[Task],
    subjects: Sequence[T],
    start: Callable[[DecisionContext, T], None],
) -> None:
    """The subjects are the tasks themselves, or the items of one."""

    def start_all() -> None:
        for subject in subjects:
            ctx.schedule(Stage.START, start, subject)

    if len(subjects) > 1 and ctx.should_postpone:
        ctx.postpone(dag, tasks, len(subjects), start_all)
    else:
        start_all()


def on_task_settled(ctx: DecisionContext, dag: Node, task: Node) -> None:
    _, needed = _targets(ctx, dag)
    for name in _graph(ctx, dag).dependants[task.position.step]:
        if name in needed:
            ctx.schedule(Stage.START, _start_if_ready, dag, name)


def _graph(ctx: DecisionContext, dag: Node) -> DagGraph:
    return ctx.compiled_spec.compiled_template_of(dag).graph


def _written_target(ctx: DecisionContext, dag: Node) -> str:
    spec = ctx.template_of(dag).dag
    assert spec
    return spec.target


def _targets(ctx: DecisionContext, dag: Node) -> tuple[list[str], set[str]]:
    """The DAG's targets, and the tasks that must run for them."""
    if dag.name not in ctx.cache.targets:
        graph = _graph(ctx, dag)
        targets = (_written_target(ctx, dag) if dag.target is None else dag.target).split() or graph.leaves
        if unknown := [target for target in targets if target not in graph.tasks]:
            raise SpecError(f"dag.target: target '{unknown[0]}' is not defined")
        ctx.cache.targets[dag.name] = targets, graph.with_ancestors(targets)
    return ctx.cache.targets[dag.name]


def _start_if_ready(ctx: DecisionContext, dag: Node, task_name: str) -> None:
    """Start or omit the task, if all its dependencies have settled."""
    state = ctx.state
    graph = _graph(ctx, dag)
    name = f"{dag.name}.{task_name}"
    is_unwanted = parallelism.failing_fast(ctx, dag) and name not in state.prior_nodes
    if state.knows(name) or is_unwanted or not _dependencies_settled(ctx, dag, task_name):
        return
    task = graph.tasks[task_name]
    depends = graph.depends[task_name]
    before = {dependency: state.nodes[f"{dag.name}.{dependency}"] for dependency in graph.dependencies[task_name]}
    position = NodePosition(dag.name, dag.name, nodes.outbound(state, list(before.values())) or (dag.name,), task_name)
    if adoption.was_skipped(state, name):
        ctx.request_call(arguments.call_to(Scope(ctx), task, name, position, str))
    elif name in state.prior_nodes:
        _start_task(ctx, dag, task, name, position)
    elif hook := _invalid_hook_of(before.values()):
        # With this edge, `argo retry` wipes the task along with the hook.
        position = replace(position, after=tuple(dict.fromkeys((*position.after, hook.name))))
        _omit(ctx, Rule.DAG_AFTER_INVALID_HOOK, task, name, position, f"omitted: hook '{hook.name}' could not start")
    elif depends and not _depends_holds(ctx, name, depends, graph, before):
        _omit(ctx, Rule.DEPENDS_FALSE, task, name, position, "omitted: depends condition not met")
    else:
        _start_task(ctx, dag, task, name, position)


def _omit(ctx: DecisionContext, rule: Rule, task: Task, name: str, position: NodePosition, message: str) -> None:
    call = arguments.call_to(Scope(ctx), task, name, position, str)
    nodes.skip(ctx, rule, name, call.position, call.template, Phase.OMITTED, message)


def _invalid_hook_of(tasks: Collection[Node]) -> Node | None:
    loops = (task for task in tasks if task.type is NodeType.TASK_GROUP and task.phase is Phase.ERROR)
    return nodes.invalid_hook([*tasks, *(item for loop in loops for item in loop.members)])


def _dependencies_settled(ctx: DecisionContext, dag: Node, task: str) -> bool:
    """Picks up where it left off, or a task with many dependencies would cost quadratic time."""
    key = f"{dag.name}.{task}"
    dependencies = _graph(ctx, dag).dependencies[task]
    for index in range(ctx.cache.settled_dependencies.pop(key, 0), len(dependencies)):
        node = ctx.state.nodes.get(f"{dag.name}.{dependencies[index]}")
        if node is None or not node.settled:
            ctx.cache.settled_dependencies[key] = index
            return False
    return True


def _depends_holds(ctx: DecisionContext, name: str, depends: Depends, graph: DagGraph, before: dict[str, Node]) -> bool:
    with logged(ctx, name, "depends", depends.source) as record:
        truths = [_result_holds(graph.tasks[task], before[task], result) for task, result in depends.terms]
        record.inputs = {task: node.phase for task, node in before.items()}
        for (task, result), truth in zip(depends.terms, truths, strict=True):
            if result and result not in _RESULT_PHASES:
                record.inputs[f"{task}.{result}"] = truth
        record.result = holds = depends.evaluate(truths)
    return holds


def _result_holds(task: Task, node: Node, result: str | None) -> bool:
    items = node.members if node.type is NodeType.TASK_GROUP else []
    match result:
        case None:
            return node.phase in (Phase.SUCCEEDED, Phase.SKIPPED) or task.continues_on(node.phase) or not node.finished
        case "Daemoned":
            return not node.finished
        case "AnySucceeded":
            return any(item.phase is Phase.SUCCEEDED for item in items)
        case "AllFailed":
            return bool(items) and all(item.phase is Phase.FAILED for item in items)
    return node.phase is _RESULT_PHASES.get(result)


def _start_task(ctx: DecisionContext, dag: Node, task: Task, name: str, position: NodePosition) -> None:
    scope = template_scope(ctx, dag)
    plan = plan_loop if task.loops else plan_call
    planned = plan(scope, task, name, position)
    if isinstance(planned, PlannedCall):
        schedule_call(ctx, planned)
        return

    def start_item(_: DecisionContext, item: Item) -> None:
        schedule_call(ctx, plan_item(scope, task, name, NodePosition(name, dag.name, (name,), task.name), item))

    nodes.start(ctx, Rule.LOOP, name, position, NodeType.TASK_GROUP, template=task.template)
    size_estimate.check(ctx, dag, [task])
    _start_each(ctx, dag, [task], planned, start_item)


def conclude_group(ctx: DecisionContext, group: Node) -> None:
    failed = [item for item in group.members if item.failed and not group.had_succeeded]
    if broken := nodes.invalid_hook(group.members):
        ctx.change(Rule.LOOP_HOOK_INVALID, group, Phase.ERROR, broken.message, culprits=(broken.name,))
    elif failed:
        ctx.change(Rule.LOOP_ITEM_FAILED, group, failed[-1].phase, culprits=tuple(item.name for item in failed))
    elif group.dropped:
        ctx.change(Rule.LOOP_FAIL_FAST, group, Phase.FAILED, parallelism.FAIL_FAST_MESSAGE)
    elif not adoption.fails_as_before(ctx, group):
        ctx.change(Rule.LOOP_DONE, group, Phase.SUCCEEDED)


def conclude(ctx: DecisionContext, dag: Node) -> None:
    """Nothing is running, and nothing more will start."""
    state = ctx.state
    targets, _ = _targets(ctx, dag)
    tasks = {task.position.step: task for task in dag.members}
    outbound = nodes.outbound(state, [tasks[target] for target in targets if target in tasks])

    def fail(rule: Rule, phase: Phase, message: str, culprits: list[Node]) -> None:
        phase = adoption.phase_of_failure(ctx, dag, phase)
        ctx.change(rule, dag, phase, message, outbound=outbound, culprits=tuple(node.name for node in culprits))

    if dag.had_succeeded:
        outputs.succeed(ctx, Rule.DAG_DONE, dag, outbound)
    elif shutdown.shut_down(state, dag.in_exit_handler):
        fail(Rule.DAG_SHUT_DOWN, Phase.FAILED, "", [task for task in dag.members if task.failed])
    elif parallelism.failing_fast(ctx, dag):
        failed = [task for task in dag.members if task.failed]
        fail(Rule.DAG_FAIL_FAST, Phase.FAILED, parallelism.FAIL_FAST_MESSAGE, failed)
    elif broken := _invalid_hook_of(dag.members):
        fail(Rule.DAG_HOOK_INVALID, Phase.ERROR, f"hook '{broken.name}' errored: {broken.message}", [broken])
    elif culprits := _culprits(_graph(ctx, dag), targets, tasks):
        spec = ctx.template_of(dag).dag
        in_order = targets if spec and spec.fail_fast else targets[::-1]
        deciding = _culprits(_graph(ctx, dag), in_order, tasks)[0]
        invalid = next(filter(nodes.could_not_start, [deciding, *deciding.members[:1]]), None)
        message = f"task '{invalid.name}' errored: {invalid.message}" if invalid else ""
        fail(Rule.DAG_TARGET_FAILED, deciding.phase, message, culprits)
    elif not adoption.fails_as_before(ctx, dag, outbound):
        outputs.succeed(ctx, Rule.DAG_DONE, dag, outbound)


def _culprits(graph: DagGraph, targets: list[str], tasks: dict[str, Node]) -> list[Node]:
    """The failures that reach a target. A task that never ran passes on those before it; one that ran hides them."""
    found = list[Node]()
    seen = set[str]()
    pending = targets[::-1]
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        node = tasks[name]
        if node.phase in NEVER_RAN or (node.ip is not None and not node.failed):  # A daemon has no result to give.
            pending += reversed(graph.dependencies[name])
        elif node.failed and not graph.tasks[name].continues_on(node.phase):
            found.append(node)
    return found
