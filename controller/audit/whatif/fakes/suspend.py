"""People who resume Suspend nodes, recalled or imagined."""

from collections.abc import Iterator

from tiphys.controller.audit.whatif.fakes.base import GAPS, Case, Fake, Gap, Life, ScheduledEvent, outputs_wanted
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome
from tiphys.controller.model.events.values import Timer
from tiphys.controller.model.events.workflow import Decision, NodeEdited, NodeStarted, Observation
from tiphys.controller.model.phases import NodeType, Phase


class FakeSuspensions(Fake[NodeStarted]):
    noun = "a Suspend node"
    usual = None  # Whether someone approves is no detail.

    def serves(self, decision: Decision) -> bool:
        return isinstance(decision, NodeStarted) and decision.type is NodeType.SUSPEND

    def recall(self, case: Case[NodeStarted], life: Life, end: int) -> Iterator[ScheduledEvent]:
        """People act by the clock, so their edits keep their times."""
        shift = 0 if life.keeps_clock else case.time - life.request.time
        for entry in life.sightings:
            assert isinstance(entry.event, NodeEdited)
            if entry.time + shift < case.time:
                yield ScheduledEvent(
                    case.time, GAPS, Gap("it would not yet have been waiting when it was resumed or edited")
                )
            yield ScheduledEvent(entry.time + shift, entry.seq, entry.event)
        yield ScheduledEvent(end + shift, GAPS, Gap("nobody had resumed it by then"))

    def imagine(self, case: Case[NodeStarted], outcome: AssumedOutcome) -> Iterator[tuple[int, Observation]]:
        outcome.refuse(self.noun, "exit", "result", "fields", "deleted", "evicted", "Pending")
        outcome.refuse(self.noun, "containers", "status", "headers")
        supplied = {name: value for name, value in outcome.outputs.items() if value is not None}
        awaited = case.node.outputs.parameters if case.node.outputs else ()
        unsaid = [each.name for each in awaited if each.value is None and "default" not in (each.value_from or {})]
        if outcome.phase == "Succeeded" and not outcome.outputs.keys() >= set(unsaid):
            raise Gap("nothing says what would be supplied", outputs_wanted(unsaid))
        if outcome.phase != "Running":
            yield outcome.after, NodeEdited(case.node.name, Phase(outcome.phase), outcome.message, supplied)

    def ends_unaided(self, case: Case[NodeStarted]) -> bool:
        return Timer.RESUME in case.state.timers.get(case.node.name, ())
