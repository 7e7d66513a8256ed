"""The engine's entry: one observation in, decisions out.

An observation runs the one rule that it concerns. Each decision then wakes its node's hooks, its dependants
and its parent, whose rules may decide more, until nothing is left to wake. The tables below are all the
wiring there is; the rules themselves are in the files that they name.
"""

from collections.abc import Callable, Generator, Iterator

from tiphys.controller.engine.core import size_limits
from tiphys.controller.engine.core.context import Memory, Stage, Turn
from tiphys.controller.engine.core.dedupe import is_news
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
_CONCLUDE: dict[NodeType, Callable[[Turn, Node], None]] = {
    NodeType.STEPS: steps.conclude,
    NodeType.STEP_GROUP: steps.conclude_group,
    NodeType.DAG: dag.conclude,
    NodeType.TASK_GROUP: dag.conclude_group,
    NodeType.RETRY: retry.conclude,
}

_ON_TIMER: dict[Timer, Callable[[Turn, Node], None]] = {
    Timer.BACKOFF: retry.backoff_over,
    Timer.RESUME: suspend.time_is_up,
    Timer.HOOKS: hooks.check,
}


class Engine:
    """The rules, applied to one workflow's state."""

    def __init__(self, state: State, logged: int = 0) -> None:
        """`logged` is the size of this run's events so far, bar the first."""
        self.state, self._logged = state, logged
        self._memory = Memory(state.workflow.spec, state.library)
        self.memory_use = MemoryUse()
        self._turn: Turn | None = None  # The one that is under way.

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
        if not is_news(self.state, observation):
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
            self._memory = Memory(self.state.workflow.spec, self.state.library)
        turn, offset = Turn(self.state, self._memory, decisions), self.state.version - len(decisions)
        self._turn = turn
        try:
            if isinstance(observation, e.WorkflowAborted):
                yield from self._abort(turn, observation)
            else:
                yield from self._work_through(turn, observation)
        except size_limits.TooLarge as excess:
            yield from self._abandon(turn, excess.rule, str(excess))
        except Exception as error:  # A fault of ours must cost one workflow, not the controller.
            if self.state.version - len(decisions) != offset:  # The fold raised, and may have left the state torn.
                raise
            yield from self._abandon(turn, Rule.ENGINE_FAULT, fault_message(error))
        finally:
            self._turn = None
            turn.drop_work()

    def _abandon(self, turn: Turn, rule: Rule, message: str) -> Iterator[None]:
        turn.drop_work()
        if rule != Rule.ENGINE_FAULT and not (self.state.workflow.errors or self.state.is_abandoned):
            gc_and_volumes.plan_clean_up(turn, Phase.ERROR)
        yield from lifecycle_abort.abandon(turn, rule, message)

    def _abort(self, turn: Turn, abort: e.WorkflowAborted) -> Iterator[None]:
        if abort.reason is e.AbortReason.LOG:
            rule = Rule.LIMITS_LOG
        else:
            rule = Rule.LIMITS_MEMORY if abort.reason is e.AbortReason.MEMORY else Rule.ENGINE_FAULT
        turn.observation = abort.uncommitted or turn.observation
        yield from self._abandon(turn, rule, abort.message)
        if abort.is_last and not self.state.finished:
            yield from lifecycle_abort.finish(turn, rule, abort.message)

    def _work_through(self, turn: Turn, observation: e.Observation) -> Iterator[None]:
        state, memory, woken = self.state, self._memory, len(turn.decisions)
        if reason := lifecycle_abort.reason_in(observation):
            yield from lifecycle_abort.abandon(turn, *reason)
            return
        if state.is_abandoned and not isinstance(observation, e.LogOutdated):
            yield from lifecycle_abort.heard(turn, observation)
            return
        if not memory.workflow_variables and not state.workflow.errors:
            memory.workflow_variables = fixed_workflow_variables(state, turn.program.spec)
        _react(turn, observation)
        while not state.finished:
            for entry in turn.decisions[woken:]:
                length, size = len(json := to_json(entry.event)), decoded_size(json)
                self.memory_use.count(entry.event, length, size)
                turn.meter.decided(length, size)
                turn.cause, self._logged = entry.seq, self._logged + length
                _wake(turn, entry.event)
            woken = len(turn.decisions)
            size_limits.check_nodes(len(state.nodes) + len(state.queued) + turn.postponed)
            size_limits.check_log(self._logged)
            if (work := turn.next_work()) is None:
                return
            if isinstance(work, Call):
                launch.launch(turn, work)
            else:
                work()
            turn.meter.paused()
            yield


