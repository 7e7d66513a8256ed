"""What someone else has changed in a running Workflow."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tiphys.controller.documents.decoding import decode_spec
from tiphys.controller.kube.evidence.editors import node_editor, spec_editor
from tiphys.controller.kube.status.parse import (
    PARSE_ERRORS,
    ParsedStatus,
    depth_checked,
    parse_node_status,
    parse_status,
)
from tiphys.controller.model.events.workflow import NodeEdited, WorkflowAdmitted, WorkflowEdited
from tiphys.controller.model.phases import UNFINISHED, Phase
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.spec.workflow import as_text
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.admission import controls_of

logger = logging.getLogger(__name__)


def gets_defaults(workflow: WorkflowAdmitted) -> bool:
    """Whether `workflowDefaults` are written into its spec. With a `workflowTemplateRef` they show in the status."""
    is_joined = workflow.written and not workflow.written.get("workflowTemplateRef")
    return bool(is_joined and not workflow.errors and workflow.status_version > 1)


def with_defaults(workflow: WorkflowAdmitted, raw_spec: Raw) -> Raw:
    """The spec with its `workflowDefaults`, in every field that has not been edited since."""
    with contextlib.suppress(*PARSE_ERRORS):
        spec = msgspec.json.decode(raw_spec, type=dict[str, Any])
        defaulted = {
            name: value
            for name, value in workflow.spec.items()
            if value != (own := workflow.written.get(name)) and _normalized(spec.get(name)) == _normalized(own)
        }
        if defaulted:
            return Raw(msgspec.json.encode(spec | defaulted))
    return raw_spec


def spec_edit(state: State, raw_spec: Raw, metadata: dict[str, Any]) -> WorkflowEdited:
    spec = None
    # Argo's clients drop unknown fields as they edit a spec, and that is no edit.
    admitted = decode_spec(state.workflow.written or state.workflow.spec).value
    with contextlib.suppress(*PARSE_ERRORS):
        spec = decode_spec(depth_checked(msgspec.json.decode(raw_spec))).value
    if not isinstance(spec, dict) or not isinstance(admitted, dict):
        return WorkflowEdited(state.controls, ("spec",))
    controls = controls_of(spec, state.workflow.inherited)
    applied = Controls.__struct_encode_fields__ if controls else ()
    unedited = [admitted, state.workflow.spec] if gets_defaults(state.workflow) else [admitted]
    differing = (
        name
        for name in spec | admitted
        if all(_normalized(spec.get(name)) != _normalized(each.get(name)) for each in unedited)
    )
    unapplied = tuple(sorted(f"spec.{name}" for name in differing if name not in applied))
    controls = controls or state.controls
    return WorkflowEdited(controls, unapplied, spec_editor(*_authorship(metadata), state.controls, controls))


def _authorship(metadata: dict[str, Any]) -> tuple[dict[str, str], list[dict[str, Any]]]:
    return metadata.get("labels") or {}, metadata.get("managedFields") or []


def _normalized(value: Any) -> Any:
    """Argo's clients rewrite a spec as they edit it: empty fields come and go, and numbers become strings."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _normalized(item))} or None
    if isinstance(value, list):
        return [_normalized(item) for item in value] or None
    return None if value is None or as_text(value) in ("", "false") else as_text(value)


def editable_status(state: State, raw_status: Raw) -> ParsedStatus:
    """Only a waiting Suspend node may be edited, so most statuses need not even be read."""
    if state.suspended_nodes:
        with unless_unreadable(state):
            return parse_status(raw_status)
    return ParsedStatus()


def node_edits(state: State, status: ParsedStatus, metadata: dict[str, Any]) -> list[NodeEdited]:
    with unless_unreadable(state):
        shown = status.raw_nodes()
        waiting = (node for node in state.suspended_nodes.values() if node.id in shown)
        return [_with_actor(_edit(node.name, shown[node.id]), node.id, metadata) for node in waiting]
    return []


@contextlib.contextmanager
def unless_unreadable(state: State) -> Iterator[None]:
    try:
        yield
    except PARSE_ERRORS as error:
        logger.warning("the edited status of %s cannot be read, and is replaced: %s", state.workflow.name, error)


def _with_actor(edit: NodeEdited, node_id: str, metadata: dict[str, Any]) -> NodeEdited:
    if edit.phase in UNFINISHED:
        return edit
    action = "Resume" if edit.phase is Phase.SUCCEEDED else "Stop"
    return replace(edit, actor=node_editor(*_authorship(metadata), node_id, action))


def _edit(name: str, raw: Raw) -> NodeEdited:
    node = parse_node_status(raw)
    outputs = node.outputs.parameters if node.outputs else ()
    return NodeEdited(name, node.phase, node.message, {o.name: o.value for o in outputs if o.value is not None})
