"""Accepted differences in single fields of the status."""

import re

from tests.harness.differential.accepted.runs import EDGES_AND_SUMS, UNSUCCESSFUL, Runs
from tests.harness.differential.differences import Difference

# People match on these, in retry expressions and elsewhere, so they must be Argo's.
_FIXED_MESSAGES = re.compile(r"^[\w-]+: \w+ \(exit code|^child '|^No more retries|^retryStrategy\.expression")


def spec_warning(difference: Difference, _: Runs) -> bool:
    return difference.kind.startswith("workflow/conditions/SpecWarning/") and difference.argo is None


def root_cause(difference: Difference, runs: Runs) -> bool:
    has_failed = runs.tiphys.of_workflow("phase") in UNSUCCESSFUL
    return difference.kind.startswith("workflow/conditions/RootCause/") and difference.argo is None and has_failed


def pod_running(difference: Difference, _: Runs) -> bool:
    return difference.kind == "workflow/conditions/PodRunning/status" and difference.tiphys != "True"


def daemon_fields(difference: Difference, runs: Runs) -> bool:
    is_missing = difference.kind in ("node/*/finishedAt", "node/*/podIP") and difference.argo is None
    return is_missing and bool(runs.tiphys.field(difference.node, "podIP"))


def retried_hook_flag(difference: Difference, runs: Runs) -> bool:
    is_hook = runs.argo.field(difference.node, "nodeFlag", "hooked")
    return (
        difference.kind == "node/*/nodeFlag/retried" and is_hook and runs.argo.field(difference.node, "type") == "Retry"
    )


def error_wording(difference: Difference, runs: Runs) -> bool:
    if difference.kind not in ("node/*/message", "workflow/message") or not difference.tiphys:
        return False
    phase_path = (*difference.path[:-1], "phase")
    has_failed = all(graph.facts.get(phase_path) in UNSUCCESSFUL for graph in (runs.argo, runs.tiphys))
    is_rejected = all(str(text).startswith("invalid spec") for text in (difference.argo, difference.tiphys))
    is_about_an_error = (
        is_rejected
        or difference.tiphys.startswith("the daemon exited")
        or (runs.argo.saying("") and runs.tiphys.saying(""))
    )
    return has_failed and bool(is_about_an_error) and not _FIXED_MESSAGES.match(difference.argo or "")


def half_substituted(difference: Difference, _: Runs) -> bool:
    is_raw = re.search(r"\{\{=?[^}]*(inputs|workflow)\.", str(difference.argo))
    return difference.kind.startswith(("node/*/inputs/artifacts/", "workflow/annotations/")) and bool(is_raw)


def passed_artifact(difference: Difference, runs: Runs) -> bool:
    if re.fullmatch(r"node/\*/inputs/artifacts/\w+/optional", difference.kind):
        return difference.argo is None
    is_passed_on = runs.tiphys.field(difference.node, "type") in ("Steps", "DAG", "Retry")
    if re.fullmatch(r"node/\*/outputs/artifacts/\w+", difference.kind):  # Argo lists a name with no location.
        is_empty = not any(path[:5] == difference.path and path[5:6] == ("s3",) for path in runs.argo.facts)
        return is_passed_on and difference.tiphys is None and is_empty
    return bool(re.fullmatch(r"node/\*/outputs/artifacts/\w+/path", difference.kind)) and is_passed_on


def value_from(difference: Difference, runs: Runs) -> bool:
    if difference.path[2:4] != ("outputs", "parameters") or difference.path[5:6] != ("valueFrom",):
        return False
    return difference.tiphys is None and "{{" in runs.argo.field(*difference.path[1:6], "default")


def stored_templates(difference: Difference, runs: Runs) -> bool:
    is_number = str(difference.argo) == str(difference.tiphys)
    has_defaults = "/container/env/BY/" in difference.kind and "templateDefaults" in str(runs.case)
    is_merged_in = difference.tiphys is None and (has_defaults or "/metadata/" in difference.kind)
    is_unreached = difference.path[1] == "storedTemplates" and not any(
        path[:3] == difference.path[:3] for path in runs.argo.facts
    )
    return difference.kind.startswith("workflow/stored") and (
        is_number or is_merged_in or is_unreached or "/inline/" in difference.kind
    )


