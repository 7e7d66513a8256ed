"""The context that every rule gets: the state, the decisions made so far, and the work still to do.

Rules never call back into the rules that wake them. They schedule work in stages, and a later stage runs only while
every earlier one is empty. So hooks have started before anything asks whether a node is settled, and a group concludes
only after all that it was about to start has started.
"""

import functools
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Concatenate, ParamSpec

from tiphys.controller.engine.core import size_limits
from tiphys.controller.engine.spec.changeable import with_marks
from tiphys.controller.engine.spec.compiled import CompiledSpec
from tiphys.controller.engine.spec.loop_items import items_in_names
from tiphys.controller.model.events.operations import Operation
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Call, Item, Outputs, Timer
from tiphys.controller.model.events.workflow import (
    Decision,
    Entry,
    GlobalArtifactSet,
    GlobalOutputSet,
    NodeChanged,
    TimerSet,
    WorkflowAdmitted,
)
from tiphys.controller.model.json_size import text_size
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.workflow import Step, Template
from tiphys.controller.model.state.fold import evolve
from tiphys.controller.model.state.workflow import Node, State

P = ParamSpec("P")


class Stage(IntEnum):
    """The priority of scheduled work. The lowest runs first."""

    HALT = 0
    HOOKS = 1
    START = 2  # Depth first, so that a free parallelism slot goes to work already under way, as in Argo.
    POSTPONED = 3  # Breadth first, so that a huge fan-out is counted long before its nodes exist.
    POSTPONED_LEAVES = 4  # They cost the most, and lead to no further calls.
    CONCLUDE = 5
    DEQUEUE = 6
    CAUGHT_UP = 7


Work = Callable[[], object] | Call


@dataclass
class EngineCache:
    """What the engine keeps between observations to save work. Losing it changes no decision."""

    workflow: WorkflowAdmitted
    workflow_templates: dict[str, Any] = field(default_factory=dict)
    workflow_variables: dict[str, str | None] = field(default_factory=dict)
    step_variables: dict[str, dict[str, str | None]] = field(default_factory=dict)  # Of finished loops.
    targets: dict[str, tuple[list[str], set[str]]] = field(default_factory=dict)  # Of DAGs, with the tasks needed.
    settled_dependencies: dict[str, int] = field(default_factory=dict)
    _size_of_variables: int = 0

    @property
    def size(self) -> int:
        """The bytes of those parts that can be far larger than the events that they follow from."""
        is_compiled = "compiled_spec" in self.__dict__
        return self._size_of_variables + (self.compiled_spec.size_of_defaults if is_compiled else 0)

    def remember(self, loop: str, variables: dict[str, str | None]) -> None:
        self.step_variables[loop] = variables
        self._size_of_variables += sum(text_size(value) for value in variables.values() if value)

    @functools.cached_property
    def compiled_spec(self) -> CompiledSpec:
        return CompiledSpec(with_marks(self.workflow), self.workflow_templates)


