"""The worker's loop in virtual time: observe, decide, and let stand-ins answer the requests."""

import heapq
import itertools
import shlex
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.audit.describe.phrases import request_of
from tiphys.controller.audit.whatif.assumptions import Assumptions, Choice
from tiphys.controller.audit.whatif.fakes import pod_status
from tiphys.controller.audit.whatif.fakes.base import GAPS, IMAGINED, TIMERS, Case, Fake, Gap, ScheduledEvent
from tiphys.controller.audit.whatif.fakes.kinds import node_of, stand_in_for
from tiphys.controller.audit.whatif.fakes.locks import FakeLocks
from tiphys.controller.audit.whatif.fakes.operations import FakeOperations, SuppliedObjects
from tiphys.controller.audit.whatif.node_match import Fit
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome, BadAssumption
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.engine.core.context import DecisionContext, EngineCache
from tiphys.controller.engine.core.shutdown import paused
from tiphys.controller.engine.decide import Engine
from tiphys.controller.engine.scope.scope import template_scope
from tiphys.controller.engine.scope.variables import fixed_workflow_variables
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksGranted
from tiphys.controller.model.events.operations import OperationRequested, queue_of
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.fold import initial
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.times import SECOND

# Beyond what the log holds.
MOST_NODES = 10_000
MOST_ATTEMPTS = 1_000
MOST_YEARS = 10


class Unknown(Struct, frozen=True):
    node: str
    reason: str
    assume: str = ""  # The NODE=OUTCOME that would settle it.

    @property
    def option(self) -> str:
        return f"--assume {shlex.quote(self.assume)}"


@dataclass
class SimulatedRun:
    """A run, as far as it can be told: to its end, or else to the moment of its `unknowns`."""

    state: State
    log: list[e.Entry]
    unknowns: list[Unknown] = field(default_factory=list)
    assumed: dict[str, str] = field(default_factory=dict)  # For each node the assumption, or "" for the usual one.
    guesses: list[str] = field(default_factory=list)  # About locks and chores.
    now: int = 0


class _Endless(Exception):
    def __init__(self, node: str, what: str) -> None:
        self.unknown = Unknown(node, f"{what}, which is the limit of a simulation; it may never end")


@dataclass(frozen=True, eq=False)
class _Errand:
    stand_in: Fake[Any]
    case: Case[Any]
    choice: Choice | None


def play(
    workflow: e.WorkflowAdmitted,
    start: int,
    assumptions: Assumptions,
    past: RecordedRun | None = None,
    given: SuppliedObjects | None = None,
) -> SimulatedRun:
    """With no past, a node that no assumption covers does what is usual. With one, it is unknown."""
    return _Player(e.Entry(1, start, workflow), assumptions, past, given or SuppliedObjects()).play()