def unwritten_output(difference: Difference, runs: Runs) -> bool:
    if difference.kind.endswith("/message"):
        return str(difference.argo).replace("/var/run/argo/outputs/parameters", "") == difference.tiphys
    if difference.path[:3] == ("workflow", "outputs", "parameters"):
        return difference.argo == "present"
    is_parameter = difference.path[2:4] == ("outputs", "parameters") and difference.tiphys is None
    return is_parameter and ("node", *difference.path[1:5], "value") not in runs.argo.facts


def set_message(difference: Difference, _: Runs) -> bool:
    return difference.kind == "node/*/message" and difference.argo == "Pod Failed whilst container running"


def _is_id_of_an_attempt(difference: Difference, retries: list[str]) -> bool:
    """Argo gives `steps.NAME.id` of the last attempt only if the node has the type Retry."""
    as_in_argo = (
        re.sub(rf"<{re.escape(name)}\(\d+\)>", lambda _, n=name: f"<{n}>", str(difference.tiphys)) for name in retries
    )
    return difference.argo in as_in_argo


def memoized_retry(difference: Difference, runs: Runs) -> bool:
    tiphys = runs.tiphys
    retries = [name for name in tiphys.names if tiphys.field(name, "memoizationStatus", "key")]
    retries = [name for name in retries if tiphys.field(name, "type") == "Retry"]
    is_its_own = any(re.fullmatch(re.escape(name) + r"(\(\d+\))?", difference.node) for name in retries)
    if is_its_own and re.match(r"node/\*/(memoizationStatus|type|taskResultSynced|nodeFlag/retried)", difference.kind):
        return True
    if _is_id_of_an_attempt(difference, [name for name in retries if runs.argo.field(name, "type") != "Retry"]):
        return True
    return bool(EDGES_AND_SUMS.match(difference.kind)) and any(
        runs.argo.field(name, "type") == "Pod" or tiphys.field(name, "memoizationStatus", "hit") for name in retries
    )


def locked_retry(difference: Difference, runs: Runs) -> bool:
    """Argo makes the node as it begins to wait, with the type of the template that is to be retried."""
    retries = [name for name in runs.tiphys.names if runs.tiphys.field(name, "type") == "Retry"]
    mistyped = [name for name in retries if runs.argo.field(name, "type") not in ("Retry", "")]
    is_its_own = difference.node in mistyped and difference.kind in ("node/*/type", "node/*/taskResultSynced")
    is_its_own = is_its_own or _is_id_of_an_attempt(difference, mistyped)
    return bool(
        mistyped and "synchronization" in str(runs.case) and (is_its_own or EDGES_AND_SUMS.match(difference.kind))
    )


def hook_edges(difference: Difference, runs: Runs) -> bool:
    tiphys = runs.tiphys
    hooked = (name.rpartition(".hooks.")[0] for name in tiphys.names if ".hooks." in name)
    has_members = any(
        tiphys.field(name, "type") in ("Retry", "TaskGroup") or tiphys.field(f"{name}.main", "id") for name in hooked
    )
    return has_members and bool(re.match(r"node/\*/(children|outboundNodes|progress)$", difference.kind))


def dag_global_output(difference: Difference, runs: Runs) -> bool:
    if difference.path[:3] != ("workflow", "outputs", "parameters") or difference.argo is not None:
        return False
    dags = (name for name in runs.tiphys.names if runs.tiphys.field(name, "type") in ("DAG", "Suspend", "Retry"))
    return any(
        runs.tiphys.field(name, "outputs", "parameters", "out", "globalName") == difference.path[3] for name in dags
    )


RULES = {
    "spec-warning": spec_warning,
    "root-cause": root_cause,
    "pod-running": pod_running,
    "daemon-fields": daemon_fields,
    "retried-hook-flag": retried_hook_flag,
    "error-wording": error_wording,
    "half-substituted": half_substituted,
    "passed-artifact": passed_artifact,
    "value-from": value_from,
    "stored-templates": stored_templates,
    "unwritten-output": unwritten_output,
    "set-message": set_message,
    "memoized-retry": memoized_retry,
    "locked-retry": locked_retry,
    "hook-edges": hook_edges,
    "dag-global-output": dag_global_output,
}
