"""Who has just edited a Workflow. Argo's labels stay until the next action through Argo Server, so they may be old."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tiphys.controller.model.actors import ACTION_LABEL, labelled
from tiphys.controller.model.events.values import Actor
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.wording import clipped

ManagedFields = Sequence[Mapping[str, Any]]

_MAX_MANAGER_LENGTH = 128


def spec_editor(labels: Mapping[str, str], managed: ManagedFields, old: Controls, new: Controls) -> Actor | None:
    if new.shutdown != old.shutdown:  # It is set once, so its label cannot be left over.
        return _editor(labels, _manager_of(managed, "spec", "shutdown"), new.shutdown)
    if new.suspend != old.suspend:
        # Nobody owns a field that was removed, so a resumption is known only by its labels.
        manager = _manager_of(managed, "spec", "suspend")
        labeller = _manager_of(managed, "metadata", "labels", ACTION_LABEL)
        action = ("Suspend" if new.suspend else "Resume") if manager in ("", labeller) else ""
        return _editor(labels, manager, action)
    fields = zip(Controls.__struct_fields__, Controls.__struct_encode_fields__, strict=True)
    changed = next((stored for name, stored in fields if getattr(old, name) != getattr(new, name)), None)
    return _editor(labels, _manager_of(managed, "spec", changed), "") if changed else None


def node_editor(labels: Mapping[str, str], managed: ManagedFields, node_id: str, action: str) -> Actor | None:
    """`action` is what Argo Server would call the edit."""
    manager = _manager_of(managed, "status", "nodes", node_id, "phase")
    is_labeller = manager in ("", _manager_of(managed, "metadata", "labels", ACTION_LABEL))
    return _editor(labels, manager, action if is_labeller else "")


def _editor(labels: Mapping[str, str], manager: str, action: str) -> Actor | None:
    actor = labelled(labels, "actor")
    found = replace(actor if action and actor.action == action else Actor(), manager=manager)
    return None if found == Actor() else found


def _manager_of(managed: ManagedFields, *path: str) -> str:
    """The latest to write the field, or a whole that holds it."""
    owners = [entry for entry in managed if _owns(entry.get("fieldsV1"), path)]
    latest = max(owners, key=lambda entry: str(entry.get("time")), default=None)
    return clipped(str(latest.get("manager", "")), _MAX_MANAGER_LENGTH) if latest else ""


def _owns(fields: Any, path: Sequence[str]) -> bool:
    for name in path:
        if not isinstance(fields, dict) or (fields := fields.get(f"f:{name}")) is None:
            return False
        if fields == {}:
            break
    return True
