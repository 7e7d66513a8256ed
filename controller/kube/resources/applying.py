"""The patch that `kubectl apply` sends: all that the manifest says, and the removal of what it no longer says."""

from typing import Any

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# The lists of built-in kinds that a strategic patch merges, so that an item must be removed by name.
_MERGED_BY = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes", "imagePullSecrets", "secrets"), "name"),
    **dict.fromkeys(("webhooks", "matchConditions", "variables", "resourceClaims", "schedulingGates"), "name"),
    "hostAliases": "ip",
    "ownerReferences": "uid",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
}


def apply_patch(last: dict[str, Any], wanted: dict[str, Any], strategic: bool) -> dict[str, Any]:
    merged_by = _MERGED_BY | {"ports": "port"} if wanted.get("kind") == "Service" else _MERGED_BY
    return _object_patch(last, wanted, merged_by if strategic else {})


def _object_patch(last: dict[str, Any], wanted: dict[str, Any], merged_by: dict[str, str]) -> dict[str, Any]:
    patch: dict[str, Any] = {key: None for key in last if key not in wanted}
    for key, value in wanted.items():
        before = last.get(key)
        if isinstance(value, dict) and isinstance(before, dict):
            patch[key] = _object_patch(before, value, merged_by)
        elif key in merged_by and _all_have(before, merged_by[key]) and _all_have(value, merged_by[key]):
            patch[key] = _list_patch(before, value, merged_by[key], merged_by)
        else:
            patch[key] = value
    return patch


def _all_have(items: Any, key: str) -> bool:
    return isinstance(items, list) and all(isinstance(i, dict) and isinstance(i.get(key), str | int) for i in items)


def _list_patch(last: Any, wanted: Any, key: str, merged_by: dict[str, str]) -> list[dict[str, Any]]:
    before = {item[key]: item for item in last}
    kept = [_object_patch(before.pop(item[key], {}), item, merged_by) for item in wanted]
    return kept + [{key: name, "$patch": "delete"} for name in before]
