"""Why a node was tried again, or was not."""

from collections.abc import Iterator

from tiphys.controller.audit.explain.decisions import spec_lookup
from tiphys.controller.audit.explain.decisions.index import Chronicle
from tiphys.controller.audit.explain.decisions.narrate import decided, details_for, inferred
from tiphys.controller.audit.explain.decisions.trace import deepest_failure
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences.placeholders import policy_of, told
from tiphys.controller.audit.explain.sentences.wording import counted, joined, lasting, sentence
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import DEFAULT_RETRIES_ANNOTATION
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.state.workflow import Node

MOST_ATTEMPTS = 3


def earlier_attempts(chronicle: Chronicle, retry: Node) -> Iterator[Link]:
    """Each attempt that another followed: what went wrong, and why it was tried again."""
    retried = retry.members[:-1]
    if (untold := len(retried) - MOST_ATTEMPTS) > 0:
        text = f"{chronicle.label(retry.name)} began with {counted(untold, 'attempt')} that failed before these"
        yield inferred(chronicle.start(retry), retry.name, text)
    for attempt in retried[-MOST_ATTEMPTS:]:
        if outcome := chronicle.outcome(attempt.name):
            yield decided(chronicle, deepest_failure(chronicle, outcome))
            yield _retried(chronicle, retry, attempt)


def sequel(chronicle: Chronicle, attempt: Node) -> Iterator[Link]:
    """What followed a failed attempt."""
    retry = attempt.caller
    if attempt is not retry.members[-1]:
        yield _retried(chronicle, retry, attempt)
    elif latest := chronicle.latest(retry.name, e.NodeChanged):
        condition = _condition_after(chronicle, retry, attempt)
        details = details_for(chronicle, condition) if condition else ()
        if latest.seq > (chronicle.outcome(attempt.name) or latest).seq:
            yield Link(latest.seq, latest.time, retry.name, "decided", told(chronicle, latest), details)


def _retried(chronicle: Chronicle, retry: Node, attempt: Node) -> Link:
    index = attempt.position.index or 0
    following, strategy = retry.members[index + 1], spec_lookup.strategy_of(chronicle, retry)
    if following.prior_node:
        text = f"{chronicle.label(attempt.name)} had been retried before event {chronicle.opening.seq}"
        return inferred(chronicle.start(following), following.name, text)
    condition = _condition_after(chronicle, retry, attempt)
    has_say = strategy and (strategy.retry_policy or not condition)  # By default an expression decides alone.
    wait = following.started - (attempt.finished_at or 0)
    grounds = joined(
        ", and ",
        f"{policy_of(strategy)} covers {_covered(policy_of(strategy), attempt)}" if strategy and has_say else "",
        "the retry expression was true" if condition else "",
    )
    limit = f" of {strategy.limit}" if strategy and strategy.limit is not None else ""
    delay = f" after {lasting(wait)}" if wait > 0 else ""
    text = joined(": ", f"{chronicle.label(attempt.name)} was retried{delay} (retry {index + 1}{limit})", grounds)
    start, details = chronicle.start(following), details_for(chronicle, condition) if condition else ()
    return Link(start.seq, start.time, following.name, "decided", sentence(text), details)


def _covered(policy: str, attempt: Node) -> str:
    if "OnFailure" in policy and attempt.phase is Phase.ERROR:
        return "a pod that was killed as it was deleted"
    return "its message" if "OnTransientError" in policy else f"the phase {attempt.phase}"


def _condition_after(chronicle: Chronicle, retry: Node, attempt: Node) -> e.Entry | None:
    outcome = chronicle.outcome(attempt.name)
    return next(
        (each for each in chronicle.evaluations(retry.name, "retry") if outcome and each.seq > outcome.seq), None
    )


def lack_of_strategy(chronicle: Chronicle, node: Node, is_root_cause: bool) -> Iterator[Link]:
    """Of a failed node that is no attempt. Above the root cause, it is news only if a default passed it by."""
    outcome, workflow = chronicle.outcome(node.name), chronicle.state.workflow
    if outcome is None or node.is_attempt or node.is_kept or spec_lookup.compiled_template_of(chronicle, node) is None:
        return
    label = chronicle.label(node.name)
    if node.type in (NodeType.STEPS, NodeType.DAG) and spec_lookup.default_strategy(chronicle):
        is_set = workflow.annotations.get(DEFAULT_RETRIES_ANNOTATION, workflow.settings.default_retries) == "pods"
        why = "default retries are set to `pods`" if is_set else "it reads lastRetry.exitCode"
        text = f"{label} was not retried as a whole: the default retryStrategy covers only pods, because {why}"
        yield inferred(outcome, node.name, text)
    elif is_root_cause and node.type in WITH_POD:
        yield inferred(outcome, node.name, f"{label} was not retried: its template has no retryStrategy")
