"""What the steps of one run share."""

from dataclasses import dataclass
from typing import Protocol

import anyio

from tiphys.controller.local.processes.process import ProcessTracker
from tiphys.controller.local.steps.output_paths import OutputPaths
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.service.runtime import EffectRequest


class RunListener(Protocol):
    """Receives a run's progress and its steps' output, to show them. No method may block."""

    def changed(self, workflow: WorkflowAdmitted) -> None:
        """The workflow's state has changed, and the change is in the log."""

    def output(self, effect_request: EffectRequest, lines: list[str]) -> None: ...

    def notice(self, text: str) -> None: ...


@dataclass(slots=True)
class LocalRunContext:
    """One for each run, given to all of its steps."""

    listener: RunListener
    processes: ProcessTracker
    paths: OutputPaths
    slots: anyio.Semaphore  # One for each step that may run at once.
    output_lines: int  # How many of a failed step's last lines are kept.
