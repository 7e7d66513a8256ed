"""What changed in a workflow's status between two points of its history."""

from typing import Any, Literal

from msgspec import Struct, field

from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.workflow import status_of


class FieldChange(Struct, frozen=True):
    """None is a field that the status leaves out."""

    before: Any = field(name="from")
    after: Any = field(name="to")


class NodeChange(Struct, frozen=True):
    name: str
    change: Literal["added", "changed", "removed"]
    fields: dict[str, FieldChange]


class Comparison(Struct, frozen=True):
    workflow: dict[str, FieldChange]
    nodes: list[NodeChange]


def compare(before: State, after: State) -> Comparison:
    old, new = to_plain(status_of(before)), to_plain(status_of(after))
    old_nodes, new_nodes = ({node["name"]: node for node in each.pop("nodes", {}).values()} for each in (old, new))
    nodes = [
        NodeChange(name, "added" if name not in old_nodes else "changed" if name in new_nodes else "removed", fields)
        for name in old_nodes | new_nodes
        if (fields := _changes(old_nodes.get(name, {}), new_nodes.get(name, {})))
    ]
    return Comparison(_changes(old, new), nodes)


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, FieldChange]:
    return {key: FieldChange(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}
