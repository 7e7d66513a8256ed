"""What the engine asks of a runtime, and what a runtime reports back, for one resource template."""

from typing import Any

from msgspec import Struct

from tiphys.controller.model.pods import PodRequest


class OutputQuery(Struct, omit_defaults=True, frozen=True):
    """How to take an output from an object."""

    json_path: str = ""
    jq_filter: str = ""


class ResourceRequest(Struct, omit_defaults=True, frozen=True):
    """A resource template with every variable resolved."""

    verb: str
    account: str
    manifest: str = ""
    words: tuple[str, ...] = ()  # kubectl's `TYPE NAME…` or `TYPE/NAME…`.
    flags: dict[str, str] = {}  # By their long names.
    owned: bool = False
    success: str = ""
    failure: str = ""
    outputs: dict[str, OutputQuery] = {}
    in_doubt: bool = False  # A controller whose log is lost may have taken it.
    pod: PodRequest | None = None  # What the author says of the step's pod, if that is more than its account.
    as_executor: bool = False  # The account is `executor.serviceAccountName`, and not the pod's own.

    @property
    def reads_object(self) -> bool:
        return bool(self.success or self.failure or self.outputs)

    def is_on(self, flag: str, default: bool = False) -> bool:
        return self.flags[flag] == "true" if flag in self.flags else default


class Target(Struct, omit_defaults=True, frozen=True):
    """An object that a resource action is taken on."""

    api_version: str
    kind: str
    plural: str
    name: str
    namespace: str = ""
    uid: str = ""  # Of an object that a selector found.

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


class ResourceAction(Struct, frozen=True):
    """An action, and how far the log says that it has come."""

    request: int
    action: ResourceRequest
    targets: tuple[Target, ...] | None = None  # From when they are logged, the action may have been taken.
    uid: str | None = None  # Once it has been: the object's, or "" if it left none.
    fields: dict[str, Any] | None = None
    delay: str = ""


class ClauseResult(Struct, frozen=True):
    """One clause of a `successCondition` or `failureCondition`, with the values that it read and its result."""

    condition: str  # success or failure.
    text: str
    values: dict[str, Any]
    holds: bool
