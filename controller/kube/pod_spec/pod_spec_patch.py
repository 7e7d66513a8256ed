"""`podSpecPatch`: Kubernetes' strategic merge, for a PodSpec. The API server offers it only on objects that exist."""

from collections.abc import Iterable
from typing import Any

from tiphys.controller.documents.decoding import decode
from tiphys.controller.documents.schema import POD_SPEC
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.documents.yaml_files import UnreadableFile, read_values
from tiphys.controller.model.spec.merge import merge_order
from tiphys.controller.service.runtime import TerminalError

# Every other list is replaced whole.
_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "ephemeralContainers", "env", "volumes"), "name"),
    **dict.fromkeys(("imagePullSecrets", "resourceClaims", "schedulingGates"), "name"),
    "hostAliases": "ip",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
}
_NAMED_ONCE = ("containers", "initContainers", "volumes")
_ORDER = "$setElementOrder/"

_Object = dict[str, Any]


def patched(spec: _Object, patches: Iterable[str]) -> _Object:
    """Raises `TerminalError`."""
    for text in patches:
        try:
            for _, patch in read_values(text.encode(), "podSpecPatch")[:1]:
                if not isinstance(patch, dict):
                    raise ValueError("it is not a mapping of a PodSpec's fields")
                spec = decode(_merged_object(spec, patch), POD_SPEC, any_case=True).value
            if fault := next(iter(SchemaCheck(spec, POD_SPEC).errors), None):
                raise ValueError(fault)
        except (UnreadableFile, ValueError) as error:
            raise TerminalError(f"invalid podSpecPatch: {error}") from error
    return spec


def _merged_object(base: _Object, patch: _Object) -> _Object:
    if (directive := patch.get("$patch")) not in (None, "replace", "delete"):
        raise ValueError(f"unknown $patch directive {directive!r}")
    if directive == "delete":
        return {}
    retained = patch.get("$retainKeys", list(base))
    if not isinstance(retained, list):
        raise ValueError("$retainKeys is not a list")
    result = {} if directive else {field: value for field, value in base.items() if field in retained}
    for field, value in patch.items():
        if value is None:
            result.pop(field, None)
        elif field not in ("$patch", "$retainKeys") and not field.startswith(_ORDER):
            result[field] = _merged(field, result.get(field), value)
    for field, key in _MERGE_KEYS.items():
        if isinstance(order := patch.get(_ORDER + field), list) and isinstance(result.get(field), list):
            items = _by_key(field, result[field], key)
            keys = merge_order(list(items), _by_key(field, order, key))
            result[field] = [items[each] for each in keys if each in items]
    return result


def _merged(field: str, base: Any, patch: Any) -> Any:
    if isinstance(patch, dict):
        return _merged_object(base if isinstance(base, dict) else {}, patch)
    if isinstance(patch, list) and field in _MERGE_KEYS:
        return _merged_list(field, base if isinstance(base, list) else [], patch)
    return patch


def _merged_list(field: str, base: list[Any], patch: list[Any]) -> list[_Object]:
    key = _MERGE_KEYS[field]
    replacement = {"$patch": "replace"}
    given = [each for each in patch if each != replacement]
    base = [] if replacement in patch else base
    if not base and field not in _NAMED_ONCE:  # With nothing to merge into, items may share a key.
        if not all(isinstance(item, dict) for item in given):
            raise ValueError(f"each of {field} needs its {key}")
        return [_merged_object({}, item) for item in given if item.get("$patch") != "delete"]
    kept: dict[str, list[_Object]] = {name: [] for name in _by_key(field, base, key)}
    before = list(kept)
    for item in base:  # A key may be there twice, as a port is for two protocols. Only the first is patched.
        kept[str(item[key])].append(item)
    for item in given:
        [name] = _by_key(field, [item], key)
        first, *others = kept.get(name) or [{}]
        kept[name] = [] if item.get("$patch") == "delete" else [_merged_object(first, item), *others]
    return [item for name in merge_order(before, _by_key(field, given, key)) for item in kept[name]]


def _by_key(field: str, items: list[Any], key: str) -> dict[str, _Object]:
    if not all(isinstance(item, dict) and key in item for item in items):
        raise ValueError(f"each of {field} needs its {key}")
    return {str(item[key]): item for item in items}
