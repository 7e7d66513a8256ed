"""Phrases for operations, artifacts and WorkflowTemplates, shared by `events`, `explain` and `what-if`."""

from collections.abc import Iterable

from tiphys.controller.model import artifacts
from tiphys.controller.model.events import operations
from tiphys.controller.model.events.workflow import CleanUpPlanned
from tiphys.controller.model.times import precise
from tiphys.controller.model.wording import counted


def describe_operation(operation: operations.Operation) -> str:
    """It begins with a verb, to follow "asked to" or "could not"."""
    match operation:
        case operations.ReadTemplate(workflow_template):
            return f"read {describe_workflow_template(workflow_template)}"
        case operations.ReadConfigMap(name, key):
            return f"read key {key} of the ConfigMap {name}"
        case operations.ReadCache(name, key):
            return f"look for key {key} in the cache {name}"
        case operations.WriteCache(name, key):
            return f"write key {key} to the cache {name}"
        case operations.CreatePVC(name=name):
            return f"create the PersistentVolumeClaim {name}"
        case operations.DeletePVC(name=name):
            return f"delete the PersistentVolumeClaim {name}"
        case operations.CreatePDB():
            return "create its PodDisruptionBudget"
        case operations.DeletePDB():
            return "delete its PodDisruptionBudget"
        case operations.DeleteArtifacts(deleted):
            return f"delete {counted(len(deleted), 'artifact')}"


def describe_workflow_template(workflow_template: str) -> str:
    scope, _, name = workflow_template.partition("/")
    kind = "ClusterWorkflowTemplate" if scope == "cluster" else "WorkflowTemplate"
    return f"the {kind} {name}"


def describe_location(artifact: artifacts.Artifact) -> str:
    """A raw artifact's text is left out."""
    kind = artifacts.kind_of(artifact)
    location = artifact[kind].get("repo", "") if kind == "git" else artifacts.key_of(artifact)
    return f"{kind} {location}".strip()


def describe_artifacts(given: Iterable[artifacts.Artifact]) -> list[str]:
    located = ((each.get("name", ""), describe_location(each)) for each in given)
    return [f"artifact {name} ({location})" if location else f"artifact {name}" for name, location in located]


def describe_clean_up(plan: CleanUpPlanned) -> str:
    when = "only once it has been archived, and not before" if plan.awaits_archive else "at"
    dues = (("podGC deletes its pods at", plan.pods_at), (f"ttlStrategy deletes the Workflow {when}", plan.workflow_at))
    return ", and ".join(f"{what} {precise(due)}" for what, due in dues if due is not None)


def request_of(limiter: str) -> int | None:
    """The reverse of `operations.queue_of`. None for a limiter that is a node or the workflow."""
    return int(limiter[1:]) if limiter.startswith("#") else None
