"""A closed stream's entry, with the causes of its failures: from the state that its writer holds, or its events."""

import contextlib
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from tiphys.controller.engine.causes.cause import Cause, Kind
from tiphys.controller.engine.causes.diagnose import cause_of_node, cause_of_workflow
from tiphys.controller.model.events.codec import entries_of, to_json
from tiphys.controller.model.names import CRON_ORIGIN
from tiphys.controller.model.state.fold import initial
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.status.summary import Summary
from tiphys.controller.service.index.attempts import Attempt, Attempts, step_name
from tiphys.controller.service.index.counts import counted_entry, open_entry, with_summary
from tiphys.controller.service.index.stored import Details, Failures, RunCause
from tiphys.store.records import IndexEntry, Record, StreamInfo

NO_RUN = IndexEntry("", "{}")  # For a CronWorkflow's stream.

_MAX_TEXT_LENGTH = 1000


def closed_entry(state: State, attempts: Attempts | None = None) -> IndexEntry:
    """If the run was ever retried, `attempts` must have those that its state has lost."""
    attempts = attempts or Attempts(_diagnose)
    entry = counted_entry(state, attempts)
    if not entry.layout:
        return entry
    fatal = _stored(cause) if (cause := cause_of_workflow(state)) else None
    failures = _failures(state, attempts.by_call, fatal)
    return replace(
        entry, details=_json(Details(fatal)) if fatal else "", exceptions=_json(failures) if failures else ""
    )


def entry_from_events(info: StreamInfo, records: Sequence[Record] | Exception) -> IndexEntry:
    """It raises nothing. A stream that cannot be read or replayed gets an entry that says why."""
    if info.stream.origin == CRON_ORIGIN:
        return NO_RUN
    if isinstance(records, Exception):
        return faulty_entry(info, str(records))
    try:
        attempts = Attempts(_diagnose, info)
        return closed_entry(attempts.replay(entries_of(records)), attempts)
    except Exception as error:
        known = NO_RUN
        with contextlib.suppress(Exception):
            known = open_entry(initial(next(entries_of(records))))
        return faulty_entry(info, f"{type(error).__name__}: {error}", known)


def faulty_entry(info: StreamInfo, fault: str, known: IndexEntry = NO_RUN) -> IndexEntry:
    with contextlib.suppress(msgspec.DecodeError):
        known = with_summary(known, msgspec.json.decode(info.summary, type=Summary))
    return replace(known, details=_json(Details(fault=fault[:_MAX_TEXT_LENGTH].encode(errors="replace").decode())))


def _failures(state: State, calls: dict[str, list[Attempt]], fatal: RunCause | None) -> list[Failures]:
    found: dict[tuple[str, str, str], Failures] = {}

    def failures_of(step: str, cause: RunCause) -> Failures:
        if (key := (step, cause.kind, cause.subject)) not in found:
            found[key] = Failures(*key, cause.text)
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
        failed = [(each, each.cause) for each in attempts if each.cause and each.cause.kind != Kind.STOPPED]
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


def _diagnose(state: State, node: Node) -> RunCause:
    return _stored(cause_of_node(state, node))


def _stored(cause: Cause) -> RunCause:
    return RunCause(cause.kind.value, cause.subject[:_MAX_TEXT_LENGTH], cause.node, cause.text[:_MAX_TEXT_LENGTH])


def _json(value: object) -> str:
    return to_json(value).decode()
