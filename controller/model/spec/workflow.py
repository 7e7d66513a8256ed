"""The fields of Argo's Workflow spec that Tiphys supports.

These structs are the schema: lint reports, by name, any field that is not declared here. Kubernetes' own
types stay plain mappings, which the API server checks strictly when the pod is created.
"""

from decimal import Decimal
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import field

from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.spec.artifacts import ArtifactSpec, Location, RepositoryRef, WorkflowArtifactGc
from tiphys.controller.model.spec.base import KeyRef, Kubernetes, Metadata, SpecPart, Text
from tiphys.controller.model.spec.metrics import Metrics
from tiphys.controller.model.spec.template_bodies import ContainerSet, Data, Http, Resource, Suspend

T = TypeVar("T")


class ValueFrom(SpecPart, frozen=True):
    path: str = ""
    parameter: str = ""
    expression: str = ""
    json_path: str = ""
    jq_filter: str = ""
    config_map_key_ref: KeyRef | None = None
    supplied: dict[str, Any] | None = None
    default: Text | None = None


class Parameter(SpecPart, frozen=True):
    name: str = ""
    value: Text | None = None
    default: Text | None = None
    value_from: ValueFrom | None = None
    global_name: str = ""
    enum: list[Text] | None = None
    description: Text | None = None


class Parameters(SpecPart, frozen=True):
    """Inputs, outputs or arguments."""

    parameters: list[Parameter] = []
    artifacts: list[ArtifactSpec] = []


class TemplateRef(SpecPart, frozen=True):
    name: str = ""
    template: str = ""
    cluster_scope: bool = False


class Hook(SpecPart, frozen=True):
    template: str = ""
    template_ref: TemplateRef | None = None
    arguments: Parameters = Parameters()
    expression: str = ""


class WithSequence(SpecPart, frozen=True):
    count: Text | None = None
    start: Text | None = None
    end: Text | None = None
    format: str = ""


class ContinueOn(SpecPart, frozen=True):
    failed: bool = False
    error: bool = False


class Step(SpecPart, frozen=True):
    name: str = ""
    template: str = ""
    template_ref: TemplateRef | None = None
    inline: "Template | None" = None
    arguments: Parameters = Parameters()
    when: str = ""
    with_items: list[Any] = []
    with_param: str = ""
    with_sequence: WithSequence | None = None
    continue_on: ContinueOn | None = None
    on_exit: str = ""
    hooks: dict[str, Hook] = {}

    @property
    def loops(self) -> bool:
        return bool(self.with_items or self.with_param or self.with_sequence)

    def continues_on(self, phase: Phase) -> bool:
        """Whether `continueOn` covers the phase."""
        on = self.continue_on
        return on is not None and ((phase is Phase.FAILED and on.failed) or (phase is Phase.ERROR and on.error))


class Task(Step, frozen=True):
    depends: str = ""
    dependencies: list[str] = []


class Dag(SpecPart, frozen=True):
    tasks: list[Task] = []
    target: str = ""
    fail_fast: bool = True


class RetryBackoff(SpecPart, frozen=True):
    duration: Text = Text()
    factor: Text | None = None
    max_duration: Text = Text()
    cap: Text = Text()


class RetryAffinity(SpecPart, frozen=True):
    node_anti_affinity: dict[str, Any] | None = None


class RetryStrategy(SpecPart, frozen=True):
    limit: Text | None = None
    retry_policy: str = ""
    expression: str = ""
    backoff: RetryBackoff | None = None
    affinity: RetryAffinity | None = None


class LabelFrom(SpecPart, frozen=True):
    expression: str = ""


class WorkflowMetadata(Metadata, frozen=True):
    labels_from: dict[str, LabelFrom] = {}


class Mutex(SpecPart, frozen=True):
    name: str = ""
    namespace: str = ""
    database: bool = False


class DatabaseKey(SpecPart, frozen=True):
    key: str = ""


class Semaphore(SpecPart, frozen=True):
    config_map_key_ref: KeyRef | None = None
    database: DatabaseKey | None = None
    namespace: str = ""


class Synchronization(SpecPart, frozen=True):
    mutexes: list[Mutex] = []
    semaphores: list[Semaphore] = []
    # Argo 3's spellings. Tools write empty ones, which mean nothing.
    mutex: Mutex = Mutex()
    semaphore: Semaphore = Semaphore()

    @property
    def all_mutexes(self) -> list[Mutex]:
        return self.mutexes if self.mutex == Mutex() else [*self.mutexes, self.mutex]

    @property
    def all_semaphores(self) -> list[Semaphore]:
        return self.semaphores if self.semaphore == Semaphore() else [*self.semaphores, self.semaphore]


class Named(SpecPart, frozen=True):
    name: str = ""


class Cache(SpecPart, frozen=True):
    config_map: Named = Named()


class Memoize(SpecPart, frozen=True):
    key: str = ""
    cache: Cache = Cache()
    max_age: str = ""


class PodGc(SpecPart, frozen=True):
    strategy: Literal["", "OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess"] = ""
    label_selector: Kubernetes | None = None
    delete_delay_duration: str = ""


class VolumeClaimGc(SpecPart, frozen=True):
    strategy: str = ""  # As in Argo, an unknown one deletes nothing.


class TtlStrategy(SpecPart, frozen=True):
    seconds_after_completion: int | None = None
    seconds_after_success: int | None = None
    seconds_after_failure: int | None = None


