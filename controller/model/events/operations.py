"""Operations: small tasks that the engine asks of a runtime. Each has one answer, and is safe to repeat."""

from typing import Any

from msgspec import Struct, field

from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.events.values import Outputs
from tiphys.controller.model.events.workflow import Decision, Observation


class _Operation(Struct, frozen=True, omit_defaults=True, tag_field="kind"):
    pass


class ReadTemplate(_Operation, frozen=True, tag="ReadTemplate"):
    """The answer is the spec, which has passed validation. Only a name that holds a variable is read this late."""

    workflow_template: str = field(name="library")


class ReadConfigMap(_Operation, frozen=True, tag="ReadConfigMap"):
    """In the workflow's namespace. The answer is the text, or None if there is no such ConfigMap or key."""

    name: str
    key: str


class ReadCache(_Operation, frozen=True, tag="ReadCache"):
    """The answer is None, or `{"outputs": …, "created": milliseconds}`."""

    name: str
    key: str


class WriteCache(_Operation, frozen=True, tag="WriteCache"):
    name: str
    key: str
    node_id: str
    outputs: Outputs | None


class CreatePVC(_Operation, frozen=True, tag="CreateClaim"):
    """A PersistentVolumeClaim that the workflow owns."""

    volume: str
    name: str
    template: dict[str, Any]


class DeletePVC(_Operation, frozen=True, tag="DeleteClaim"):
    volume: str
    name: str


class CreatePDB(_Operation, frozen=True, tag="CreateBudget"):
    """A PodDisruptionBudget with the workflow's name."""

    spec: dict[str, Any]


class DeletePDB(_Operation, frozen=True, tag="DeleteBudget"):
    pass


class DeleteArtifacts(_Operation, frozen=True, tag="DeleteArtifacts"):
    """Each has its whole location, and under `artifactGC` all that is said of the pod that deletes it."""

    artifacts: tuple[Artifact, ...]


Operation = (
    ReadTemplate
    | ReadConfigMap
    | ReadCache
    | WriteCache
    | CreatePVC
    | DeletePVC
    | CreatePDB
    | DeletePDB
    | DeleteArtifacts
)


class OperationRequested(Decision):
    KIND = "ChoreRequested"

    node: str
    operation: Operation = field(name="chore")


class OperationDone(Observation):
    KIND = "ChoreDone"

    node: str
    request: int
    answer: Any = None
    error: str = ""


class OperationDelayed(Observation):
    """It failed for now, and is tried again. No rule reads it."""

    KIND = "OperationDelayed"

    node: str
    request: int
    message: str


def queue_of(request: int) -> str:
    """Where calls wait for an answer. No node's name starts so."""
    return f"#{request}"
