"""Everything that a workflow's stream can hold.

An observation is what the world said. A decision is what the engine concluded, and names the event that
caused it and the rule that made it. Events refer to nodes by name; "" is the workflow itself.

These structs are the log's format. Add fields only with defaults, and keep a renamed field's stored name with
`field(name=...)`. Any other change needs a new kind of event.
"""

from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct, field

from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.events.values import (
    WORKFLOW,
    Actor,
    Baseline,
    Call,
    NodePosition,
    Outputs,
    PriorNode,
    Settings,
    StoredValue,
    Timer,
    Value,
)
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import Pod, PodRequest, SigningKey
from tiphys.controller.model.resources import ClauseResult, ResourceRequest, Target
from tiphys.controller.model.spec.base import Controls


class Event(StoredValue):
    """Anything that a stream holds.

    It is stored under its `KIND`, which users see too, whatever its class is called.
    """

    KIND: ClassVar[str]
    FORMAT: ClassVar[int] = 1


class Observation(Event):
    """What the world said: a watch event, a timer, or the result of an effect."""


class WorkflowAdmitted(Observation):
    """The first event of a workflow's stream, with all that the rules need to know of it."""

    KIND = "WorkflowAdmitted"

    uid: str
    namespace: str
    name: str
    created: str
    spec: Any
    settings: Settings
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    controls: Controls = Controls()
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    written: Any = None  # The Workflow's own spec, if `spec` joins it with a WorkflowTemplate's or the defaults.
    inherited: Controls = Controls()  # Theirs, which apply where an edit leaves a field out.
    # The spec of each WorkflowTemplate that it refers to, by `names.workflow_template_key`.
    workflow_templates: dict[str, Any] = field(default_factory=dict, name="library")
    repository: dict[str, Any] = {}  # Its `artifactRepository`.
    repository_ref: dict[str, Any] = {}  # Where that was found, as `status.artifactRepositoryRef` says it.
    forbidden: bool = False  # Its error is a violation of the controller's `workflowRestrictions`.
    signing: SigningKey | None = None
    # Those of `labels` and `annotations` that the controller adds: the defaults, and the label of its template.
    given_labels: dict[str, str] = {}
    given_annotations: dict[str, str] = {}
    baseline: Baseline | None = None
    status_version: int = 1  # A run's status keeps the form in which it was published. See `STATUS_VERSION`.
    generate_name: str = ""


class WorkflowEdited(Observation):
    KIND = "WorkflowEdited"

    controls: Controls
    unapplied: tuple[str, ...] = ()  # Other fields of the spec that no longer say what was admitted.
    actor: Actor | None = None


class WorkflowAdopted(Observation):
    """The workflow came with nodes: from Argo, from a lost log, or from `argo resubmit --memoized`."""

    KIND = "WorkflowAdopted"

    started: int | None
    prior_nodes: dict[str, PriorNode] = field(name="precedents")
    outputs: Outputs | None = None  # The global ones, as its status had them.


class WorkflowRetried(Observation):
    """`argo retry`. The rules run again from the start, and the nodes that it kept end as they did before."""

    KIND = "WorkflowRetried"

    workflow: WorkflowAdmitted  # Afresh, since a retry may change parameters.
    prior_nodes: dict[str, PriorNode] = field(name="precedents")
    taken_back: bool = False  # It is no retry, but the adoption of a workflow that went on without this log.
    started: int | None = None
    outputs: Outputs | None = None  # The global ones, as its status had them.


class LogOutdated(Observation):
    """Another controller has held the Lease since, or the log is an older copy. Nothing more may follow from it."""

    KIND = "LogOutdated"


class WorkflowDeleted(Observation):
    KIND = "WorkflowDeleted"


class StatusRefused(Observation):
    """The API server accepts the Workflow only without its `workflowMetadata`, or without its nodes."""

    KIND = "StatusRefused"

    message: str


class WorkflowForbidden(Observation):
    """The controller's `workflowRestrictions` do not let it go on."""

    KIND = "WorkflowForbidden"

    message: str


