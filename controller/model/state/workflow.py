"""A workflow as its events leave it. Only `fold.evolve` changes these objects.

Beside the facts, the state keeps the counts and indexes that let the engine answer "may this start?" and
"is this over?" without walking the tree.
"""

from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from typing import Any

from tiphys.controller.model import names
from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.events.locks import LockRequest, LocksAwaited, ParallelismSlot
from tiphys.controller.model.events.metrics import MetricEmitted
from tiphys.controller.model.events.operations import OperationRequested
from tiphys.controller.model.events.values import Actor, Call, NodePosition, Outputs, PriorNode, Timer, Value
from tiphys.controller.model.events.workflow import (
    CacheConsulted,
    CleanUpPlanned,
    PodStopRequested,
    WarningObserved,
    WorkflowAdmitted,
    WorkflowEnding,
)
from tiphys.controller.model.phases import UNFINISHED, UNSUCCESSFUL, NodeType, Phase
from tiphys.controller.model.pods import MAIN, Pod, PodGcPlan, PodRequest
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.model.spec.base import Controls

TARGET = "target"  # The subject under which a DAG's target is logged, if it has variables.


@dataclass(slots=True, eq=False)
class PodState:
    """What was requested of a node's pod, and what has been observed of it."""

    name: str
    request: int  # The sequence number of its PodRequested, which the pod carries as an annotation.
    pod_request: PodRequest | None  # Held only while the pod is still to be created.
    adopted: str = ""
    replaces: str = ""
    own: tuple[str, ...] = (MAIN,)
    to_save: tuple[Artifact, ...] = ()
    pod_gc: PodGcPlan | None = None
    restarts: int = 0  # How many pods its node has had before.
    recreations: int = 0  # How many of those were deleted, rather than evicted.
    latest: Pod | None = None
    progress: str = ""  # The last that was observed. A controller that has just started does not know it yet.
    before_deletion: Pod | None = None  # As last observed before anyone asked for its deletion.
    refusal: str = ""
    gone: bool = False
    stop_requested: bool = False
    stop_refusal: str = ""
    deletion_requested: bool = False
    reports: bool = False  # Whether it has artifacts, logs or parameters to report.
    verdict: PodStopRequested | None = None  # How its node will end, once it has stopped.
    is_daemon: bool = False
    requested_at: int = 0
    first_seen_at: int = 0
    unschedulable: str = ""  # The last that the scheduler said.
    stopped_at: int = 0  # When its stop was requested.
    undisturbed: Pod | None = None  # As last observed before it ended, or anything set out to end it.
    warnings: tuple[tuple[int, WarningObserved], ...] = ()  # Each with its time.

    def note(self, pod: Pod, time: int) -> None:
        self.latest = pod
        self.first_seen_at = self.first_seen_at or time
        self.unschedulable = pod.unschedulable or self.unschedulable
        if pod.deletion_grace is None:
            self.before_deletion = pod
            if pod.phase in UNFINISHED and not (self.stop_requested or pod.reason or pod.overdue):
                self.undisturbed = pod


@dataclass(slots=True, eq=False, repr=False)  # A repr would follow every path through the graph.
class Node:
    """One node of a workflow, as in Argo's `status.nodes`, with its links to other nodes. Rules only read it."""

    name: str
    id: str
    type: NodeType
    phase: Phase
    position: NodePosition
    display_name: str
    template: str
    message: str
    inputs: tuple[Value, ...]
    outputs: Outputs | None
    started: int
    parent: "Node | None"
    boundary: "Node | None"
    depth: int  # How many Steps and DAG nodes enclose it.
    in_exit_handler: bool
    finished_at: int | None = None
    rule: str = ""  # That of its latest change.
    prior_node: PriorNode | None = None
    outbound: tuple[str, ...] = ()
    culprits: tuple[str, ...] = ()  # The members whose failure is this node's.
    target: str | None = None  # A DAG's `target`, if it had variables to substitute.
    pod: PodState | None = None
    resource_action: ResourceAction | None = None
    artifacts: tuple[Artifact, ...] = ()  # Its inputs.
    memo: CacheConsulted | None = None  # What `memoize` found.
    edited_by: Actor | None = None
    ip: str | None = None  # Once it is a daemon.
    daemons: list["Node"] = field(default_factory=list)  # Of a boundary.
    lock_request: LockRequest | None = None
    waits_for_lock: bool = False  # While it waits for a lock it is none of the workflow's active pods.
    slots: int = 0  # What it counts for in its boundary's `active_within`.
    usage: dict[str, int] | None = None  # Of its pod, or of all the pods that have ended within it.
    children: list["Node"] = field(default_factory=list)  # Argo's edges: what runs next.
    members: list["Node"] = field(default_factory=list)  # What it waits for, hooks aside.
    hooks: tuple["Node", ...] = ()
    failed_group: "Node | None" = None  # Of a Steps node: the first of its groups to fail.
    unfinished: int = 0  # Members and their hooks, started or queued.
    dropped: int = 0  # Members that were never started.
    unfinished_hooks: int = 0
    active_within: int = 0  # Of a boundary: what counts against its parallelism.
    has_given_up_slot: bool = False  # Of a boundary: a node within it has given up its slot to wait for a lock.
    failed_within: int = 0  # Of a boundary: the failed steps or tasks, for `failFast`.

    @property
    def finished(self) -> bool:
        return self.phase not in UNFINISHED

    @property
    def failed(self) -> bool:
        return self.phase in UNSUCCESSFUL

    @property
    def settled(self) -> bool:
        """Whether what follows it may start: it has finished or become a daemon, and its hooks have finished."""
        return (self.finished or self.ip is not None) and not self.unfinished_hooks

    @property
    def is_kept(self) -> bool:
        """Whether it had ended before a manual retry or an adoption."""
        return self.prior_node is not None and self.prior_node.phase not in UNFINISHED

    @property
    def had_succeeded(self) -> bool:
        """Whether its prior node had succeeded. That stands, though a daemon within it may have failed since."""
        return self.prior_node is not None and self.prior_node.phase is Phase.SUCCEEDED

    @property
    def is_cached(self) -> bool:
        return bool((self.memo and self.memo.hit) or (self.prior_node and self.prior_node.cached))

    @property
    def host(self) -> str:
        if self.pod and self.pod.latest:
            return self.pod.latest.host
        return self.prior_node.host if self.prior_node else ""

    @property
    def keeps_slot(self) -> bool:
        """Whether it asked for locks, and neither it nor its attempts queue for its template's `parallelism` again."""
        request = self.lock_request
        return request is not None and request.asked.parallelism_slot is not ParallelismSlot.GIVEN_UP

    @property
    def is_attempt(self) -> bool:
        return self.parent is not None and self.parent.type is NodeType.RETRY

    @property
    def caller(self) -> "Node":
        """The node that stands for the step: itself, or the Retry node of an attempt."""
        return self.parent if self.parent and self.is_attempt else self


