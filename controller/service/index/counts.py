"""The parts of a run's entry that follow from its events with no diagnosis, and so are the same in every release."""

from msgspec.structs import replace

from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.summary import Summary, summary_of
from tiphys.controller.service.index.attempts import Attempt, Attempts
from tiphys.controller.service.index.identity import labels_of, pipeline_of
from tiphys.controller.service.index.stored import Layout, StepCount, pack
from tiphys.store.records import IndexEntry


def open_entry(state: State) -> IndexEntry:
    """What a run can be selected by while it goes on."""
    labels = labels_of(state)
    return IndexEntry(str(pipeline_of(state.workflow, labels)), to_json(labels).decode())


def counted_entry(state: State, attempts: Attempts) -> IndexEntry:
    """Of a closed stream. `attempts` has those that the state has lost to a retry, and is given the others."""
    entry = with_summary(open_entry(state), summary_of(state))
    if state.phase in UNFINISHED or entry.finished is None:
        return entry
    attempts.add(state, state.nodes.values())
    counts, passes = _outcomes([each[-1] for each in attempts.by_call.values()])
    numbers = [entry.finished, max(entry.finished - (entry.started or 0), 0)]
    numbers += [each.finished - each.started for each in passes]
    numbers += [each.inputs_and_images for each in passes]
    layout = Layout(state.workflow.namespace, entry.series, state.phase, counts)
    return replace(entry, layout=to_json(layout).decode(), numbers=pack(numbers))


def with_summary(entry: IndexEntry, summary: Summary) -> IndexEntry:
    return replace(entry, status=summary.phase.value, started=summary.started, finished=summary.finished)


def _outcomes(last_attempts: list[Attempt]) -> tuple[tuple[StepCount, ...], list[Attempt]]:
    """The steps are sorted, since those that run side by side start in any order."""
    by_step: dict[str, list[Attempt]] = {}
    for attempt in last_attempts:
        by_step.setdefault(attempt.step, []).append(attempt)
    counts = []
    passes: list[Attempt] = []
    for step, attempts in sorted(by_step.items()):
        passed = [each for each in attempts if each.passed]
        counts.append(StepCount(step, len(passed), len(attempts) - len(passed)))
        passes += passed
    return tuple(counts), passes
