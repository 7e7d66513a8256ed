"""Argo's node types and phases."""

from enum import StrEnum


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    SKIPPED = "Skipped"
    OMITTED = "Omitted"
    FAILED = "Failed"
    ERROR = "Error"


class NodeType(StrEnum):
    POD = "Pod"
    STEPS = "Steps"
    STEP_GROUP = "StepGroup"
    DAG = "DAG"
    TASK_GROUP = "TaskGroup"
    RETRY = "Retry"
    SUSPEND = "Suspend"
    SKIPPED = "Skipped"
    CONTAINER = "Container"
    HTTP = "HTTP"
    PLUGIN = "Plugin"  # Only in workflows that Argo ran.


UNFINISHED = frozenset({Phase.PENDING, Phase.RUNNING})
UNSUCCESSFUL = frozenset({Phase.FAILED, Phase.ERROR})
EXECUTABLE = frozenset({NodeType.POD, NodeType.SUSPEND, NodeType.CONTAINER, NodeType.HTTP, NodeType.PLUGIN})
WITH_POD = frozenset({NodeType.POD, NodeType.HTTP})
TAKES_A_SLOT = WITH_POD | {NodeType.STEPS, NodeType.DAG}  # Under its template's `parallelism`.
NEVER_RAN = frozenset({Phase.SKIPPED, Phase.OMITTED})
