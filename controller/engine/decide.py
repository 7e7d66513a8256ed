"""The engine's entry: one observation in, decisions out.

An observation runs the one rule that it concerns. Each decision then wakes its node's hooks, its dependants
and its parent, whose rules may decide more, until nothing is left to wake. The tables below are all the
wiring there is; the rules themselves are in the files that they name.
"""

from collections.abc import Callable, Generator, Iterator

from tiphys.controller.engine.core import size_limits
from tiphys.controller.engine.core.context import DecisionContext, EngineCache, Stage
from tiphys.controller.engine.core.dedupe import is_new
from tiphys.controller.engine.core.memory_use import MemoryUse
from tiphys.controller.engine.lifecycle import abort as lifecycle_abort
from tiphys.controller.engine.lifecycle import finish as workflow
from tiphys.controller.engine.lifecycle import hooks, launch, preconditions
from tiphys.controller.engine.lifecycle import start as workflow_start
from tiphys.controller.engine.pods import daemons
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.engine.pods import stop as pod_stop
from tiphys.controller.engine.policies import gc_and_volumes, memoize, metrics, retry, synchronization
from tiphys.controller.engine.scope.variables import fixed_workflow_variables
from tiphys.controller.engine.templates import dag, steps, suspend
from tiphys.controller.engine.templates import resource as resources
from tiphys.controller.model.events import operations
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.events.locks import LocksAwaited, LocksGranted, LocksRefused, LocksRequested
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, Call, Timer
from tiphys.controller.model.json_size import decoded_size
from tiphys.controller.model.phases import UNFINISHED, NodeType, Phase
from tiphys.controller.model.state.fold import evolve
from tiphys.controller.model.state.workflow import Node, State

_LONGEST_FAULT = 500

# What becomes of a node once nothing that it waits for is unfinished.
_CONCLUDE: dict[NodeType, Callable[[DecisionContext, Node], None]] = {
    NodeType.STEPS: steps.conclude,
    NodeType.STEP_GROUP: steps.conclude_group,
    NodeType.DAG: dag.conclude,
    NodeType.TASK_GROUP: dag.conclude_group,
    NodeType.RETRY: retry.conclude,
}

_ON_TIMER: dict[Timer, Callable[[DecisionContext, Node], None]] = {
    Timer.BACKOFF: retry.backoff_over,
    Timer.RESUME: suspend.time_is_up,
    Timer.HOOKS: hooks.check,
}


