"""Reading a status that someone else wrote or edited."""

import base64
import mmap
from datetime import datetime
from typing import Any, TypeVar

import cramjam
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.model.events.values import Outputs, PriorNode
from tiphys.controller.model.json_size import check_decodable
from tiphys.controller.model.names import workflow_template_key
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.times import time_of

PARSE_ERRORS = (ValueError, RecursionError)
MAX_DEPTH = 100  # What is logged must be readable with an ordinary stack.

MAX_NODES_BYTES = 64 << 20
MAX_NODES = 100_000  # Several times what fits in a Workflow, since ids do not compress.

T = TypeVar("T")


class _Memoization(Struct, frozen=True):
    hit: bool = False


class _TemplateRef(Struct, frozen=True, rename="camel"):
    name: str = ""
    template: str = ""
    cluster_scope: bool = False


class _OnlyPhase(Struct, frozen=True):
    phase: str = ""


class ParsedRepositoryRef(Struct, frozen=True, rename="camel", omit_defaults=True):
    """`status.artifactRepositoryRef`."""

    artifact_repository: dict[str, Any] = {}
    namespace: str = ""
    config_map: str = ""
    key: str = ""
    default: bool = False


class ParsedNode(Struct, rename="camel"):
    """The fields of a NodeStatus that a retry, an adoption or an edit needs."""

    phase: Phase = Phase.PENDING
    name: str = ""
    type: str = ""
    template_name: str = ""
    template_ref: _TemplateRef | None = None
    message: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None
    inputs: Outputs = msgspec.field(default_factory=Outputs)
    outputs: Outputs | None = None
    host_node_name: str = ""
    memoization_status: _Memoization = _Memoization()
    pod_ip: str = msgspec.field(default="", name="podIP")
    resources_duration: dict[str, int] = {}
    task_result_synced: bool | None = None

    @property
    def awaits_outputs(self) -> bool:
        """Argo has seen its pod end, but has yet to copy the outputs from the WorkflowTaskResult."""
        return self.task_result_synced is False and self.outputs is not None and self.outputs.exit_code is not None

    def prior_node(self, now: int) -> PriorNode:
        started = milliseconds(self.started_at) or now
        finished = milliseconds(self.finished_at)
        ref = self.template_ref
        node = PriorNode(
            self.type,
            self.phase,
            started,
            finished,
            self.message,
            self.inputs.parameters,
            self.outputs,
            self.host_node_name,
            cached=self.memoization_status.hit,
            ip=self.pod_ip,
            usage=self.resources_duration if self.type == NodeType.POD else {},
            template=ref.template if ref else self.template_name,
            workflow_template=workflow_template_key(ref.name, ref.cluster_scope) if ref else "",
        )
        return depth_checked(node)


class ParsedStatus(Struct, rename="camel"):
    """The fields of a WorkflowStatus that Tiphys reads. Nodes stay JSON until they are asked for."""

    phase: str = ""
    message: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None
    nodes: dict[str, Raw] | None = None
    compressed_nodes: str = ""
    offload_node_status_version: str = ""
    conditions: list[dict[str, Any]] | None = None
    stored_workflow_template_spec: dict[str, Any] | None = None
    stored_templates: dict[str, dict[str, Any]] | None = None
    artifact_repository_ref: ParsedRepositoryRef = ParsedRepositoryRef()
    outputs: Raw = Raw(b"null")

    def __post_init__(self) -> None:
        # An inline template, `SCOPE/NAME/inline/STEP`, is also within the template of its step.
        self.stored_templates = {key: each for key, each in (self.stored_templates or {}).items() if key.count("/") < 3}

    @property
    def is_abridged(self) -> bool:
        return any(condition.get("type") == "StatusAbridged" for condition in self.conditions or ())

    def global_outputs(self) -> Outputs | None:
        outputs: Outputs | None = msgspec.json.decode(self.outputs, type=Outputs | None)
        return depth_checked(outputs)

    def raw_nodes(self) -> dict[str, Raw]:
        """By id."""
        if self.nodes or not self.compressed_nodes:
            return self.nodes or {}
        return decompressed(base64.b64decode(self.compressed_nodes))


def decompressed(data: bytes) -> dict[str, Raw]:
    """Brotli has no magic bytes. The buffer takes memory only as it fills."""
    algorithm = {b"\x1f\x8b": cramjam.gzip, b"\x28\xb5": cramjam.zstd}.get(data[:2], cramjam.brotli)
    try:
        with mmap.mmap(-1, MAX_NODES_BYTES) as buffer:
            json = buffer[: algorithm.decompress_into(data, buffer)]
    except cramjam.DecompressionError as error:
        raise ValueError(
            f"compressedNodes is damaged, or over the limit of {MAX_NODES_BYTES >> 20} MiB: {error}"
        ) from None
    return decoded_nodes(json, "compressedNodes")


def decoded_nodes(json: bytes, field: str) -> dict[str, Raw]:
    check_decodable(json, field)
    if len(nodes := msgspec.json.decode(json, type=dict[str, Raw] | None) or {}) > MAX_NODES:
        raise ValueError(f"{field} has more than the limit of {MAX_NODES} nodes")
    return nodes


def depth_checked(value: T) -> T:
    """`value` itself. Raises ValueError if it is nested too deeply to be logged."""
    level = [msgspec.to_builtins(value)]
    for _ in range(MAX_DEPTH):
        nested = (each for each in level if isinstance(each, dict | list | tuple))
        if not (level := [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]):
            return value
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


def parse_status(raw: Raw) -> ParsedStatus:
    return msgspec.json.decode(raw or b"null", type=ParsedStatus | None) or ParsedStatus()


def phase_in(raw: Raw) -> str:
    return msgspec.json.decode(raw or b"{}", type=_OnlyPhase).phase


parse_node_status = msgspec.json.Decoder(ParsedNode).decode


def milliseconds(time: datetime | None) -> int | None:
    return None if time is None else time_of(time)
