"""`tiphys replay --from`: what changed in a workflow's status between two events. The structs are its JSON output."""

from typing import Any, Literal

from msgspec import Struct, field

from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.workflow import status_of


class FieldDiff(Struct, frozen=True):
    """None is a field that the status leaves out."""

    before: Any = field(name="from")
    after: Any = field(name="to")


class NodeDiff(Struct, frozen=True):
    name: str
    change: Literal["added", "changed", "removed"]
    fields: dict[str, FieldDiff]


class StatusDiff(Struct, frozen=True):
    workflow: dict[str, FieldDiff]
    nodes: list[NodeDiff]


def diff_status(before: State, after: State) -> StatusDiff:
    old, new = to_plain(status_of(before)), to_plain(status_of(after))
    old_nodes = {node["name"]: node for node in old.pop("nodes", {}).values()}
    new_nodes = {node["name"]: node for node in new.pop("nodes", {}).values()}
    nodes = []
    for name in old_nodes | new_nodes:
        fields = _diff_fields(old_nodes.get(name, {}), new_nodes.get(name, {}))
        if name not in old_nodes:
            nodes.append(NodeDiff(name, "added", fields))
        elif name not in new_nodes:
            nodes.append(NodeDiff(name, "removed", fields))
        elif fields:
            nodes.append(NodeDiff(name, "changed", fields))
    return StatusDiff(_diff_fields(old, new), nodes)


def _diff_fields(old: dict[str, Any], new: dict[str, Any]) -> dict[str, FieldDiff]:
    return {key: FieldDiff(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}
