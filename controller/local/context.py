"""What the steps of one run share."""

from dataclasses import dataclass, field
from typing import Protocol

import anyio

from tiphys.controller.local.processes.reaper import Guardian
from tiphys.controller.local.steps.output_paths import OutputPaths
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.service.runtime import EffectRequest


class Audience(Protocol):
    """Whoever watches the run."""

    def changed(self, workflow: WorkflowAdmitted) -> None:
        """The workflow's state has moved on, and the log holds it."""

    def output(self, effect_request: EffectRequest, lines: list[str]) -> None: ...

    def notice(self, text: str) -> None: ...


@dataclass(slots=True)
class Machine:
    audience: Audience
    guardian: Guardian
    paths: OutputPaths
    places: anyio.Semaphore  # One for each step that may run at once.
    output_lines: int
    children: set[int] = field(default_factory=set)
    hurried: anyio.Event = field(default_factory=anyio.Event)  # Steps that are told to stop get no more time.
