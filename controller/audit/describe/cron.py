"""A one-line description of each event of a CronWorkflow."""

from collections.abc import Callable
from typing import Any

from tiphys.controller.model.events import cron
from tiphys.controller.model.times import rfc3339
from tiphys.controller.model.wording import joined


def _definition(definition: cron.CronDefinition) -> str:
    spec = definition.spec
    schedules = ", ".join(spec.schedules) + (spec.timezone and f" in {spec.timezone}")
    suspended = "suspended" if spec.suspend else ""
    errors = (f"error: {error}" for error in definition.errors)
    warnings = (f"warning: {warning}" for warning in definition.warnings)
    return joined("; ", schedules, spec.concurrency_policy, suspended, *errors, *warnings)


def _opened(event: cron.CronOpened) -> str:
    source = f"continues {event.continues}" if event.continues else f"UID {event.uid}"
    return f"{event.namespace}/{event.name}, {source}; {_definition(event.definition)}"


def _counters(counters: cron.CronCounters) -> str:
    last = "never" if counters.last_scheduled is None else rfc3339(counters.last_scheduled)
    stopped = ", stopped" if counters.stopped else ""
    return f"last scheduled {last}, {counters.succeeded} succeeded, {counters.failed} failed{stopped}"


def _requested(event: cron.CronRunRequested) -> str:
    request = event.request
    replaced = ", ".join(request.replaces)
    return joined(", after terminating ", f"{request.name} for {rfc3339(request.time)}", replaced)


def _skipped(event: cron.CronTimeSkipped) -> str:
    rest = f" and any other time before {rfc3339(event.until)}" if event.until else ""
    held = "; it may still run within the deadline" if event.held else ""
    return f"{rfc3339(event.time)}{rest}: {event.reason}{held}"


def _closed(event: cron.CronClosed) -> str:
    return f"continued in {event.continued}" if event.continued else "deleted, or left to another controller"


CRON_DESCRIBERS: dict[type, Callable[[Any], str]] = {
    cron.CronOpened: _opened,
    cron.CronEdited: lambda event: _definition(event.definition),
    cron.CronStatusEdited: lambda event: _counters(event.counters),
    cron.CronTimeCame: lambda event: rfc3339(event.time) + (" (missed)" if event.missed else ""),
    cron.CronRunSeen: lambda event: f"{event.name}: {event.outcome or 'active'}",
    cron.CronRunGone: lambda event: event.name,
    cron.CronRunRefused: lambda event: f"{event.name}: {event.message}",
    cron.CronClosed: _closed,
    cron.CronRunRequested: _requested,
    cron.CronTimeSkipped: _skipped,
    cron.CronRunPruned: lambda event: f"{event.name} is beyond the history limit",
    cron.CronStopped: lambda _: "stopStrategy holds, so nothing more is scheduled",
}
