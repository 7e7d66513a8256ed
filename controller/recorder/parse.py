"""From a Workflow as Argo wrote it to what the log keeps of it. Anything but its metadata may be malformed."""

import base64
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from tiphys.controller.kube.client.objects import ObjectMeta
from tiphys.controller.kube.evidence.editors import spec_editor
from tiphys.controller.kube.status.parse import PARSE_ERRORS, decompressed, depth_checked
from tiphys.controller.model.events.recorded import NodeSeen, WorkflowSeen
from tiphys.controller.model.events.values import Actor, Outputs, Settings, Value
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import EXECUTABLE, NodeType, Phase
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.status.progress import usual_progress
from tiphys.controller.model.times import SECOND, rfc3339, time_of
from tiphys.controller.service.admission import controls_of

_LAST_SECOND = 253_402_300_799  # Of the year 9999.
_OFFLOADED = "Argo has offloaded the nodes to its database, where they cannot be seen; pods are still recorded"


class _Part(Struct, rename="camel", frozen=True):
    pass


class _Metadata(ObjectMeta, frozen=True):
    managed_fields: Raw = Raw(b"[]")


class ApiWorkflow(_Part, frozen=True):
    """A Workflow as the API server sends it. Its spec and status stay JSON until they are needed."""

    metadata: _Metadata
    spec: Raw = Raw(b"null")
    status: Raw = Raw(b"null")

    def __post_init__(self) -> None:
        metadata = self.metadata
        if not (metadata.uid and metadata.namespace and metadata.name and metadata.creation_timestamp):
            raise ValueError("its metadata lacks a uid, a namespace, a name or a creationTimestamp")


class _Status(_Part, frozen=True):
    phase: str = ""
    message: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None
    progress: str = ""
    outputs: Outputs | None = None
    conditions: tuple[dict[str, str], ...] | None = None
    stored_workflow_template_spec: dict[str, Any] | None = None
    nodes: dict[str, Raw] | None = None
    compressed_nodes: str = ""
    offload_node_status_version: str = ""


class _Reference(_Part, frozen=True):
    name: str = ""
    template: str = ""


class _Inputs(_Part, frozen=True):
    parameters: tuple[Value, ...] = ()


class _Lock(_Part, frozen=True):
    waiting: str = ""


class _Cache(_Part, frozen=True):
    hit: bool = False


class _Node(_Part, frozen=True):
    name: str
    type: NodeType
    phase: Phase = Phase.PENDING
    message: str = ""
    display_name: str = ""
    template_name: str = ""
    template_ref: _Reference | None = None
    template_scope: str = ""
    boundary_id: str = field(default="", name="boundaryID")
    started_at: datetime | None = None
    finished_at: datetime | None = None
    progress: str = ""
    node_flag: dict[str, bool] = {}
    daemoned: bool = False
    inputs: _Inputs = _Inputs()
    outputs: Outputs | None = None
    children: tuple[str, ...] = ()
    outbound_nodes: tuple[str, ...] = ()
    host_node_name: str = ""
    synchronization_status: _Lock = _Lock()
    memoization_status: _Cache = _Cache()


decode_workflow = msgspec.json.Decoder(ApiWorkflow).decode
_decode_node = msgspec.json.Decoder(_Node).decode


def admission_of(workflow: ApiWorkflow) -> WorkflowAdmitted:
    """Argo judges the spec, so nothing in it is refused here."""
    metadata = workflow.metadata
    spec = spec_of(workflow)
    assert metadata.creation_timestamp
    return WorkflowAdmitted(
        uid=metadata.uid,
        namespace=metadata.namespace,
        name=metadata.name,
        created=rfc3339(time_of(metadata.creation_timestamp)),
        spec=spec,
        settings=Settings(),
        labels=metadata.labels,
        annotations=metadata.annotations,
        controls=controls_of(spec) or Controls(),
        generate_name=metadata.generate_name,
    )


def editor_of(workflow: ApiWorkflow, old: Controls, new: Controls) -> Actor | None:
    managed = msgspec.json.decode(workflow.metadata.managed_fields, type=list[dict[str, Any]] | None)
    return spec_editor(workflow.metadata.labels, managed or (), old, new)


def spec_of(workflow: ApiWorkflow) -> Any:
    try:
        return depth_checked(msgspec.json.decode(workflow.spec))
    except PARSE_ERRORS as error:
        return f"cannot be read: {error}"


def read_status(workflow: ApiWorkflow) -> tuple[WorkflowSeen, dict[str, Raw] | None]:
    """The nodes are by id, or None if they cannot be seen."""
    try:
        status = msgspec.json.decode(workflow.status, type=_Status | None) or _Status()
        seen = WorkflowSeen(
            phase=Phase(status.phase or Phase.PENDING),
            message=status.message,
            started=_time(status.started_at),
            finished=_time(status.finished_at),
            progress=status.progress,
            outputs=depth_checked(status.outputs or Outputs()),
            conditions=status.conditions or (),
            spec=depth_checked(status.stored_workflow_template_spec),
            hidden="",
        )
    except PARSE_ERRORS as error:
        return WorkflowSeen(hidden=f"the status cannot be read: {error}"), None
    if status.nodes or not (status.compressed_nodes or status.offload_node_status_version):
        return seen, status.nodes or {}
    try:
        if status.compressed_nodes:
            return seen, decompressed(base64.b64decode(status.compressed_nodes))
        seen.hidden = _OFFLOADED
    except PARSE_ERRORS as error:
        seen.hidden = f"the compressed nodes are damaged, or larger than a limit: {error}"
    return seen, None


def read_node(id: str, raw: Raw) -> NodeSeen:
    """Raises one of `PARSE_ERRORS`."""
    node = _decode_node(raw)
    if not (id and node.name):
        raise ValueError("it has no name")
    flags = node.node_flag | {"daemoned": node.daemoned, "cached": node.memoization_status.hit}
    # Other nodes' progress is a sum over all that follows them, so logging it would take the square of their number.
    reports_progress = node.type in EXECUTABLE and node.progress != usual_progress(node.phase)
    return NodeSeen(
        node.name,
        id,
        node.type,
        node.phase,
        node.message,
        node.display_name,
        node.template_name,
        template_ref=f"{node.template_ref.name}/{node.template_ref.template}" if node.template_ref else "",
        scope=node.template_scope,
        boundary_id=node.boundary_id,
        flags=tuple(flag for flag, held in flags.items() if held),
        started=_time(node.started_at),
        finished=_time(node.finished_at),
        progress=node.progress if reports_progress else "",
        inputs=depth_checked(node.inputs.parameters),
        outputs=depth_checked(node.outputs or Outputs()),
        host=node.host_node_name,
        lock=node.synchronization_status.waiting,
        outbound=node.outbound_nodes,
        children=node.children,
    )


def _time(time: datetime | None) -> int:
    return min(max(int(time.timestamp()), 0), _LAST_SECOND) * SECOND if time else 0
