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


UNFINISHED = frozenset({Phase.PENDING, Phase.RUNNING})
UNSUCCESSFUL = frozenset({Phase.FAILED, Phase.ERROR})
NEVER_RAN = frozenset({Phase.SKIPPED, Phase.OMITTED})
