"""An execution as spans, with Argo's names and attributes where it has them, and OpenTelemetry's for CI/CD.

    workflow
      workflowPhase, and the workflow's own stages
      node, and within it the nodes that it waits for
        nodePhase, createWorkflowPod, and the node's stages

Argo's documentation spells the names with underscores. These are the ones that it sends.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from msgspec import Struct

from tiphys.controller.audit.timing.stages import NodeTiming, Stage, StageKind
from tiphys.controller.model import trace_ids
from tiphys.controller.model.phases import EXECUTABLE, UNFINISHED, Phase
from tiphys.controller.model.pods import MAIN
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.index.identity import labels_of, pipeline_of
from tiphys.controller.tracing.executions import NodeEvents, PhaseChange, ReplayedExecution
from tiphys.controller.tracing.outcomes import SUCCESS, Outcome, outcome_of_node, outcome_of_workflow
from tiphys.controller.tracing.redaction import Redactor, reason_of, task_name

Attributes = Mapping[str, str | int | bool | None]

_STAGE_NAMES = {
    StageKind.WAITING: "waitForSlot",
    StageKind.SCHEDULING: "schedulePod",
    StageKind.PULLING: "pullImage",
    StageKind.STARTING: "startContainer",
    StageKind.LOADING: "runInitContainer",
    StageKind.RUNNING: "runMainContainer",
    StageKind.SAVING: "runWaitContainer",
    StageKind.STOPPING: "stopPod",
    StageKind.BACKOFF: "retryBackoff",
    StageKind.SUSPENDED: "suspend",
    StageKind.CLEANUP: "cleanUp",
    StageKind.CONTROLLER: "waitForController",
}
# Each pod has a moment of these, which would add spans and tell nothing.
_ONLY_IF_LONG = (StageKind.CONTROLLER, StageKind.STOPPING, StageKind.CLEANUP)


class Span(Struct, frozen=True, gc=False):
    """Times are in milliseconds. An ID of 0 is none."""

    trace_id: int
    span_id: int
    parent_id: int
    name: str
    start: int
    end: int
    attributes: dict[str, str | int | bool]
    is_ok: bool = False
    error: str | None = None  # The description of its status, if it failed.
    linked_id: int = 0


def spans_of(execution: ReplayedExecution) -> Iterator[Span]:
    """One at a time, and always in the same order. The root is last, so a trace that has it is whole."""
    builder = _SpanBuilder(execution)
    for timing in execution.timing.nodes.values():
        if node := execution.state.nodes.get(timing.name):  # A call that only ever waited has no node.
            yield from builder.node_spans(node, timing)
    yield from builder.workflow_spans()


class _SpanBuilder:
    def __init__(self, execution: ReplayedExecution) -> None:
        self._execution = execution
        self._state = execution.state
        self._workflow = execution.state.workflow
        self._redactor = Redactor(execution.state)
        self._trace_id = trace_ids.trace_id(self._workflow.uid)
        self._root_id = trace_ids.span_id(self._workflow.uid, "workflow", execution.number)
        self._identity = {"name": self._workflow.name, "namespace": self._workflow.namespace}

    def workflow_spans(self) -> Iterator[Span]:
        workflow, timing, number = self._workflow, self._execution.timing, self._execution.number
        started = [] if self._state.started is None else [PhaseChange(self._state.started, Phase.RUNNING)]
        for index, (phase, start, end) in enumerate(
            _periods([PhaseChange(timing.start, Phase.PENDING), *started], timing.start, timing.end)
        ):
            state = "pending" if phase is Phase.PENDING else "executing"
            attributes = {"phase": phase.value, "cicd.pipeline.run.state": state}
            yield self._child(self._root_id, ("phase", index), "workflowPhase", start, end, attributes)
        yield from self._stage_spans(self._root_id, timing.stages, timing.end, None)
        outcome = outcome_of_workflow(self._state, self._redactor)
        of_run: Attributes = self._identity | {
            "cicd.pipeline.name": pipeline_of(workflow, labels_of(self._state)).name,
            "cicd.pipeline.action.name": "RUN",
            "cicd.pipeline.run.id": workflow.uid,
            "cicd.pipeline.result": outcome.result,
            "k8s.namespace.name": workflow.namespace,
            "tiphys.execution": number,
        }
        earlier = trace_ids.span_id(workflow.uid, "workflow", number - 1) if number else 0
        yield self._span(self._root_id, 0, "workflow", timing.start, timing.end, of_run, outcome, earlier)

    def node_spans(self, node: Node, timing: NodeTiming) -> Iterator[Span]:
        span_id = self._node_span_id(node)
        outcome = outcome_of_node(self._state, node, self._redactor)
        attributes = self._node_attributes(node, timing) | {"cicd.pipeline.task.run.result": outcome.result}
        yield self._span(span_id, self._parent_span_id(node), "node", timing.start, timing.end, attributes, outcome)
        events = self._execution.events.get(node.name) or NodeEvents()
        if node.type in EXECUTABLE:  # Any other is Running from its start to its end.
            for index, (phase, start, end) in enumerate(_periods(events.phases, timing.start, timing.end)):
                of_phase = {"node_id": node.id, "node_phase": phase.value}
                yield self._child(span_id, ("phase", index), "nodePhase", start, end, of_phase)
        for pod in events.pods:
            pod_span_id = trace_ids.pod_span_id(self._workflow.uid, pod.request)
            of_pod = {"node_id": node.id, "k8s.pod.name": pod.name}
            yield self._span(pod_span_id, span_id, "createWorkflowPod", pod.start, pod.end or timing.end, of_pod)
        yield from self._stage_spans(span_id, _with_brief_run(node, timing), timing.end, node)

    def _node_attributes(self, node: Node, timing: NodeTiming) -> dict[str, str | int | bool | None]:
        exit_code = (node.outputs.exit_code or "") if node.outputs and node.type in EXECUTABLE else ""
        return self._identity | {
            "node_id": node.id,
            "node_type": node.type.value,
            "cicd.pipeline.run.id": self._workflow.uid,
            "cicd.pipeline.task.name": task_name(timing),
            "cicd.pipeline.task.run.id": node.id,
            "k8s.pod.name": node.pod.name if node.pod else None,
            "k8s.pod.uid": node.pod.latest.uid if node.pod and node.pod.latest else None,
            "k8s.node.name": node.host,
            "process.exit.code": int(exit_code) if exit_code.isdecimal() and len(exit_code) < 11 else None,
            "tiphys.template": node.template,
            "tiphys.item": node.position.item.index if node.position.item else None,
            "tiphys.attempt": node.position.index if node.is_attempt else None,
            "tiphys.cached": timing.is_cached or None,
        }

    def _stage_spans(self, parent_id: int, stages: Iterable[Stage], end: int, node: Node | None) -> Iterator[Span]:
        for index, stage in enumerate(stages):
            name = _STAGE_NAMES.get(stage.kind)
            if name is None or (stage.kind in _ONLY_IF_LONG and stage.duration < SECOND):
                continue
            attributes: dict[str, str | bool | None] = {
                **self._identity,
                "node_id": node.id if node else None,
                "tiphys.stage": stage.kind.value,
                "tiphys.reason": reason_of(stage),
            }
            if stage.kind is StageKind.WAITING and stage.detail.startswith(("lock ", "the workflow's lock")):
                name = "tryAcquireLock"
                has_failed = node.failed if node else self._state.root is None
                attributes["lock_name"] = self._redactor.lock_name(stage)
                attributes["acquired"] = stage.end < end or not has_failed
            yield self._child(parent_id, ("stage", index), name, stage.start, stage.end, attributes)

    def _node_span_id(self, node: Node) -> int:
        return trace_ids.span_id(self._workflow.uid, "node", self._execution.number, node.name)

    def _parent_span_id(self, node: Node) -> int:
        """A node that a manual retry kept has its span in an earlier execution, so it is passed over."""
        parent = node.parent
        while parent and parent.name not in self._execution.timing.nodes:
            parent = parent.parent
        return self._node_span_id(parent) if parent else self._root_id

    def _child(self, parent_id: int, key: object, name: str, start: int, end: int, attributes: Attributes) -> Span:
        return self._span(
            trace_ids.span_id(self._workflow.uid, parent_id, key), parent_id, name, start, end, attributes
        )

    def _span(
        self,
        span_id: int,
        parent_id: int,
        name: str,
        start: int,
        end: int,
        attributes: Attributes,
        outcome: Outcome | None = None,
        linked_id: int = 0,
    ) -> Span:
        given = {key: value for key, value in attributes.items() if value is not None and value != ""}
        error = None
        if outcome and outcome.error_type:
            given["error.type"], error = outcome.error_type, outcome.description
        is_ok = outcome is not None and outcome.result == SUCCESS
        return Span(self._trace_id, span_id, parent_id, name, start, max(start, end), given, is_ok, error, linked_id)


def _with_brief_run(node: Node, timing: NodeTiming) -> tuple[Stage, ...]:
    """Kubernetes' times are whole seconds, so a quick step's run has no length, and no stage. It still gets a span."""
    stages = timing.stages
    exit = node.pod.latest.exit_of(MAIN) if node.pod and node.pod.latest else None
    if exit is None or exit.never_ran or any(stage.kind is StageKind.RUNNING for stage in stages):
        return stages
    time = next((stage.start for stage in stages if stage.kind in (StageKind.SAVING, StageKind.STOPPING)), timing.end)
    return (*stages, Stage(StageKind.RUNNING, time, time))


def _periods(changes: list[PhaseChange], start: int, end: int) -> Iterator[tuple[Phase, int, int]]:
    """The time in each unfinished phase. The first counts from `start`, which may be before it was logged."""
    times = [start, *(min(max(change.time, start), end) for change in changes[1:]), end]
    for change, (since, until) in zip(changes, pairwise(times), strict=False):
        if change.phase in UNFINISHED and since < until:
            yield change.phase, since, until
