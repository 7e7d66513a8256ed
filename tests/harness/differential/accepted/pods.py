"""Accepted differences in pods, and in what their processes see."""

import re

from tests.harness.differential.accepted.runs import Runs
from tests.harness.differential.differences import Difference

_MAX_RUN_SECONDS = 200


def own_annotations(difference: Difference, _: Runs) -> bool:
    return bool(re.search(r"/(annotations|labels)/tiphys\.dev/", difference.kind))


def tracing(difference: Difference, _: Runs) -> bool:
    names = r"/(workflows\.argoproj\.io/(trace|span)-id|TRACE(PARENT|STATE)/value)$"
    return bool(re.search(names, difference.kind)) and difference.tiphys is None


def wrapper(difference: Difference, _: Runs) -> bool:
    if difference.kind == "pod/*/main/command":
        return _unwrapped(difference.argo) == _unwrapped(difference.tiphys or ["/probe"])
    return bool(
        re.match(r"pod/\*/(main/volumeMounts//var/run/(argo|tiphys)|spec/shareProcessNamespace)", difference.kind)
    )


def _unwrapped(command: list[str]) -> list[str]:
    return command[command.index("--") + 1 :] if command[0].startswith("/var/run/") else command


def pod_deadline(difference: Difference, _: Runs) -> bool:
    """Each is also less by the time that the workflow has taken, which is not the same in the two runs."""
    are_both_set = difference.kind == "pod/*/spec/activeDeadlineSeconds" and difference.argo and difference.tiphys
    return bool(are_both_set) and -_MAX_RUN_SECONDS < difference.argo - difference.tiphys < 30


def hook_in_exit_handler(difference: Difference, _: Runs) -> bool:
    is_label = difference.kind == "pod/*/labels/workflows.argoproj.io/on-exit" and difference.argo is None
    return is_label and bool(re.search(r"\.onExit.*\.hooks\.", difference.node))


def plain_pod(difference: Difference, runs: Runs) -> bool:
    """Only one that mounts nothing that another process could see."""
    facts = runs.tiphys.facts
    is_plain = facts.get(("pod", difference.node, "main", "command")) == ["/probe"]
    mounts = {path[4] for path in facts if path[:4] == ("pod", difference.node, "main", "volumeMounts")}
    return difference.kind == "process/*/umask" and is_plain and mounts <= {"/var/run/argo", "/work"}


def file_owner(difference: Difference, runs: Runs) -> bool:
    user = runs.tiphys.facts.get(("process", difference.node, "user"), "").partition(":")[0]
    if re.fullmatch(r"process/\*/files/.*/content", difference.kind) and difference.argo is None:
        owner, mode = (runs.argo.facts.get((*difference.path[:-1], each)) for each in ("owner", "mode"))
        return mode == "600" and user not in (owner, "0")  # Under Argo the process may not read it.
    return bool(re.fullmatch(r"process/\*/files/.*/owner", difference.kind)) and difference.tiphys in (user, "8737")


def doubled_dollar(difference: Difference, _: Runs) -> bool:
    argo, tiphys = (re.sub(r"\$+", "$", str(value)) for value in (difference.argo, difference.tiphys))
    return argo == tiphys and str(difference.argo).count("$") < str(difference.tiphys).count("$")


def inputs_as_json(difference: Difference, _: Runs) -> bool:
    """Only backslashes may be missing, or this would cover a wrong escape of Tiphys's too."""
    argo, tiphys = str(difference.argo), str(difference.tiphys)
    return '[{"name":' in argo and len(argo) < len(tiphys) and argo.replace("\\", "") == tiphys.replace("\\", "")


RULES = {
    "inputs-as-json": inputs_as_json,
    "plain-pod": plain_pod,
    "file-owner": file_owner,
    "doubled-dollar": doubled_dollar,
    "hook-in-exit-handler": hook_in_exit_handler,
    "own-annotations": own_annotations,
    "tracing": tracing,
    "wrapper": wrapper,
    "pod-deadline": pod_deadline,
}