class DecisionContext:
    """Collects the decisions that follow from one observation.

    Rules change the state only through `emit`, and run other rules only through `schedule`.
    """

    def __init__(self, state: State, cache: EngineCache, decisions: list[Entry]) -> None:
        self.state = state
        self.cache = cache
        self.decisions = decisions
        self.cause = state.version  # The sequence number that the next decision names as its cause.
        self.budget = size_limits.WorkBudget()
        self.observation = state.version  # Its sequence number. No later decision has had any effect yet.
        self.draws = 0  # The random expressions evaluated for it, each of which needs a seed of its own.
        self.abandoning = False  # The spec may be what is broken, so nothing may read it.
        self.estimate_budget = size_limits.MAX_ESTIMATE_BYTES
        self.estimated_nodes: dict[Hashable, int] = {}  # The nodes within each recursive call.
        self.postponed = 0  # Calls that are sure to be made for this observation.
        self._nodes_before = len(state.nodes)
        self.catching_up = False  # With the workflow's prior nodes. Nothing new starts meanwhile.
        self.lookups: dict[Operation, int] = {}  # Requested for this observation, and shared by its calls.
        self._stages: list[deque[tuple[Work, int]]] = [deque() for _ in Stage]
        self._to_start: list[tuple[Work, int]] = []

    @property
    def now(self) -> int:
        return self.state.time

    @property
    def compiled_spec(self) -> CompiledSpec:
        return self.cache.compiled_spec

    @functools.cached_property
    def prior_items(self) -> dict[str, list[Item]]:
        """The items that the prior nodes' names show, by loop."""
        return items_in_names(self.state.prior_nodes)

    def template_of(self, node: Node) -> Template:
        return self.cache.compiled_spec.compiled_template(node.template, node.position, node.boundary).template

    @property
    def should_postpone(self) -> bool:
        """Whether so many nodes have started that further fan-outs should be counted before they start.

        Never once the workflow's `parallelism` is used up, since the order then decides who gets a slot.
        """
        state = self.state
        is_large = len(state.nodes) - self._nodes_before > size_limits.LARGE_FAN_OUT_NODES
        return is_large and not 0 < (state.controls.parallelism or 0) <= state.active_pods + self.postponed

    def emit(self, rule: Rule, decision: Decision) -> int:
        """Record a decision and apply it at once, so that the next rule sees it. Returns its sequence number."""
        decision.cause = self.cause
        decision.rule = rule
        entry = Entry(self.state.version + 1, self.now, decision)
        evolve(self.state, entry)
        self.decisions.append(entry)
        return entry.seq

    def emit_cause(self, rule: Rule, decision: Decision) -> None:
        """Emit a decision that the following ones name as their cause."""
        self.cause = self.emit(rule, decision)

    def change(
        self,
        rule: Rule,
        node: Node,
        phase: Phase,
        message: str = "",
        outputs: Outputs | None = None,
        outbound: tuple[str, ...] = (),
        culprits: tuple[str, ...] = (),
    ) -> None:
        """Update a node, unless nothing differs, and export its outputs that have a `globalName`."""
        if phase is node.phase and message == node.message and outputs in (None, node.outputs):
            return
        self.emit(rule, NodeChanged(node.name, phase, message, outputs, outbound, culprits))
        if outputs:
            self.export(node, outputs)

    def export(self, node: Node, outputs: Outputs) -> None:
        """Kept nodes end again in the spec's order, so the last of them to export a name gives the status's value."""
        state = self.state

        def is_last_kept(name: str) -> bool:
            return node.is_kept and not state.prior_exports[name]

        for output in outputs.parameters:
            name, value = output.global_name, output.value
            value = state.prior_outputs.get(name, value) if is_last_kept(name) else value
            if name and value is not None and state.global_outputs.get(name) != value:
                self.emit(Rule.OUTPUTS_GLOBAL, GlobalOutputSet(name, value))
        for own in outputs.artifacts:
            name = own.get("globalName", "")
            artifact = state.prior_artifacts.get(name, own) if is_last_kept(name) else own
            if name and state.global_artifacts.get(name) != artifact:
                self.emit(Rule.OUTPUTS_GLOBAL, GlobalArtifactSet(name, artifact))

    def set_timer(self, rule: Rule, node: str, timer: Timer, due: int) -> None:
        if self.state.timers.get(node, {}).get(timer) != due:
            self.emit(rule, TimerSet(node, timer, due))

    def schedule(
        self, stage: Stage, rule: Callable[Concatenate["DecisionContext", P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Run `rule(ctx, ...)` in its stage, with the cause that holds now."""
        work = functools.partial(rule, self, *args, **kwargs), self.cause
        (self._to_start if stage is Stage.START else self._stages[stage]).append(work)

    def postpone(self, boundary: Node, steps: Iterable[Step], calls: int, work: Callable[[], object]) -> None:
        """Put off `work`, which will make `calls` calls, and count them against the limit on nodes meanwhile."""

        def resume(_: DecisionContext) -> None:
            self.postponed -= calls
            work()

        self.postponed += calls
        nests = any(self.compiled_spec.may_nest(boundary.position.workflow_template, step) for step in steps)
        self.schedule(Stage.POSTPONED if nests else Stage.POSTPONED_LEAVES, resume)

    def request_call(self, call: Call) -> None:
        """Have the call launched in the START stage."""
        self._to_start.append((call, self.cause))

    def drop_work(self) -> None:
        """The work refers back to this context, so only a full garbage collection would free it otherwise."""
        self._to_start.clear()
        for stage in self._stages:
            stage.clear()

    def next_work(self) -> Work | None:
        self._stages[Stage.START].extendleft(reversed(self._to_start))
        self._to_start.clear()
        for stage in self._stages:
            if stage:
                work, self.cause = stage.popleft()
                return work
        return None
