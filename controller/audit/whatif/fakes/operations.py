"""Answers to chores: from the files given, else from the log, else the likeliest. A value is never invented."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from tiphys.controller.audit.describe.phrases import describe_operation, describe_workflow_template
from tiphys.controller.audit.whatif.assumptions import Assumptions, Choice
from tiphys.controller.audit.whatif.fakes.base import GAPS, IMAGINED, Gap, ScheduledEvent, outputs_wanted
from tiphys.controller.audit.whatif.node_match import Fit, identity
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.engine.spec.compiled import CompiledSpec
from tiphys.controller.model.events import operations as c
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
    """What the user's files hold."""

    config_maps: dict[str, dict[str, str]] = field(default_factory=dict)
    workflow_template: Callable[[str, State], Any] = lambda *_: None  # None if it is not there. Raises Refused.


class FakeOperations:
    def __init__(
        self, state: State, assumptions: Assumptions, past: RecordedRun | None, given: SuppliedObjects
    ) -> None:
        self._state, self._assumptions, self._past, self._given = state, assumptions, past, given
        self._recorded = _exchanges_in(past.entries) if past else {}
        self._asked = Counter[_Key]()
        self._cache: dict[tuple[str, str], Any] = {}  # What the supposed run has written.
        self.assumed: dict[str, str] = {}
        self.guesses: dict[str, str] = {}

    @cached_property
    def _compiled_spec(self) -> CompiledSpec:
        return CompiledSpec(self._state.workflow.spec, self._state.workflow_templates)

    def answer(self, entry: e.Entry) -> ScheduledEvent:
        request = entry.event
        assert isinstance(request, c.OperationRequested)
        done, (asked, answered) = c.OperationDone(request.node, entry.seq), self._exchange_like(request)
        when = ScheduledEvent(entry.time, IMAGINED, done)
        if asked and answered:
            when = ScheduledEvent(entry.time + answered.time - asked.time, answered.seq, done)
        elif asked and self._past:  # Nothing is known to have come of it for as long as the log goes on.
            when = ScheduledEvent(entry.time + self._past.end - asked.time, GAPS, done)
        recorded = answered.event if answered and isinstance(answered.event, c.OperationDone) else None
        try:
            return when._replace(what=replace(done, answer=self._value(request, recorded)))
        except TerminalError as refusal:
            return when._replace(what=replace(done, error=str(refusal)))
        except Gap as gap:
            return when._replace(rank=GAPS, what=gap)

    def _exchange_like(self, request: c.OperationRequested) -> _Exchange | tuple[None, None]:
        """A ConfigMap that is read more often than it was keeps its last value."""
        if not (exchanges := self._recorded.get(key := _key(request))):
            return None, None
        self._asked[key] += 1
        return exchanges[min(self._asked[key], len(exchanges)) - 1]

    def _value(self, request: c.OperationRequested, recorded: c.OperationDone | None) -> Any:
        match operation := request.operation:
            case c.ReadConfigMap(name, key) if name in self._given.config_maps:
                return self._given.config_maps[name].get(key)
            case c.ReadTemplate(workflow_template) if (
                spec := self._given.workflow_template(workflow_template, self._state)
            ) is not None:
                return spec
            case c.ReadCache() if choice := self._assumed_hit(request.node, is_recorded=recorded is not None):
                return self._entry_for(request.node, choice)
            case _ if recorded and recorded.error:
                raise TerminalError(recorded.error)
            case c.WriteCache(name, key, outputs=outputs):
                self._cache[name, key] = {"outputs": to_plain(outputs), "created": self._state.time}
        return recorded.answer if recorded else self._likeliest(operation)

    def _likeliest(self, operation: c.Operation) -> Any:
        match operation:
            case c.ReadConfigMap(name, key):
                raise Gap(f"nothing says what key {key} of the ConfigMap {name} holds. Give that ConfigMap in a file")
            case c.ReadTemplate(workflow_template) if (
                self._past and workflow_template in self._past.workflow.workflow_templates
            ):
                return self._past.workflow.workflow_templates[workflow_template]
            case c.ReadTemplate(workflow_template):
                raise Gap(f"nothing says what {describe_workflow_template(workflow_template)} holds. Give it in a file")
            case c.ReadCache(name, key) if (name, key) in self._cache:
                return self._cache[name, key]
            case c.ReadCache(name):
                self.guesses[name] = f"The cache {name} is taken to lack a key, unless --assume NODE=cached says not."
            case c.CreatePVC() | c.CreatePDB() if self._past:
                self.guesses[repr(operation)] = f"The workflow is taken to be able to {describe_operation(operation)}."
        return None

    def _assumed_hit(self, node: str, is_recorded: bool) -> Choice | None:
        choice = self._assumptions.choose(self._state.workflow.uid, self._state.nodes[node], of_cache=True)
        return choice if choice and (choice.fit is Fit.NAME or not is_recorded) else None

    def _entry_for(self, node: str, choice: Choice) -> dict[str, Any]:
        choice.assumption.used = True
        try:
            outputs = _cached(self._compiled_spec.compiled_template_of(self._state.nodes[node]).template, choice)
        except BadAssumption as error:
            raise BadAssumption(f"--assume {choice.assumption.text}: {node}: {error}") from error
        self.assumed[node] = choice.assumption.text
        return {"outputs": to_plain(outputs), "created": self._state.time}


def _cached(template: Template, choice: Choice) -> Outputs:
    outcome, declared = choice.outcome, template.outputs
    outcome.refuse("a cache's entry", "fields", "containers", "status", "headers")
    names = [str(each.name) for each in declared.parameters]
    if choice.fit is not Fit.GLOB and (strange := sorted(outcome.outputs.keys() - set(names))):
        raise BadAssumption(f"it has no output parameter '{strange[0]}'")
    if unsaid := [name for name in names if outcome.outputs.get(name) is None]:
        raise Gap(f"nothing says what its cached output {unsaid[0]} would be", outputs_wanted(names, "phase: cached"))
    values = (
        Value(each.name, outcome.outputs[each.name], global_name=each.global_name) for each in declared.parameters
    )
    stored = ({"name": each.name, "folder": {"path": "/", "key": f"cached/{each.name}"}} for each in declared.artifacts)
    return Outputs(tuple(values), outcome.result, artifacts=tuple(stored))


def _key(request: c.OperationRequested) -> _Key:
    """What is written or deleted may differ, and the chore still be the same."""
    operation = request.operation
    match operation:
        case c.WriteCache():
            operation = replace(operation, node_id="", outputs=None)
        case c.DeleteArtifacts():
            operation = c.DeleteArtifacts(())
    return identity(request.node), repr(to_plain(operation))


def _exchanges_in(entries: list[e.Entry]) -> dict[_Key, list[_Exchange]]:
    """Of each chore, those of the latest run that asked for it."""
    answers = {entry.event.request: entry for entry in entries if isinstance(entry.event, c.OperationDone)}
    earlier: dict[_Key, list[_Exchange]] = {}
    latest = defaultdict[_Key, list[_Exchange]](list)
    for entry in entries:
        if isinstance(entry.event, e.WorkflowRetried):
            earlier, latest = earlier | latest, defaultdict(list)
        elif isinstance(entry.event, c.OperationRequested):
            latest[_key(entry.event)].append((entry, answers.get(entry.seq)))
    return earlier | latest
