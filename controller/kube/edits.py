"""What someone else has changed in a running Workflow."""

import base64
import gzip
import io
import logging
import zlib
from typing import Any

import msgspec
from msgspec import Raw, Struct

from controller.model.events import NodeEdited, Outputs, WorkflowEdited
from controller.model.phases import Phase
from controller.model.spec import Controls, as_text
from controller.model.state import State
from controller.service.admission import controls_of

_LARGEST_NODES = 256 << 20

logger = logging.getLogger(__name__)


class _Nodes(Struct, rename="camel"):
    nodes: dict[str, Raw] | None = None
    compressed_nodes: str = ""


class _Node(Struct):
    phase: Phase
    message: str = ""
    outputs: Outputs | None = None


def spec_edit(state: State, raw_spec: Raw) -> WorkflowEdited:
    spec, admitted = msgspec.json.decode(raw_spec), state.workflow.written or state.workflow.spec
    if not isinstance(spec, dict) or not isinstance(admitted, dict):
        return WorkflowEdited(state.controls, ("spec",))
    controls = controls_of(spec, state.workflow.inherited)
    applied = Controls.__struct_encode_fields__ if controls else ()
    differing = (name for name in spec | admitted if _meaning(spec.get(name)) != _meaning(admitted.get(name)))
    return WorkflowEdited(controls or state.controls, tuple(sorted(f"spec.{n}" for n in differing if n not in applied)))


def _meaning(value: Any) -> Any:
    """Argo's clients rewrite a spec as they edit it: empty fields come and go, and numbers become strings."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _meaning(item))} or None
    if isinstance(value, list):
        return [_meaning(item) for item in value] or None
    return None if value is None or as_text(value) in ("", "false") else as_text(value)


def node_edits(state: State, raw_status: Raw) -> list[NodeEdited]:
    """Only a waiting Suspend node may be edited, so most statuses need not even be read."""
    if not state.suspended_nodes or not raw_status:
        return []
    try:
        shown = _nodes_in(msgspec.json.decode(raw_status, type=_Nodes))
        return [_edit(name, shown[node.id]) for name, node in state.suspended_nodes.items() if node.id in shown]
    except (ValueError, OSError, EOFError, zlib.error) as error:
        logger.warning("the edited status of %s cannot be read, and is replaced: %s", state.workflow.name, error)
        return []


def _nodes_in(status: _Nodes) -> dict[str, Raw]:
    if status.nodes or not status.compressed_nodes:
        return status.nodes or {}
    with gzip.open(io.BytesIO(base64.b64decode(status.compressed_nodes))) as text:
        return msgspec.json.decode(text.read(_LARGEST_NODES), type=dict[str, Raw])


def _edit(name: str, raw: Raw) -> NodeEdited:
    node = msgspec.json.decode(raw, type=_Node)
    outputs = node.outputs.parameters if node.outputs else ()
    return NodeEdited(name, node.phase, node.message, {o.name: o.value for o in outputs if o.value is not None})
