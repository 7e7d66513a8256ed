"""Checks the fields that a CronWorkflow has around its workflow's spec."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tiphys.controller.documents.findings import Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.engine.cron.schedules import MAX_SCHEDULES, parse_schedule, zone_named
from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.lint.checks.names import argo_3_spelling

_CONCURRENCY_POLICIES = ("Allow", "Forbid", "Replace")


def check_cron(spec: dict[str, Any]) -> Iterator[Finding]:
    if schedule := spec.get("schedule"):
        if spec.get("schedules"):
            message = "schedule and schedules cannot both be set"
            yield Finding(LintRule.CONFLICTING_FIELDS, ("spec", "schedule"), message, "make it an item of schedules")
        yield argo_3_spelling(("spec", "schedule"), "schedules")
    elif not spec.get("schedules"):
        fix = "add one, such as '0 * * * *'"
        yield Finding(LintRule.MISSING_FIELD, ("spec", "schedules"), "a schedule is required", fix)
    if (policy := spec.get("concurrencyPolicy")) and policy not in _CONCURRENCY_POLICIES:
        fix = did_you_mean(policy, _CONCURRENCY_POLICIES, f"use one of {', '.join(_CONCURRENCY_POLICIES)}")
        message = f"{quoted(policy)} is not a valid policy"
        yield Finding(LintRule.INVALID_VALUE, ("spec", "concurrencyPolicy"), message, fix)
    if (spec.get("startingDeadlineSeconds") or 0) < 0:
        message = "it cannot be negative"
        yield Finding(LintRule.INVALID_VALUE, ("spec", "startingDeadlineSeconds"), message, "write 0 or more")
    for finding in _check_schedules(
        [schedule] if schedule else spec.get("schedules") or [], spec.get("timezone") or ""
    ):
        yield replace(finding, where=("spec", "schedule")) if schedule and "schedules" in finding.where else finding
    if (strategy := spec.get("stopStrategy")) is not None:
        try:
            parse_expr(strategy.get("expression") or "")
        except AUTHOR_ERRORS as error:
            where = ("spec", "stopStrategy", "expression")
            yield Finding(LintRule.INVALID_VALUE, where, str(error), "write one such as 'cronworkflow.failed >= 3'")


def _check_schedules(schedules: list[str], timezone: str) -> Iterator[Finding]:
    try:
        zone_named(timezone)
    except SpecError as error:
        yield Finding(LintRule.INVALID_VALUE, ("spec", "timezone"), str(error), "use an IANA name, such as Asia/Tokyo")
        timezone = "UTC"
    if len(schedules) > MAX_SCHEDULES:
        message = f"there may be at most {MAX_SCHEDULES} schedules"
        yield Finding(LintRule.INVALID_VALUE, ("spec", "schedules"), message, "join some with lists or ranges")
    for index, schedule in enumerate(schedules[:MAX_SCHEDULES]):
        try:
            parse_schedule(schedule or "", timezone)
        except SpecError as error:
            message = f"{quoted(schedule or '')} is malformed: {error}"
            fix = "write minute, hour, day, month, weekday"
            yield Finding(LintRule.INVALID_VALUE, ("spec", "schedules", index), message, fix)
