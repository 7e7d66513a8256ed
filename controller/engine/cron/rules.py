"""A CronWorkflow's rules: whether a scheduled time starts a run, which runs are pruned, and when it all stops."""

from tiphys.controller.engine.cron.conditions import evaluate_cron_when, evaluate_stop_strategy
from tiphys.controller.model.events import cron
from tiphys.controller.model.events.rules import CronRule
from tiphys.controller.model.events.workflow import Decision, Entry, Event, Observation
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.cron import SPEC_ERROR, SUBMISSION_ERROR, CronState, evolve_cron
from tiphys.controller.model.times import SECOND

SUCCESSES_KEPT, FAILURES_KEPT = 3, 1  # Argo's default history limits.


def run_name(cron_name: str, time: int) -> str:
    return f"{cron_name}-{time // SECOND}"


def react(state: CronState, observation: Observation, now: int) -> list[Entry]:
    """Apply the observation, and return it with its decisions. Returns nothing if it says nothing new."""
    if not _is_new(state, observation):
        return []
    ctx = _CronContext(state, max(now, state.time))
    before = state.snapshot.counters
    ctx.add(observation)
    if isinstance(observation, cron.CronClosed):
        return ctx.entries
    counters = state.snapshot.counters
    if (counters.succeeded, counters.failed) != (before.succeeded, before.failed):
        _stop_if_due(ctx)
    if isinstance(observation, cron.CronTimeCame):
        _on_scheduled_time(ctx, observation)
    elif (held := state.snapshot.held) and _is_within_deadline(state, held) and not _blocker(state):
        _run_or_skip(ctx, held)
    _prune(ctx)
    return ctx.entries


def _is_new(state: CronState, observation: Observation) -> bool:
    snapshot = state.snapshot
    match observation:
        case cron.CronEdited(definition):
            return definition != state.definition
        case cron.CronStatusEdited(counters):
            return counters != snapshot.counters
        case cron.CronRunSeen(name, uid, outcome):
            return not (run := snapshot.runs.get(name)) or (run.uid, run.outcome) != (uid, outcome)
        case cron.CronRunGone(name):
            return name in snapshot.runs or bool(snapshot.owed and snapshot.owed.name == name)
    return True


class _CronContext:
    """Collects one observation and its decisions, and applies each to the state."""

    def __init__(self, state: CronState, time: int) -> None:
        self.state, self._time = state, time
        self.entries: list[Entry] = []

    def add(self, event: Event) -> None:
        self.entries.append(Entry(self.state.version + 1, self._time, event))
        evolve_cron(self.state, self.entries[-1])

    def emit(self, rule: CronRule, decision: Decision) -> None:
        decision.cause = self.entries[0].seq
        decision.rule = rule
        self.add(decision)


def _on_scheduled_time(ctx: _CronContext, came: cron.CronTimeCame) -> None:
    if came.first is not None:
        reason = "the controller was down or held up, and only the latest missed time can run"
        ctx.emit(CronRule.SUPERSEDED, cron.CronTimeSkipped(came.first, reason, until=came.time))
    if came.missed and not _is_within_deadline(ctx.state, came.time):
        late = (ctx.state.time - came.time) // SECOND
        deadline = ctx.state.definition.spec.starting_deadline_seconds
        reason = f"the controller came to it {late} s late, and startingDeadlineSeconds is {deadline}"
        ctx.emit(CronRule.MISSED, cron.CronTimeSkipped(came.time, reason))
    else:
        _run_or_skip(ctx, came.time)


def _is_within_deadline(state: CronState, time: int) -> bool:
    return state.time < time + state.definition.spec.starting_deadline_seconds * SECOND


def _run_or_skip(ctx: _CronContext, time: int) -> None:
    """Start the run for a scheduled time, or log why not."""
    state, spec = ctx.state, ctx.state.definition.spec
    name = run_name(state.name, time)
    if name in state.snapshot.runs:
        ctx.emit(CronRule.EXISTS, cron.CronTimeSkipped(time, f"its run, {name}, exists already"))
    elif error := _stop_if_due(ctx):
        ctx.emit(CronRule.STOP_ERROR, cron.CronTimeSkipped(time, f"stopStrategy: {error}", condition=SPEC_ERROR))
    elif state.snapshot.counters.stopped:
        ctx.emit(CronRule.STOPPED, cron.CronTimeSkipped(time, "stopStrategy has stopped the CronWorkflow"))
    elif blocker := _blocker(state):
        rule, reason = blocker
        ctx.emit(rule, cron.CronTimeSkipped(time, reason, held=_is_within_deadline(state, time)))
    elif _when_holds(ctx, time):
        replaces = tuple(state.active) if spec.concurrency_policy == "Replace" else ()
        rule = CronRule.REPLACE if replaces else CronRule.RUN
        ctx.emit(rule, cron.CronRunRequested(cron.RunRequest(name, time, replaces)))


def _blocker(state: CronState) -> tuple[CronRule, str] | None:
    """The rule and the reason that block a run now, but may no longer do so within `startingDeadlineSeconds`."""
    spec, errors = state.definition.spec, state.definition.errors
    if errors:
        return CronRule.INVALID, f"the spec is invalid: {errors[0]}"
    if spec.suspend:
        return CronRule.SUSPENDED, "the CronWorkflow is suspended"
    if spec.concurrency_policy == "Forbid" and (active := state.active):
        return CronRule.FORBID, f"concurrencyPolicy is Forbid, and {active[0]} is active"
    return None


def _when_holds(ctx: _CronContext, time: int) -> bool:
    if not (source := ctx.state.definition.spec.when):
        return True
    verdict = evaluate_cron_when(ctx.state, source)
    ctx.emit(CronRule.WHEN, verdict)
    if verdict.error:
        skipped = cron.CronTimeSkipped(time, f"when: {verdict.error}", condition=SUBMISSION_ERROR)
        ctx.emit(CronRule.WHEN_ERROR, skipped)
    elif not verdict.result:
        ctx.emit(CronRule.WHEN_FALSE, cron.CronTimeSkipped(time, f"when '{verdict.resolved}' evaluated false"))
    return bool(verdict.result)


def _stop_if_due(ctx: _CronContext) -> str:
    """Apply `stopStrategy`. Returns its expression's error, if it has one."""
    state, strategy = ctx.state, ctx.state.definition.spec.stop_strategy
    if not strategy or state.snapshot.counters.stopped or state.definition.errors:
        return ""
    verdict = evaluate_stop_strategy(state, strategy.expression)
    ctx.emit(CronRule.STOP, verdict)
    if verdict.result:
        ctx.emit(CronRule.STOP, cron.CronStopped())
    return verdict.error


def _prune(ctx: _CronContext) -> None:
    """Apply the history limits. An invalid spec may not have those that its author meant, so it deletes nothing."""
    spec, runs = ctx.state.definition.spec, ctx.state.snapshot.runs
    if ctx.state.definition.errors:
        return
    ended = sorted((run.finished, name) for name, run in runs.items() if run.outcome and not run.pruned)
    for good, limit, default in (
        (True, spec.successful_jobs_history_limit, SUCCESSES_KEPT),
        (False, spec.failed_jobs_history_limit, FAILURES_KEPT),
    ):
        newest_first = [name for _, name in reversed(ended) if (runs[name].outcome is Phase.SUCCEEDED) == good]
        for name in newest_first[default if limit < 0 else limit :]:
            ctx.emit(CronRule.HISTORY, cron.CronRunPruned(name))
