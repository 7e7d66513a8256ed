"""The fields that a CronWorkflow has around its workflow's spec."""

from collections.abc import Iterator
from typing import Any

from controller.lint.findings import Finding
from controller.lint.wording import nearest, quoted

_CONCURRENCY_POLICIES = ("Allow", "Forbid", "Replace")


def check_cron(spec: dict[str, Any]) -> Iterator[Finding]:
    if not spec.get("schedules"):
        yield Finding("missing-field", ("spec", "schedules"), "a schedule is required", "add one, such as '0 * * * *'")
    if (policy := spec.get("concurrencyPolicy")) and policy not in _CONCURRENCY_POLICIES:
        fix = nearest(policy, _CONCURRENCY_POLICIES, f"use one of {', '.join(_CONCURRENCY_POLICIES)}")
        yield Finding("invalid-value", ("spec", "concurrencyPolicy"), f"{quoted(policy)} is not a valid policy", fix)
    if (spec.get("startingDeadlineSeconds") or 0) < 0:
        yield Finding("invalid-value", ("spec", "startingDeadlineSeconds"), "it cannot be negative", "write 0 or more")
