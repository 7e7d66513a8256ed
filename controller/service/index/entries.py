"""A run's entry in the index: from the state that its writer holds, or from its events."""

import contextlib
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from tiphys.controller.engine.causes.cause import Cause, Kind
from tiphys.controller.engine.causes.diagnose import cause_of_workflow
from tiphys.controller.model.events.codec import entries_of, to_json
from tiphys.controller.model.names import CRON_ORIGIN
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.model.state.fold import initial
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.summary import Summary, summary_of
from tiphys.controller.service.index.attempts import Attempt, Attempts, step_name
from tiphys.controller.service.index.identity import labels_of, pipeline_of
from tiphys.controller.service.index.stored import Details, Failures, Layout, RunCause, StepCount, pack
from tiphys.store.records import IndexEntry, Record, StreamInfo

NO_RUN = IndexEntry("", "{}")  # For a CronWorkflow's stream.

_MAX_TEXT_LENGTH = 1000


def open_entry(state: State) -> IndexEntry:
    """What a run can be selected by while it goes on."""
    labels = labels_of(state)
    return IndexEntry(str(pipeline_of(state.workflow, labels)), to_json(labels).decode())


def closed_entry(state: State, attempts: Attempts | None = None) -> IndexEntry:
    """If the run was ever retried, `attempts` must have those that its state has lost."""
    entry = _with_summary(open_entry(state), summary_of(state))
    if state.phase in UNFINISHED or entry.finished is None:
        return entry
    attempts = attempts or Attempts()
    attempts.add(state, state.nodes.values())
    calls: dict[str, list[Attempt]] = {}
    for attempt in attempts.all:
        calls.setdefault(attempt.call, []).append(attempt)
    counts, passes = _outcomes([each[-1] for each in calls.values()])
    numbers = [entry.finished, max(entry.finished - (entry.started or 0), 0)]
    numbers += [each.finished - each.started for each in passes]
    numbers += [each.inputs_and_images for each in passes]
    cause = cause_of_workflow(state)
    failures = _failures(state, calls, cause) if cause or len(passes) < len(attempts.all) else []
    return replace(
        entry,
        details=_json(Details(RunCause(cause.kind, cause.subject, cause.node, _text(cause)))) if cause else "",
        layout=_json(Layout(state.workflow.namespace, entry.series, state.phase, counts)),
        numbers=pack(numbers),
        exceptions=_json(failures) if failures else "",
    )


def entry_from_events(info: StreamInfo, records: Sequence[Record] | Exception) -> IndexEntry:
    """It raises nothing. A stream that cannot be read or replayed gets an entry that says why."""
    if info.stream.origin == CRON_ORIGIN:
        return NO_RUN
    if isinstance(records, Exception):
        return faulty_entry(info, str(records))
    try:
        attempts = Attempts(salt=info.stream.key if info.redacted else "")  # Redacted values all look the same.
        return closed_entry(attempts.replay(entries_of(records)), attempts)
    except Exception as error:
        known = NO_RUN
        with contextlib.suppress(Exception):
            known = open_entry(initial(next(entries_of(records))))
        return faulty_entry(info, f"{type(error).__name__}: {error}", known)


def faulty_entry(info: StreamInfo, fault: str, known: IndexEntry = NO_RUN) -> IndexEntry:
    with contextlib.suppress(msgspec.DecodeError):
        known = _with_summary(known, msgspec.json.decode(info.summary, type=Summary))
    return replace(known, details=_json(Details(fault=fault[:_MAX_TEXT_LENGTH].encode(errors="replace").decode())))


def _with_summary(entry: IndexEntry, summary: Summary) -> IndexEntry:
    return replace(entry, status=summary.phase.value, started=summary.started, finished=summary.finished)


def _outcomes(last_attempts: list[Attempt]) -> tuple[tuple[StepCount, ...], list[Attempt]]:
    """The steps are sorted, since those that run side by side start in any order."""
    by_step: dict[str, list[Attempt]] = {}
    for attempt in last_attempts:
        by_step.setdefault(attempt.step, []).append(attempt)
    counts = []
    passes: list[Attempt] = []
    for step, attempts in sorted(by_step.items()):
        passed = [each for each in attempts if not each.cause]
        counts.append(StepCount(step, len(passed), len(attempts) - len(passed)))
        passes += passed
    return tuple(counts), passes


def _failures(state: State, calls: dict[str, list[Attempt]], fatal: Cause | None) -> list[Failures]:
    found: dict[tuple[str, str, str], Failures] = {}

    def failures_of(step: str, cause: Cause) -> Failures:
        if (key := (step, cause.kind, cause.subject)) not in found:
            found[key] = Failures(*key, _text(cause))
        return found[key]

    last_pass: dict[int, int] = {}  # When it started, by its inputs.
    for attempts in calls.values():
        for each in attempts:
            if each.cause:
                _count(failures_of(each.step, each.cause), each)
            else:
                last_pass[each.inputs] = max(each.started, last_pass.get(each.inputs, 0))
    for attempts in calls.values():
        # That a step passes when nobody stops it does not make it flaky.
        failed = [(each, each.cause) for each in attempts if each.cause and each.cause.kind is not Kind.STOPPED]
        if failed:
            last, cause = failed[-1]
            if last_pass.get(last.inputs, -1) >= last.finished:
                failures_of(last.step, cause).flaky += 1
            else:
                failures_of(last.step, cause).unresolved.append(last.inputs_and_images)
    if fatal:
        node = state.nodes.get(fatal.node)
        failures_of(step_name(node) if node else "", fatal).is_fatal = True
    return list(found.values())


def _count(failures: Failures, attempt: Attempt) -> None:
    failures.host = attempt.host if not failures.attempts or failures.host == attempt.host else ""
    failures.attempts += 1
    failures.lost += attempt.finished - attempt.started
    for resource, seconds in attempt.usage.items():
        failures.usage[resource] = failures.usage.get(resource, 0) + seconds


def _text(cause: Cause) -> str:
    return cause.text[:_MAX_TEXT_LENGTH]


def _json(value: object) -> str:
    return to_json(value).decode()
