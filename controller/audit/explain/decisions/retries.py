"""Why a node's retryStrategy did or did not retry it."""

from collections.abc import Iterator

from tiphys.controller.audit.explain import spec_lookup
from tiphys.controller.audit.explain.decisions.narrate import decision_link, details_for, inferred_link
from tiphys.controller.audit.explain.decisions.trace import deepest_failure
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.run_index import RunIndex
from tiphys.controller.audit.explain.sentences.placeholders import decision_sentence, policy_of
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import DEFAULT_RETRIES_ANNOTATION
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import counted, format_duration, joined, sentence

MAX_ATTEMPTS = 3


def earlier_attempts(index: RunIndex, retry: Node) -> Iterator[Link]:
    """Each attempt that another followed: what went wrong, and why it was tried again."""
    retried = retry.members[:-1]
    if (left_out := len(retried) - MAX_ATTEMPTS) > 0:
        text = f"{index.label(retry.name)} began with {counted(left_out, 'attempt')} that failed before these"
        yield inferred_link(index.start_of(retry), retry.name, text)
    for attempt in retried[-MAX_ATTEMPTS:]:
        if outcome := index.outcome_of(attempt.name):
            yield decision_link(index, deepest_failure(index, outcome))
            yield _retried(index, retry, attempt)


def after_attempt(index: RunIndex, attempt: Node) -> Iterator[Link]:
    """What followed a failed attempt."""
    retry = attempt.caller
    if attempt is not retry.members[-1]:
        yield _retried(index, retry, attempt)
    elif latest := index.latest(retry.name, e.NodeChanged):
        condition = _condition_after(index, retry, attempt)
        details = details_for(index, condition) if condition else ()
        if latest.seq > (index.outcome_of(attempt.name) or latest).seq:
            yield Link(latest.seq, latest.time, retry.name, "decided", decision_sentence(index, latest), details)


def _retried(index: RunIndex, retry: Node, attempt: Node) -> Link:
    retry_number = (attempt.position.index or 0) + 1
    following = retry.members[retry_number]
    strategy = spec_lookup.strategy_of(index, retry)
    if following.prior_node:
        text = f"{index.label(attempt.name)} had been retried before event {index.first_entry.seq}"
        return inferred_link(index.start_of(following), following.name, text)
    condition = _condition_after(index, retry, attempt)
    policy_applies = strategy and (strategy.retry_policy or not condition)  # Else the expression decides alone.
    wait = following.started - (attempt.finished_at or 0)
    reasons = joined(
        ", and ",
        f"{policy_of(strategy)} covers {_covered(policy_of(strategy), attempt)}" if strategy and policy_applies else "",
        "the retry expression was true" if condition else "",
    )
    limit = f" of {strategy.limit}" if strategy and strategy.limit is not None else ""
    delay = f" after {format_duration(wait)}" if wait > 0 else ""
    text = joined(": ", f"{index.label(attempt.name)} was retried{delay} (retry {retry_number}{limit})", reasons)
    start = index.start_of(following)
    details = details_for(index, condition) if condition else ()
    return Link(start.seq, start.time, following.name, "decided", sentence(text), details)


def _covered(policy: str, attempt: Node) -> str:
    if "OnFailure" in policy and attempt.phase is Phase.ERROR:
        return "a pod that was killed as it was deleted"
    return "its message" if "OnTransientError" in policy else f"the phase {attempt.phase}"


def _condition_after(index: RunIndex, retry: Node, attempt: Node) -> e.Entry | None:
    outcome = index.outcome_of(attempt.name)
    evaluations = index.evaluations(retry.name, "retry")
    return next((each for each in evaluations if outcome and each.seq > outcome.seq), None)


def missing_strategy(index: RunIndex, node: Node, is_root_cause: bool) -> Iterator[Link]:
    """Why a failed node had no retries. Above the root cause, only if a default retryStrategy left it out."""
    outcome = index.outcome_of(node.name)
    workflow = index.state.workflow
    if outcome is None or node.is_attempt or node.is_kept or spec_lookup.compiled_template_of(index, node) is None:
        return
    label = index.label(node.name)
    if node.type in (NodeType.STEPS, NodeType.DAG) and spec_lookup.default_strategy(index):
        is_set = workflow.annotations.get(DEFAULT_RETRIES_ANNOTATION, workflow.settings.default_retries) == "pods"
        why = "default retries are set to `pods`" if is_set else "it reads lastRetry.exitCode"
        text = f"{label} was not retried as a whole: the default retryStrategy covers only pods, because {why}"
        yield inferred_link(outcome, node.name, text)
    elif is_root_cause and node.type in WITH_POD:
        yield inferred_link(outcome, node.name, f"{label} was not retried: its template has no retryStrategy")