class Engine:
    """The rules, applied to one workflow's state."""

    def __init__(self, state: State, logged: int = 0) -> None:
        """`logged` is the size of this run's events so far, bar the first."""
        self.state, self._logged = state, logged
        self._memory = EngineCache(state.workflow.spec, state.workflow_templates)
        self.memory_use = MemoryUse()
        self._turn: DecisionContext | None = None  # The one that is under way.

    @property
    def is_abandoning(self) -> bool:
        return self._turn is not None and self._turn.abandoning

    @property
    def memory(self) -> int:
        """All that it takes at this pause, in bytes."""
        use, working = self.memory_use, self._turn.meter.working_memory if self._turn else 0
        return use.kept + use.uncommitted + working + self._memory.size

    def observe(self, observation: e.Observation, time: int) -> e.Entry | None:
        """Fold in an observation, unless it says nothing new. `decide` must follow."""
        if not is_new(self.state, observation):
            return None
        entry = e.Entry(self.state.version + 1, max(time, self.state.time), observation)
        evolve(self.state, entry)
        length = len(json := to_json(observation))
        self._logged = 0 if isinstance(observation, e.WorkflowRetried) else self._logged + length
        self.memory_use.count(observation, length, decoded_size(json))
        return entry

    def decide(self, observation: e.Observation, decisions: list[e.Entry]) -> Generator[None, None, None]:
        """Add to `decisions` all that follows from the latest observation.

        It pauses after each small piece of work, so that a caller can let other workflows run. A caller may
        also stop at a pause, unless it `is_abandoning`, provided that a `WorkflowAborted` is observed next.
        """
        if isinstance(observation, e.WorkflowRetried):
            self._memory = EngineCache(self.state.workflow.spec, self.state.workflow_templates)
        ctx, offset = DecisionContext(self.state, self._memory, decisions), self.state.version - len(decisions)
        self._turn = ctx
        try:
            if isinstance(observation, e.WorkflowAborted):
                yield from self._abort(ctx, observation)
            else:
                yield from self._work_through(ctx, observation)
        except size_limits.TooLarge as excess:
            yield from self._abandon(ctx, excess.rule, str(excess))
        except Exception as error:  # A fault of ours must cost one workflow, not the controller.
            if self.state.version - len(decisions) != offset:  # The fold raised, and may have left the state torn.
                raise
            yield from self._abandon(ctx, Rule.ENGINE_FAULT, fault_message(error))
        finally:
            self._turn = None
            ctx.drop_work()

    def _abandon(self, ctx: DecisionContext, rule: Rule, message: str) -> Iterator[None]:
        ctx.drop_work()
        if rule != Rule.ENGINE_FAULT and not (self.state.workflow.errors or self.state.is_abandoned):
            gc_and_volumes.plan_clean_up(ctx, Phase.ERROR)
        yield from lifecycle_abort.abandon(ctx, rule, message)

    def _abort(self, ctx: DecisionContext, abort: e.WorkflowAborted) -> Iterator[None]:
        if abort.reason is e.AbortReason.LOG:
            rule = Rule.LIMITS_LOG
        else:
            rule = Rule.LIMITS_MEMORY if abort.reason is e.AbortReason.MEMORY else Rule.ENGINE_FAULT
        ctx.observation = abort.uncommitted or ctx.observation
        yield from self._abandon(ctx, rule, abort.message)
        if abort.is_last and not self.state.finished:
            yield from lifecycle_abort.finish(ctx, rule, abort.message)

    def _work_through(self, ctx: DecisionContext, observation: e.Observation) -> Iterator[None]:
        state, memory, woken = self.state, self._memory, len(ctx.decisions)
        if reason := lifecycle_abort.reason_in(observation):
            yield from lifecycle_abort.abandon(ctx, *reason)
            return
        if state.is_abandoned and not isinstance(observation, e.LogOutdated):
            yield from lifecycle_abort.heard(ctx, observation)
            return
        if not memory.workflow_variables and not state.workflow.errors:
            memory.workflow_variables = fixed_workflow_variables(state, ctx.compiled_spec.spec)
        _react(ctx, observation)
        while not state.finished:
            for entry in ctx.decisions[woken:]:
                length, size = len(json := to_json(entry.event)), decoded_size(json)
                self.memory_use.count(entry.event, length, size)
                ctx.meter.decided(length, size)
                ctx.cause, self._logged = entry.seq, self._logged + length
                _wake(ctx, entry.event)
            woken = len(ctx.decisions)
            size_limits.check_nodes(len(state.nodes) + len(state.queued) + ctx.postponed)
            size_limits.check_log(self._logged)
            if (work := ctx.next_work()) is None:
                return
            if isinstance(work, Call):
                launch.launch(ctx, work)
            else:
                work()
            ctx.meter.paused()
            yield


