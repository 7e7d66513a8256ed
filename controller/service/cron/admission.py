"""From a CronWorkflow as the cluster holds it to what its stream says of it."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.documents.decoding import decode
from tiphys.controller.engine.cron.rules import run_name
from tiphys.controller.lint.check import check_document
from tiphys.controller.model import names
from tiphys.controller.model.events import cron
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.times import SECOND, time_of
from tiphys.controller.service.admission import WorkflowTemplates, admission, summary_of

_NOT_THE_AUTHORS = (
    names.CRON_COMPLETED_LABEL,
    names.LAST_SCHEDULE_ANNOTATION,
    "kubectl.kubernetes.io/last-applied-configuration",
)


class _Reference(Struct):
    name: str = ""
    uid: str = ""


class _Status(Struct, rename="camel"):
    active: list[_Reference] | None = None
    last_scheduled_time: datetime | None = None
    succeeded: int | None = None
    failed: int | None = None
    phase: str | None = None


def definition_of(
    metadata: dict[str, Any], spec: Any, settings: Settings, templates: WorkflowTemplates, defaults: dict[str, Any]
) -> cron.CronDefinition:
    """Its `workflowSpec` is judged as a run's would be: with its WorkflowTemplates, and on top of the `defaults`."""
    decoded, passed_over = decode(spec, "CronSpec", ("spec",))
    if isinstance(spec, dict) and spec.get("workflowSpec"):  # It stays as written, so that each run warns of its own.
        decoded = decoded | {"workflowSpec": spec["workflowSpec"]}
    spec = decoded
    # The checks stop at the first field that does not fit the schema, so the `workflowSpec` must not be among them.
    around = spec | {"workflowSpec": None} if isinstance(spec, dict) else spec
    findings = check_document({"metadata": metadata, "spec": around}, "CronWorkflow", settings)
    errors = summary_of([each for each in findings if each.is_refusal and each.where[:2] != ("spec", "workflowSpec")])
    try:
        if spec.get("schedule") and not errors:
            spec = spec | {"schedules": [spec["schedule"]]}
        parsed = msgspec.convert({key: value for key, value in spec.items() if value is not None}, cron.CronSpec)
    except (AttributeError, msgspec.ValidationError) as error:
        parsed = cron.CronSpec()
        errors = errors or (f"spec: {error}",)
    if not errors:
        workflow = {"metadata": _metadata_of_a_run(metadata, parsed), "spec": parsed.workflow_spec}
        run = admission(workflow, settings, templates, defaults)
        errors = tuple(f"cannot validate Workflow: {error}" for error in run.errors)
    labels, annotations = (
        {key: value for key, value in (metadata.get(part) or {}).items() if key not in _NOT_THE_AUTHORS}
        for part in ("labels", "annotations")
    )
    return cron.CronDefinition(parsed, labels, annotations, errors, summary_of(passed_over))


def _metadata_of_a_run(metadata: dict[str, Any], spec: cron.CronSpec) -> dict[str, Any]:
    """With every label and annotation that its runs can read."""
    given = {"labels": (names.CRON_LABEL, *names.TEMPLATE_LABELS), "annotations": (names.SCHEDULED_TIME_ANNOTATION,)}
    return metadata | {
        part: dict.fromkeys(keys, "") | (metadata.get(part) or {}) | (spec.workflow_metadata.get(part) or {})
        for part, keys in given.items()
    }


def schedule_text(spec: cron.CronSpec) -> str:
    """As Argo's annotation has it."""
    return ",".join(f"CRON_TZ={spec.timezone} {text}" if spec.timezone else text for text in spec.schedules)


def _status(status: Any) -> _Status:
    try:
        return msgspec.convert(status, _Status)
    except msgspec.ValidationError:
        return _Status()


def counters_of(metadata: dict[str, Any], status: Any) -> cron.CronCounters:
    shown = _status(status)
    last = time_of(shown.last_scheduled_time) // SECOND * SECOND if shown.last_scheduled_time else None
    stopped = shown.phase == "Stopped" or (metadata.get("labels") or {}).get(names.CRON_COMPLETED_LABEL) == "true"
    return cron.CronCounters(last, shown.succeeded or 0, shown.failed or 0, stopped)


def opening_of(
    metadata: dict[str, Any], status: Any, definition: cron.CronDefinition, runs: list[str], now: int, grace: int = 0
) -> cron.CronOpened:
    """For one that the log does not know: new, Argo's, or from before a lost log. `runs` names those that exist.

    One that has never run is due from its creation, if that was at most `grace` ago.
    """
    name = metadata["name"]
    counters = counters_of(metadata, status)
    start = now // SECOND * SECOND
    # The status may lag behind the runs.
    times = [int(end) * SECOND for run in runs if (end := run.rpartition("-")[2]).isdecimal()]
    known = [time for time in times if time <= now and run_name(name, time) in runs]
    last = max([*known, counters.last_scheduled or 0]) or None
    used = (metadata.get("annotations") or {}).get(names.LAST_SCHEDULE_ANNOTATION)
    if grace and not last and (created := metadata.get("creationTimestamp")):
        start = min(start, max(start - grace, time_of(datetime.fromisoformat(created))))
    cursor = last if last and used == schedule_text(definition.spec) else max(start, last or 0)
    active = {each.name: cron.CronRun(each.uid) for each in _status(status).active or () if each.name}
    snapshot = cron.CronSnapshot(cursor, cursor, replace(counters, last_scheduled=last), active)
    return cron.CronOpened(metadata["uid"], metadata["namespace"], name, definition, snapshot)