@dataclass(slots=True, eq=False)
class State:
    """One workflow after its first `version` events. It follows from those events alone."""

    workflow: WorkflowAdmitted
    controls: Controls
    version: int
    time: int
    unapplied_edits: tuple[str, ...] = ()
    deleted: bool = False
    outdated: bool = False
    phase: Phase = Phase.PENDING
    message: str = ""
    started: int | None = None
    finished_at: int | None = None
    past_deadline: bool = False
    nodes: dict[str, Node] = field(default_factory=dict)  # By name, in the order of their start.
    prior_nodes: dict[str, PriorNode] = field(default_factory=dict)  # Of nodes that have yet to start again.
    is_adopted: bool = False  # Its prior nodes are those of a run under way, not what a manual retry left.
    prior_outputs: dict[str, str] = field(default_factory=dict)  # The global outputs that it came with.
    prior_artifacts: dict[str, Artifact] = field(default_factory=dict)
    prior_exports: Counter[str] = field(default_factory=Counter)  # By global name, the kept nodes yet to end again.
    supplied: dict[str, Outputs] = field(default_factory=dict)  # Of Suspend nodes, before `argo resubmit --memoized`.
    ids: set[str] = field(default_factory=set)
    open_nodes: dict[str, Node] = field(default_factory=dict)
    suspended_nodes: dict[str, Node] = field(default_factory=dict)
    stopping: set[str] = field(default_factory=set)  # The nodes that are open only until their pods have stopped.
    failed_nodes: list[Node] = field(default_factory=list)
    deepest_failure: int = 0
    has_late_failure: bool = False  # A Steps node may have a `failed_group` while later groups run.
    active_pods: int = 0
    queues: dict[str, OrderedDict[str, Call]] = field(default_factory=dict)  # By limiter, then by node.
    queued: dict[str, str] = field(default_factory=dict)  # Each queued call's limiter.
    timers: dict[str, dict[Timer, int]] = field(default_factory=dict)
    # At each hook's last evaluation: its expression, if variables changed that, and what it read.
    hook_inputs: dict[tuple[str, str], tuple[str, dict[str, Any]]] = field(default_factory=dict)
    global_outputs: dict[str, str] = field(default_factory=dict)
    lock_requests: dict[int, LockRequest] = field(default_factory=dict)  # By their sequence numbers.
    labels: dict[str, str] = field(default_factory=dict)  # Those that it gave itself.
    annotations: dict[str, str] = field(default_factory=dict)
    finalizers: tuple[str, ...] = ()
    collects_artifacts: bool = False  # It has, or once had, the finalizer of `artifactGC`.
    global_artifacts: dict[str, Artifact] = field(default_factory=dict)
    parameters: dict[str, str] = field(default_factory=dict)  # Those that were read from ConfigMaps.
    workflow_templates: dict[str, Any] = field(default_factory=dict)
    operations: dict[int, OperationRequested] = field(default_factory=dict)  # By their sequence numbers.
    last_operation: OperationRequested | None = None  # The one that the latest answer was to.
    volume_claims: dict[str, str] = field(default_factory=dict)  # By the volume's name.
    deleted_artifacts: set[str] = field(default_factory=set)  # Their keys.
    artifacts_error: str = ""
    ending: WorkflowEnding | None = None
    clean_up: CleanUpPlanned | None = None
    live_metrics: dict[str, list[MetricEmitted]] = field(default_factory=dict)  # Real-time gauges, by node.
    metrics_error: str = ""
    cache_error: str = ""
    admitted_at: int = 0
    root_cause: str = ""
    warning_count: int = 0
    shut_down_by: Actor | None = None
    suspended_by: Actor | None = None
    awaited: LocksAwaited | None = None  # While the workflow itself waits for a lock, or if it ended so.
    operation_delays: dict[int, str] = field(default_factory=dict)  # Why each has not been done, by its request.
    recorded: Any = None  # What the fold of a recorded stream keeps for itself.

    @property
    def finished(self) -> bool:
        return self.finished_at is not None

    @property
    def is_abandoned(self) -> bool:
        return self.ending is not None and self.ending.abandoned

    @property
    def root(self) -> Node | None:
        return self.nodes.get(self.workflow.name)

    def pod_name(self, template: str, node_id: str) -> str:
        return names.pod_name(self.workflow.name, template, node_id, self.workflow.settings.pod_names)

    def knows(self, node: str) -> bool:
        """Whether the node has been started, or waits to be."""
        return node in self.nodes or node in self.queued
