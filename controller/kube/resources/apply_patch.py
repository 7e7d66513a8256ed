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
_EXCEPTIONS = {"Service": {"ports": "port"}, "ServiceAccount": {"imagePullSecrets": ""}}


def apply_patch(last: dict[str, Any], wanted: dict[str, Any], strategic: bool) -> dict[str, Any]:
    merged_by = _MERGED_BY | _EXCEPTIONS.get(wanted["kind"], {})
    patch = _object_patch(last, wanted, merged_by if strategic else {})
    if not strategic:
        return patch
    before, now = (_at(each, "metadata", "finalizers") for each in (last, wanted))
    if isinstance(before, list) and isinstance(now, list) and (removed := [each for each in before if each not in now]):
        patch["metadata"] = patch["metadata"] | {"$deleteFromPrimitiveList/finalizers": removed}
    before, now = (_at(each, "spec", "strategy") for each in (last, wanted))
    if wanted["kind"] == "Deployment" and isinstance(now, dict) and now and now != before:
        # Or the `rollingUpdate` that the API server added would stay beside `type: Recreate`.
        patch["spec"] = patch["spec"] | {"strategy": patch["spec"]["strategy"] | {"$retainKeys": sorted(now)}}
    return patch


def _at(manifest: dict[str, Any], section: str, field: str) -> Any:
    return found.get(field) if isinstance(found := manifest.get(section), dict) else None


def _object_patch(last: dict[str, Any], wanted: dict[str, Any], merged_by: dict[str, str]) -> dict[str, Any]:
    patch: dict[str, Any] = {key: None for key in last if key not in wanted}
    for key, value in wanted.items():
        before = last.get(key)
        if isinstance(value, dict) and isinstance(before, dict):
            patch[key] = _object_patch(before, value, merged_by)
        elif (merge_key := merged_by.get(key)) and _all_have(before, merge_key) and _all_have(value, merge_key):
            patch[key] = _list_patch(before, value, merge_key, merged_by)
            if value:  # Order matters: init containers run in it, and a variable may use only earlier ones.
                patch[f"$setElementOrder/{key}"] = [{merge_key: item[merge_key]} for item in value]
        else:
            patch[key] = value
    return patch


def _all_have(items: Any, key: str) -> bool:
    return isinstance(items, list) and all(isinstance(i, dict) and isinstance(i.get(key), str | int) for i in items)


def _list_patch(last: Any, wanted: Any, key: str, merged_by: dict[str, str]) -> list[dict[str, Any]]:
    before = {item[key]: item for item in last}
    kept = [_object_patch(before.pop(item[key], {}), item, merged_by) for item in wanted]
    return kept + [{key: name, "$patch": "delete"} for name in before]
