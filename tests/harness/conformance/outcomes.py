"""Judging a finished Workflow."""

from datetime import datetime
from typing import Any

from tests.harness.api import Object

FINISHED = {"Succeeded", "Failed", "Error", "Skipped", "Omitted"}


def outcome(workflow: Object) -> Object:
    """A status without times or ids, in the shape of an expectation."""
    status = workflow.get("status", {})
    nodes = status.get("nodes") or {}
    by_name = sorted(nodes.values(), key=lambda node: node["name"])
    return {key: status.get(key, "") for key in ("phase", "message", "progress")} | {
        "outputs": _parameters(status.get("outputs")),
        "labels": workflow.get("metadata", {}).get("labels", {}),
        "podNodes": sum(node.get("type") == "Pod" for node in by_name),
        "nodeCount": len(nodes),
        "seconds": _seconds(status),
        "nodes": {node["name"]: _describe(node, nodes) for node in by_name},
    }


def differences(want: Any, got: Any, where: str = "") -> list[str]:
    """Only what an expectation names is compared."""
    match want:
        case {"oneOf": options}:
            holds = got in options
        case {"contains": text}:
            holds = text in (got or "")
        case {"between": [low, high]}:
            holds = got is not None and low <= got <= high
        case dict() if isinstance(got, dict):
            return [line for key in want for line in differences(want[key], got.get(key), f"{where}/{key}")]
        case _:
            holds = want == got
    return [] if holds else [f"{where}: want {want!r:.150}, got {got!r:.150}"]


def broken_invariants(workflow: Object, pod_uids: dict[str, set[str]]) -> list[str]:
    """What must hold in every case, whatever its expectation names."""
    metadata = workflow["metadata"]
    found = [f"pod {pod} was created {len(uids)} times" for pod, uids in pod_uids.items() if len(uids) > 1]
    if metadata.get("labels", {}).get("workflows.argoproj.io/completed") != "true":
        found.append("the completed label is not true")
    for key, node in (workflow["status"].get("nodes") or {}).items():
        if key != _node_id(metadata["name"], node["name"]):
            found.append(f"node {node['name']} has id {key}")
        if node.get("phase") not in FINISHED:
            found.append(f"node {node['name']} is left {node.get('phase')}")
    return found


def _node_id(workflow: str, name: str) -> str:
    """32-bit FNV-1a, written out here so that the check does not rest on the code that it checks."""
    digest = 0x811C9DC5
    for byte in name.encode():
        digest = (digest ^ byte) * 0x01000193 % 2**32
    return workflow if name == workflow else f"{workflow}-{digest}"


def _describe(node: Object, nodes: Object) -> Object:
    outputs = node.get("outputs") or {}
    return {key: node.get(key, "") for key in ("type", "phase", "message", "displayName")} | {
        "boundary": nodes.get(node.get("boundaryID"), {}).get("name", ""),
        "children": sorted(nodes.get(child, {}).get("name", child) for child in node.get("children", [])),
        "inputs": _parameters(node.get("inputs")),
        "outputs": _parameters(outputs),
        "result": outputs.get("result"),
        "exitCode": outputs.get("exitCode"),
    }


def _parameters(holder: Object | None) -> Object:
    return {parameter["name"]: parameter.get("value") for parameter in (holder or {}).get("parameters", [])}


def _seconds(status: Object) -> float | None:
    if not (status.get("startedAt") and status.get("finishedAt")):
        return None
    return (datetime.fromisoformat(status["finishedAt"]) - datetime.fromisoformat(status["startedAt"])).total_seconds()
