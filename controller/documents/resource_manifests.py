"""Reading a resource template's manifest as kubectl does, both to lint it and to act on it."""

from typing import Any

from tiphys.controller.documents.yaml_files import UnreadableFile, read_values

_SOURCE = "manifest"


def objects_in(manifest: str) -> list[dict[str, Any]]:
    """The manifest's objects, with each `List` replaced by its items. Raises UnreadableFile."""
    objects: list[dict[str, Any]] = []
    for line, value in read_values(manifest.encode(), _SOURCE):
        items = (value.get("items") or []) if _is_list(value) else [value]
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            hint = "; a JSON patch needs mergeStrategy: json" if isinstance(value, list) else ""
            raise UnreadableFile(_SOURCE, line, f"expected an object{hint}")
        shared = _type_of_items(value)
        objects += (shared | item for item in items if item)
    return objects


def _is_list(value: Any) -> bool:
    kind = value.get("kind") if isinstance(value, dict) else None
    return kind == "List" or (str(kind).endswith("List") and isinstance(value.get("items"), list))


def _type_of_items(value: Any) -> dict[str, Any]:
    """Those of a list such as ConfigMapList need not say it."""
    kind = _is_list(value) and value["kind"].removesuffix("List")
    return {"apiVersion": value.get("apiVersion"), "kind": kind} if kind else {}


def patch_in(manifest: str, strategy: str) -> Any:
    """The manifest as the body of a patch with this `mergeStrategy`. Raises UnreadableFile."""
    if strategy != "json":
        return next(iter(objects_in(manifest)), {})
    line, operations = next(iter(read_values(manifest.encode(), _SOURCE)), (1, None))
    if not isinstance(operations, list):
        raise UnreadableFile(_SOURCE, line, "a JSON patch is a list of operations, each with op and path")
    return operations
