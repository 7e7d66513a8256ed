"""Retry strategies: their fields, and the ways in which they retry more or less than their authors expect."""

import functools
import math
from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, Location, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import nearest, quoted
from tiphys.controller.engine.policies.retry import POLICIES, reads_exit_code
from tiphys.controller.engine.spec.quantities import duration, integer
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.partial_eval import can_hold
from tiphys.controller.lint.analysis.spec_index import SpecIndex, TemplateSite
from tiphys.controller.lint.checks.templates.common import check_quantity
from tiphys.controller.model.names import DEFAULT_RETRIES_ANNOTATION
from tiphys.controller.model.spec.workflow import RetryStrategy

_STATUS = ("lastRetry", "status")
_EITHER = ("Failed", "Error")
_RETRIED_UNDER = {"OnFailure": ("Failed",), "OnError": ("Error",)}
_DEEPEST_FOLLOWED = 100
_PODS_ONLY = f"set the annotation {DEFAULT_RETRIES_ANNOTATION}: pods"


def check_retries(spec_index: SpecIndex) -> Iterator[Finding]:
    spec = spec_index.spec
    default = spec.template_defaults and spec.template_defaults.retry_strategy
    default_at, workflow_at = (
        (*spec_index.where, "templateDefaults", "retryStrategy"),
        (*spec_index.where, "retryStrategy"),
    )
    if inherited := default or spec.retry_strategy:
        where = default_at if default else workflow_at
        if any(site.template.retry_strategy is None for site in spec_index.sites):  # Else it is only seen merged.
            yield from _check_strategy(spec_index, inherited, where)
            yield from _check_inheritance(spec_index, inherited, where)
    for site in spec_index.sites:
        if strategy := site.template.retry_strategy:
            where = (*site.where, "retryStrategy")
            yield from _check_strategy(spec_index, strategy, where)
            if site.uses and reads_exit_code(strategy):
                message = (
                    f"in a {site.body} template, lastRetry.exitCode is the exit code of the pods that failed it "
                    "when they agree; in Argo it is always -1"
                )
                fix = "for the same result on both, move the strategy to the templates that run pods"
                yield warning(LintRule.RETRY_EXIT_CODE, (*where, "expression"), message, fix)


def _check_strategy(spec_index: SpecIndex, strategy: RetryStrategy, where: Location) -> Iterator[Finding]:
    policy, backoff = strategy.retry_policy, strategy.backoff
    if policy and policy not in POLICIES and OPEN not in policy:
        fix = nearest(policy, POLICIES, f"use one of {', '.join(POLICIES)}")
        yield Finding(LintRule.INVALID_VALUE, (*where, "retryPolicy"), f"{quoted(policy)} is not a valid RetryPolicy", fix)
    yield from check_quantity(spec_index, integer, strategy.limit, (*where, "limit"))
    yield from _check_expression(strategy, (*where, "expression"))
    if backoff is None:
        return
    where = (*where, "backoff")
    if not backoff.duration:
        yield spec_index.fault(
            LintRule.MISSING_FIELD, (*where, "duration"), "a backoff needs a duration", "add one, such as 10s"
        )
    yield from check_quantity(spec_index, integer, backoff.factor, (*where, "factor"))
    for field, text in (("duration", backoff.duration), ("maxDuration", backoff.max_duration), ("cap", backoff.cap)):
        yield from check_quantity(spec_index, duration, text, (*where, field))
    if strategy.limit is None and backoff.duration:
        message = "with no limit, Argo skips the backoff and retries at once; Tiphys waits"
        yield warning(LintRule.BACKOFF_WITHOUT_LIMIT, where, message, "add a limit")


def _check_expression(strategy: RetryStrategy, where: Location) -> Iterator[Finding]:
    policy, source = strategy.retry_policy, strategy.expression
    if not can_hold(source, _STATUS, _EITHER):
        message = f"{quoted(source)} is false for every failed attempt, so nothing is retried"
        yield warning(LintRule.RETRY_NEVER, where, message, "lastRetry.status is either Failed or Error")
    elif policy in _RETRIED_UNDER and not can_hold(source, _STATUS, _RETRIED_UNDER[policy]):
        message = (
            f"retryPolicy {policy} is for attempts whose status is {_RETRIED_UNDER[policy][0]}, "
            f"and {quoted(source)} is false for those; both must hold for a retry"
        )
        yield warning(LintRule.RETRY_NEVER, where, message, "remove retryPolicy, so that the expression alone decides")
    elif not policy and not can_hold(source, _STATUS, ["Failed"]):
        message = (
            "with no retryPolicy the expression alone decides, and it retries only an Error, such as a deleted pod, "
            "never a command that fails; older versions of Argo assume OnFailure and retry nothing"
        )
        yield warning(LintRule.RETRY_ERRORS_ONLY, where, message, "add retryPolicy: OnError if that is what you mean")


