"""The engine's entry: one observation in, decisions out.

An observation runs the one rule that it concerns. Each decision then wakes its node's hooks, its dependants
and its parent, whose rules may decide more, until nothing is left to wake. The tables below are all the
wiring there is; the rules themselves are in the files that they name.
"""

from collections.abc import Callable, Iterator

from controller.engine import dag, hooks, launching, pods, retry, steps, suspend, workflow
from controller.engine.turn import Memory, Stage, Turn
from controller.engine.variables import fixed_workflow_variables
from controller.model import events as e
from controller.model.fold import evolve
from controller.model.phases import UNFINISHED, NodeType
from controller.model.state import Node, State

MAX_NODES = 250_000

# What becomes of a node once nothing that it waits for is unfinished.
_CONCLUDE: dict[NodeType, Callable[[Turn, Node], None]] = {
    NodeType.STEPS: steps.conclude,
    NodeType.STEP_GROUP: steps.conclude_group,
    NodeType.DAG: dag.conclude,
    NodeType.TASK_GROUP: dag.conclude_group,
    NodeType.RETRY: retry.conclude,
}


class Engine:
    """The rules, applied to one workflow's state."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._memory = Memory(state.workflow.spec)

    def observe(self, observation: e.Observation, time: int) -> e.Entry | None:
        """Fold in an observation, unless it says nothing new. `decide` must follow."""
        if not is_news(self.state, observation):
            return None
        entry = e.Entry(self.state.version + 1, max(time, self.state.time), observation)
        evolve(self.state, entry)
        return entry

    def decide(self, observation: e.Observation, decisions: list[e.Entry]) -> Iterator[None]:
        """Add to `decisions` all that follows from the latest observation.

        It pauses after each small piece of work, so that a caller can let other workflows run.
        """
        turn = Turn(self.state, self._memory, decisions)
        try:
            yield from self._work_through(turn, observation)
        except Exception as error:  # A fault of ours must cost one workflow, not the controller.
            workflow.abandon(turn, "engine.fault", f"internal error in Tiphys: {type(error).__name__}: {error}")

    def _work_through(self, turn: Turn, observation: e.Observation) -> Iterator[None]:
        state, memory, woken = self.state, self._memory, len(turn.decisions)
        if not memory.workflow_variables and not state.workflow.errors:
            memory.workflow_variables = fixed_workflow_variables(state.workflow, turn.program.spec)
        _react(turn, observation)
        while not state.finished:
            for entry in turn.decisions[woken:]:
                turn.cause = entry.seq
                _wake(turn, entry.event)
            woken = len(turn.decisions)
            if len(state.nodes) + len(state.queued) > MAX_NODES:
                workflow.abandon(turn, "limits.nodes", f"a workflow may have at most {MAX_NODES} nodes")
            elif (work := turn.next_work()) is None:
                return
            elif isinstance(work, e.Call):
                launching.launch(turn, work)
            else:
                work()
            yield


def is_news(state: State, observation: e.Observation) -> bool:
    """Watches repeat themselves, and echo the controller's own writes. Neither belongs in the log."""
    if state.finished:
        return False
    match observation:
        case e.WorkflowEdited(controls, unapplied):
            return (controls, unapplied) != (state.controls, state.unapplied_edits)
        case e.TimerFired(name, timer):
            return timer in state.timers.get(name, ())
        case e.NodeEdited(name) if node := state.suspended_nodes.get(name):
            known = {(output.name, output.value) for output in (node.outputs.parameters if node.outputs else ())}
            changed = observation.phase not in UNFINISHED or observation.message not in ("", node.message)
            return changed or not known.issuperset(observation.supplied.items())
        case e.PodObserved(name) | e.PodGone(name) | e.PodRefused(name):
            return _is_pod_news(state.open_nodes.get(name), observation)
    return isinstance(observation, e.WorkflowDeleted)


def _is_pod_news(node: Node | None, observation: e.PodObserved | e.PodGone | e.PodRefused) -> bool:
    if node is None or node.pod is None:
        return False
    latest = node.pod.latest
    match observation:
        case e.PodObserved(pod=pod) if latest:
            stale = pod.deletion_grace is None and latest.deletion_grace is not None
            return pod != latest and pod.uid == latest.uid and not stale
        case e.PodRefused():  # A quota's message changes with every other pod, so only the first is kept.
            return latest is None and not (observation.transient and node.pod.refusal)
    return True


def _react(turn: Turn, observation: e.Observation) -> None:
    nodes = turn.state.nodes
    match observation:
        case e.WorkflowAdmitted():
            workflow.admitted(turn)
        case e.WorkflowEdited():
            workflow.edited(turn)
        case e.WorkflowDeleted():
            workflow.abandon(turn, "workflow.deleted", "workflow deleted")
        case e.NodeEdited(name):
            suspend.edited(turn, nodes[name], observation)
        case e.PodObserved(name) | e.PodGone(name):
            pods.observed(turn, nodes[name])
        case e.PodRefused(name):
            pods.refused(turn, nodes[name], observation)
        case e.TimerFired(e.WORKFLOW):
            workflow.watch_deadline(turn)
        case e.TimerFired(name, e.Timer.BACKOFF):
            retry.backoff_over(turn, nodes[name])
        case e.TimerFired(name, e.Timer.RESUME):
            suspend.time_is_up(turn, nodes[name])
        case e.TimerFired(name, e.Timer.HOOKS):
            hooks.check(turn, nodes[name])
        case e.TimerFired(name, timer):
            pods.timer_fired(turn, nodes[name], timer)


def _wake(turn: Turn, decision: e.Event) -> None:
    state = turn.state
    match decision:
        case e.NodeStarted(name, phase=phase) | e.NodeChanged(name, phase=phase):
            node = state.nodes[name]
            turn.later(Stage.HOOKS, hooks.check, node)
            if phase not in UNFINISHED:
                _wake_after(turn, node)
            elif node.type is NodeType.STEP_GROUP:
                turn.later(Stage.CONCLUDE, _conclude, node)  # It may have no steps.
        case e.CallDropped(parent=parent):
            turn.later(Stage.CONCLUDE, _conclude, state.nodes[parent])
        case e.GlobalOutputSet() if state.root:
            turn.later(Stage.HOOKS, hooks.check, state.root)


def _wake_after(turn: Turn, node: Node) -> None:
    """The node has finished."""
    state, subject = turn.state, node
    if node.place.hook:
        subject = state.nodes[node.place.hook_of]
        turn.later(Stage.HOOKS, hooks.check, subject)
    if node.failed and state.root and turn.program.spec.hooks:
        turn.later(Stage.HOOKS, hooks.check, state.root)  # One may read `workflow.failures`.
    if node.parent is None:
        turn.later(Stage.CONCLUDE, workflow.conclude)
    else:
        if node.parent.type is NodeType.DAG:
            dag.task_settled(turn, node.parent, subject)
        turn.later(Stage.CONCLUDE, _conclude, node.parent)
    for limiter in dict.fromkeys([node.place.boundary, e.WORKFLOW]):
        if limiter in state.queues:
            turn.later(Stage.DEQUEUE, launching.dequeue, limiter)


def _conclude(turn: Turn, node: Node) -> None:
    if not node.finished and not node.unfinished:
        _CONCLUDE[node.type](turn, node)