class Executor(SpecPart, frozen=True):
    """The account that reports a step's outputs, and that a resource template acts as."""

    service_account_name: str = ""


class PodSettings(SpecPart, frozen=True):
    """What both a template and the workflow may say about pods."""

    service_account_name: str = ""
    automount_service_account_token: bool | None = None
    executor: Executor | None = None
    volumes: list[Kubernetes] = []
    node_selector: dict[str, str] = {}
    affinity: Kubernetes | None = None
    tolerations: list[Kubernetes] = []
    scheduler_name: str = ""
    host_aliases: list[Kubernetes] = []
    security_context: Kubernetes | None = None
    pod_resources: Kubernetes | None = None
    resource_claims: list[Kubernetes] = []
    pod_spec_patch: str = ""


class Template(PodSettings, frozen=True):
    name: str = ""
    inputs: Parameters = Parameters()
    outputs: Parameters = Parameters()
    container: Kubernetes | None = None
    script: Kubernetes | None = None
    steps: list[list[Step]] | None = None
    dag: Dag | None = None
    suspend: Suspend | None = None
    resource: Resource | None = None
    container_set: ContainerSet | None = None
    http: Http | None = None
    data: Data | None = None
    daemon: bool = False
    sidecars: list[Kubernetes] = []  # These and init containers may also have `mirrorVolumeMounts`.
    init_containers: list[Kubernetes] = []
    archive_location: Location | None = None
    memoize: Memoize | None = None
    metadata: Metadata = Metadata()
    annotations: dict[str, str] = {}
    priority_class_name: str = ""
    active_deadline_seconds: Text | None = None
    timeout: Text = Text()
    pending_timeout: Text = Text()
    retry_strategy: RetryStrategy | None = None
    parallelism: int | None = None
    fail_fast: bool = False
    synchronization: Synchronization | None = None
    metrics: Metrics | None = None

    @property
    def bodies(self) -> list[str]:
        """A valid template has exactly one."""
        return [
            body for body in BODIES if getattr(self, "container_set" if body == "containerSet" else body) is not None
        ]

    @property
    def node_type(self) -> NodeType:
        return BODIES[self.bodies[0]]

    @property
    def all_steps(self) -> list[Step]:
        return [*self.dag.tasks] if self.dag else [step for group in self.steps or () for step in group]


BODIES = {
    "container": NodeType.POD,
    "script": NodeType.POD,
    "resource": NodeType.POD,
    "containerSet": NodeType.POD,
    "data": NodeType.POD,
    "http": NodeType.HTTP,
    "steps": NodeType.STEPS,
    "dag": NodeType.DAG,
    "suspend": NodeType.SUSPEND,
}


class WorkflowTemplateRef(SpecPart, frozen=True):
    name: str = ""
    cluster_scope: bool = False


class Spec(PodSettings, frozen=True):
    entrypoint: str = ""
    workflow_template_ref: WorkflowTemplateRef | None = None
    templates: list[Template] = []
    arguments: Parameters = Parameters()
    template_defaults: Template | None = None
    retry_strategy: RetryStrategy | None = None
    on_exit: str = ""
    hooks: dict[str, Hook] = {}
    suspend: bool = False
    shutdown: Literal["", "Stop", "Terminate"] = ""
    active_deadline_seconds: int | None = None
    parallelism: int | None = None
    priority: int | None = None
    pod_metadata: Metadata = Metadata()
    pod_priority_class_name: str = ""
    image_pull_secrets: list[Kubernetes] = []
    host_network: bool = False
    dns_policy: str = ""
    dns_config: Kubernetes | None = None
    synchronization: Synchronization | None = None
    metrics: Metrics | None = None
    workflow_metadata: WorkflowMetadata | None = None
    volume_claim_templates: list[Kubernetes] = []
    volume_claim_gc: VolumeClaimGc = field(default=VolumeClaimGc(), name="volumeClaimGC")
    pod_disruption_budget: Kubernetes | None = None
    pod_gc: PodGc | None = field(default=None, name="podGC")
    ttl_strategy: TtlStrategy | None = None
    archive_logs: bool | None = None
    artifact_repository_ref: RepositoryRef | None = None
    artifact_gc: WorkflowArtifactGc | None = field(default=None, name="artifactGC")


def hooks_of(holder: Spec | Step) -> dict[str, Hook]:
    """`onExit` is the older spelling of the exit hook, and wins."""
    return holder.hooks | {EXIT_HOOK: Hook(template=holder.on_exit)} if holder.on_exit else holder.hooks


def parse(raw: Any, kind: type[T]) -> T:
    """Raises `msgspec.ValidationError`, which names the field."""
    return msgspec.convert(_without_nulls(raw), kind, dec_hook=_text)


def as_text(value: object) -> str:
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int() | float():  # Argo reads every number as a float, so a long integer keeps its digits only in quotes.
            return format(Decimal(repr(float(value))).normalize(), "f")
    raise TypeError(f"Expected a string, number or boolean, got `{type(value).__name__}`")


def _text(_: type, value: object) -> Text:
    return Text(as_text(value))


def _without_nulls(raw: Any) -> Any:
    """To Kubernetes a null field is an absent one. Loop items are data, and keep theirs."""
    if isinstance(raw, dict):
        return {k: v if k == "withItems" else _without_nulls(v) for k, v in raw.items() if v is not None}
    return [_without_nulls(item) for item in raw] if isinstance(raw, list) else raw
