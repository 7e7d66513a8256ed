"""Simulating a run: each request of the engine is answered from the recorded run, or else from an assumption."""

import functools
import shlex
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.audit.describe.phrases import request_of
from tiphys.controller.audit.whatif.assumptions import Assumptions, MatchedAssumption
from tiphys.controller.audit.whatif.fakes import pod_status
from tiphys.controller.audit.whatif.fakes.base import Fake, RequestContext
from tiphys.controller.audit.whatif.fakes.locks import FakeLocks
from tiphys.controller.audit.whatif.fakes.operations import FakeOperations, SuppliedObjects
from tiphys.controller.audit.whatif.fakes.pods import FakePods
from tiphys.controller.audit.whatif.fakes.resources import FakeResources
from tiphys.controller.audit.whatif.fakes.suspend import FakeSuspend
from tiphys.controller.audit.whatif.node_match import Match
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome, BadAssumption
from tiphys.controller.audit.whatif.recorded_run import RecordedRun, is_node_request, node_of
from tiphys.controller.audit.whatif.scheduled_event import ASSUMED_RANK, Gap, ScheduledEvent, gap_at
from tiphys.controller.audit.whatif.virtual_time import TIMER_RANK, VirtualTimeLoop
from tiphys.controller.engine.core.context import DecisionContext, EngineCache
from tiphys.controller.engine.core.shutdown import paused
from tiphys.controller.engine.scope.scope import template_scope
from tiphys.controller.engine.scope.variables import fixed_workflow_variables
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksGranted
from tiphys.controller.model.events.operations import OperationRequested, queue_of
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.times import SECOND

# How far a simulation may go beyond what the recorded run holds.
MAX_NODES = 10_000
MAX_ATTEMPTS = 1_000
MAX_YEARS = 10

_YEAR = 365 * 86400 * SECOND

# One for each kind of decision that `is_node_request` accepts.
_FAKES: dict[type[e.Event], Fake[Any]] = {
    e.PodRequested: FakePods(),
    e.ResourceRequested: FakeResources(),
    e.NodeStarted: FakeSuspend(),
}


class UnknownNode(Struct, frozen=True):
    """A node that a simulation cannot follow any further. The fields are part of the JSON output."""

    node: str
    reason: str
    assume: str = ""  # The NODE=OUTCOME that would settle it.

    @property
    def option(self) -> str:
        return f"--assume {shlex.quote(self.assume)}"


@dataclass
class SimulatedRun:
    """A run as far as it can be known: to its end, or else to the moment of its `unknowns`."""

    state: State
    log: list[e.Entry]
    now: int
    unknowns: list[UnknownNode]
    assumed: dict[str, str]  # For each node, the assumption that answered, or "" for the default outcome.
    guesses: list[str]  # Notes for the user on what was guessed about locks and operations.


def run_simulation(
    workflow: e.WorkflowAdmitted,
    start: int,
    assumptions: Assumptions,
    recorded_run: RecordedRun | None = None,
    supplied: SuppliedObjects | None = None,
) -> SimulatedRun:
    """With no recorded run, a node that no assumption covers has its default outcome. With one, it is unknown."""
    first = e.Entry(1, start, workflow)
    return _Simulator(first, assumptions, recorded_run, supplied or SuppliedObjects()).simulate()


class _LimitReached(Exception):
    def __init__(self, node: str, what: str) -> None:
        self.unknown = UnknownNode(node, f"{what}, which is the limit of a simulation; it may never end")


@dataclass(frozen=True, eq=False)
class _OpenRequest:
    """A node's latest request. Replacing it cancels whatever was scheduled for it."""

    fake: Fake[Any]
    context: RequestContext[Any]
    matched: MatchedAssumption | None


