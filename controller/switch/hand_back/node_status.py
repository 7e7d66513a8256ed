"""What Argo is told of a step that Tiphys began."""

from typing import Any

import msgspec
from msgspec import Raw

from tiphys.controller.model.events.codec import to_json, to_plain
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.switch.hand_back.stored_status import StoredWorkflow

_OUTCOME_FIELDS = ("phase", "message", "startedAt", "finishedAt", "outputs", "progress", "hostNodeName")


def _changed(node: Raw, **changes: Any) -> Raw:
    """A field that is None is left out."""
    fields = msgspec.json.decode(node) | changes
    return Raw(to_json({name: value for name, value in fields.items() if value is not None}))


def unstarted(node: Raw) -> Raw:
    """Argo makes a pod for it."""
    return _changed(node, phase=Phase.PENDING, message=None)


def without_a_pod(node: Raw) -> Raw:
    """Argo leaves it alone. It would make a pod for a Pending node, and miss that of one with a start time."""
    return _changed(node, phase=Phase.RUNNING, startedAt=None)


def show_without_a_pod(stored: StoredWorkflow, node: Node) -> None:
    stored.nodes[node.id] = without_a_pod(stored.nodes[node.id])


def show_outcomes(stored: StoredWorkflow, state: State, ended: list[Node]) -> None:
    """The nodes keep the edges that they have there, since Argo makes its own."""
    shown = status_of(state).nodes
    for node in (each for top in ended for each in (top, *top.members) if each.id in stored.nodes):
        outcome = to_plain(shown[node.id])
        fields = {name: outcome.get(name) for name in _OUTCOME_FIELDS}
        stored.nodes[node.id] = _changed(stored.nodes[node.id], **fields, daemoned=None, taskResultSynced=None)
        _export(stored, outcome.get("outputs", {}))


def _export(stored: StoredWorkflow, outputs: dict[str, Any]) -> None:
    """Argo exports a `globalName` only as it sees the pod end."""
    for kind in ("parameters", "artifacts"):
        for output in (each for each in outputs.get(kind, ()) if each.get("globalName")):
            exported = msgspec.json.decode(to_json(stored.fields.get("outputs"))) or {}
            others = [each for each in exported.get(kind, ()) if each["name"] != output["globalName"]]
            kept = {key: value for key, value in output.items() if key not in ("globalName", "valueFrom", "path")}
            stored.fields["outputs"] = exported | {kind: [*others, kept | {"name": output["globalName"]}]}