def fault_message(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = f"internal error in Tiphys: {type(error).__name__}: {error}"[:_LONGEST_FAULT]
    return text.encode(errors="replace").decode()  # It may quote the very text that could not be encoded.


def _react(ctx: DecisionContext, observation: e.Observation) -> None:
    nodes = ctx.state.nodes
    match observation:
        case e.WorkflowAdmitted() | e.WorkflowAdopted() | e.WorkflowRetried():
            workflow_start.admitted(ctx)
        case e.WorkflowEdited():
            workflow.edited(ctx)
        case e.LogOutdated():
            workflow.let_go(ctx)
        case e.NodeEdited(name):
            suspend.edited(ctx, nodes[name], observation)
        case e.PodObserved(name) | e.PodGone(name):
            pods.observed(ctx, nodes[name], resources.fetched)
        case e.PodRefused(name):
            pods.refused(ctx, nodes[name], observation)
        case e.PodStopRefused(name):
            pod_stop.refused(ctx, nodes[name], observation)
        case (
            e.ResourceLocated(name)
            | e.ResourceActed(name)
            | e.ResourceObserved(name)
            | e.ResourceGone(name)
            | e.ResourceRefused(name)
        ):
            _heard_of_resource(ctx, nodes[name], observation)
        case e.TimerFired(name, timer):
            _timer_fired(ctx, nodes.get(name), timer)
        case LocksAwaited() | LocksGranted() | LocksRefused():
            _heard_of_locks(ctx, nodes.get(observation.node), observation)
        case operations.OperationDone():
            _operation_done(ctx, observation)


def _heard_of_resource(ctx: DecisionContext, node: Node, news: e.Observation) -> None:
    match news:
        case e.ResourceLocated():
            resources.located(ctx, node)
        case e.ResourceActed():
            resources.acted(ctx, node, news)
        case e.ResourceObserved():
            resources.observed(ctx, node, news)
        case e.ResourceGone():
            resources.gone(ctx, node)
        case e.ResourceRefused():
            resources.refused(ctx, node, news)


def _operation_done(ctx: DecisionContext, done: operations.OperationDone) -> None:
    state = ctx.state
    assert state.last_operation
    match operation := state.last_operation.operation:
        case operations.WriteCache():
            memoize.written(ctx, operation, done)
            if state.ending:
                workflow.conclude(ctx)
        case operations.CreatePVC() if state.ending and not done.error:
            workflow.claim_came_late(ctx, operation)
        case _ if state.ending:
            workflow.conclude(ctx)
        case operations.ReadConfigMap() if state.phase is Phase.PENDING:
            workflow_start.parameter_read(ctx, done)
        case operations.ReadConfigMap() | operations.ReadTemplate():
            launch.looked_up(ctx, operation, done)
        case operations.ReadCache():
            preconditions.cache_read(ctx, state.nodes[done.node], operation, done)
        case operations.CreatePVC() | operations.CreatePDB():
            workflow_start.set_up(ctx, done)


def _heard_of_locks(ctx: DecisionContext, node: Node | None, news: LocksAwaited | LocksGranted | LocksRefused) -> None:
    match news:
        case LocksAwaited():
            synchronization.awaited(ctx, news)
        case LocksRefused() if node:
            ctx.change(Rule.LOCKS_REFUSED, node, Phase.ERROR, news.message)
        case LocksRefused():
            workflow.finish(ctx, Rule.LOCKS_REFUSED, Phase.ERROR, news.message)
        case LocksGranted() if node:
            preconditions.has_locks(ctx, node)
        case LocksGranted(request=request):
            (
                workflow_start.has_slot
                if ctx.state.lock_requests[request].asked.locks[0].is_slot
                else workflow_start.has_locks
            )(ctx)


def _timer_fired(ctx: DecisionContext, node: Node | None, timer: Timer) -> None:
    if node is None:
        workflow.watch_deadline(ctx)
    elif timer in _ON_TIMER:
        _ON_TIMER[timer](ctx, node)
    else:
        pods.timer_fired(ctx, node, timer)


def _wake(ctx: DecisionContext, decision: e.Event) -> None:
    state = ctx.state
    match decision:
        case e.NodeStarted(name, phase=phase) | e.NodeChanged(name, phase=phase):
            node = state.nodes[name]
            if node.type is NodeType.CONTAINER:
                return
            hooks.wake(ctx, node)
            if phase not in UNFINISHED:
                metrics.of_node(ctx, node)
                memoize.node_ended(ctx, node)
                daemons.stop_all(ctx, node.daemons)
                _wake_after(ctx, node)
            elif node.type is NodeType.STEP_GROUP:
                ctx.later(Stage.CONCLUDE, _conclude, node)  # It may have no steps.
        case e.CallDropped(parent=parent):
            ctx.later(Stage.CONCLUDE, _conclude, state.nodes[parent])
        case e.NodeDaemoned(name):
            _wake_after(ctx, state.nodes[name])
        case LocksRequested(name, held=False) if name:
            _make_way(ctx, state.nodes[name])
        case e.GlobalOutputSet() if state.root:
            ctx.later(Stage.HOOKS, hooks.check, state.root)


def _wake_after(ctx: DecisionContext, node: Node) -> None:
    """The node has finished, or become a daemon."""
    state, subject = ctx.state, node
    if node.position.hook:
        subject = state.nodes[node.position.hook_of]
        ctx.later(Stage.HOOKS, hooks.check, subject)
    if node.parent is None:
        ctx.later(Stage.CONCLUDE, workflow.conclude)
    else:
        if node.parent.type is NodeType.DAG and not node.parent.finished:
            dag.task_settled(ctx, node.parent, subject)
        ctx.later(Stage.CONCLUDE, _conclude, node.parent)
        if node.finished and node.ip is not None and node.boundary:  # A daemon, which may be the last to end.
            ctx.later(Stage.CONCLUDE, _conclude, node.boundary)
            ctx.later(Stage.CONCLUDE, workflow.conclude)
    _make_way(ctx, node)


def _make_way(ctx: DecisionContext, node: Node) -> None:
    for limiter in dict.fromkeys([node.position.boundary, WORKFLOW]):
        if limiter in ctx.state.queues:
            ctx.later(Stage.DEQUEUE, launch.dequeue, limiter)


def _conclude(ctx: DecisionContext, node: Node) -> None:
    if node.finished or node.unfinished:
        return
    if daemons.is_dismissed(ctx, node):
        daemons.stop_all(ctx, [node])
    elif not daemons.keep_open(ctx, node):
        _CONCLUDE[node.type](ctx, node)
