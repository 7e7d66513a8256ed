"""Removing users' data from a workflow's events, and keeping their structure.

`_ALLOWED` is an allow-list. Any other field, including one that is added later, is blanked.
"""

import re
from collections.abc import Callable
from enum import Enum
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tiphys.controller.audit.describe.cron import CRON_DESCRIBERS
from tiphys.controller.audit.history import History
from tiphys.controller.audit.redact.specs import REDACTED, skeleton, template_names
from tiphys.controller.model import pods, resources
from tiphys.controller.model.events import codec, locks, metrics, operations, recorded
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import (
    Actor,
    Baseline,
    Call,
    Item,
    NodePosition,
    Outputs,
    PriorNode,
    Settings,
    Value,
)
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.status.summary import summary_of
from tiphys.store.records import Record

_ITEM = re.compile(r"\((\d+):[^()]*\)")  # A loop's item is part of its node's name, without its own brackets.
_CHILD_FAILED = re.compile(r"child '([\w.-]+)' failed")
# The names of an item's fields and of global outputs can be data.
_VARIABLE = re.compile(r"(?!item\.|workflow\.outputs\.)[A-Za-z_][\w-]*(\.[\w-]+)+|retries|item")
_OUTCOME_VARIABLE = re.compile(
    r"(lastRetry|workflow|(steps|tasks)\.[\w-]+)\.(status|exitCode|duration)|retries|response\.statusCode"
)
# Beginnings of messages that quote nothing. Whatever follows one is blanked.
_STOCK_MESSAGE = re.compile(
    r"""pod\ deleted | timeout | No\ more\ retries\ left | Max\ duration\ limit\ exceeded | outcome\ unknown
    | Backoff\ would\ exceed\ max\ duration\ limit | Backoff\ for(\ \d+\ (second|minute|hour|day)s?)+
    | retryStrategy\.expression\ evaluated\ to\ false | retry\ exceeded\ workflow\ deadline | invalid\ spec
    | omitted:\ depends\ condition\ not\ met | Skipped,\ empty\ params | Step\ exceeded\ its\ deadline
    | Stopped\ with\ strategy\ '(Stop|Terminate)' | template\ has\ failed\ or\ errored\ children\ and\ failFast\ enabled
    | Pod\ was\ active\ on\ the\ node\ longer\ than\ the\ specified\ deadline | The\ node\ was\ low\ on\ resource
    | ((main|init|wait):\ )?(Error|OOMKilled|StartError|ContainerCannotRun|Unknown)\ \(exit\ code\ \d+\)
    | (Liveness|Readiness|Startup)\ probe\ failed
    | Waiting\ for | Workflow\ processing\ has\ been\ postponed(\ because\ too\ many\ workflows\ are\ already\ running)?
    | received\ non-2xx\ response\ code:\ \d+ | the\ daemon\ exited\ before\ its\ template\ ended
    | Pod\ auto-restarting\ due\ to\ (Evicted|NodeShutdown|NodeAffinity|UnexpectedAdmissionError)
    | workflows\ must\ use\ workflowTemplateRef | WorkflowSpec\ may\ not\ change\ during\ execution
    | Unschedulable | ContainerCreating | PodInitializing | ErrImagePull | ImagePullBackOff | CreateContainerConfigError
    | (Preemption|Deletion|Eviction|Termination)By(Scheduler|TaintManager|EvictionAPI|PodGC|Kubelet)""",
    re.VERBOSE,
)
_STOCK_REASON = re.compile(
    r"""Failed(Scheduling|Mount|AttachVolume|MapVolume|Binding|CreatePodSandBox|PostStartHook|PreStopHook|KillPod|Sync)?
    | BackOff | Unhealthy | Evicted | Preempting | ProvisioningFailed | NodeNotReady | NetworkNotReady | InspectFailed
    | FailedToRetrieveImagePullSecret | ErrImageNeverPull""",
    re.VERBOSE,
)


def redacted(history: History) -> History:
    """A copy of the history that still replays, and can be explained."""
    history.state()  # Raises a clear error if the events cannot be replayed.
    entries = list(history.entries())
    redactor = _Redactor([entry.event for entry in entries])
    records = []
    for entry in entries:
        event = redactor.struct(entry.event)
        records.append(Record(entry.seq, entry.time, event.KIND, event.FORMAT, codec.encode(event)))
    summary = summary_of(History(history.run, records).state())
    info = replace(history.run.info, summary=codec.to_json(summary).decode(), redacted=True)
    return History(replace(history.run, info=info, summary=summary), records)