class _Player:
    def __init__(
        self, first: e.Entry, assumptions: Assumptions, past: RecordedRun | None, given: SuppliedObjects
    ) -> None:
        self._state = initial(first)
        self._run = SimulatedRun(self._state, [first], now=first.time)
        self._engine, self._assumptions, self._past = Engine(self._state), assumptions, past
        self._agenda: list[tuple[int, int, int, e.Observation | Gap, str, _Errand | None]] = []
        self._order = itertools.count()
        self._errands: dict[str, _Errand] = {}
        self._memory = EngineCache(self._state.workflow.spec, self._state.workflow_templates)
        self._handyman = FakeOperations(self._state, assumptions, past, given)
        self._recorded_keys: dict[str, str] = {}
        self._locksmith = FakeLocks(self._state, past.entries if past else [])
        self._set_aside: dict[str, e.Event] = {}
        self._recorded = sum(isinstance(entry.event, e.NodeStarted) for entry in past.entries) if past else 0
        self._last_moment = (past.end if past else first.time) + MOST_YEARS * 365 * 86400 * SECOND

    def play(self) -> SimulatedRun:
        run, state = self._run, self._state
        try:
            self._begin()
            # Time stops at an unknown: whatever that node did next could change everything else.
            while self._agenda and not state.finished and not (run.unknowns and self._agenda[0][0] > run.now):
                time, _, _, what, node, resource_action = heapq.heappop(self._agenda)
                if (
                    resource_action is None or resource_action is self._errands[node]
                ):  # Or else the node has asked for something new.
                    self._happen(time, what, node)
        except _Endless as endless:
            run.unknowns.append(endless.unknown)
        run.unknowns = [] if state.finished else run.unknowns or self._stalled()
        run.guesses = [*self._locksmith.guesses.values(), *self._handyman.guesses.values()]
        run.assumed |= self._handyman.assumed
        return run

    def _begin(self) -> None:
        workflow, past = self._state.workflow, self._past
        for beat in past.edits_of(workflow.controls) if past else ():
            self._expect(beat)
        if past and past.adoption:
            assert isinstance(past.adoption.event, e.Observation)
            self._expect(ScheduledEvent(past.adoption.time, past.adoption.seq, past.adoption.event))
        else:
            self._decide(workflow)

    def _expect(self, beat: ScheduledEvent, node: str = WORKFLOW, resource_action: _Errand | None = None) -> None:
        time = max(beat.time, self._run.now)
        heapq.heappush(self._agenda, (time, beat.rank, next(self._order), beat.what, node, resource_action))

    def _happen(self, time: int, what: e.Observation | Gap, node: str) -> None:
        state = self._state
        request = request_of(node)  # A chore goes by the name of its queue.
        if node and request not in state.operations and node not in state.open_nodes:
            return
        if isinstance(what, e.TimerFired) and state.timers.get(what.node, {}).get(what.timer, time + 1) > time:
            return  # Dropped, or moved.
        if time > self._last_moment:
            raise _Endless(node, f"it would still be running after {MOST_YEARS} years")
        self._run.now = time
        if isinstance(what, Gap) and request:
            asker = state.operations[request].node or next(iter(state.queues.get(node, ())), WORKFLOW)
            self._run.unknowns.append(Unknown(asker, what.reason, what.outcome and f"{asker}={what.outcome}"))
        elif isinstance(what, Gap):
            self._bridge(self._errands[node], what)
        elif entry := self._engine.observe(what, time):
            self._run.log.append(entry)
            if isinstance(what, LocksGranted):
                self._locksmith.granted(what)
            self._decide(what)

    def _decide(self, observation: e.Observation) -> None:
        log = self._run.log
        first = len(log)
        decisions: list[e.Entry] = []
        for _ in self._engine.decide(observation, decisions):
            if len(self._state.nodes) + len(self._state.queued) > self._recorded + MOST_NODES:
                log += decisions
                raise _Endless(WORKFLOW, f"it would have more than {MOST_NODES:,} nodes")
        log += decisions
        for entry in log[first:]:
            self._follow(entry.event)
            if isinstance(entry.event, OperationRequested):
                self._expect(self._handyman.answer(entry), queue_of(entry.seq))
            for beat in self._locksmith.follow(entry):
                self._expect(beat)

    def _follow(self, decision: e.Event) -> None:
        if isinstance(decision, e.TimerSet):
            punctual = ScheduledEvent(decision.due, TIMERS, e.TimerFired(decision.node, decision.timer))
            self._expect((self._past and self._past.firing(decision)) or punctual, decision.node)
        elif isinstance(decision, e.NodeStarted) and (decision.position.index or 0) >= self._recorded + MOST_ATTEMPTS:
            node = self._state.nodes[decision.node]
            if node.is_attempt:
                raise _Endless(node.caller.name, f"it would be tried more than {MOST_ATTEMPTS:,} times")
        elif isinstance(decision, e.PodStopRequested) and decision.phase:
            self._stop(decision.node)
        if isinstance(decision, e.NodeAdmitted):
            decision = self._set_aside.pop(decision.node, decision)
        if (stand_in := stand_in_for(decision)) and (asker := self._state.open_nodes.get(node_of(decision))):
            assert isinstance(decision, e.Decision)
            if asker.waits_for_lock:  # A Suspend node cannot be resumed until it has its locks.
                self._set_aside[asker.name] = decision
            else:
                self._serve(stand_in, self._case(decision))

    def _stop(self, name: str) -> None:
        """The rest of its life is void. It reports as it did if the recorded run stopped it too."""
        before, pod, now = self._errands[name], self._state.nodes[name].pod, self._state.time
        resource_action = self._errands[name] = _Errand(before.stand_in, before.case, before.choice)
        is_recalled = name not in self._run.assumed
        life = (
            self._past.life_like(resource_action.case.request, pod.restarts)
            if self._past and pod and is_recalled
            else None
        )
        if life is None or life.ended is None or life.after_stop is None:
            self._expect(ScheduledEvent(now, IMAGINED, pod_status.stopped(resource_action.case)), name, resource_action)
            return
        for entry in life.after_stop:
            assert isinstance(entry.event, e.Observation)
            self._expect(
                ScheduledEvent(now + entry.time - life.ended, entry.seq, replace(entry.event, node=name)),
                name,
                resource_action,
            )

    def _case(self, request: e.Decision) -> Case[Any]:
        state, memory = self._state, self._memory
        node, turn = state.nodes[node_of(request)], DecisionContext(state, memory, [])
        if not memory.workflow_variables or state.parameters:
            memory.workflow_variables = fixed_workflow_variables(state, turn.compiled_spec.spec)
        template = turn.compiled_spec.compiled_template_of(node).template
        return Case(request, state.time, node, state, template, template_scope(turn, node), self._recorded_keys)

    def _serve(self, stand_in: Fake[Any], case: Case[Any]) -> None:
        """The log answers first. Only an assumption that gives the node's full name overrules it."""
        name, past = case.node.name, self._past
        restarts = case.node.pod.restarts if case.node.pod and isinstance(case.request, e.PodRequested) else 0
        if restarts:
            choice = self._errands[name].choice
        else:
            choice = (
                None if stand_in.is_incidental(case) else self._assumptions.choose(case.state.workflow.uid, case.node)
            )
        resource_action = self._errands[name] = _Errand(stand_in, case, choice)
        life = past.life_like(case.request, restarts) if past and not (choice and choice.fit is Fit.NAME) else None
        if not (past and life):
            gap = Gap("it never ran" if past else "nothing says how it would end")
            self._expect(ScheduledEvent(case.time, GAPS, gap), name, resource_action)
            return
        for beat in stand_in.recall(case, life, past.end if life.ended is None else life.ended):
            if isinstance(beat.what, Gap):
                self._expect(beat, name, resource_action)
                return
            is_renamed = node_of(beat.what) != name
            self._expect(
                beat._replace(what=replace(beat.what, node=name)) if is_renamed else beat, name, resource_action
            )

    def _bridge(self, resource_action: _Errand, gap: Gap) -> None:
        stand_in, case, choice = resource_action.stand_in, resource_action.case, resource_action.choice
        is_unknown = self._past and not stand_in.is_incidental(case)
        name, outcome = case.node.name, choice.outcome if choice else None if is_unknown else stand_in.usual
        if stand_in.ends_unaided(case) and (choice is None or choice.fit is Fit.GLOB):
            return
        try:
            if outcome is None:
                raise Gap(gap.reason, gap.outcome or _sufficient(stand_in, case))
            beats = _imagined(stand_in, case, outcome, choice)
        except Gap as left:
            self._run.unknowns.append(Unknown(name, left.reason, f"{name}={left.outcome}"))
            return
        if not stand_in.is_incidental(case):
            self._run.assumed[name] = choice.assumption.text if choice else ""
        for beat in beats:
            self._expect(beat, name, resource_action)

    def _stalled(self) -> list[Unknown]:
        state = self._state
        waiting = [node for node in state.open_nodes.values() if _is_stuck(node)]
        if paused(state) or not waiting:
            return [Unknown(WORKFLOW, "it would wait for ever" + ", since nobody resumes it" * paused(state))]
        return [Unknown(node.name, f"it would {_stay(node)} for ever") for node in waiting]


