"""What a listing shows of a workflow. It is stored beside the stream, so that listing reads no events."""

from msgspec import Struct

from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.cron import CronState
from tiphys.controller.model.state.workflow import State


class Summary(Struct, frozen=True, omit_defaults=True):
    """One row of a listing. It is stored as JSON, so its field names are fixed."""

    phase: Phase
    message: str
    started: int | None
    finished: int | None
    nodes: int
    outdated: bool = False


def summary_of(state: State | CronState) -> Summary:
    if isinstance(state, CronState):
        return _cron_summary(state)
    if state.recorded and state.deleted and not state.finished:  # Argo never gives it a last phase.
        return Summary(state.phase, "deleted before it finished", state.started, state.time, len(state.nodes))
    started = state.started or state.finished_at
    return Summary(state.phase, state.message, started, state.finished_at, len(state.nodes), state.outdated)


def _cron_summary(state: CronState) -> Summary:
    """Its phase says only whether the stream is open."""
    spec, counters = state.definition.spec, state.snapshot.counters
    parts = [", ".join(spec.schedules)]
    if spec.suspend:
        parts.append("suspended")
    if counters.stopped:
        parts.append("stopped")
    parts += [*state.conditions, f"{counters.succeeded} succeeded, {counters.failed} failed"]
    message = "; ".join(parts)
    phase, finished = (Phase.SUCCEEDED, state.time) if state.closed else (Phase.RUNNING, None)
    return Summary(phase, message, state.opened, finished, 0)
