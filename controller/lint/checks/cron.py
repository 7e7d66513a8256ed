"""The fields that a CronWorkflow has around its workflow's spec."""

from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.findings import Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import nearest, quoted
from tiphys.controller.engine.core.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.cron.schedules import MOST_SCHEDULES, parse_schedule, zone_named
from tiphys.controller.expressions.expr.expression import parse_expr

_CONCURRENCY_POLICIES = ("Allow", "Forbid", "Replace")


def check_cron(spec: dict[str, Any]) -> Iterator[Finding]:
    if not spec.get("schedules"):
        yield Finding(LintRule.MISSING_FIELD, ("spec", "schedules"), "a schedule is required", "add one, such as '0 * * * *'")
    if (policy := spec.get("concurrencyPolicy")) and policy not in _CONCURRENCY_POLICIES:
        fix = nearest(policy, _CONCURRENCY_POLICIES, f"use one of {', '.join(_CONCURRENCY_POLICIES)}")
        yield Finding(LintRule.INVALID_VALUE, ("spec", "concurrencyPolicy"), f"{quoted(policy)} is not a valid policy", fix)
    if (spec.get("startingDeadlineSeconds") or 0) < 0:
        yield Finding(LintRule.INVALID_VALUE, ("spec", "startingDeadlineSeconds"), "it cannot be negative", "write 0 or more")
    yield from _check_schedules(spec.get("schedules") or [], spec.get("timezone") or "")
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
    if len(schedules) > MOST_SCHEDULES:
        message = f"there may be at most {MOST_SCHEDULES} schedules"
        yield Finding(LintRule.INVALID_VALUE, ("spec", "schedules"), message, "join some with lists or ranges")
    for index, schedule in enumerate(schedules[:MOST_SCHEDULES]):
        try:
            parse_schedule(schedule or "", timezone)
        except SpecError as error:
            message, fix = f"{quoted(schedule or '')} is malformed: {error}", "write minute, hour, day, month, weekday"
            yield Finding(LintRule.INVALID_VALUE, ("spec", "schedules", index), message, fix)
