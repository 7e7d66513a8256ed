"""The fake for operations, such as reading a ConfigMap or creating a PVC."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from tiphys.controller.audit.describe.phrases import describe_operation, describe_workflow_template
from tiphys.controller.audit.whatif.assumptions import Assumptions, MatchedAssumption
from tiphys.controller.audit.whatif.fakes.base import outcome_template
from tiphys.controller.audit.whatif.node_match import Match, step_identity
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.scheduled_event import ASSUMED_RANK, GAP_RANK, Gap, ScheduledEvent
from tiphys.controller.engine.spec.compiled import CompiledSpec
from tiphys.controller.model.events import operations as ops
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.values import Outputs, Value
from tiphys.controller.model.spec.workflow import Template
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.runtime import TerminalError

_Key = tuple[str, str]
_Exchange = tuple[e.Entry, e.Entry | None]  # A request, and its answer.


@dataclass(frozen=True)
class SuppliedObjects:
    """The ConfigMaps and WorkflowTemplates in the user's files."""

    config_maps: dict[str, dict[str, str]] = field(default_factory=dict)
    # Finds a spec by its key, or None if the files lack it. Raises TerminalError if it may not be used.
    workflow_template: Callable[[str, State], Any] = lambda *_: None


class FakeOperations:
    """Answers from the user's files, or else from the recorded run, or else by default. It never invents a value."""

    def __init__(
        self, state: State, assumptions: Assumptions, recorded_run: RecordedRun | None, supplied: SuppliedObjects
    ) -> None:
        self._state = state
        self._assumptions = assumptions
        self._recorded_run = recorded_run
        self._supplied = supplied
        self._exchanges = _exchanges_in(recorded_run.entries) if recorded_run else {}
        self._asked = Counter[_Key]()
        self._cache: dict[tuple[str, str], Any] = {}  # What the simulated run has written.
        self.assumed: dict[str, str] = {}
        self.guesses: dict[str, str] = {}

    @cached_property
    def _compiled_spec(self) -> CompiledSpec:
        return CompiledSpec(self._state.workflow.spec, self._state.workflow_templates)

    def answer(self, entry: e.Entry) -> ScheduledEvent:
        request = entry.event
        assert isinstance(request, ops.OperationRequested)
        done = ops.OperationDone(request.node, entry.seq)
        (asked, answered) = self._exchange_like(request)
        when = ScheduledEvent(entry.time, ASSUMED_RANK, done)
        if asked and answered:
            when = ScheduledEvent(entry.time + answered.time - asked.time, answered.seq, done)
        elif asked and self._recorded_run:  # Nothing is known to have come of it for as long as the log goes on.
            when = ScheduledEvent(entry.time + self._recorded_run.end - asked.time, GAP_RANK, done)
        recorded = answered.event if answered and isinstance(answered.event, ops.OperationDone) else None
        try:
            return when._replace(what=replace(done, answer=self._value(request, recorded)))
        except TerminalError as refusal:
            return when._replace(what=replace(done, error=str(refusal)))
        except Gap as gap:
            return when._replace(rank=GAP_RANK, what=gap)

    def _exchange_like(self, request: ops.OperationRequested) -> _Exchange | tuple[None, None]:
        """A ConfigMap that is read more often than it was keeps its last value."""
        key = _key(request)
        if not (exchanges := self._exchanges.get(key)):
            if isinstance(request.operation, ops.ReadConfigMap):  # It was read for another node, or before any.
                reads = (each[-1] for (_, operation), each in self._exchanges.items() if operation == key[1])
                return max(reads, key=lambda read: read[0].seq, default=(None, None))
            return None, None
        self._asked[key] += 1
        return exchanges[min(self._asked[key], len(exchanges)) - 1]

    def _value(self, request: ops.OperationRequested, recorded: ops.OperationDone | None) -> Any:
        operation = request.operation
        if isinstance(operation, ops.ReadTemplate):
            spec = self._supplied.workflow_template(operation.workflow_template, self._state)
            if spec is not None:
                return spec
        match operation:
            case ops.ReadConfigMap(name, key) if name in self._supplied.config_maps:
                return self._supplied.config_maps[name].get(key)
            case ops.ReadCache() if matched := self._assumed_hit(request.node, is_recorded=recorded is not None):
                return self._cache_entry_for(request.node, matched)
            case _ if recorded and recorded.error:
                raise TerminalError(recorded.error)
            case ops.WriteCache(name, key, outputs=outputs):
                self._cache[name, key] = {"outputs": to_plain(outputs), "created": self._state.time}
        return recorded.answer if recorded else self._default_answer(operation)

    def _default_answer(self, operation: ops.Operation) -> Any:
        match operation:
            case ops.ReadConfigMap(name, key):
                raise Gap(f"nothing says what key {key} of the ConfigMap {name} holds. Give that ConfigMap in a file")
            case ops.ReadTemplate(key):
                admitted_with = self._recorded_run.workflow.workflow_templates if self._recorded_run else {}
                if key in admitted_with:
                    return admitted_with[key]
                raise Gap(f"nothing says what {describe_workflow_template(key)} holds. Give it in a file")
            case ops.ReadCache(name, key) if (name, key) in self._cache:
                return self._cache[name, key]
            case ops.ReadCache(name):
                self.guesses[name] = f"The cache {name} is taken to lack a key, unless --assume NODE=cached says not."
            case ops.CreatePVC() | ops.CreatePDB() if self._recorded_run:
                self.guesses[repr(operation)] = f"The workflow is taken to be able to {describe_operation(operation)}."
        return None

    def _assumed_hit(self, node: str, is_recorded: bool) -> MatchedAssumption | None:
        matched = self._assumptions.best_match(self._state.workflow.uid, self._state.nodes[node], for_cache=True)
        return matched if matched and (matched.match is Match.NAME or not is_recorded) else None

    def _cache_entry_for(self, node: str, matched: MatchedAssumption) -> dict[str, Any]:
        matched.assumption.used = True
        template = self._compiled_spec.compiled_template_of(self._state.nodes[node]).template
        try:
            outputs = _cached_outputs(template, matched)
        except BadAssumption as error:
            raise BadAssumption(f"--assume {matched.assumption.text}: {node}: {error}") from error
        self.assumed[node] = matched.assumption.text
        return {"outputs": to_plain(outputs), "created": self._state.time}


