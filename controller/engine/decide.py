"""The engine's entry point: one observation in, decisions out.

An observation runs the one rule that it concerns. Each decision then wakes its node's hooks, its dependants and its
parent, whose rules may decide more, until nothing is left to wake. This file is all the wiring there is: `_dispatch`
maps observations to rules, and `_wake` maps decisions to them.
"""

from collections.abc import Callable, Generator, Iterator

from tiphys.controller.engine.core import size_limits
from tiphys.controller.engine.core.context import DecisionContext, EngineCache, Stage
from tiphys.controller.engine.core.dedupe import is_new
from tiphys.controller.engine.core.memory_use import MemoryUse
from tiphys.controller.engine.lifecycle import abort as lifecycle_abort
from tiphys.controller.engine.lifecycle import edits, finish, hooks, launch, preconditions
from tiphys.controller.engine.lifecycle import start as workflow_start
from tiphys.controller.engine.pods import daemons
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.engine.pods import stop as pod_stop
from tiphys.controller.engine.policies import garbage_collection, memoize, metrics, retry, synchronization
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
from tiphys.controller.model.spec.workflow import Template
from tiphys.controller.model.state.fold import evolve
from tiphys.controller.model.state.workflow import Node, State

_MAX_FAULT_LENGTH = 500
_CANNOT_LOCK = "Failed to acquire the synchronization lock. "

# What becomes of a node once nothing that it waits for is unfinished.
_CONCLUDE: dict[NodeType, Callable[[DecisionContext, Node], None]] = {
    NodeType.STEPS: steps.conclude,
    NodeType.STEP_GROUP: steps.conclude_group,
    NodeType.DAG: dag.conclude,
    NodeType.TASK_GROUP: dag.conclude_group,
    NodeType.RETRY: retry.conclude,
}

_ABORT_RULES = {
    e.AbortReason.FAULT: Rule.ENGINE_FAULT,
    e.AbortReason.MEMORY: Rule.LIMITS_MEMORY,
    e.AbortReason.LOG: Rule.LIMITS_LOG,
}
_ON_TIMER: dict[Timer, Callable[[DecisionContext, Node], None]] = {
    Timer.BACKOFF: retry.on_backoff_over,
    Timer.RESUME: suspend.on_duration_over,
    Timer.HOOKS: hooks.check,
}


class Engine:
    """Applies the rules to one workflow's state, which it changes in place.

    Call `observe` with each observation, and run `decide` for those that it accepts. The same observations always give
    the same decisions.
    """

    def __init__(self, state: State, logged: int = 0) -> None:
        """`logged` is the size of this run's events so far, apart from the first."""
        self.state = state
        self._logged = logged
        self._cache = EngineCache(state.workflow, state.workflow_templates)
        self.memory_use = MemoryUse()
        self._context: DecisionContext | None = None  # The one that is under way.

    @property
    def is_abandoning(self) -> bool:
        return self._context is not None and self._context.abandoning

    @property
    def memory(self) -> int:
        """The estimated bytes that the workflow takes at this pause."""
        use = self.memory_use
        working = self._context.budget.working_memory if self._context else 0
        return use.kept + use.uncommitted + working + self._cache.size

    def template_of(self, node: Node) -> Template:
        return DecisionContext(self.state, self._cache, []).template_of(node)

    def observe(self, observation: e.Observation, time: int) -> e.Entry | None:
        """Apply an observation, unless it says nothing new. `decide` must follow."""
        if not is_new(self.state, observation):
            return None
        entry = e.Entry(self.state.version + 1, max(time, self.state.time), observation)
        evolve(self.state, entry)
        json = to_json(observation)
        length = len(json)
        self._logged = 0 if isinstance(observation, e.WorkflowRetried) else self._logged + length
        self.memory_use.count(observation, length, decoded_size(json))
        return entry

    def decide(self, observation: e.Observation, decisions: list[e.Entry]) -> Generator[None, None, None]:
        """Add to `decisions` all that follows from the latest observation.

        It pauses after each small piece of work, so that a caller can let other workflows run. A caller may
        also stop at a pause, unless it `is_abandoning`, provided that a `WorkflowAborted` is observed next.
        """
        if isinstance(observation, e.WorkflowRetried):
            self._cache = EngineCache(self.state.workflow, self.state.workflow_templates)
        ctx = DecisionContext(self.state, self._cache, decisions)
        offset = self.state.version - len(decisions)
        self._context = ctx
        try:
            if isinstance(observation, e.WorkflowAborted):
                yield from self._abort(ctx, observation)
            else:
                yield from self._run_rules(ctx, observation)
        except size_limits.TooLarge as excess:
            yield from self._abandon(ctx, excess.rule, str(excess))
        except Exception as error:  # A fault of ours must cost one workflow, not the controller.
            if self.state.version - len(decisions) != offset:  # The fold raised, and may have left the state torn.
                raise
            yield from self._abandon(ctx, Rule.ENGINE_FAULT, fault_message(error))
        finally:
            self._context = None
            ctx.drop_work()

    def _abandon(self, ctx: DecisionContext, rule: Rule, message: str) -> Iterator[None]:
        ctx.drop_work()
        if rule != Rule.ENGINE_FAULT and not (self.state.workflow.errors or self.state.is_abandoned):
            garbage_collection.plan_clean_up(ctx, Phase.ERROR)
        yield from lifecycle_abort.abandon(ctx, rule, message)

    def _abort(self, ctx: DecisionContext, abort: e.WorkflowAborted) -> Iterator[None]:
        rule = _ABORT_RULES[abort.reason]
        ctx.observation = abort.uncommitted or ctx.observation
        yield from self._abandon(ctx, rule, abort.message)
        if abort.is_last and not self.state.finished:
            yield from lifecycle_abort.finish(ctx, rule, abort.message)

    def _run_rules(self, ctx: DecisionContext, observation: e.Observation) -> Iterator[None]:
        state, cache = self.state, self._cache
        woken = len(ctx.decisions)  # The decisions before this index have woken their rules.
        if reason := lifecycle_abort.reason_to_abandon(observation):
            yield from lifecycle_abort.abandon(ctx, *reason)
            return
        if state.is_abandoned and not isinstance(observation, e.LogOutdated):
            yield from lifecycle_abort.on_observation(ctx, observation)
            return
        if not cache.workflow_variables and not state.workflow.errors:
            cache.workflow_variables = fixed_workflow_variables(state, ctx.compiled_spec.spec)
        _dispatch(ctx, observation)
        while not state.finished:
            for entry in ctx.decisions[woken:]:
                json = to_json(entry.event)
                length, size = len(json), decoded_size(json)
                self.memory_use.count(entry.event, length, size)
                ctx.budget.decided(length, size)
                ctx.cause = entry.seq
                self._logged += length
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
            ctx.budget.paused()
            yield