class _Redactor:
    """Redacts the events of one workflow, giving a value the same alias wherever it occurs.

    `_ALLOWED` picks a public method for each field. It gets the field's value, never empty, and the struct with it.
    """

    def __init__(self, events: list[e.Event]) -> None:
        nodes = [event for event in events if isinstance(event, e.NodeStarted | recorded.NodeSeen)]
        self._plain_ids = {event.id for event in nodes if not _ITEM.search(event.node)}
        self._aliases: dict[str, str] = {}
        self._spec = codec.encode(events[0])
        first: Any = events[0]
        self._workflow = first
        self._events = events
        specs = [first.spec, *first.workflow_templates.values(), *map(self._template_in, events)]
        self._templates = {name for spec in specs for name in template_names(spec)}

    def struct(self, value: Any) -> Any:
        allowed = _ALLOWED.get(type(value), {}) | (_OF_EVERY_EVENT if isinstance(value, e.Event) else {})
        changes = {}
        for name, field in asdict(value).items():
            if field:
                redact = allowed.get(name, _Redactor.blank)
                changes[name] = redact(self, field, value)
        return replace(value, **changes)

    def blank(self, value: Any, _: Any) -> Any:
        if isinstance(value, Struct):
            return self.struct(value)
        if isinstance(value, Enum | bool):
            return value
        return REDACTED if isinstance(value, str) else type(value)()

    def keep(self, value: Any, holder: Any) -> Any:
        """Keeps the value, except for loop items in node names and for what nested structs may not keep."""
        if isinstance(value, tuple | list):
            return type(value)(self.keep(each, holder) for each in value)
        if isinstance(value, dict):
            return {self.keep(key, holder): self.keep(each, holder) for key, each in value.items()}
        if isinstance(value, Struct):
            return self.struct(value)
        return _ITEM.sub(r"(\1:redacted)", value) if type(value) is str else value

    def keys(self, value: dict[str, Any], _: Any) -> dict[str, str]:
        return dict.fromkeys(value, REDACTED)

    def each(self, value: tuple[str, ...], _: Any) -> tuple[str, ...]:
        return (REDACTED,) * len(value)

    def spec(self, value: Any, _: Any) -> Any:
        return skeleton(value)

    def specs(self, value: dict[str, Any], holder: Any) -> dict[str, Any]:
        return {self.workflow_template(name, holder): skeleton(spec) for name, spec in value.items()}

    def workflow_template(self, value: str, _: Any) -> str:
        """If it was not read at admission, its name came from `{{...}}` variables."""
        if value in self._workflow.workflow_templates:
            return value
        scope = value.partition("/")[0]
        return f"{scope}/{self._alias(value)}"

    def template(self, value: str, _: Any) -> str:
        """A name that no template has may have come from `{{...}}` variables."""
        return value if value in self._templates else self._alias(value)

    def answer(self, value: Any, holder: operations.OperationDone) -> Any:
        match self._operation_of(holder), value:
            case operations.ReadTemplate(), _:
                return skeleton(value)
            case operations.ReadCache(), {"created": int(created)}:
                return {"created": created}
        return REDACTED

    def _operation_of(self, done: operations.OperationDone) -> operations.Operation | None:
        return getattr(self._events[done.request - 1], "operation", None)

    def _template_in(self, event: e.Event) -> Any:
        if isinstance(event, e.WorkflowRetried):
            return event.workflow.spec
        if not isinstance(event, operations.OperationDone):
            return None
        return event.answer if isinstance(self._operation_of(event), operations.ReadTemplate) else None

    def artifacts(self, value: tuple[dict[str, Any], ...], holder: Any) -> tuple[dict[str, Any], ...]:
        return tuple(self.artifact(each, holder) for each in value)

    def artifact(self, value: dict[str, Any], _: Any) -> dict[str, Any]:
        return {"name": value.get("name", "")}

    def subject(self, value: str, _: Any) -> str:
        return f"labels.{REDACTED}" if value.startswith("labels.") else value

    def alias(self, value: str, _: Any) -> str:
        """For a value that must still be equal wherever it occurs."""
        return self._alias(value)

    def message(self, value: str, holder: Any) -> str:
        if child := _CHILD_FAILED.fullmatch(value):
            return f"child '{self.id(child[1], holder)}' failed"
        if stock := _STOCK_MESSAGE.match(value):
            return value if stock[0] == value else f"{stock[0]}: {REDACTED}"
        return REDACTED

    def reason(self, value: str, _: Any) -> str:
        """Whoever may create Events can write anything there."""
        return value if _STOCK_REASON.fullmatch(value) else REDACTED

    def id(self, value: Any, holder: Any) -> Any:
        """It is a short hash of the node's name, against which guesses at an item could be tried."""
        if isinstance(value, tuple):
            return tuple(self.id(each, holder) for each in value)
        return value if value in self._plain_ids else self._alias(value)

    def pod_name(self, value: str, holder: Any) -> str:
        return self._alias(value) if _ITEM.search(holder.node) else value

    def global_name(self, value: str, _: Any) -> str:
        """It may have come from `{{...}}` variables."""
        is_as_written = f'"globalName":{codec.to_json(value).decode()}' in self._spec
        return value if is_as_written and "{{" not in value else self._alias(value)

    def lock_name(self, value: str, _: Any) -> str:
        """It may have come from `{{...}}` variables. The same lock still has the same name."""
        return value if value == self._workflow.namespace else self._alias(value)

    def holders(self, value: tuple[str, ...], _: Any) -> tuple[str, ...]:
        return tuple(map(self._holder, value))

    def _holder(self, holder: str) -> str:
        """The names of other workflows are hidden too."""
        parts = holder.split("/")
        if parts[:2] != [self._workflow.namespace, self._workflow.name]:
            return self._alias("/".join(parts[:2]))
        return "/".join([*parts[:2], *self.id(tuple(parts[2:]), None)])

    def _alias(self, value: str) -> str:
        return self._aliases.setdefault(value, f"redacted-{len(self._aliases) + 1}")

    def display_name(self, value: str, holder: Any) -> Any:
        """An annotation can set it to anything."""
        name = self.keep(holder.node, holder)
        return self.keep(value, holder) if holder.node.endswith(value) else name.rpartition(".")[2]

    def global_outputs(self, value: Outputs, holder: Any) -> Outputs:
        return Outputs(tuple(Value(self.global_name(each.name, holder), REDACTED) for each in value.parameters))

    def condition(self, value: str, holder: e.ConditionEvaluated) -> str:
        """Any condition but `depends` may spell out the value that it looks for."""
        return value if holder.subject == "depends" else REDACTED

    def variables(self, value: dict[str, Any], holder: e.ConditionEvaluated) -> dict[str, Any]:
        if holder.subject == "depends":
            return value
        names = filter(_VARIABLE.fullmatch, value)
        return {name: value[name] if _OUTCOME_VARIABLE.fullmatch(name) else REDACTED for name in names}


