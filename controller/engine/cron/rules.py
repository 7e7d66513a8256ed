"""A CronWorkflow's rules: whether a scheduled time starts a run, which runs are pruned, and when it all stops."""

from tiphys.controller.engine.cron.conditions import stop_verdict, when_verdict
from tiphys.controller.model.events import cron
from tiphys.controller.model.events.rules import CronRule
from tiphys.controller.model.events.workflow import Decision, Entry, Event, Observation
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.cron import SPEC_ERROR, SUBMISSION_ERROR, CronState, evolve_cron
from tiphys.controller.model.times import SECOND

SUCCESSES_KEPT, FAILURES_KEPT = 3, 1


def run_name(cron_name: str, time: int) -> str:
    return f"{cron_name}-{time // SECOND}"


def react(state: CronState, observation: Observation, now: int) -> list[Entry]:
    """The observation and its decisions, which the state then holds. Nothing, if it is no news."""
    if not _is_news(state, observation):
        return []
    ctx, before = _CronContext(state, max(now, state.time)), state.standing.counters
    ctx.add(observation)
    if isinstance(observation, cron.CronClosed):
        return ctx.entries
    counters = state.standing.counters
    if (counters.succeeded, counters.failed) != (before.succeeded, before.failed):
        _stop_if_due(ctx)
    if isinstance(observation, cron.CronTimeCame):
        _time_came(ctx, observation)
    elif (held := state.standing.held) and _is_within_deadline(state, held) and not _hindrance(state):
        _consider(ctx, held)
    _prune(ctx)
    return ctx.entries


def _is_news(state: CronState, observation: Observation) -> bool:
    standing = state.standing
    match observation:
        case cron.CronEdited(definition):
            return definition != state.definition
        case cron.CronStatusEdited(counters):
            return counters != standing.counters
        case cron.CronRunSeen(name, uid, outcome):
            return not (run := standing.runs.get(name)) or (run.uid, run.outcome) != (uid, outcome)
        case cron.CronRunGone(name):
            return name in standing.runs or bool(standing.owed and standing.owed.name == name)
    return True


class _CronContext:
    def __init__(self, state: CronState, time: int) -> None:
        self.state, self._time = state, time
        self.entries: list[Entry] = []

    def add(self, event: Event) -> None:
        self.entries.append(Entry(self.state.version + 1, self._time, event))
        evolve_cron(self.state, self.entries[-1])

    def because(self, rule: CronRule, decision: Decision) -> None:
        decision.cause, decision.rule = self.entries[0].seq, rule
        self.add(decision)


def _time_came(ctx: _CronContext, came: cron.CronTimeCame) -> None:
    if came.first is not None:
        reason = "the controller was down or held up, and only the latest missed time can run"
        ctx.because(CronRule.SUPERSEDED, cron.CronTimeSkipped(came.first, reason, until=came.time))
    if came.missed and not _is_within_deadline(ctx.state, came.time):
        late, deadline = (ctx.state.time - came.time) // SECOND, ctx.state.definition.spec.starting_deadline_seconds
        reason = f"the controller came to it {late} s late, and startingDeadlineSeconds is {deadline}"
        ctx.because(CronRule.MISSED, cron.CronTimeSkipped(came.time, reason))
    else:
        _consider(ctx, came.time)


def _is_within_deadline(state: CronState, time: int) -> bool:
    return state.time < time + state.definition.spec.starting_deadline_seconds * SECOND


def _consider(ctx: _CronContext, time: int) -> None:
    state, spec = ctx.state, ctx.state.definition.spec
    name = run_name(state.name, time)
    if name in state.standing.runs:
        ctx.because(CronRule.EXISTS, cron.CronTimeSkipped(time, f"its run, {name}, exists already"))
    elif error := _stop_if_due(ctx):
        ctx.because(CronRule.STOP_ERROR, cron.CronTimeSkipped(time, f"stopStrategy: {error}", condition=SPEC_ERROR))
    elif state.standing.counters.stopped:
        ctx.because(CronRule.STOPPED, cron.CronTimeSkipped(time, "stopStrategy has stopped the CronWorkflow"))
    elif hindrance := _hindrance(state):
        rule, reason = hindrance
        ctx.because(rule, cron.CronTimeSkipped(time, reason, held=_is_within_deadline(state, time)))
    elif _when_holds(ctx, time):
        replaces = tuple(state.active) if spec.concurrency_policy == "Replace" else ()
        ctx.because(
            CronRule.REPLACE if replaces else CronRule.RUN, cron.CronRunRequested(cron.RunRequest(name, time, replaces))
        )


def _hindrance(state: CronState) -> tuple[CronRule, str] | None:
    """The rule and the reason, for what may pass before `startingDeadlineSeconds` does."""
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
    ctx.because(CronRule.WHEN, verdict := when_verdict(ctx.state, source))
    if verdict.error:
        ctx.because(
            CronRule.WHEN_ERROR, cron.CronTimeSkipped(time, f"when: {verdict.error}", condition=SUBMISSION_ERROR)
        )
    elif not verdict.result:
        ctx.because(CronRule.WHEN_FALSE, cron.CronTimeSkipped(time, f"when '{verdict.resolved}' evaluated false"))
    return bool(verdict.result)


def _stop_if_due(ctx: _CronContext) -> str:
    """Returns the expression's error, if it has one."""
    state, strategy = ctx.state, ctx.state.definition.spec.stop_strategy
    if not strategy or state.standing.counters.stopped or state.definition.errors:
        return ""
    ctx.because(CronRule.STOP, verdict := stop_verdict(state, strategy.expression))
    if verdict.result:
        ctx.because(CronRule.STOP, cron.CronStopped())
    return verdict.error


def _prune(ctx: _CronContext) -> None:
    """An invalid spec may not have the limits that its author meant, so it deletes nothing."""
    spec, runs = ctx.state.definition.spec, ctx.state.standing.runs
    if ctx.state.definition.errors:
        return
    ended = sorted((run.finished, name) for name, run in runs.items() if run.outcome and not run.pruned)
    for good, limit, default in (
        (True, spec.successful_jobs_history_limit, SUCCESSES_KEPT),
        (False, spec.failed_jobs_history_limit, FAILURES_KEPT),
    ):
        newest_first = [name for _, name in reversed(ended) if (runs[name].outcome is Phase.SUCCEEDED) == good]
        for name in newest_first[default if limit < 0 else limit :]:
            ctx.because(CronRule.HISTORY, cron.CronRunPruned(name))
