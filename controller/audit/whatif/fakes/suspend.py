"""The fake for Suspend nodes: who resumes them, and when."""

from collections.abc import Iterator

from tiphys.controller.audit.whatif.fakes.base import Fake, RequestContext, outcome_template
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome
from tiphys.controller.audit.whatif.recorded_run import RecordedRequest
from tiphys.controller.audit.whatif.scheduled_event import Gap, ScheduledEvent, gap_at
from tiphys.controller.model.events.values import Timer
from tiphys.controller.model.events.workflow import NodeEdited, NodeStarted, Observation
from tiphys.controller.model.phases import Phase

_INAPPLICABLE = ("exit", "result", "fields", "deleted", "evicted", "Pending", "containers", "status", "headers")


class FakeSuspend(Fake[NodeStarted]):
    default_outcome = None  # That someone approves is too important to take for granted.

    def from_log(
        self, context: RequestContext[NodeStarted], recorded: RecordedRequest, end: int
    ) -> Iterator[ScheduledEvent]:
        """People act by the clock, so their edits keep their times."""
        shift = 0 if recorded.keeps_clock else context.time - recorded.request.time
        for entry in recorded.observations:
            assert isinstance(entry.event, NodeEdited)
            if entry.time + shift < context.time:
                yield gap_at(context.time, "it would not yet have been waiting when it was resumed or edited")
            yield ScheduledEvent(entry.time + shift, entry.seq, entry.event)
        yield gap_at(end + shift, "nobody had resumed it by then")

    def from_outcome(
        self, context: RequestContext[NodeStarted], outcome: AssumedOutcome
    ) -> Iterator[tuple[int, Observation]]:
        outcome.reject_keys("a Suspend node", *_INAPPLICABLE)
        supplied = {name: value for name, value in outcome.outputs.items() if value is not None}
        awaited = context.node.outputs.parameters if context.node.outputs else ()
        missing = [each.name for each in awaited if each.value is None and "default" not in (each.value_from or {})]
        if outcome.phase == "Succeeded" and not outcome.outputs.keys() >= set(missing):
            raise Gap("nothing says what would be supplied", outcome_template(missing))
        if outcome.phase != "Running":
            yield outcome.after, NodeEdited(context.node.name, Phase(outcome.phase), outcome.message, supplied)

    def ends_by_itself(self, context: RequestContext[NodeStarted]) -> bool:
        return Timer.RESUME in context.state.timers.get(context.node.name, ())