_FieldRedactor = Callable[[_Redactor, Any, Any], Any]


def _allow(kept: str = "", **redactors: _FieldRedactor) -> dict[str, _FieldRedactor]:
    """`kept` lists the fields to keep, separated by spaces. Each keyword gives a field its own method."""
    return dict.fromkeys(kept.split(), _Redactor.keep) | redactors


_R = _Redactor
_OF_EVERY_EVENT = _allow("node cause rule")
# Every kind of event has an entry. Flags and enumerations, such as a phase, need no mention.
_ALLOWED: dict[type, dict[str, _FieldRedactor]] = {
    Value: _allow("name", global_name=_R.global_name),
    Outputs: _allow("parameters exit_code", artifacts=_R.artifacts),
    Item: _allow("index", json=lambda *_: f'"{REDACTED}"'),
    NodePosition: _allow("parent boundary after step index hook hook_of", workflow_template=_R.workflow_template),
    Call: _allow("node", template=_R.template, arguments=_R.keys),
    Settings: _allow("default_retries max_depth pod_restarts pod_gc_delay pod_names"),
    PriorNode: _allow(
        "type started finished inputs host pod_uid",
        message=_R.message,
        template=_R.template,
        workflow_template=_R.workflow_template,
    ),
    Actor: _allow(user=_R.alias, manager=_R.alias),
    Baseline: _allow("seconds"),
    Controls: _allow("shutdown active_deadline_seconds parallelism"),
    pods.Pod: _allow(
        "uid phase containers host reason deletion_grace progress scheduled host_conditions output_of",
        message=_R.message,
        disruption=_R.message,
    ),
    pods.PodRequest: _allow("members member_tries member_pause", inputs=_R.artifacts, artifacts=_R.artifacts),
    pods.SigningKey: _allow(),
    pods.PodGcPlan: _allow("strategy delay"),
    pods.CollectedOutputs: _allow("saved status_code saving_seconds", unsaved=_R.keys),
    pods.Container: _allow("name waiting started finished memory_limit", image_id=_R.alias, image=_R.alias),
    pods.Exit: _allow("code reason"),
    resources.ResourceRequest: _allow("verb"),
    resources.Target: _allow("api_version kind plural uid"),
    resources.ClauseResult: _allow("condition"),
    locks.Lock: _allow(namespace=_R.lock_name, name=_R.lock_name, key=_R.lock_name),
    operations.ReadTemplate: _allow(workflow_template=_R.workflow_template),
    operations.CreatePVC: _allow(volume=_R.alias, name=_R.alias),
    operations.DeletePVC: _allow(volume=_R.alias, name=_R.alias),
    operations.DeleteArtifacts: _allow(artifacts=_R.artifacts),
    operations.OperationRequested: _allow(),
    operations.OperationDone: _allow("request", answer=_R.answer),
    e.WorkflowAdmitted: _allow(
        "uid namespace name generate_name created status_version",
        spec=_R.spec,
        written=_R.spec,
        workflow_templates=_R.specs,
        errors=_R.each,
        warnings=_R.each,
    ),
    e.WorkflowEdited: _allow("unapplied"),
    e.WorkflowAdopted: _allow("started prior_nodes", outputs=_R.global_outputs),
    e.WorkflowRetried: _allow("prior_nodes taken_back started", outputs=_R.global_outputs),
    e.LogOutdated: _allow(),
    e.WorkflowForbidden: _allow(message=_R.message),
    e.WorkflowAborted: _allow("reason uncommitted is_last", message=_R.message),
    e.NodeEdited: _allow(supplied=_R.keys),
    e.ResourceLocated: _allow("targets"),
    e.ResourceActed: _allow("uid"),
    e.ResourceObserved: _allow("version", outputs=_R.keys),
    e.WorkflowFinished: _allow(message=_R.message),
    e.CallQueued: _allow("limiter"),
    e.CallDropped: _allow("parent"),
    e.NodeStarted: _allow(
        "inputs",
        template=_R.template,
        artifacts=_R.artifacts,
        id=_R.id,
        display_name=_R.display_name,
        message=_R.message,
    ),
    e.NodeInputsChanged: _allow("inputs", artifacts=_R.artifacts),
    e.NodeChanged: _allow("outbound culprits", message=_R.message),
    e.ConditionEvaluated: _allow(subject=_R.subject, source=_R.condition, inputs=_R.variables),
    e.GlobalOutputSet: _allow(name=_R.global_name),
    e.GlobalArtifactSet: _allow(name=_R.global_name, artifact=_R.artifact),
    e.ParameterRead: _allow("name"),
    e.WorkflowEnding: _allow(message=_R.message),
    e.CleanUpPlanned: _allow("workflow_at pods_at awaits_archive"),
    e.WarningObserved: _allow("pod_uid count container", reason=_R.reason, message=_R.message, claim=_R.alias),
    operations.OperationDelayed: _allow("request"),
    e.PodGone: _allow("uid"),
    e.PodRequested: _allow("adopted replaces", name=_R.pod_name),
    e.ResourceJudged: _allow("outcome clauses"),
    e.TimerSet: _allow("due"),
    e.WorkflowPostponed: _allow(message=_R.message),
    locks.LocksRequested: _allow("locks priority"),
    locks.LocksAwaited: _allow("request limit taken is_unreachable", holders=_R.holders),
    locks.LocksGranted: _allow("request"),
    locks.LocksRefused: _allow("request"),
    metrics.MetricEmitted: _allow("kind operation since"),
    **{
        kind: _allow()
        for kind in (
            e.WorkflowStarted,
            e.WorkflowLabelled,
            e.WorkflowDeleted,
            e.DeadlinePassed,
            e.NodeAdmitted,
            e.TimerFired,
            e.PodObserved,
            e.PodRefused,
            e.PodStopRequested,
            e.NodeDaemoned,
            e.CacheConsulted,
            e.PodStopRefused,
            e.PodDeletionRequested,
            e.StatusRefused,
            e.ResourceRequested,
            e.ResourceGone,
            e.ResourceRefused,
            metrics.MetricRefused,
        )
    },
    recorded.WorkflowSeen: _allow(
        "started finished progress", message=_R.message, spec=_R.spec, outputs=_R.global_outputs
    ),
    recorded.NodeSeen: _allow(
        "template template_ref scope flags started finished progress inputs host children_kept",
        **dict.fromkeys(["id", "boundary_id", "outbound", "children"], _R.id),
        display_name=_R.display_name,
        message=_R.message,
    ),
    recorded.NodesWiped: _allow("nodes"),
    recorded.PodSeen: _allow(name=_R.pod_name),
    recorded.PodRemoved: _allow("uid host", name=_R.pod_name),
    **{kind: {} for kind in CRON_DESCRIBERS},  # `export --redact` refuses a CronWorkflow.
}
