"""Checks retry strategies, and warns where they retry more or less than their authors expect."""

import functools
import math
from collections.abc import Iterator

from tiphys.controller.documents.findings import FieldPath, Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.engine.policies.retry import POLICIES, reads_exit_code
from tiphys.controller.engine.spec.quantities import duration, integer
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.partial_eval import can_be_true
from tiphys.controller.lint.analysis.spec_index import SpecIndex, TemplateSite
from tiphys.controller.lint.checks.quantities import check_quantity
from tiphys.controller.model.names import DEFAULT_RETRIES_ANNOTATION
from tiphys.controller.model.spec.workflow import RetryStrategy

_STATUS = ("lastRetry", "status")
_FAILED_OR_ERROR = ("Failed", "Error")
_RETRIED_UNDER = {"OnFailure": ("Failed",), "OnError": ("Error",)}
_MAX_CALL_DEPTH = 100
_PODS_ONLY = f"set the annotation {DEFAULT_RETRIES_ANNOTATION}: pods"


def check_retries(spec_index: SpecIndex) -> Iterator[Finding]:
    spec = spec_index.spec
    default = spec.template_defaults and spec.template_defaults.retry_strategy
    if inherited := default or spec.retry_strategy:
        owner = (*spec_index.where, "templateDefaults") if default else spec_index.where
        where = (*owner, "retryStrategy")
        # If every template has a strategy of its own, this one counts only as merged into those.
        if any(site.template.retry_strategy is None for site in spec_index.sites):
            yield from _check_strategy(spec_index, inherited, where)
            yield from _check_inheritance(spec_index, inherited, where)
    for site in spec_index.sites:
        if strategy := site.template.retry_strategy:
            where = (*site.where, "retryStrategy")
            yield from _check_strategy(spec_index, strategy, where)
            if site.calls and reads_exit_code(strategy):
                message = (
                    f"in a {site.body} template, lastRetry.exitCode is the exit code of the pods that failed it "
                    "when they agree; in Argo it is always -1"
                )
                fix = "for the same result on both, move the strategy to the templates that run pods"
                yield warning(LintRule.RETRY_EXIT_CODE, (*where, "expression"), message, fix)


def _check_strategy(spec_index: SpecIndex, strategy: RetryStrategy, where: FieldPath) -> Iterator[Finding]:
    policy = strategy.retry_policy
    backoff = strategy.backoff
    if policy and policy not in POLICIES and OPEN not in policy:
        fix = did_you_mean(policy, POLICIES, f"use one of {', '.join(POLICIES)}")
        message = f"{quoted(policy)} is not a valid RetryPolicy"
        # Argo validates only a template's own.
        is_own = spec_index.enclosing_sites(where)[0] and "retryPolicy" in spec_index.mapping_at(where)
        report = Finding if is_own else spec_index.error_if_reachable
        yield report(LintRule.INVALID_VALUE, (*where, "retryPolicy"), message, fix)
    yield from check_quantity(spec_index, integer, strategy.limit, (*where, "limit"))
    yield from _check_expression(strategy, (*where, "expression"))
    if backoff is None:
        return
    where = (*where, "backoff")
    if not backoff.duration:
        message = "a backoff needs a duration"
        fix = "add one, such as 10s"
        yield spec_index.error_if_reachable(LintRule.MISSING_FIELD, (*where, "duration"), message, fix)
    yield from check_quantity(spec_index, integer, backoff.factor, (*where, "factor"))
    for field, text in (("duration", backoff.duration), ("maxDuration", backoff.max_duration), ("cap", backoff.cap)):
        yield from check_quantity(spec_index, duration, text, (*where, field))
    if strategy.limit is None and backoff.duration:
        message = "with no limit, Argo skips the backoff and retries at once; Tiphys waits"
        yield warning(LintRule.BACKOFF_WITHOUT_LIMIT, where, message, "add a limit")


