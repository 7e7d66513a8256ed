"""What the engine asks of a runtime, and what a runtime reports back, for one pod."""

import json
import re
from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.names import ARGO

MAIN = "main"
INIT = "init"
WAIT = "wait"

ARGO_DIR = "/var/run/argo"
PROGRESS_ANNOTATION = f"{ARGO}progress"
PROGRESS_PATH = f"{ARGO_DIR}/progress"
PROGRESS_VARIABLES = {
    "ARGO_PROGRESS_FILE": PROGRESS_PATH,
    "ARGO_PROGRESS_PATCH_TICK_DURATION": "1m0s",
    "ARGO_PROGRESS_FILE_TICK_DURATION": "3s",
}
DEBUG_PAUSE_VARIABLES = ("ARGO_DEBUG_PAUSE_BEFORE", "ARGO_DEBUG_PAUSE_AFTER")

EXECUTOR_ERROR_CODE = 64
KILLED_CODES = (137, 143)
PULL_FAILURES = frozenset(
    {
        "ErrImagePull",
        "ImagePullBackOff",
        "ErrImageNeverPull",
        "InvalidImageName",
        "ImageInspectError",
        "RegistryUnavailable",
        "SignatureValidationFailed",
    }
)
# How long a containerSet's members go on after one has failed. Argo's controller takes up to this long to stop them.
PEER_FAILURE_SECONDS = 10

MAX_ARGUMENT_BYTES = 128 << 10  # The kernel's limit on an argument or a variable, with its final NUL.
MAX_OUTPUT_BYTES = 1 << 20
MAX_RESULT_BYTES = 256 << 10
LAST_LINES = 20
LAST_BYTES = 4 << 10

_FRACTION = re.compile(r"([0-9]{1,18})/([0-9]{1,18})")


def parse_progress(text: str) -> tuple[int, int] | None:
    """The two numbers of a valid `N/M`."""
    found = _FRACTION.fullmatch(text)
    done, total = map(int, found.groups()) if found else (0, 0)
    return (done, total) if total and done <= total else None


def are_offloaded(arguments: list[str]) -> bool:
    """Whether Argo passes a container's `args` in a file. It goes by the size of Go's JSON, which escapes more."""
    text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    escapes = 5 * sum(map(text.count, "<>&")) + 3 * sum(map(text.count, "\u2028\u2029"))
    return len(text.encode(errors="replace")) + escapes > MAX_ARGUMENT_BYTES


def last_lines(output: str, count: int) -> str:
    kept = "\n".join(output.removesuffix("\n").split("\n")[-count:]) if count else ""
    return kept.encode()[-LAST_BYTES:].decode(errors="ignore")


class HelperAction(Struct, omit_defaults=True, frozen=True):
    """What our own program does in `main`, in place of a command. It has one of these, and its answer is `stdout`."""

    request: dict[str, Any] | None = None  # An `http` template: the body of the response.
    listing: Artifact | None = None  # A `data` template: the keys under it, as a JSON list.
    content: Artifact | None = None  # `manifestFrom`: its text.


class PodGcPlan(Struct, frozen=True):
    """`podGC`, for a pod that its selector covers."""

    strategy: str
    delay: int


class SigningKey(Struct, omit_defaults=True, frozen=True):
    """What a workflow's pods are signed with."""

    key: str
    annotation: str  # The public keys, for the Workflow.
    supersedes: bool = False  # The Workflow had such an annotation already, and it said something else.


class PodRequest(Struct, omit_defaults=True, frozen=True):
    """A step with every variable resolved. `spec` is a PodSpec holding only what the author wrote.

    Its containers are the step's own, then the sidecars. Every artifact has its whole location.
    """

    labels: dict[str, str]
    annotations: dict[str, str]
    spec: dict[str, Any]
    script: str | None = None
    capture_result: bool = False
    output_paths: tuple[str, ...] = ()
    members: dict[str, tuple[str, ...]] = {}  # Of a `containerSet`, each with those that must succeed before it.
    member_tries: int = 1
    member_pause: int = 0  # Before a member's next try.
    member_mounts: tuple[str, ...] = ()  # The paths at which `main` mounts volumes that its set does not.
    patches: tuple[str, ...] = ()  # Each `podSpecPatch`, in YAML or JSON, to apply in this order.
    inputs: tuple[Artifact, ...] = ()
    artifacts: tuple[Artifact, ...] = ()  # To save. Like the other outputs, they are `main`'s.
    logs: dict[str, Artifact] = {}  # Where to save each container's output.
    helper_action: HelperAction | None = field(default=None, name="task")
    daemon: bool = False
    pod_gc: PodGcPlan | None = field(default=None, name="discard")
    executor_account: str = ""  # `executor.serviceAccountName`, which reports the outputs.
    template: str = ""  # In JSON, only for a step that names ARGO_TEMPLATE or its file.

    @property
    def own(self) -> tuple[str, ...]:
        """The names of the step's own containers, as opposed to sidecars and helpers."""
        return tuple(self.members) or (MAIN,)

    @property
    def has_outputs(self) -> bool:
        return self.capture_result or bool(self.output_paths or self.artifacts or self.logs)