class AbortReason(StrEnum):
    FAULT = "fault"  # Of Tiphys, outside the rules.
    MEMORY = "memory"  # Its namespace held the most when the process had no more to give.
    LOG = "log"  # Its namespace had used up its share of the log.


class WorkflowAborted(Observation):
    """The process cannot go on with the workflow. It may cut short the decisions of the observation before it."""

    KIND = "WorkflowAborted"

    reason: AbortReason
    message: str
    uncommitted: int = 0  # If it joins a commit, where that begins. No pod that is requested later has been made.
    is_last: bool = False  # The workflow has no worker left to see its pods stop.


class NodeEdited(Observation):
    """Someone resumed or stopped a Suspend node, or supplied its outputs."""

    KIND = "NodeEdited"

    node: str
    phase: Phase
    message: str = ""
    supplied: dict[str, str] = {}
    actor: Actor | None = None


class PodObserved(Observation):
    KIND = "PodObserved"

    node: str
    pod: Pod
    after_gap: bool = False  # It came from a list, so changes before it may have been missed.


class PodGone(Observation):
    """A direct read found no such pod."""

    KIND = "PodGone"

    node: str
    after_gap: bool = False  # Its deletion was never seen, because the watch was not running.
    uid: str = ""


class WarningObserved(Observation):
    """A Warning Event of Kubernetes about the node's pod, or a claim that it mounts. No rule reads it."""

    KIND = "WarningObserved"

    node: str
    pod_uid: str
    reason: str
    message: str
    count: int = 1
    container: str = ""
    claim: str = ""  # The PersistentVolumeClaim, if it is about one.


class PodRefused(Observation):
    KIND = "PodRefused"

    node: str
    message: str
    transient: bool = False


class PodStopRefused(Observation):
    """The pod could be neither given a deadline nor deleted. The controller keeps trying."""

    KIND = "PodStopRefused"

    node: str
    message: str


class ResourceLocated(Observation):
    """The objects that the action is about to be taken on, with any generated name."""

    KIND = "ResourceLocated"

    node: str
    targets: tuple[Target, ...]


class ResourceActed(Observation):
    KIND = "ResourceActed"

    node: str
    uid: str = ""  # Of the object, if the action left one.


class ResourceObserved(Observation):
    """Only the fields that the conditions read. The outputs come with the event that satisfies them."""

    KIND = "ResourceObserved"

    node: str
    fields: dict[str, Any] = {}
    outputs: dict[str, str] = {}
    version: str = ""


class ResourceGone(Observation):
    KIND = "ResourceGone"

    node: str


class ResourceRefused(Observation):
    KIND = "ResourceRefused"

    node: str
    message: str
    transient: bool = False
    uncertain: bool = False  # The action may have been taken, and is not safe to repeat.
    as_pod: bool = False  # It is the step's pod that would be refused, so nothing was tried.


class TimerFired(Observation):
    KIND = "TimerFired"

    node: str
    timer: Timer


class Decision(Event, kw_only=True):
    """What the engine concluded. `cause` is the sequence number of the event that led to it, and `rule` a rule's id."""

    cause: int = 0
    rule: str = ""


class WorkflowStarted(Decision):
    KIND = "WorkflowStarted"


class WorkflowLabelled(Decision):
    KIND = "WorkflowLabelled"

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()


class ParameterRead(Decision):
    KIND = "ParameterRead"

    name: str
    value: str


class WorkflowEnding(Decision):
    """Its outcome is settled. It finishes once its operations are done or, if `abandoned`, its pods have stopped."""

    KIND = "WorkflowEnding"

    phase: Phase
    message: str = ""
    abandoned: bool = False


class CleanUpPlanned(Decision):
    """When the finished Workflow is to be deleted, and when those of its pods that wait for its end."""

    KIND = "CleanUpPlanned"

    workflow_at: int | None = None
    pods_at: int | None = None
    awaits_archive: bool = False  # The Workflow then stays past its time, until it has been archived.