def _cached_outputs(template: Template, matched: MatchedAssumption) -> Outputs:
    outcome = matched.outcome
    declared = template.outputs
    outcome.reject_keys("a cache's entry", "fields", "containers", "status", "headers")
    names = [str(each.name) for each in declared.parameters]
    if matched.match is not Match.GLOB and (undeclared := sorted(outcome.outputs.keys() - set(names))):
        raise BadAssumption(f"it has no output parameter '{undeclared[0]}'")
    if missing := [name for name in names if outcome.outputs.get(name) is None]:
        raise Gap(
            f"nothing says what its cached output {missing[0]} would be",
            outcome_template(names, "phase: cached"),
        )
    values = (
        Value(each.name, outcome.outputs[each.name], global_name=each.global_name) for each in declared.parameters
    )
    stored = ({"name": each.name, "folder": {"path": "/", "key": f"cached/{each.name}"}} for each in declared.artifacts)
    return Outputs(tuple(values), outcome.result, artifacts=tuple(stored))


def _key(request: ops.OperationRequested) -> _Key:
    """What is written or deleted may differ, and the operation still be the same."""
    operation = request.operation
    match operation:
        case ops.WriteCache():
            operation = replace(operation, node_id="", outputs=None)
        case ops.DeleteArtifacts():
            operation = ops.DeleteArtifacts(())
    return step_identity(request.node), repr(to_plain(operation))


def _exchanges_in(entries: list[e.Entry]) -> dict[_Key, list[_Exchange]]:
    """For each operation, its requests and answers in the latest run that asked for it."""
    answers = {entry.event.request: entry for entry in entries if isinstance(entry.event, ops.OperationDone)}
    earlier: dict[_Key, list[_Exchange]] = {}
    latest = defaultdict[_Key, list[_Exchange]](list)
    for entry in entries:
        if isinstance(entry.event, e.WorkflowRetried):
            earlier = earlier | latest
            latest = defaultdict(list)
        elif isinstance(entry.event, ops.OperationRequested):
            latest[_key(entry.event)].append((entry, answers.get(entry.seq)))
    return earlier | latest
