"""Merging `templateDefaults` beneath every template, as a Kubernetes strategic merge does."""

from typing import Any

from controller.model.spec import BODIES

_MERGE_KEYS = {
    "env": "name",
    "hostAliases": "ip",
    "parameters": "name",
    "ports": "containerPort",
    "tolerations": "key",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
    "volumes": "name",
}


def with_defaults(spec: dict[str, Any]) -> dict[str, Any]:
    defaults = spec.get("templateDefaults")
    if not defaults:
        return spec
    return spec | {"templates": [_template(template, defaults) for template in spec.get("templates") or []]}


def _template(template: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    # A template with no strategy of its own is left without one: whether it inherits is a rule of `retry`.
    only_beside_own = {*BODIES, "retryStrategy", "name"}
    applicable = {k: v for k, v in defaults.items() if k not in only_beside_own or template.get(k) is not None}
    merged: dict[str, Any] = _merge(applicable, template, "")
    if merged.get("steps"):
        merged["steps"] = [[_step(step, defaults) for step in group] for group in merged["steps"]]
    if merged.get("dag"):
        merged["dag"] = merged["dag"] | {"tasks": [_step(task, defaults) for task in merged["dag"].get("tasks") or []]}
    return merged


def _step(step: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return step | {"inline": _template(step["inline"], defaults)} if step.get("inline") else step


def _merge(default: Any, own: Any, field: str) -> Any:
    if own in (None, "", []):
        return own if default is None else default
    if isinstance(default, dict) and isinstance(own, dict):
        return default | {key: _merge(default.get(key), value, key) for key, value in own.items()}
    if isinstance(default, list) and isinstance(own, list) and (key := _MERGE_KEYS.get(field)):
        if not all(isinstance(item, dict) for item in [*default, *own]):
            return own  # Malformed, which the API server says better than we could.
        rest = {str(item.get(key)): item for item in default}
        return [_merge(rest.pop(str(item.get(key)), None), item, "") for item in own] + list(rest.values())
    return own
