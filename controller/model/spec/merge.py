"""Merging one piece of a spec over another, as a Kubernetes strategic merge does."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tiphys.controller.model.artifacts import Artifact, kind_of, without_location

_MERGE_KEYS = {
    **dict.fromkeys(("artifacts", "env", "imagePullSecrets", "initContainers", "parameters", "sidecars"), "name"),
    **dict.fromkeys(("tasks", "templates", "volumes"), "name"),
    "hostAliases": "ip",
    "ports": "containerPort",
    "tolerations": "key",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
}


def merged(beneath: Any, own: Any, path: tuple[str, ...] = ()) -> Any:
    """Argo merges Go structs, in which an empty field is an absent one."""
    if own is None or (own in ("", []) and not _empty_is_meant(path)):
        return own if beneath is None else beneath
    if isinstance(beneath, dict) and isinstance(own, dict):
        return beneath | {key: merged(beneath.get(key), value, (*path, key)) for key, value in own.items()}
    if isinstance(beneath, list) and isinstance(own, list) and path and (key := _MERGE_KEYS.get(path[-1])):
        is_sound = all(isinstance(item, dict) for item in [*beneath, *own])  # If not, validation says what is wrong.
        if is_sound and path[-2:] != ("containerSet", "volumeMounts"):
            return _merged_list(beneath, own, key, path)
    return own


def _merged_list(beneath: list[Any], own: list[Any], key: str, path: tuple[str, ...]) -> list[Any]:
    """Items may share a key, as tolerations do. Only the first of them is overridden."""
    lower, upper = defaultdict[str, list[Any]](list), defaultdict[str, list[Any]](list)
    for by_key, items in (lower, beneath), (upper, own):
        for item in items:
            by_key[str(item.get(key))].append(item)
    result = []
    for name in merge_order(list(lower), upper):
        under, over = lower.get(name, []), upper.get(name, [])
        result += [merged(under[0], over[0], path), *over[1:], *under[1:]] if under and over else under or over
    return result


def merge_order(before: list[str], named: Mapping[str, object]) -> list[str]:
    """The patch's items keep its order. Each goes as early as it can, without passing one that used to precede it."""
    position = {name: index for index, name in enumerate(before)}
    others = [name for name in reversed(before) if name not in named]
    order = []
    for name in named:
        while others and position[others[-1]] < position.get(name, -1):
            order.append(others.pop())
        order.append(name)
    return order + others[::-1]


def _empty_is_meant(path: tuple[str, ...]) -> bool:
    """Go can tell it from an absent one where it has a pointer or a map."""
    match path:
        case [*_, "parameters" | "valueFrom", "value" | "default"] | [*_, "labels" | "annotations" | "nodeSelector", _]:
            return True
    return False


def joined_spec(beneath: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A workflow's spec over its template's. Hooks and valued arguments replace those of the same name whole."""
    spec: dict[str, Any] = merged({key: value for key, value in beneath.items() if key != "suspend"}, own)
    if isinstance(spec.get("hooks"), dict) and isinstance(own.get("hooks"), dict):
        spec["hooks"] = spec["hooks"] | own["hooks"]
    if valued := {str(each.get("name")): each for each in _arguments(own, "parameters") if _has_value(each)}:
        parameters = [valued.get(str(each.get("name")), each) for each in _arguments(spec, "parameters")]
        spec["arguments"] = spec["arguments"] | {"parameters": parameters}
    if kinds := {str(each.get("name")): kind_of(each) for each in _arguments(own, "artifacts")}:
        artifacts = [_only_in(kinds.get(str(each.get("name"))), each) for each in _arguments(spec, "artifacts")]
        spec["arguments"] = spec["arguments"] | {"artifacts": artifacts}
    return spec


def _only_in(kind: str | None, artifact: Artifact) -> Artifact:
    """A location completes one of its own kind, and replaces any other."""
    return without_location(artifact) | {kind: artifact[kind]} if kind else artifact


def resolved_spec(beneath: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
    """The spec that a workflow runs: its own over its WorkflowTemplate's, without `workflowTemplateRef`."""
    return joined_spec(beneath, {key: value for key, value in written.items() if key != "workflowTemplateRef"})


def _has_value(parameter: dict[str, Any]) -> bool:
    return parameter.get("value") is not None or bool(parameter.get("valueFrom"))


def _arguments(spec: dict[str, Any], family: str) -> list[dict[str, Any]]:
    arguments = spec.get("arguments")
    listed = arguments.get(family) if isinstance(arguments, dict) else None
    return listed if isinstance(listed, list) and all(isinstance(each, dict) for each in listed) else []
