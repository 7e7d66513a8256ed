"""A run as a flat table of what is compared, without its own name, times and addresses."""

import base64
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from tests.harness.api import Object
from tests.harness.differential.runs import Run, main_of

Path = tuple[str, ...]
Facts = dict[Path, Any]

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_ADDRESS = re.compile(r"10\.88\.\d+\.\d+")
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CONTAINER = re.compile(r"(?<=spec\.containers\[)\d+")  # In the API server's errors. Only Argo always has `wait` first.
_KEYS = ("mountPath", "name", "type")  # The first of these that the items of a list have tells them apart.
_MAY_BE_EMPTY = ("value", "result", "default")
# These depend on how long things took, or on which runs came before.
_MEASURED = ("resourcesDuration", "estimatedDuration")


def facts_of(run: Run) -> Facts:
    """Paths start with `workflow`, or with `node`, `pod` or `process` and a node's name."""
    metadata, status = run.workflow["metadata"], run.workflow.get("status", {})
    nodes = status.get("nodes") or {}
    workflow = {key: value for key, value in status.items() if key not in ("nodes", *_MEASURED)}
    whole = {
        "workflow": workflow | {key: metadata.get(key) for key in ("labels", "annotations")},
        "node": {node.get("name", ""): _node(node) for node in nodes.values()},
        "pod": {node: _pod(pod) for node, pod in run.pods.items()},
        "process": {node: _process(log) for node, log in run.logs.items()},
    }
    anonymous = _anonymizer(metadata, nodes)
    facts = {tuple(map(anonymous, path)): _map(anonymous, value) for path, value in _flattened((), whole)}
    return {
        path: sorted(value) if path[-1] in ("children", "outboundNodes") else value for path, value in facts.items()
    }


def _anonymizer(metadata: Object, nodes: Object) -> Callable[[str], str]:
    """A node's ID becomes `w-<its name>`, and the workflow's name `w`."""
    names = {key.rpartition("-")[2]: node.get("name", "") for key, node in nodes.items() if "-" in key}

    @functools.cache
    def anonymous(text: str) -> str:
        text = re.sub(r"(?<=-)\d{5,10}\b", lambda found: f"<{names.get(found[0], 'no node')}>", text)
        text = text.replace(metadata["name"], "w").replace(metadata["namespace"], "ns")
        text = _CONTAINER.sub("<index>", text)
        return _UID.sub("<uid>", _ADDRESS.sub("<address>", _TIME.sub("<time>", text)))

    return anonymous


def _map(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, list):
        return [_map(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def _flattened(path: Path, value: Any) -> Iterator[tuple[Path, Any]]:
    """Empty values are left out, since Go writes many that mean nothing."""
    if path[-1:] == ("env",) and isinstance(value, list):
        value = [{"value": ""} | each for each in value]
    if isinstance(value, list) and not all(isinstance(item, str) for item in value):
        value = dict(_keyed(item, index) for index, item in enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened((*path, key), item)
    elif value or (value == "" and path[-1] in _MAY_BE_EMPTY):
        yield path, value


def _keyed(item: Any, index: int) -> tuple[str, Any]:
    if isinstance(item, dict) and (key := next((key for key in _KEYS if key in item), None)):
        return str(item[key]), {field: value for field, value in item.items() if field != key} or "present"
    return str(index), item


def _node(node: Object) -> Object:
    return {key: value for key, value in node.items() if key not in ("name", *_MEASURED)}


def _pod(pod: Object) -> Object:
    """The token's volume is left out, since its name is random."""
    main, spec = main_of(pod), pod["spec"]
    volumes = {each["name"]: each for each in spec.get("volumes", ())}
    mounts = [each for each in main.get("volumeMounts", ()) if not each["name"].startswith("kube-api-access-")]
    return {
        **{key: pod["metadata"].get(key) for key in ("name", "labels", "annotations")},
        "main": main | {"volumeMounts": [each | {"volume": volumes[each["name"]]} for each in mounts]},
        "spec": {key: value for key, value in spec.items() if key not in ("containers", "initContainers", "volumes")},
    }


def _process(log: str) -> Object:
    said = {topic: base64.b64decode(text).decode() for topic, text in re.findall(r"probe (\w+) (\S*)$", log, re.M)}
    variables = dict(each.split("=", 1) for each in said.get("environment", "").split("\0") if each)
    return {
        "arguments": said.get("arguments", "").split("\0")[:-1],
        "environment": {name: {"value": value} for name, value in variables.items()},
        "files": dict(map(_file, said.get("files", "").splitlines())),
        **dict(line.split(" ", 1) for line in said.get("identity", "").splitlines()),
    }


def _file(line: str) -> tuple[str, Object]:
    name, kind, mode, owner, content = line.split("|")
    return name, {
        "kind": kind,
        "mode": mode,
        "owner": owner,
        "content": base64.b64decode(content).decode(errors="replace"),
    }