class CollectedOutputs(Struct, omit_defaults=True, frozen=True):
    """What a step left behind, untrimmed. `unreadable` gives the reason for each path missing from `files`."""

    stdout: str | None = None
    files: dict[str, str] = {}
    unreadable: dict[str, str] = {}
    parameters: dict[str, str] = {}  # By name, as Argo's executor reports them from a pod that we adopted.
    saved: tuple[str, ...] = ()  # The names of artifacts and logs.
    unsaved: dict[str, str] = {}  # The reason for each of the others, unless it is optional and was not there.
    artifacts: tuple[Artifact, ...] = ()  # As Argo's executor reports them.
    status_code: int = 0  # Of an HTTP response.
    headers: dict[str, list[str]] = {}
    lost: str = ""  # Why none of it could be had.
    progress: str = ""  # The last that the step wrote to ARGO_PROGRESS_FILE.
    saving_seconds: int = 0  # From the end of the command, if `main` had to stay while its artifacts were sent.


class Exit(Struct, omit_defaults=True, frozen=True):
    """How a container terminated."""

    code: int
    reason: str = ""
    message: str = ""
    never_ran: bool = False  # The kubelet gave up on it before it started.


class Container(Struct, omit_defaults=True, frozen=True):
    """Running, unless it has a `waiting` reason or an `exit`."""

    name: str
    init: bool = False
    waiting: str = ""
    waiting_message: str = ""
    exit: Exit | None = None
    started: int = 0  # By its Kubernetes node's clock, and exact only to the second, as is the next.
    finished: int = 0
    image_id: str = ""  # With its digest, once it has been pulled. Not of our own helpers.
    image: str = ""  # As written, while it cannot be pulled.
    memory_limit: str = ""  # Once it has failed.


class HostCondition(StrEnum):
    """What can be wrong with a Kubernetes node, besides its own conditions such as `DiskPressure`."""

    NOT_READY = "NotReady"
    CORDONED = "Cordoned"
    BEING_REMOVED = "BeingRemoved"
    DELETED = "Deleted"


class Pod(Struct, omit_defaults=True, frozen=True):
    """The parts of a pod that bear on its node."""

    uid: str
    phase: str
    containers: tuple[Container, ...] = ()
    host: str = ""
    ip: str = ""  # Only of a daemon, once all its containers are ready.
    reason: str = ""
    message: str = ""
    unschedulable: str = ""
    disruption: str = ""
    overdue: bool = False  # A container was still running at the pod's own deadline.
    deletion_grace: int | None = None  # Set once someone has asked for the pod's deletion.
    collected: CollectedOutputs | None = None
    usage: dict[str, int] = {}  # Argo's `resourcesDuration`, once it has ended.
    last_output: str = ""  # Of the container that failed, or that was at work when the pod was stopped.
    output_of: str = ""  # That container, unless an earlier release logged it.
    unread: str = ""  # Where its outputs are, and why they could not be read yet.
    progress: str = ""  # `N/M`, if the step has reported any or its pod has the annotation.
    scheduled: int = 0  # When it got its Kubernetes node, exact only to the second.
    gates: tuple[str, ...] = ()  # Its `schedulingGates`.
    scheduler: str = ""  # While it waits for one that is not the default.
    host_conditions: tuple[str, ...] = ()  # What was wrong with its Kubernetes node when it failed or was stopped.

    def exit_of(self, name: str) -> Exit | None:
        return next((container.exit for container in self.containers if container.name == name), None)

    @property
    def running(self) -> list[Container]:
        """First the one that the step has got to. Init containers before that are native sidecars."""
        running = [each for each in self.containers if not (each.waiting or each.exit)]
        ordinary = [each for each in running if not each.init]
        return sorted(ordinary, key=lambda each: (each.name != MAIN, each.name == WAIT)) or running[::-1][:1]

    @property
    def may_be_running(self) -> bool:
        """A deletion with no grace period comes from the kubelet, or from a person who vouches that nothing runs."""
        return not (self.ended or self.deletion_grace == 0)

    @property
    def ended(self) -> bool:
        """Whether nothing in it runs, or ever will."""
        return self.phase in ("Succeeded", "Failed") or (
            any(not each.init for each in self.containers) and all(each.exit for each in self.containers)
        )
