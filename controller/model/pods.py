"""What the engine asks of a runtime, and what a runtime reports back, for one pod."""

from typing import Any

from msgspec import Struct

MAIN = "main"
INIT = "init"
WAIT = "wait"

MAX_OUTPUT_BYTES = 1 << 20
MAX_RESULT_BYTES = 256 << 10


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
