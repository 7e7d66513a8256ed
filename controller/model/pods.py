"""What the engine asks of a runtime, and what a runtime reports back, for one pod."""

from typing import Any

from msgspec import Struct

MAIN = "main"
INIT = "init"
WAIT = "wait"

MAX_OUTPUT_BYTES = 1 << 20
MAX_RESULT_BYTES = 256 << 10
LAST_LINES = 20
LAST_BYTES = 4 << 10


def last_lines(output: str, count: int) -> str:
    kept = "\n".join(output.removesuffix("\n").split("\n")[-count:]) if count else ""
    return kept.encode()[-LAST_BYTES:].decode(errors="ignore")


class Job(Struct, omit_defaults=True, frozen=True):
    """A step with every tag resolved. `spec` is a PodSpec holding only what the author wrote."""

    labels: dict[str, str]
    annotations: dict[str, str]
    spec: dict[str, Any]
    script: str | None = None
    capture_result: bool = False
    output_paths: tuple[str, ...] = ()

    @property
    def has_outputs(self) -> bool:
        return self.capture_result or bool(self.output_paths)


class Collected(Struct, omit_defaults=True, frozen=True):
    """What a step left behind, untrimmed. `unreadable` gives the reason for each path missing from `files`."""

    stdout: str | None = None
    files: dict[str, str] = {}
    unreadable: dict[str, str] = {}
    parameters: dict[str, str] = {}  # By name, as Argo's executor reports them from a pod that we adopted.
    lost: str = ""  # Why none of it could be had.


class Exit(Struct, omit_defaults=True, frozen=True):
    code: int
    reason: str = ""
    message: str = ""


class Container(Struct, omit_defaults=True, frozen=True):
    """Running, unless it has a `waiting` reason or an `exit`."""

    name: str
    init: bool = False
    waiting: str = ""
    waiting_message: str = ""
    exit: Exit | None = None


class Pod(Struct, omit_defaults=True, frozen=True):
    """The parts of a pod that bear on its node."""

    uid: str
    phase: str
    containers: tuple[Container, ...] = ()
    host: str = ""
    reason: str = ""
    message: str = ""
    unschedulable: str = ""
    disruption: str = ""
    overdue: bool = False  # A container was still running at the pod's own deadline.
    deletion_grace: int | None = None  # Set once someone has asked for the pod's deletion.
    collected: Collected | None = None
    usage: dict[str, int] = {}  # Argo's `resourcesDuration`, once it has ended.
    last_output: str = ""  # Of the container that failed.

    def exit_of(self, name: str) -> Exit | None:
        return next((container.exit for container in self.containers if container.name == name), None)

    @property
    def ended(self) -> bool:
        """Whether nothing in it runs, or ever will."""
        return self.phase in ("Succeeded", "Failed") or (
            self.exit_of(MAIN) is not None and all(container.exit for container in self.containers)
        )
