"""The objects of resource templates, recalled or imagined."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tiphys.controller.audit.redecide import changes
from tiphys.controller.audit.whatif.fakes.base import GAPS, Case, Fake, Gap, Life, ScheduledEvent, outputs_wanted
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.resource.conditions import parse_resource_conditions
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.resources import ResourceRequest, Target
from tiphys.controller.model.state.fold import evolve

_IMAGINED = Target("v1", "Object", "objects", "assumed")


class FakeResources(Fake[e.ResourceRequested]):
    noun = "a resource template"

    def serves(self, decision: e.Decision) -> bool:
        return isinstance(decision, e.ResourceRequested)

    def recall(self, case: Case[e.ResourceRequested], life: Life, end: int) -> Iterator[ScheduledEvent]:
        assert isinstance(life.request.event, e.ResourceRequested)
        old, new, shift = life.request.event.action, case.request.action, case.time - life.request.time
        if change := next(changes(_deed(old), _deed(new)), None):
            yield ScheduledEvent(case.time, GAPS, Gap(f"it is not the action that was taken: {change}"))
            return
        acted = False
        for entry in life.sightings:
            sighting, time = entry.event, entry.time + shift
            assert isinstance(sighting, e.Observation)
            try:
                if acted and new != old:
                    sighting = _seen_anew(sighting, old, new)
                yield ScheduledEvent(time, entry.seq, sighting)
            except Gap as gap:
                yield ScheduledEvent(time, GAPS, gap)
            acted = acted or isinstance(sighting, e.ResourceActed)
        yield ScheduledEvent(end + shift, GAPS, Gap("the log follows its object no further than this", _wanted(new)))

    def imagine(self, case: Case[e.ResourceRequested], outcome: AssumedOutcome) -> Iterator[tuple[int, e.Observation]]:
        outcome.refuse(self.noun, "exit", "result", "evicted", "containers", "status", "headers")
        name, action = case.node.name, case.request.action
        if outcome.phase != "Pending" and not (case.node.resource_action and case.node.resource_action.targets):
            yield 0, e.ResourceLocated(name, (_IMAGINED,))
        match outcome.phase:
            case "Failed" | "Error":
                message = outcome.message or "assumed failure"
                yield outcome.after, e.ResourceRefused(name, message, uncertain=outcome.phase == "Error")
            case "deleted":
                yield outcome.after, e.ResourceGone(name)
            case "Succeeded" if not action.reads_object:
                outcome.refuse("a resource template with no conditions", "fields")
                yield outcome.after, e.ResourceActed(name)
            case "Succeeded":
                yield from _sightings(case, outcome)


def _deed(action: ResourceRequest) -> Any:
    return to_plain(replace(action, success="", failure="", outputs={}))


class _Everything(dict[str, Any]):
    """An object that has every field."""

    def get(self, *_: Any) -> Any:
        return self


def _fields_read(action: ResourceRequest) -> list[str]:
    return list(parse_resource_conditions(action.success, action.failure).project(_Everything()))


def _satisfies(fields: dict[str, Any], action: ResourceRequest) -> bool:
    try:
        return parse_resource_conditions(action.success, action.failure).judge(fields).outcome == "succeeded"
    except ExpressionError:
        return False


def _wanted(action: ResourceRequest) -> str:
    fields = ", ".join(f"{name}: VALUE" for name in _fields_read(action))
    return outputs_wanted(list(action.outputs), *[f"fields: {{{fields}}}"] * bool(fields))


def _seen_anew(sighting: e.Observation, old: ResourceRequest, new: ResourceRequest) -> e.Observation:
    """The log has only the fields that the old conditions read, and outputs only from where those were met."""
    if isinstance(sighting, e.ResourceRefused) and not sighting.transient and old.outputs:
        raise Gap("reading its outputs may be what failed, and its conditions or outputs have changed", _wanted(new))
    if not isinstance(sighting, e.ResourceObserved):
        return sighting
    logged, read = _fields_read(old), _fields_read(new)
    if unlogged := [name for name in read if name not in logged]:
        raise Gap(f"its conditions read {', '.join(unlogged)}, which the log does not hold", _wanted(new))
    fields = {name: sighting.fields[name] for name in read if name in sighting.fields}
    if not _satisfies(fields, new):
        return replace(sighting, fields=fields, outputs={})
    collected = {old.outputs[name]: value for name, value in sighting.outputs.items()}
    if missing := [name for name, query in new.outputs.items() if query not in collected]:
        raise Gap(f"its output {missing[0]} was not collected here", outputs_wanted(list(new.outputs)))
    return replace(sighting, fields=fields, outputs={name: collected[query] for name, query in new.outputs.items()})


def _sightings(case: Case[e.ResourceRequested], outcome: AssumedOutcome) -> Iterator[tuple[int, e.Observation]]:
    name, action, state = case.node.name, case.request.action, case.state
    if not outcome.fields:
        # No object can be made up to satisfy any CEL whatever, so the request is restated without its conditions.
        action = replace(action, success="", failure="")
        evolve(state, e.Entry(state.version, state.time, replace(case.request, action=action)))
    if action.reads_object:
        yield 0, e.ResourceActed(name, _IMAGINED.name)
    conditions, read = parse_resource_conditions(action.success, action.failure), _fields_read(action)
    objects = outcome.fields or ({},)
    for count, given in enumerate(objects, 1):
        fields = conditions.project(given) | {path: given[path] for path in read if path in given}
        unsaid = [output for output in action.outputs if output not in outcome.outputs]
        if unsaid and _satisfies(fields, action):
            raise Gap(f"nothing says what its output {unsaid[0]} would be", _wanted(action))
        outputs = {output: value or "" for output, value in outcome.outputs.items()}
        yield outcome.after * count // len(objects), e.ResourceObserved(name, fields, outputs)
