"""What to bear in mind about a simulation of a past run."""

from collections.abc import Iterator

from tiphys.controller.audit.redecide import describe_with_kind, json_differences
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import SimulatedRun
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.spec.workflow import Spec, parse


def notes_on(recorded_run: RecordedRun, run: SimulatedRun) -> Iterator[str]:
    if recorded_run.retry:
        seq = recorded_run.retry.seq
        yield f"It was retried or taken back at event {seq}. This is one run, with each node's latest pod."
    if recorded_run.adoption:
        yield "It was adopted. The nodes that had ended by then stand as they were, whatever the edit."
    for entry in recorded_run.edits:
        if entry.time <= run.now:
            yield f"Replayed at its time: event {entry.seq}, {describe_with_kind(entry.event)}"
    old, new = recorded_run.workflow, run.state.workflow
    if not old.errors:
        if old.spec.get("artifactRepositoryRef") != new.spec.get("artifactRepositoryRef"):
            yield "The new artifactRepositoryRef is not looked up. The recorded repository stands in for it."
        # A file seldom has the values that `argo submit -p` gave.
        yield from (f"Parameter {text}." for text in json_differences(_arguments(old), _arguments(new)))


def _arguments(workflow: WorkflowAdmitted) -> object:
    return to_plain({str(each.name): each.value for each in parse(workflow.spec, Spec).arguments.parameters})