def _check_inheritance(spec_index: SpecIndex, inherited: RetryStrategy, where: Location) -> Iterator[Finding]:
    annotations = spec_index.metadata.get("annotations") or {}
    reach = annotations.get(DEFAULT_RETRIES_ANNOTATION) or spec_index.settings.default_retries
    if reach not in ("all", "pods"):
        message = f"the annotation {DEFAULT_RETRIES_ANNOTATION} is {quoted(reach)}, which is read as 'all'"
        yield warning(LintRule.INVALID_VALUE, where, message, "write all or pods")
    heirs = [site for site in spec_index.sites if site.reachable and site.uses and not site.template.retry_strategy]
    if not heirs or reach == "pods":
        return
    if reads_exit_code(inherited):
        message = (
            "this inherited strategy reads lastRetry.exitCode, so Tiphys applies it to pods only; "
            f"Argo also applies it to {quoted(heirs[0].name)}, where the exit code is always -1"
        )
        yield warning(LintRule.RETRY_EXIT_CODE, where, message, f"to confirm that pods are meant, {_PODS_ONLY}")
    elif chain := _worst_chain(spec_index, inherited):
        counts = [_attempts(site.template.retry_strategy or inherited) for site in chain]
        factors = " x ".join(f"{_count(n)} for {quoted(site.name)}" for site, n in zip(chain, counts, strict=True))
        message = (
            f"steps and dag templates inherit this strategy too, so attempts multiply: one step can run "
            f"{_count(math.prod(counts))} pods ({factors if len(chain) <= 8 else f'{len(chain)} levels'})"
        )
        yield warning(LintRule.RETRIES_MULTIPLY, where, message, f"to retry pods only, {_PODS_ONLY}")


def _worst_chain(spec_index: SpecIndex, inherited: RetryStrategy) -> tuple[TemplateSite, ...]:
    """The nested templates, down to a pod's, whose attempts give the largest product with an inherited one's."""
    within: set[TemplateSite] = set()

    def attempts(site: TemplateSite) -> float:
        return _attempts(site.template.retry_strategy or inherited)

    def product(chain: tuple[TemplateSite, ...]) -> float:
        return math.prod(map(attempts, chain)) if chain else 0

    @functools.cache
    def worst(site: TemplateSite, needs_heir: bool) -> tuple[TemplateSite, ...]:
        if not site.uses:
            return (site,) if site.is_leaf and not needs_heir else ()
        if len(within) >= _DEEPEST_FOLLOWED:
            return ()
        within.add(site)  # A template that calls itself counts once.
        callees = dict.fromkeys(
            callee for use in site.uses if (callee := spec_index.callee(use)) and callee not in within
        )
        needs_heir = needs_heir and site.template.retry_strategy is not None
        below = max((worst(callee, needs_heir) for callee in callees), key=product, default=())
        within.remove(site)
        return (site, *below) if below else ()

    starts = (
        spec_index.top
        if spec_index.is_workflow_template
        else filter(None, map(spec_index.named.get, spec_index.called_by(None)))
    )
    chain = max((worst(site, True) for site in starts), key=product, default=())
    retrying = tuple(site for site in chain if attempts(site) > 1)
    return retrying if len(retrying) > 1 and _attempts(inherited) > 1 else ()


def _attempts(strategy: RetryStrategy) -> float:
    """A limit that a tag hides is counted as no retries, so the worst case is never overstated."""
    if strategy.limit is None:
        return math.inf
    return float(strategy.limit) + 1 if strategy.limit.isascii() and strategy.limit.isdigit() else 1


def _count(attempts: float) -> str:
    return "any number of" if attempts >= 2**53 else f"{attempts:,.0f}"