def fault_message(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = f"internal error in Tiphys: {type(error).__name__}: {error}"[:_MAX_FAULT_LENGTH]
    return text.encode(errors="replace").decode()  # It may quote the very text that could not be encoded.


def _dispatch(ctx: DecisionContext, observation: e.Observation) -> None:
    nodes = ctx.state.nodes
    match observation:
        case e.WorkflowAdmitted() | e.WorkflowAdopted() | e.WorkflowRetried():
            workflow_start.on_admitted(ctx)
        case e.WorkflowEdited():
            edits.on_edited(ctx)
        case e.LogOutdated():
            finish.on_log_outdated(ctx)
        case e.NodeEdited(name):
            suspend.on_edited(ctx, nodes[name], observation)
        case e.PodObserved(name) | e.PodGone(name):
            pods.on_observed(ctx, nodes[name], resources.request_action)
        case e.PodRefused(name):
            pods.on_refused(ctx, nodes[name], observation)
        case e.PodStopRefused(name):
            pod_stop.on_refused(ctx, nodes[name], observation)
        case (
            e.ResourceLocated(name)
            | e.ResourceActed(name)
            | e.ResourceObserved(name)
            | e.ResourceGone(name)
            | e.ResourceRefused(name)
        ):
            _on_resource_event(ctx, nodes[name], observation)
        case e.TimerFired(name, timer):
            _on_timer(ctx, nodes.get(name), timer)
        case LocksAwaited() | LocksGranted() | LocksRefused():
            _on_lock_event(ctx, nodes.get(observation.node), observation)
        case operations.OperationDone():
            _on_operation_done(ctx, observation)


def _on_resource_event(ctx: DecisionContext, node: Node, event: e.Observation) -> None:
    match event:
        case e.ResourceLocated():
            resources.on_located(ctx, node)
        case e.ResourceActed():
            resources.on_acted(ctx, node, event)
        case e.ResourceObserved():
            resources.on_observed(ctx, node, event)
        case e.ResourceGone():
            resources.on_gone(ctx, node)
        case e.ResourceRefused():
            resources.on_refused(ctx, node, event)


def _on_operation_done(ctx: DecisionContext, done: operations.OperationDone) -> None:
    state = ctx.state
    assert state.last_operation
    match operation := state.last_operation.operation:
        case operations.WriteCache():
            memoize.on_written(ctx, operation, done)
            if state.ending:
                finish.conclude(ctx)
        case operations.CreatePVC() if state.ending and not done.error:
            finish.on_late_pvc(ctx, operation)
        case _ if state.ending:
            finish.conclude(ctx)
        case operations.ReadConfigMap() if state.phase is Phase.PENDING:
            workflow_start.on_parameter_read(ctx, operation, done)
        case operations.ReadConfigMap() if done.node != WORKFLOW:
            preconditions.on_config_map_read(ctx, state.nodes[done.node], operation, done)
        case operations.ReadConfigMap() | operations.ReadTemplate():
            launch.on_lookup_done(ctx, operation, done)
        case operations.ReadCache():
            preconditions.on_cache_read(ctx, state.nodes[done.node], operation, done)
        case operations.CreatePVC() | operations.CreatePDB():
            workflow_start.on_pvc_or_pdb_created(ctx, done)


def _on_lock_event(ctx: DecisionContext, node: Node | None, event: LocksAwaited | LocksGranted | LocksRefused) -> None:
    match event:
        case LocksAwaited():
            synchronization.on_awaited(ctx, event)
        case LocksRefused() if node:
            ctx.change(Rule.LOCKS_REFUSED, node, Phase.ERROR, event.message)
        case LocksRefused():
            finish.finish_workflow(ctx, Rule.LOCKS_REFUSED, Phase.FAILED, _CANNOT_LOCK + event.message)
        case LocksGranted() if node:
            preconditions.on_locks_granted(ctx, node)
        case LocksGranted(request=request) if ctx.state.lock_requests[request].asked.locks[0].is_slot:
            workflow_start.on_slot_granted(ctx)
        case LocksGranted():
            workflow_start.on_locks_granted(ctx)


def _on_timer(ctx: DecisionContext, node: Node | None, timer: Timer) -> None:
    if node is None:
        edits.check_deadline(ctx)
    elif timer in _ON_TIMER:
        _ON_TIMER[timer](ctx, node)
    else:
        pods.on_timer(ctx, node, timer)


def _wake(ctx: DecisionContext, decision: e.Event) -> None:
    """Schedule the rules that a decision concerns."""
    state = ctx.state
    match decision:
        case e.NodeStarted(name, phase=phase) | e.NodeChanged(name, phase=phase):
            node = state.nodes[name]
            if node.type is NodeType.CONTAINER:
                return
            if node.failed and node.ip is not None:
                ctx.schedule(Stage.HALT, daemons.reopen_group, node)
            elif node.failed and node.type is NodeType.STEP_GROUP and node.boundary and node.boundary.unfinished:
                ctx.schedule(Stage.HALT, edits.halt_later_groups, node.boundary)
            hooks.wake(ctx, node)
            if phase not in UNFINISHED:
                metrics.emit_for_node(ctx, node)
                memoize.on_node_ended(ctx, node)
                daemons.stop_all(ctx, node.daemons)
                _wake_after(ctx, node)
            elif node.type is NodeType.STEP_GROUP:
                ctx.schedule(Stage.CONCLUDE, _conclude, node)  # It may have no steps.
        case e.CallDropped(parent=parent):
            ctx.schedule(Stage.CONCLUDE, _conclude, state.nodes[parent])
        case e.NodeDaemoned(name):
            _wake_after(ctx, state.nodes[name])
        case LocksRequested(name, held=False) if name:
            _wake_queues(ctx, state.nodes[name])
        case e.GlobalOutputSet() if state.root:
            ctx.schedule(Stage.HOOKS, hooks.check, state.root)


def _wake_after(ctx: DecisionContext, node: Node) -> None:
    """The node has finished, or become a daemon."""
    state, subject = ctx.state, node
    if node.position.hook:
        subject = state.nodes[node.position.hook_of]
        ctx.schedule(Stage.HOOKS, hooks.check, subject)
    if node.parent is None:
        ctx.schedule(Stage.CONCLUDE, finish.conclude)
    else:
        if node.parent.type is NodeType.DAG and not node.parent.finished:
            dag.on_task_settled(ctx, node.parent, subject)
        ctx.schedule(Stage.CONCLUDE, _conclude, node.parent)
        if node.finished and node.ip is not None and node.boundary:  # A daemon, which may be the last to end.
            ctx.schedule(Stage.CONCLUDE, _conclude, node.boundary)
            ctx.schedule(Stage.CONCLUDE, finish.conclude)
    _wake_queues(ctx, node)


def _wake_queues(ctx: DecisionContext, node: Node) -> None:
    """The node no longer takes a slot, so calls that are queued behind it may start."""
    for limiter in dict.fromkeys([node.position.boundary, WORKFLOW]):
        if limiter in ctx.state.queues:
            ctx.schedule(Stage.DEQUEUE, launch.dequeue, limiter)


def _conclude(ctx: DecisionContext, node: Node) -> None:
    if node.finished or node.unfinished:
        return
    if daemons.is_no_longer_needed(ctx, node):
        daemons.stop_all(ctx, [node])
    elif not daemons.keep_open(ctx, node):
        _CONCLUDE[node.type](ctx, node)
