"""A run's spec as text to edit, and what the run would have done with the edited text."""

import dataclasses
from typing import Any

import yaml

from tiphys.controller.audit.history import History
from tiphys.controller.audit.redecide import first_difference, why_not_redecidable
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.compare import changed_nodes, first_divergence
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import run_simulation
from tiphys.controller.documents.yaml_files import UnreadableFile, read_documents
from tiphys.controller.documents.yaml_scalars import plain_value, through_float
from tiphys.controller.local.submission import SubmissionError
from tiphys.controller.model.events.codec import to_json, to_plain
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.times import precise
from tiphys.controller.server.errors import Refusal
from tiphys.controller.spec_edit.edit import SpecEdit, recorded_documents
from tiphys.controller.spec_edit.notes import notes_on

_SOURCE = "spec"  # In place of a file's name, in messages.


class _Dumper(yaml.SafeDumper):
    """Writes what `read_documents` reads back unchanged, and scripts as blocks."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        try:
            is_plain = isinstance(plain_value(text), str)  # To Kubernetes, `y` and `1e3` are not text.
        except ValueError:
            is_plain = False
        style = "|" if "\n" in text else None if is_plain else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def spec_json(history: History) -> bytes:
    history.state()  # Raises a clear error if the events cannot be replayed.
    bodies = _bodies_of(RecordedRun(history.entries()))
    text = yaml.dump_all(bodies, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
    return to_json({"spec": text, "whyNoWhatIf": why_not_redecidable(history.run.info)})


def what_if_json(history: History, spec: str, assume: list[str]) -> bytes:
    """Raises a `Refusal` for what is wrong with the spec or an assumption."""
    if why := why_not_redecidable(history.run.info):
        raise Refusal(f"{history.run.full_name} cannot be decided again: {why}")
    recorded, recorded_run = history.state(), RecordedRun(history.entries())
    try:
        assumptions = Assumptions(assume)
        if not (documents := read_documents(spec.encode(errors="replace"), _SOURCE)):
            raise SubmissionError("the spec holds no Workflow")
        bodies = _with_recorded_numbers([each.body for each in documents], _bodies_of(recorded_run))
        documents = [dataclasses.replace(each, body=body) for each, body in zip(documents, bodies, strict=True)]
        edit = SpecEdit(documents, [], {})
        edit.check()
        edited = edit.applied_to(recorded_run)
        edit.require_applied(recorded_run.workflow.name)
        run = run_simulation(edited.workflow, recorded_run.start, assumptions, recorded_run, edited.supplied)
    except (UnreadableFile, SubmissionError, BadAssumption, ValueError) as error:
        raise Refusal(str(error)) from None
    notes = [*notes_on(recorded_run, run), *run.guesses]
    notes += (f"Warning: {each}" for each in edited.workflow.warnings if each not in recorded_run.workflow.warnings)
    notes += (f"The assumption {each.text} matches no node." for each in assumptions.all if not each.matched)
    if difference := first_difference(history):
        notes.append(f"Even with no edit, what you may see of the run is decided otherwise at event {difference.seq}.")
    divergence = first_divergence(recorded_run, run)
    return to_json(
        {
            "recorded": _outcome(recorded),
            "supposed": _outcome(run.state),
            "isEdited": edited.is_edited,
            "divergence": divergence and to_plain(divergence) | {"time": precise(divergence.time)},
            "changes": changed_nodes(recorded, run.state),
            "unknowns": run.unknowns,
            "assumed": run.assumed,
            "notes": notes,
        }
    )


def _bodies_of(recorded_run: RecordedRun) -> Any:
    return to_plain([document.body for document in recorded_documents(recorded_run)])


def _with_recorded_numbers(edited: Any, recorded: Any) -> Any:
    """Reading YAML makes `1` of `1.0` and rounds large integers, as `argo submit` does. That is no edit."""
    match edited, recorded:
        case dict(), dict():
            return {key: _with_recorded_numbers(value, recorded.get(key)) for key, value in edited.items()}
        case list(), list():
            by_place = {_place(each, index): each for index, each in enumerate(recorded)}
            return [_with_recorded_numbers(each, by_place.get(_place(each, at))) for at, each in enumerate(edited)]
    is_number = type(edited) in (int, float) and type(recorded) in (int, float)
    return recorded if is_number and edited == through_float(recorded) else edited


def _place(item: Any, index: int) -> str | int:
    """A template or task is known by its name, so that adding another does not move it."""
    name = item.get("name") if isinstance(item, dict) else None
    return name if isinstance(name, str) else index


def _outcome(state: State) -> dict[str, object]:
    took = None if state.finished_at is None or state.started is None else state.finished_at - state.started
    return {"phase": state.phase if state.finished else None, "message": state.message, "durationMs": took}