class _Simulator(VirtualTimeLoop):
    def __init__(
        self, first: e.Entry, assumptions: Assumptions, recorded_run: RecordedRun | None, supplied: SuppliedObjects
    ) -> None:
        super().__init__([first])
        recorded_entries = recorded_run.entries if recorded_run else []
        self._assumptions = assumptions
        self._recorded_run = recorded_run
        self._operations = FakeOperations(self.state, assumptions, recorded_run, supplied)
        self._locks = FakeLocks(self.state, recorded_entries)
        self._cache = EngineCache(self.state.workflow, self.state.workflow_templates)
        self._open_requests: dict[str, _OpenRequest] = {}
        self._waiting_for_locks: dict[str, e.Event] = {}
        self._recorded_keys: dict[str, str] = {}
        self._unknowns: list[UnknownNode] = []
        self._assumed: dict[str, str] = {}
        self._recorded_nodes = sum(isinstance(entry.event, e.NodeStarted) for entry in recorded_entries)
        self._time_limit = (recorded_run.end if recorded_run else first.time) + MAX_YEARS * _YEAR

    def simulate(self) -> SimulatedRun:
        try:
            self._start()
            self.run()
        except _LimitReached as limit:
            self._unknowns.append(limit.unknown)
        return SimulatedRun(
            self.state,
            self.log,
            self.now,
            unknowns=[] if self.state.finished else self._unknowns or _stalled_nodes(self.state),
            assumed=self._assumed | self._operations.assumed,
            guesses=[*self._locks.guesses.values(), *self._operations.guesses.values()],
        )

    def should_stop_before(self, time: int) -> bool:
        """Time stops at an unknown node, since whatever it did next could change everything else."""
        return bool(self._unknowns) and time > self.now

    def advance_clock(self, time: int, node: str) -> None:
        if time > self._time_limit:
            raise _LimitReached(node, f"it would still be running after {MAX_YEARS} years")
        super().advance_clock(time, node)

    def on_engine_pause(self) -> None:
        if len(self.state.nodes) + len(self.state.queued) > self._recorded_nodes + MAX_NODES:
            raise _LimitReached(WORKFLOW, f"it would have more than {MAX_NODES:,} nodes")

    def decide(self, observation: e.Observation) -> None:
        if isinstance(observation, LocksGranted):
            self._locks.granted(observation)
        super().decide(observation)

    def schedule_timer(self, timer: e.TimerSet) -> None:
        as_recorded = self._recorded_run.firing_of(timer) if self._recorded_run else None
        on_time = ScheduledEvent(timer.due, TIMER_RANK, e.TimerFired(timer.node, timer.timer))
        self._expect(as_recorded or on_time, timer.node)

    def respond(self, decision: e.Entry) -> None:
        event = decision.event
        match event:
            case e.NodeStarted():
                self._check_attempts(event)
            case e.PodStopRequested(node, phase) if phase:
                self._stop_pod(node)
            case e.NodeAdmitted():
                event = self._waiting_for_locks.pop(event.node, event)
            case OperationRequested():
                self._expect(self._operations.answer(decision), queue_of(decision.seq))
        if is_node_request(event) and (requester := self.state.open_nodes.get(node_of(event))):
            assert isinstance(event, e.Decision)
            if requester.waits_for_lock:  # A Suspend node cannot be resumed until it has its locks.
                self._waiting_for_locks[requester.name] = event
            else:
                self._answer(_FAKES[type(event)], self._context_of(event))
        for scheduled in self._locks.follow(decision):
            self._expect(scheduled)

    def _start(self) -> None:
        workflow = self.state.workflow
        if self._recorded_run:
            for edit in self._recorded_run.edits_of(workflow.controls):
                self._expect(edit)
        if self._recorded_run and (adoption := self._recorded_run.adoption):
            assert isinstance(adoption.event, e.Observation)
            self._expect(ScheduledEvent(adoption.time, adoption.seq, adoption.event))
        else:
            self.decide(workflow)

    def _expect(self, scheduled: ScheduledEvent, node: str = WORKFLOW, request: _OpenRequest | None = None) -> None:
        """`node` is the node that it concerns, or for an operation the name of its queue."""
        time, rank, what = scheduled
        still_applies = functools.partial(self._still_applies, node, request)
        if isinstance(what, Gap):
            self.schedule(time, rank, functools.partial(self._reach_gap, node, what), node, still_applies)
        else:
            self.schedule(time, rank, what, node, still_applies)

    def _still_applies(self, node: str, request: _OpenRequest | None) -> bool:
        if request is not None and request is not self._open_requests[node]:
            return False
        return node == WORKFLOW or node in self.state.open_nodes or request_of(node) in self.state.operations

    def _check_attempts(self, started: e.NodeStarted) -> None:
        if (started.position.index or 0) >= self._recorded_nodes + MAX_ATTEMPTS:
            node = self.state.nodes[started.node]
            if node.is_attempt:
                raise _LimitReached(node.caller.name, f"it would be tried more than {MAX_ATTEMPTS:,} times")

    def _context_of(self, request: e.Decision) -> RequestContext[Any]:
        state = self.state
        node = state.nodes[node_of(request)]
        ctx = DecisionContext(state, self._cache, [])
        if not self._cache.workflow_variables or state.parameters:
            self._cache.workflow_variables = fixed_workflow_variables(state, ctx.compiled_spec.spec)
        template = ctx.compiled_spec.compiled_template_of(node).template
        scope = template_scope(ctx, node)
        return RequestContext(request, state.time, node, state, template, scope, self._recorded_keys)

    def _answer(self, fake: Fake[Any], context: RequestContext[Any]) -> None:
        """The recorded run answers first. Only an assumption that gives the node's full name overrides it."""
        name = context.node.name
        pod = context.node.pod
        restarts = pod.restarts if pod and isinstance(context.request, e.PodRequested) else 0
        if restarts:
            matched = self._open_requests[name].matched
        elif fake.is_preparatory(context):
            matched = None
        else:
            matched = self._assumptions.best_match(context.state.workflow.uid, context.node)
        request = self._open_requests[name] = _OpenRequest(fake, context, matched)

        run = self._recorded_run
        is_overridden = matched is not None and matched.match is Match.NAME
        recorded = run.request_like(context.request, restarts) if run and not is_overridden else None
        if not (run and recorded):
            reason = "it never ran" if run else "nothing says how it would end"
            self._expect(gap_at(context.time, reason), name, request)
            return
        known_until = run.end if recorded.ended is None else recorded.ended
        for time, rank, what in fake.from_log(context, recorded, known_until):
            if isinstance(what, Gap):
                self._expect(ScheduledEvent(time, rank, what), name, request)
                return
            renamed = what if node_of(what) == name else replace(what, node=name)
            self._expect(ScheduledEvent(time, rank, renamed), name, request)

    def _stop_pod(self, name: str) -> None:
        """Cancel what the pod would have done. It reports as it did in the recorded run, if that stopped it too."""
        before = self._open_requests[name]
        request = self._open_requests[name] = _OpenRequest(before.fake, before.context, before.matched)
        pod = self.state.nodes[name].pod
        now = self.state.time
        recorded = None
        if self._recorded_run and pod and name not in self._assumed:
            recorded = self._recorded_run.request_like(request.context.request, pod.restarts)
        if recorded is None or recorded.ended is None or recorded.after_stop is None:
            self._expect(ScheduledEvent(now, ASSUMED_RANK, pod_status.stopped(request.context)), name, request)
            return
        for entry in recorded.after_stop:
            assert isinstance(entry.event, e.Observation)
            time = now + entry.time - recorded.ended
            self._expect(ScheduledEvent(time, entry.seq, replace(entry.event, node=name)), name, request)

    def _reach_gap(self, node: str, gap: Gap) -> None:
        if operation := request_of(node):
            requester = self.state.operations[operation].node or next(iter(self.state.queues.get(node, ())), WORKFLOW)
            self._unknowns.append(UnknownNode(requester, gap.reason, gap.outcome and f"{requester}={gap.outcome}"))
        else:
            self._fill_gap(self._open_requests[node], gap)

    def _fill_gap(self, request: _OpenRequest, gap: Gap) -> None:
        """Go on with the assumed or the default outcome. With neither, the node is unknown."""
        fake, context, matched = request.fake, request.context, request.matched
        name = context.node.name
        if fake.ends_by_itself(context) and (matched is None or matched.match is Match.GLOB):
            return
        outcome: AssumedOutcome | None = None
        if matched:
            outcome = matched.outcome
        elif not self._recorded_run or fake.is_preparatory(context):
            outcome = fake.default_outcome
        try:
            if outcome is None:
                raise Gap(gap.reason, gap.outcome or _minimal_success(fake, context))
            events = _assumed_events(request, outcome)
        except Gap as remaining:
            self._unknowns.append(UnknownNode(name, remaining.reason, f"{name}={remaining.outcome}"))
            return
        if not fake.is_preparatory(context):
            self._assumed[name] = matched.assumption.text if matched else ""
        for scheduled in events:
            self._expect(scheduled, name, request)