class WorkflowPostponed(Decision):
    KIND = "WorkflowPostponed"

    message: str


class WorkflowFinished(Decision):
    KIND = "WorkflowFinished"

    phase: Phase
    message: str = ""
    root_cause: str = ""  # For its condition.


class DeadlinePassed(Decision):
    KIND = "DeadlinePassed"


class CallQueued(Decision):
    """The call waits for a free slot under `limiter`'s parallelism, or for the workflow to be resumed."""

    KIND = "CallQueued"

    call: Call
    limiter: str = WORKFLOW


class CallDropped(Decision):
    KIND = "CallDropped"

    node: str
    parent: str


class NodeStarted(Decision):
    KIND = "NodeStarted"

    node: str
    id: str
    type: NodeType
    phase: Phase
    position: NodePosition = field(name="place")
    display_name: str
    template: str = ""
    message: str = ""
    inputs: tuple[Value, ...] = ()
    outputs: Outputs | None = None
    artifacts: tuple[Artifact, ...] = ()  # Its inputs.


class NodeDaemoned(Decision):
    """It is ready, so that nothing waits for it any longer."""

    KIND = "NodeDaemoned"

    node: str
    ip: str
    frees_locks: bool = False


class CacheConsulted(Decision):
    KIND = "CacheConsulted"

    node: str
    cache: str
    key: str
    hit: bool = False
    message: str = ""  # Why its outputs could not be written there afterwards.


class NodeAdmitted(Decision):
    """The node had waited for its locks, and now has them and a parallelism slot."""

    KIND = "NodeLetIn"

    node: str


class NodeInputsChanged(Decision):
    """A global output or a ConfigMap that its inputs read has changed, before the node began its work."""

    KIND = "NodeInputsChanged"

    node: str
    inputs: tuple[Value, ...] = ()
    artifacts: tuple[Artifact, ...] = ()


class NodeChanged(Decision):
    KIND = "NodeChanged"

    node: str
    phase: Phase
    message: str = ""
    outputs: Outputs | None = None
    outbound: tuple[str, ...] = ()
    culprits: tuple[str, ...] = ()  # The members whose failure is this node's.


class ConditionEvaluated(Decision):
    KIND = "ConditionEvaluated"

    node: str
    subject: str  # when, depends, retry, hooks.NAME or outputs.NAME.
    source: str
    resolved: str = ""  # With its variables substituted.
    inputs: dict[str, Any] = {}
    result: Any = None
    error: str = ""


class GlobalOutputSet(Decision):
    KIND = "GlobalOutputSet"

    name: str
    value: str


class GlobalArtifactSet(Decision):
    KIND = "GlobalArtifactSet"

    name: str
    artifact: Artifact


class PodRequested(Decision):
    KIND = "PodRequested"

    node: str
    name: str
    pod_request: PodRequest = field(name="job")
    adopted: str = ""  # The UID of a pod that is there already, and is only to be followed.
    replaces: str = ""  # The UID of its pod of the same name, which never started and is to be removed first.


class PodStopRequested(Decision):
    """With a phase, the node's outcome is settled, and it stays open until the pod has stopped."""

    KIND = "PodStopRequested"

    node: str
    phase: Phase | None = None
    message: str = ""
    outputs: Outputs | None = None  # If the step itself has ended, and only the rest of its pod has not.


class PodDeletionRequested(Decision):
    """The pod has not stopped in the time that it had."""

    KIND = "PodDeletionRequested"

    node: str


class ResourceRequested(Decision):
    KIND = "ResourceRequested"

    node: str
    action: ResourceRequest


class ResourceJudged(Decision):
    KIND = "ResourceJudged"

    node: str
    outcome: str  # succeeded, failed or waiting.
    message: str
    clauses: tuple[ClauseResult, ...]


class TimerSet(Decision):
    KIND = "TimerSet"

    node: str
    timer: Timer
    due: int


class Entry(Struct, frozen=True):
    """An event with its sequence number in the stream, and its time in milliseconds."""

    seq: int
    time: int
    event: Event
