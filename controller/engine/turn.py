"""One observation's worth of deciding: the state, the decisions made so far, and the work still to do.

Rules never call back into the rules that wake them. They put work on the agenda, whose stages run in order:
a later stage runs only while every earlier one is empty. So hooks have started before anything asks whether
a node is settled, and a group is judged only after all that it was about to start has started.
"""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Concatenate, ParamSpec

from controller.engine.program import Program
from controller.engine.sizes import FORESIGHT_BYTES, Meter
from controller.model.chores import Chore
from controller.model.events import Decision, Entry, GlobalArtifactSet, GlobalOutputSet, NodeChanged, TimerSet
from controller.model.facts import Call, Outputs, Timer
from controller.model.fold import evolve
from controller.model.phases import Phase
from controller.model.state import Node, State

P = ParamSpec("P")


class Stage(IntEnum):
    HALT = 0
    HOOKS = 1
    START = 2  # Depth first, so that a free place goes to work already under way, as in Argo.
    CONCLUDE = 3
    DEQUEUE = 4
    CAUGHT_UP = 5


Work = Callable[[], object] | Call


@dataclass
class Memory:
    """What the engine keeps between observations to save work. Losing it changes no decision."""

    spec: Any
    library: dict[str, Any] = field(default_factory=dict)
    workflow_variables: dict[str, str | None] = field(default_factory=dict)
    step_variables: dict[str, dict[str, str | None]] = field(default_factory=dict)  # Of finished loops.
    targets: dict[str, tuple[list[str], set[str]]] = field(default_factory=dict)  # And the tasks that they need.
    settled_dependencies: dict[str, int] = field(default_factory=dict)

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.spec, self.library)


class Turn:
    def __init__(self, state: State, memory: Memory, decisions: list[Entry]) -> None:
        self.state, self.memory, self.decisions = state, memory, decisions
        self.cause, self.meter = state.version, Meter()
        self.observation = state.version  # Its position. Nothing that is decided after it has had any effect yet.
        self.abandoning = False  # The spec may be what is broken, so nothing may read it.
        self.foresight = FORESIGHT_BYTES
        self.catching_up = False  # With the nodes that the workflow came with. Nothing new starts meanwhile.
        self.lookups: dict[Chore, int] = {}  # Those requested in this turn, which its calls share.
        self._stages: list[deque[tuple[Work, int]]] = [deque() for _ in Stage]
        self._to_start: list[tuple[Work, int]] = []

    @property
    def now(self) -> int:
        return self.state.time

    @property
    def program(self) -> Program:
        return self.memory.program

    def emit(self, rule: str, decision: Decision) -> int:
        """Record a decision, and fold it in at once, so that the next rule sees it."""
        decision.cause, decision.rule = self.cause, rule
        entry = Entry(self.state.version + 1, self.now, decision)
        evolve(self.state, entry)
        self.decisions.append(entry)
        return entry.seq

    def because(self, rule: str, decision: Decision) -> None:
        """Emit a decision that the following ones rest on."""
        self.cause = self.emit(rule, decision)

    def change(
        self,
        rule: str,
        node: Node,
        phase: Phase,
        message: str = "",
        outputs: Outputs | None = None,
        outbound: tuple[str, ...] = (),
        culprits: tuple[str, ...] = (),
    ) -> None:
        if phase is node.phase and message == node.message and outputs in (None, node.outputs):
            return
        self.emit(rule, NodeChanged(node.name, phase, message, outputs, outbound, culprits))
        for output in outputs.parameters if outputs else ():
            name, value = output.global_name, output.value
            if name and value is not None and self.state.global_outputs.get(name) != value:
                self.emit("outputs.global", GlobalOutputSet(name, value))
        for artifact in outputs.artifacts if outputs else ():
            if (name := artifact.get("globalName", "")) and self.state.global_artifacts.get(name) != artifact:
                self.emit("outputs.global", GlobalArtifactSet(name, artifact))

    def set_timer(self, rule: str, node: str, timer: Timer, due: int) -> None:
        if self.state.timers.get(node, {}).get(timer) != due:
            self.emit(rule, TimerSet(node, timer, due))

    def later(
        self, stage: Stage, rule: Callable[Concatenate["Turn", P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        work = functools.partial(rule, self, *args, **kwargs), self.cause
        (self._to_start if stage is Stage.START else self._stages[stage]).append(work)

    def request(self, call: Call) -> None:
        self._to_start.append((call, self.cause))

    def next_work(self) -> Work | None:
        self._stages[Stage.START].extendleft(reversed(self._to_start))
        self._to_start.clear()
        for stage in self._stages:
            if stage:
                work, self.cause = stage.popleft()
                return work
        return None
