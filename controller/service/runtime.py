"""All that the service asks of the place where steps run: Kubernetes, local processes or the simulator.

Every call may be made again after a crash, so each must be safe to repeat.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import anyio

from tiphys.controller.model.events.locks import HeldLocks, Lock
from tiphys.controller.model.events.operations import Operation
from tiphys.controller.model.events.workflow import CleanUpPlanned, Observation, WorkflowAdmitted
from tiphys.controller.model.pods import PodRequest
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.model.status.workflow import Status

Submit = Callable[[Observation], None]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class EffectRequest:
    """One node's request for a pod or an action. The runtime reports what becomes of it through `submit`."""

    workflow: WorkflowAdmitted
    node: str
    name: str  # The pod's.
    request: int  # The position of the request in the workflow's stream.
    submit: Submit
    adopted: str = ""  # The UID of a pod that someone else created for it.
    replaces: str = ""  # The UID of an earlier pod of its name, to be removed first.
    held: HeldLocks = ()  # The mutexes and semaphores under which its pod runs.

    @property
    def stamp(self) -> str:
        """Unlike the pod's name, this is never used again."""
        return f"{self.workflow.uid}/{self.request}"


@dataclass(frozen=True, slots=True)
class StatusUpdate:
    """What one write to a Workflow is to show."""

    status: Status
    labels: dict[str, str]  # To add to the Workflow's.
    annotations: dict[str, str]
    finalizers: tuple[str, ...] = ()
    clean_up: CleanUpPlanned | None = None
    head: str = ""  # Of the stream, if the status is final.


class TerminalError(Exception):
    """The effect will never succeed. The message becomes the node's."""


class RetryableError(Exception):
    """The effect failed for now. A routine failure has no message. `sooner` is set when another try is worthwhile."""

    def __init__(self, message: str, sooner: anyio.Event | None = None) -> None:
        super().__init__(message)
        self.sooner = sooner


class Runtime(Protocol):
    """Carries out workers' effects, and reports what becomes of them as observations."""

    def expect_pod(self, effect_request: EffectRequest, uid: str | None) -> None:
        """An earlier process asked for this pod. Given a `uid`, a node still waits on it, so report its absence too."""

    async def create_pod(self, effect_request: EffectRequest, pod_request: PodRequest) -> None:
        """Make the pod unless it exists. Raises `TerminalError` or `RetryableError`."""

    async def stop_pod(self, effect_request: EffectRequest, delete: bool) -> None:
        """End what still runs in the pod, and report its end, or `PodGone` if it is gone. Raises `RetryableError`."""

    async def may_be_running(self, effect_request: EffectRequest) -> bool:
        """For a pod that was told to stop, and whose worker no longer receives anything. True if it is unknown."""

    async def release_pod(self, effect_request: EffectRequest, delete_at: int | None) -> None:
        """The pod's outcome is logged and published, so it need be tracked no longer. Raises `RetryableError`."""

    async def do_operation(self, effect_request: EffectRequest, operation: Operation) -> Any:
        """Its answer, as plain data. Raises `TerminalError` or `RetryableError`."""

    async def run_resource_action(
        self, effect_request: EffectRequest, resource_action: ResourceAction, logged: anyio.Event
    ) -> None:
        """Go on with a resource template from where the log left it. Cancelled when its node finishes.

        Nothing may be changed until the targets are in the log: after submitting them, wait for `logged`.
        """

    async def limit_of(self, lock: Lock) -> int:
        """How many may hold a semaphore or a slot. Raises `TerminalError` or `RetryableError`."""

    def is_busy(self, namespace: str) -> bool:
        """Whether its effects are queueing, so that a status which can wait should."""

    async def publish(self, workflow: WorkflowAdmitted, status_update: StatusUpdate) -> None:
        """Show the status to the workflow's users. Raises `RetryableError`."""