def _is_stuck(node: Node) -> bool:
    """A pod speaks for its containers, and nothing waits for a daemon that is ready."""
    waits_for_others = node.unfinished_hooks or (node.unfinished and not node.pod)
    return not waits_for_others and node.ip is None and node.type is not NodeType.CONTAINER


def _stay(node: Node) -> str:
    awaited = node.lock_request.awaited if node.lock_request else None
    return f"wait for {awaited.lock}, which its own workflow holds," if awaited else f"stay {node.phase}"


def _imagined(
    stand_in: Fake[Any], case: Case[Any], outcome: AssumedOutcome, choice: Choice | None
) -> list[ScheduledEvent]:
    if choice:
        choice.assumption.used = True
    try:
        outputs = case.template.outputs
        declared = {each.name for each in outputs.parameters} | {each.name for each in outputs.artifacts}
        if choice and choice.fit is not Fit.GLOB and (strange := sorted(outcome.outputs.keys() - declared)):
            raise BadAssumption(f"it has no output parameter '{strange[0]}'")
        return [ScheduledEvent(case.time + delay, IMAGINED, what) for delay, what in stand_in.imagine(case, outcome)]
    except BadAssumption as error:
        raise BadAssumption(f"--assume {choice and choice.assumption.text}: {case.node.name}: {error}") from error


def _sufficient(stand_in: Fake[Any], case: Case[Any]) -> str:
    """The least that must be said for the node to succeed."""
    try:
        list(stand_in.imagine(case, AssumedOutcome()))
    except Gap as gap:
        return gap.outcome
    return "Succeeded"