def fault_message(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = f"internal error in Tiphys: {type(error).__name__}: {error}"[:_LONGEST_FAULT]
    return text.encode(errors="replace").decode()  # It may quote the very text that could not be encoded.


def _react(turn: Turn, observation: e.Observation) -> None:
    nodes = turn.state.nodes
    match observation:
        case e.WorkflowAdmitted() | e.WorkflowAdopted() | e.WorkflowRetried():
            workflow_start.admitted(turn)
        case e.WorkflowEdited():
            workflow.edited(turn)
        case e.LogOutdated():
            workflow.let_go(turn)
        case e.NodeEdited(name):
            suspend.edited(turn, nodes[name], observation)
        case e.PodObserved(name) | e.PodGone(name):
            pods.observed(turn, nodes[name], resources.fetched)
        case e.PodRefused(name):
            pods.refused(turn, nodes[name], observation)
        case e.PodStopRefused(name):
            pod_stop.refused(turn, nodes[name], observation)
        case (
            e.ResourceLocated(name)
            | e.ResourceActed(name)
            | e.ResourceObserved(name)
            | e.ResourceGone(name)
            | e.ResourceRefused(name)
        ):
            _heard_of_resource(turn, nodes[name], observation)
        case e.TimerFired(name, timer):
            _timer_fired(turn, nodes.get(name), timer)
        case LocksAwaited() | LocksGranted() | LocksRefused():
            _heard_of_locks(turn, nodes.get(observation.node), observation)
        case operations.ChoreDone():
            _chore_done(turn, observation)


def _heard_of_resource(turn: Turn, node: Node, news: e.Observation) -> None:
    match news:
        case e.ResourceLocated():
            resources.located(turn, node)
        case e.ResourceActed():
            resources.acted(turn, node, news)
        case e.ResourceObserved():
            resources.observed(turn, node, news)
        case e.ResourceGone():
            resources.gone(turn, node)
        case e.ResourceRefused():
            resources.refused(turn, node, news)


def _chore_done(turn: Turn, done: operations.ChoreDone) -> None:
    state = turn.state
    assert state.last_chore
    match chore := state.last_chore.chore:
        case operations.WriteCache():
            memoize.written(turn, chore, done)
            if state.ending:
                workflow.conclude(turn)
        case operations.CreateClaim() if state.ending and not done.error:
            workflow.claim_came_late(turn, chore)
        case _ if state.ending:
            workflow.conclude(turn)
        case operations.ReadConfigMap() if state.phase is Phase.PENDING:
            workflow_start.parameter_read(turn, done)
        case operations.ReadConfigMap() | operations.ReadTemplate():
            launch.looked_up(turn, chore, done)
        case operations.ReadCache():
            preconditions.cache_read(turn, state.nodes[done.node], chore, done)
        case operations.CreateClaim() | operations.CreateBudget():
            workflow_start.set_up(turn, done)


def _heard_of_locks(turn: Turn, node: Node | None, news: LocksAwaited | LocksGranted | LocksRefused) -> None:
    match news:
        case LocksAwaited():
            synchronization.awaited(turn, news)
        case LocksRefused() if node:
            turn.change(Rule.LOCKS_REFUSED, node, Phase.ERROR, news.message)
        case LocksRefused():
            workflow.finish(turn, Rule.LOCKS_REFUSED, Phase.ERROR, news.message)
        case LocksGranted() if node:
            preconditions.has_locks(turn, node)
        case LocksGranted(request=request):
            (
                workflow_start.has_slot
                if turn.state.claims[request].asked.locks[0].is_slot
                else workflow_start.has_locks
            )(turn)


def _timer_fired(turn: Turn, node: Node | None, timer: Timer) -> None:
    if node is None:
        workflow.watch_deadline(turn)
    elif timer in _ON_TIMER:
        _ON_TIMER[timer](turn, node)
    else:
        pods.timer_fired(turn, node, timer)


def _wake(turn: Turn, decision: e.Event) -> None:
    state = turn.state
    match decision:
        case e.NodeStarted(name, phase=phase) | e.NodeChanged(name, phase=phase):
            node = state.nodes[name]
            if node.type is NodeType.CONTAINER:
                return
            hooks.wake(turn, node)
            if phase not in UNFINISHED:
                metrics.of_node(turn, node)
                memoize.node_ended(turn, node)
                daemons.stop_all(turn, node.daemons)
                _wake_after(turn, node)
            elif node.type is NodeType.STEP_GROUP:
                turn.later(Stage.CONCLUDE, _conclude, node)  # It may have no steps.
        case e.CallDropped(parent=parent):
            turn.later(Stage.CONCLUDE, _conclude, state.nodes[parent])
        case e.NodeDaemoned(name):
            _wake_after(turn, state.nodes[name])
        case LocksRequested(name, held=False) if name:
            _make_way(turn, state.nodes[name])
        case e.GlobalOutputSet() if state.root:
            turn.later(Stage.HOOKS, hooks.check, state.root)


def _wake_after(turn: Turn, node: Node) -> None:
    """The node has finished, or become a daemon."""
    state, subject = turn.state, node
    if node.place.hook:
        subject = state.nodes[node.place.hook_of]
        turn.later(Stage.HOOKS, hooks.check, subject)
    if node.parent is None:
        turn.later(Stage.CONCLUDE, workflow.conclude)
    else:
        if node.parent.type is NodeType.DAG and not node.parent.finished:
            dag.task_settled(turn, node.parent, subject)
        turn.later(Stage.CONCLUDE, _conclude, node.parent)
        if node.finished and node.ip is not None and node.boundary:  # A daemon, which may be the last to end.
            turn.later(Stage.CONCLUDE, _conclude, node.boundary)
            turn.later(Stage.CONCLUDE, workflow.conclude)
    _make_way(turn, node)


def _make_way(turn: Turn, node: Node) -> None:
    for limiter in dict.fromkeys([node.place.boundary, WORKFLOW]):
        if limiter in turn.state.queues:
            turn.later(Stage.DEQUEUE, launch.dequeue, limiter)


def _conclude(turn: Turn, node: Node) -> None:
    if node.finished or node.unfinished:
        return
    if daemons.is_dismissed(turn, node):
        daemons.stop_all(turn, [node])
    elif not daemons.keep_open(turn, node):
        _CONCLUDE[node.type](turn, node)
