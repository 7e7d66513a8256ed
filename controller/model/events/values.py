"""The values that events carry. They are part of the log's format, under the rules in `workflow.py`."""

from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.phases import Phase

WORKFLOW = ""  # In place of a node's name, the workflow itself.


class StoredValue(Struct, omit_defaults=True):
    """The base of what the log stores. Fields that have their default are left out."""


class Value(StoredValue, rename="camel"):
    """A parameter as a node's status shows it."""

    name: str
    value: str | None = None
    default: str | None = None
    value_from: dict[str, Any] | None = None
    global_name: str = ""
    enum: list[str] | None = None
    description: str | None = None


class Outputs(StoredValue, rename="camel"):
    """A node's outputs, or its inputs, as its status shows them."""

    parameters: tuple[Value, ...] = ()
    result: str | None = None
    exit_code: str | None = None
    artifacts: tuple[Artifact, ...] = ()

    @property
    def global_names(self) -> set[str]:
        names = [*(each.global_name for each in self.parameters), *(each.get("globalName") for each in self.artifacts)]
        return {name for name in names if name and isinstance(name, str)}


class Item(StoredValue):
    """One item of a loop."""

    index: int
    json: str  # As written, since `1.0` and `1` are different text in a variable.
    label: str = ""  # Only for an item that is known by its node's name alone.


class NodePosition(StoredValue):
    """Where a node stands in the workflow."""

    parent: str = WORKFLOW  # The node that waits for this one.
    boundary: str = WORKFLOW  # The Steps or DAG node whose template names it.
    after: tuple[str, ...] = ()  # The nodes that Argo's graph draws an edge from.
    step: str = ""  # The step or task that it runs.
    item: Item | None = None
    index: int | None = None  # Which attempt, or which step group.
    hook: str = ""
    hook_of: str = WORKFLOW
    # The WorkflowTemplate that holds its template, if the workflow does not.
    workflow_template: str = field(default="", name="library")


class ConfigMapParameter(StoredValue):
    """A parameter that is in a ConfigMap."""

    name: str
    key: str
    default: str | None = None


class Call(StoredValue):
    """A template to run, with its arguments resolved. An inline template has no name."""

    node: str
    position: NodePosition = field(name="place")
    template: str = ""
    arguments: dict[str, str | None] = {}  # None is the output of a step that was skipped.
    sourced: dict[str, ConfigMapParameter] = {}
    artifacts: dict[str, Artifact | None] = {}


class Settings(Struct, frozen=True):
    """The controller's settings that rules depend on, fixed for each workflow when it is admitted."""

    default_retries: str = "all"
    max_depth: int = 100
    transient_error_pattern: str = ""
    limits_workflows: bool = False  # There is a `parallelism` or a `namespaceParallelism`.
    pod_restarts: int = 0  # How often a pod that was evicted before it started is made again.
    pod_gc_delay: int = field(default=5000, name="discard_delay")  # For a `podGC` that gives none.
    archive_selector: dict[str, Any] | None = None  # Of the Workflows to archive. None if there is no archive.
    pod_names: str = "v2"  # With `v1`, a pod's name is its node's ID.
    host_label: str = "kubernetes.io/hostname"  # By which a retry avoids the hosts of earlier attempts.


class Actor(StoredValue):
    """Who changed a Workflow, by its labels and `managedFields`. Whoever may edit it can write anything there."""

    user: str = ""  # Argo's `actor` or `creator` label.
    email: str = ""
    username: str = ""
    action: str = ""
    manager: str = ""  # The field manager, which is usually the client program.


class Baseline(StoredValue):
    """The earlier run from which durations are estimated, and how many seconds it took."""

    name: str
    seconds: int = 0
    nodes: dict[str, int] = {}  # By `estimates.baseline_key`.


class Timer(StrEnum):
    """What a timer is for. A node has at most one of each kind."""

    DEADLINE = "deadline"
    TIMEOUT = "timeout"
    PENDING_TIMEOUT = "pending-timeout"
    BACKOFF = "backoff"
    HAND_OVER = "hand-over"  # The last wait for a failed step's outputs.
    RESUME = "resume"
    HOOKS = "hooks"
    OUTPUTS = "outputs"
    STOP = "stop"


class PriorNode(StoredValue):
    """A node as a status showed it, before this run of the rules began."""

    type: str  # Argo has more than we do.
    phase: Phase
    started: int
    finished: int | None = None
    message: str = ""
    inputs: tuple[Value, ...] = ()
    outputs: Outputs | None = None
    host: str = ""
    pod_name: str = ""  # If it is unfinished, and its pod is there.
    pod_uid: str = ""
    cached: bool = False
    ip: str = ""  # Of a daemon that was ready.
    usage: dict[str, int] = {}
    template: str = ""
    workflow_template: str = ""  # If it had a `templateRef`.
