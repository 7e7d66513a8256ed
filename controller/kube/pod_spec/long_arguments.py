"""Moving a container's long `args` to a file, from which the wrapper takes them. Argo does so at the same size."""

import json
from typing import Any

from tiphys.controller.model.pods import MAX_ARGUMENT_BYTES, are_offloaded

VARIABLE = "ARGO_CONTAINER_ARGS_FILE"
MOUNT = {"name": "argo-env-config", "mountPath": "/argo/config"}


def has_long_arguments(container: dict[str, Any]) -> bool:
    return are_offloaded(_arguments(container))


def offload(containers: list[dict[str, Any]]) -> dict[str, tuple[str, str]]:
    """Takes the arguments out, and returns the path and content of each container's file, which is a JSON list.

    The kubelet then expands no `$(NAME)` in them. So after the first container, which is the only one that Argo does
    this for, it is done only for one that could not start otherwise.
    """
    files: dict[str, tuple[str, str]] = {}
    for container in filter(has_long_arguments, containers):
        arguments = _arguments(container)
        if files and all(len(each.encode()) < MAX_ARGUMENT_BYTES for each in arguments):
            continue
        path = f"{MOUNT['mountPath']}/{VARIABLE}" + (f"-{container['name']}" if files else "")
        files[container["name"]] = path, json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        del container["args"]
        container["env"] = [*(container.get("env") or ()), {"name": VARIABLE, "value": path}]
    return files


def _arguments(container: dict[str, Any]) -> list[str]:
    return [each or "" for each in container.get("args") or ()]