def _assumed_events(request: _OpenRequest, outcome: AssumedOutcome) -> list[ScheduledEvent]:
    context, matched = request.context, request.matched
    if matched:
        matched.assumption.used = True
    try:
        outputs = context.template.outputs
        declared = {each.name for each in outputs.parameters} | {each.name for each in outputs.artifacts}
        if matched and matched.match is not Match.GLOB and (undeclared := sorted(outcome.outputs.keys() - declared)):
            raise BadAssumption(f"it has no output parameter '{undeclared[0]}'")
        observations = request.fake.from_outcome(context, outcome)
        return [ScheduledEvent(context.time + delay, ASSUMED_RANK, what) for delay, what in observations]
    except BadAssumption as error:
        raise BadAssumption(f"--assume {matched and matched.assumption.text}: {context.node.name}: {error}") from error


def _minimal_success(fake: Fake[Any], context: RequestContext[Any]) -> str:
    """The shortest OUTCOME with which the node would succeed."""
    try:
        list(fake.from_outcome(context, AssumedOutcome()))
    except Gap as gap:
        return gap.outcome
    return "Succeeded"


def _stalled_nodes(state: State) -> list[UnknownNode]:
    """What an unfinished workflow waits for, when nothing more is scheduled."""
    if paused(state):
        return [UnknownNode(WORKFLOW, "it would wait for ever, since nobody resumes it")]
    stuck = [node for node in state.open_nodes.values() if _is_stuck(node)]
    if not stuck:
        return [UnknownNode(WORKFLOW, "it would wait for ever")]
    return [UnknownNode(node.name, f"it would {_describe_wait(node)} for ever") for node in stuck]


def _is_stuck(node: Node) -> bool:
    """A pod is reported in place of its containers, and nothing waits for a daemon that is ready."""
    waits_for_others = node.unfinished_hooks or (node.unfinished and not node.pod)
    return not waits_for_others and node.ip is None and node.type is not NodeType.CONTAINER


def _describe_wait(node: Node) -> str:
    awaited = node.lock_request.awaited if node.lock_request else None
    return f"wait for {awaited.lock}, which its own workflow holds," if awaited else f"stay {node.phase}"
