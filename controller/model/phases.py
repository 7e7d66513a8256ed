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
    # Only in workflows that Argo ran.
    CONTAINER = "Container"
    HTTP = "HTTP"
    PLUGIN = "Plugin"


UNFINISHED = frozenset({Phase.PENDING, Phase.RUNNING})
UNSUCCESSFUL = frozenset({Phase.FAILED, Phase.ERROR})
EXECUTABLE = frozenset({NodeType.POD, NodeType.SUSPEND, NodeType.CONTAINER, NodeType.HTTP, NodeType.PLUGIN})
NEVER_RAN = frozenset({Phase.SKIPPED, Phase.OMITTED})
