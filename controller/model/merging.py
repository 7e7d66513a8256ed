"""Laying one piece of a spec over another, as a Kubernetes strategic merge does."""

from typing import Any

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
        if not all(isinstance(item, dict) for item in [*beneath, *own]):
            return own  # Malformed, which validation says better than we could.
        rest = {str(item.get(key)): item for item in beneath}
        return [merged(rest.pop(str(item.get(key)), None), item, path) for item in own] + list(rest.values())
    return own


def _empty_is_meant(path: tuple[str, ...]) -> bool:
    """Go can tell it from an absent one where it has a pointer or a map."""
    match path:
        case [*_, "parameters" | "valueFrom", "value" | "default"] | [*_, "labels" | "annotations" | "nodeSelector", _]:
            return True
    return False


def joined_spec(beneath: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A workflow's spec over its template's. Hooks and valued arguments replace their namesakes whole."""
    spec: dict[str, Any] = merged({key: value for key, value in beneath.items() if key != "suspend"}, own)
    if isinstance(spec.get("hooks"), dict) and isinstance(own.get("hooks"), dict):
        spec["hooks"] = spec["hooks"] | own["hooks"]
    valued = {str(p.get("name")): p for p in _parameters(own) if p.get("value") is not None or p.get("valueFrom")}
    if valued:
        parameters = [valued.get(str(parameter.get("name")), parameter) for parameter in _parameters(spec)]
        spec["arguments"] = spec["arguments"] | {"parameters": parameters}
    return spec


def _parameters(spec: dict[str, Any]) -> list[dict[str, Any]]:
    match spec:
        case {"arguments": {"parameters": list(parameters)}} if all(isinstance(each, dict) for each in parameters):
            return parameters
    return []