def _check_expression(strategy: RetryStrategy, where: FieldPath) -> Iterator[Finding]:
    policy = strategy.retry_policy
    source = strategy.expression
    if not can_be_true(source, _STATUS, _FAILED_OR_ERROR):
        message = f"{quoted(source)} is false for every failed attempt, so nothing is retried"
        yield warning(LintRule.RETRY_NEVER, where, message, "lastRetry.status is either Failed or Error")
    elif policy in _RETRIED_UNDER and not can_be_true(source, _STATUS, _RETRIED_UNDER[policy]):
        message = (
            f"retryPolicy {policy} is for attempts whose status is {_RETRIED_UNDER[policy][0]}, "
            f"and {quoted(source)} is false for those; both must hold for a retry"
        )
        yield warning(LintRule.RETRY_NEVER, where, message, "remove retryPolicy, so that the expression alone decides")
    elif not policy and not can_be_true(source, _STATUS, ["Failed"]):
        message = (
            "with no retryPolicy the expression alone decides, and it retries only an Error, such as a deleted pod, "
            "never a command that fails; older versions of Argo assume OnFailure and retry nothing"
        )
        yield warning(LintRule.RETRY_ERRORS_ONLY, where, message, "add retryPolicy: OnError if that is what you mean")


def _check_inheritance(spec_index: SpecIndex, inherited: RetryStrategy, where: FieldPath) -> Iterator[Finding]:
    annotations = spec_index.metadata.get("annotations") or {}
    applies_to = annotations.get(DEFAULT_RETRIES_ANNOTATION) or spec_index.settings.default_retries
    if applies_to not in ("all", "pods"):
        message = f"the annotation {DEFAULT_RETRIES_ANNOTATION} is {quoted(applies_to)}, which is read as 'all'"
        yield warning(LintRule.INVALID_VALUE, where, message, "write all or pods")
    inheritors = [
        site for site in spec_index.sites if site.reachable and site.calls and not site.template.retry_strategy
    ]
    if not inheritors or applies_to == "pods":
        return
    if reads_exit_code(inherited):
        message = (
            "this inherited strategy reads lastRetry.exitCode, so Tiphys applies it to pods only; "
            f"Argo also applies it to {quoted(inheritors[0].name)}, where the exit code is always -1"
        )
        yield warning(LintRule.RETRY_EXIT_CODE, where, message, f"to confirm that pods are meant, {_PODS_ONLY}")
    elif chain := _worst_chain(spec_index, inherited):
        counts = [_attempts(site.template.retry_strategy or inherited) for site in chain]
        factors = " x ".join(f"{_count(n)} for {quoted(site.name)}" for site, n in zip(chain, counts, strict=True))
        if len(chain) > 8:
            factors = f"{len(chain)} levels"
        message = (
            f"steps and dag templates inherit this strategy too, so attempts multiply: one step can run "
            f"{_count(math.prod(counts))} pods ({factors})"
        )
        yield warning(LintRule.RETRIES_MULTIPLY, where, message, f"to retry pods only, {_PODS_ONLY}")


def _worst_chain(spec_index: SpecIndex, inherited: RetryStrategy) -> tuple[TemplateSite, ...]:
    """The nested templates, down to a pod's, whose attempts multiply most. One above the pod's must inherit."""
    call_stack: set[TemplateSite] = set()

    def attempts(site: TemplateSite) -> float:
        return _attempts(site.template.retry_strategy or inherited)

    def product(chain: tuple[TemplateSite, ...]) -> float:
        return math.prod(map(attempts, chain)) if chain else 0

    @functools.cache
    def worst(site: TemplateSite, needs_inheritor: bool) -> tuple[TemplateSite, ...]:
        if not site.calls:
            return (site,) if site.is_leaf and not needs_inheritor else ()
        if len(call_stack) >= _MAX_CALL_DEPTH:
            return ()
        call_stack.add(site)  # A template that calls itself counts once.
        called = map(spec_index.callee, site.calls)
        callees = dict.fromkeys(callee for callee in called if callee and callee not in call_stack)
        needs_inheritor = needs_inheritor and site.template.retry_strategy is not None
        below = max((worst(callee, needs_inheritor) for callee in callees), key=product, default=())
        call_stack.remove(site)
        return (site, *below) if below else ()

    if spec_index.is_workflow_template:
        starts = spec_index.top_level_sites
    else:
        by_name = spec_index.sites_by_name
        starts = [by_name[name] for name in spec_index.names_called_by(None) if name in by_name]
    chain = max((worst(site, True) for site in starts), key=product, default=())
    retrying = tuple(site for site in chain if attempts(site) > 1)
    return retrying if len(retrying) > 1 and _attempts(inherited) > 1 else ()


def _attempts(strategy: RetryStrategy) -> float:
    """A limit that holds a variable is counted as no retries, so the worst case is never overstated."""
    if strategy.limit is None:
        return math.inf
    return float(strategy.limit) + 1 if strategy.limit.isascii() and strategy.limit.isdigit() else 1


def _count(attempts: float) -> str:
    return "any number of" if attempts >= 2**53 else f"{attempts:,.0f}"
