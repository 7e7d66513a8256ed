"""The fake for resource templates: what happens to their Kubernetes objects."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tiphys.controller.audit.redecide import json_differences
from tiphys.controller.audit.whatif.fakes.base import Fake, RequestContext, outcome_template
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome
from tiphys.controller.audit.whatif.recorded_run import RecordedRequest
from tiphys.controller.audit.whatif.scheduled_event import GAP_RANK, Gap, ScheduledEvent, gap_at
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.resource.conditions import parse_resource_conditions
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.resources import ResourceRequest, Target
from tiphys.controller.model.state.fold import evolve

_ASSUMED_TARGET = Target("v1", "Object", "objects", "assumed")


class FakeResources(Fake[e.ResourceRequested]):
    def from_log(
        self, context: RequestContext[e.ResourceRequested], recorded: RecordedRequest, end: int
    ) -> Iterator[ScheduledEvent]:
        assert isinstance(recorded.request.event, e.ResourceRequested)
        old = recorded.request.event.action
        new = context.request.action
        shift = context.time - recorded.request.time
        if change := next(json_differences(_comparable(old), _comparable(new)), None):
            yield gap_at(context.time, f"it is not the action that was taken: {change}")
            return
        acted = False
        for entry in recorded.observations:
            observation = entry.event
            time = entry.time + shift
            assert isinstance(observation, e.Observation)
            try:
                if acted and new != old:
                    observation = _under_new_conditions(observation, old, new)
                yield ScheduledEvent(time, entry.seq, observation)
            except Gap as gap:
                yield ScheduledEvent(time, GAP_RANK, gap)
            acted = acted or isinstance(observation, e.ResourceActed)
        yield gap_at(end + shift, "the log follows its object no further than this", _outcome_template_for(new))

    def from_outcome(
        self, context: RequestContext[e.ResourceRequested], outcome: AssumedOutcome
    ) -> Iterator[tuple[int, e.Observation]]:
        outcome.reject_keys("a resource template", "exit", "result", "evicted", "containers", "status", "headers")
        name = context.node.name
        action = context.request.action
        if outcome.phase != "Pending" and not (context.node.resource_action and context.node.resource_action.targets):
            yield 0, e.ResourceLocated(name, (_ASSUMED_TARGET,))
        match outcome.phase:
            case "Failed" | "Error":
                message = outcome.message or "assumed failure"
                yield outcome.after, e.ResourceRefused(name, message, uncertain=outcome.phase == "Error")
            case "deleted":
                yield outcome.after, e.ResourceGone(name)
            case "Succeeded" if not action.reads_object:
                outcome.reject_keys("a resource template with no conditions", "fields")
                yield outcome.after, e.ResourceActed(name)
            case "Succeeded":
                yield from _object_observations(context, outcome)


def _comparable(action: ResourceRequest) -> Any:
    """What the action does to the cluster, apart from how its result is judged."""
    return to_plain(replace(action, success="", failure="", outputs={}))


class _ObjectWithEveryField(dict[str, Any]):
    """Projecting conditions onto it lists the fields that they read."""

    def get(self, *_: Any) -> Any:
        return self


def _fields_read(action: ResourceRequest) -> list[str]:
    return list(parse_resource_conditions(action.success, action.failure).project(_ObjectWithEveryField()))


def _satisfies(fields: dict[str, Any], action: ResourceRequest) -> bool:
    try:
        return parse_resource_conditions(action.success, action.failure).judge(fields).outcome == "succeeded"
    except ExpressionError:
        return False


def _outcome_template_for(action: ResourceRequest) -> str:
    fields = ", ".join(f"{name}: VALUE" for name in _fields_read(action))
    other_keys = ["fields: {" + fields + "}"] if fields else []
    return outcome_template(list(action.outputs), *other_keys)


def _under_new_conditions(observation: e.Observation, old: ResourceRequest, new: ResourceRequest) -> e.Observation:
    """The log has only the fields that the old conditions read, and outputs only from where those were met."""
    if isinstance(observation, e.ResourceRefused) and not observation.transient and old.outputs:
        raise Gap(
            "reading its outputs may be what failed, and its conditions or outputs have changed",
            _outcome_template_for(new),
        )
    if not isinstance(observation, e.ResourceObserved):
        return observation
    logged, read = _fields_read(old), _fields_read(new)
    if unlogged := [name for name in read if name not in logged]:
        raise Gap(f"its conditions read {', '.join(unlogged)}, which the log does not hold", _outcome_template_for(new))
    fields = {name: observation.fields[name] for name in read if name in observation.fields}
    if not _satisfies(fields, new):
        return replace(observation, fields=fields, outputs={})
    collected = {old.outputs[name]: value for name, value in observation.outputs.items()}
    if missing := [name for name, query in new.outputs.items() if query not in collected]:
        raise Gap(f"its output {missing[0]} was not collected here", outcome_template(list(new.outputs)))
    return replace(observation, fields=fields, outputs={name: collected[query] for name, query in new.outputs.items()})


def _object_observations(
    context: RequestContext[e.ResourceRequested], outcome: AssumedOutcome
) -> Iterator[tuple[int, e.Observation]]:
    name = context.node.name
    action = context.request.action
    state = context.state
    if not outcome.fields:
        # No object can be made up to satisfy arbitrary CEL, so the request is restated without its conditions.
        action = replace(action, success="", failure="")
        evolve(state, e.Entry(state.version, state.time, replace(context.request, action=action)))
    if action.reads_object:
        yield 0, e.ResourceActed(name, _ASSUMED_TARGET.name)
    conditions = parse_resource_conditions(action.success, action.failure)
    read = _fields_read(action)
    objects = outcome.fields or ({},)
    for count, given in enumerate(objects, 1):
        fields = conditions.project(given) | {path: given[path] for path in read if path in given}
        missing = [output for output in action.outputs if output not in outcome.outputs]
        if missing and _satisfies(fields, action):
            raise Gap(f"nothing says what its output {missing[0]} would be", _outcome_template_for(action))
        outputs = {output: value or "" for output, value in outcome.outputs.items()}
        yield outcome.after * count // len(objects), e.ResourceObserved(name, fields, outputs)
