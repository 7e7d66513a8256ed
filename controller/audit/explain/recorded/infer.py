"""Inferring Argo's reasons from the spec, its messages and the rules that it documents."""

from collections.abc import Callable, Iterator

from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.recorded.index import RecordedIndex, inferred_link, observed_link
from tiphys.controller.audit.explain.recorded.spec_lookup import RecordedSpec
from tiphys.controller.expressions.clauses import split_clauses
from tiphys.controller.expressions.depends import parse_depends
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.expressions.when.condition import evaluate_when
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import NEVER_RAN, NodeType, Phase
from tiphys.controller.model.spec.workflow import Hook, RetryStrategy, Task
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND
from tiphys.controller.model.wording import PHASE_VERBS, clipped, format_value

_POLICIES = {
    "OnFailure": "retries Failed, but not Error",
    "OnError": "retries Error, but not Failed",
    "OnTransientError": "retries only what its message shows to be transient",
    "Always": "retries both Failed and Error",
}
_RESULT_PHASES: dict[str | None, tuple[Phase, ...]] = {
    None: (Phase.SUCCEEDED, Phase.SKIPPED),
    "Errored": (Phase.ERROR,),
    **{phase.value: (phase,) for phase in (Phase.SUCCEEDED, Phase.FAILED, Phase.SKIPPED, Phase.OMITTED)},
}
_MAX_TERMS = 50


class Inferences:
    """Gives the likely reasons for a recorded node's retries, hooks and skipping, as links marked `inferred`."""

    def __init__(self, index: RecordedIndex) -> None:
        self._index = index
        self._state = index.state
        self._spec = RecordedSpec(index.state)

    def retry(self, attempt: Node) -> Link:
        """Why a failed attempt was, or was not, followed by another."""
        retry = attempt.caller
        number = attempt.position.index or 0
        strategy = self._spec.retry_strategy_of(retry)
        details = _retry_values(strategy, attempt) if strategy else ["Its retryStrategy is not in the recorded spec."]
        if following := self._state.nodes.get(f"{retry.name}({number + 1})"):
            text = f"The retryStrategy allowed another attempt, as Argo started {following.name}."
            return inferred_link(self._index.outcome_of(attempt.name), attempt.name, text, *details)
        refused = f"{attempt.name} was not retried"
        if not retry.finished:
            text = f"{retry.name} waits for another attempt"
        elif retry.message == "No more retries left":
            text = f"{refused} because it was the last attempt that the limit allows"
        elif "expression evaluated to false" in retry.message:
            text = f"{refused} because the expression was false"
        elif retry.message == attempt.message:  # For any other reason, Argo has words of its own.
            text = f"{refused} because the policy does not cover its outcome, {attempt.phase}"
        else:
            text = f"{refused}, for the reason in Argo's message: {retry.message}"
        return inferred_link(self._index.outcome_of(retry.name), attempt.name, f"{text}.", *details)

    def of_leaf(self, node: Node) -> Iterator[Link]:
        """For the node at the end of a chain."""
        entry = self._index.outcome_of(node.name)
        seen = self._index.recorded.nodes[node.name]
        step = self._spec.step_of(node)
        if seen.lock:
            yield observed_link(entry, node.name, f"Argo shows it waiting for the lock {seen.lock}.")
        if "cached" in (seen.flags or ()):
            yield observed_link(entry, node.name, "Argo took its outputs from the memoization cache.")
        if node.phase is Phase.SKIPPED and step and step.when and node.message.startswith("when "):
            text = f"Its condition in the spec is `{step.when}`; Argo's message has it with the values filled in."
            resolved = node.message.removeprefix("when '").removesuffix("' evaluated false")
            yield inferred_link(entry, node.name, text, *_clauses(resolved, evaluate_when, words=False))
        elif node.phase is Phase.SKIPPED and step and step.loops and "empty params" in node.message:
            yield inferred_link(entry, node.name, "Its loop had no items.")
        elif node.phase is Phase.OMITTED and isinstance(step, Task):
            source = step.depends or " && ".join(step.dependencies)
            text = f"Its dependencies, `{source}`, were not met."
            yield inferred_link(entry, node.name, text, *self._terms(node, source))
        elif node.type is NodeType.SUSPEND and not node.finished:
            yield inferred_link(entry, node.name, "It waits to be resumed, or for its duration to pass.")
        elif node.failed and not node.is_attempt and node.type is NodeType.POD:
            yield inferred_link(entry, node.name, "No retryStrategy applied to it, as it has no Retry node.")

    def _terms(self, node: Node, source: str) -> Iterator[str]:
        try:
            terms = parse_depends(source).terms
        except ExpressionError:
            return
        for task, result in terms[:_MAX_TERMS]:
            term = f"{task}.{result}" if result else task
            other = self._state.nodes.get(f"{node.position.boundary}.{task}")
            if other and result in _RESULT_PHASES:
                yield f"`{term}` is {format_value(other.phase in _RESULT_PHASES[result])}: {task} is {other.phase}"
            else:
                yield f"`{term}`: {task} is {other.phase if other else 'not in the status'}"
        if len(terms) > _MAX_TERMS:
            yield f"and {len(terms) - _MAX_TERMS} more"

    def hooks(self, node: Node) -> Iterator[Link]:
        """Those that ran, and then those that the spec has and the status does not."""
        ran = self._index.nodes[node.name].hooks
        for hook in ran:
            text = f"The {hook.position.hook} hook of {node.name} is {hook.name}, which {PHASE_VERBS[hook.phase]}."
            yield observed_link(self._index.outcome_of(hook.name), hook.name, text)
        if node.type is NodeType.TASK_GROUP:
            return
        for name, declared in self._spec.hooks_of(node).items():
            if all(hook.position.hook != name for hook in ran):
                text = f"The {name} hook of {node.name} has not run: {self._why_no_hook(node, name, declared)}."
                yield inferred_link(self._index.outcome_of(node.name), node.name, text)

    def _why_no_hook(self, node: Node, name: str, hook: Hook) -> str:
        if node.phase in NEVER_RAN:
            return f"a {node.phase} node has no hooks"
        if name == EXIT_HOOK and not node.finished:
            return "it waits for the node to finish"
        if self._state.controls.shutdown == "Terminate":
            return "the workflow was terminated"
        if hook.expression and not self._ignores_expression(node, name):
            return f"`{hook.expression}` was not true when Argo looked. The node is {node.phase}"
        return "Argo has not started it" if not self._state.finished else "the status does not say why"

    def trigger(self, hook: Node) -> Link:
        """Why a hook ran."""
        subject = self._state.nodes[hook.position.hook_of]
        name = hook.position.hook
        declared = self._spec.hooks_of(subject).get(name, Hook())
        reasons = [f"{subject.name} finished"] if name == EXIT_HOOK else []
        ignored = declared.expression and self._ignores_expression(subject, name)
        if declared.expression and not ignored:
            reasons.append(f"`{declared.expression}` was true")
        text = f"It is the {name} hook of {subject.name}, and ran because {' and '.join(reasons) or 'it was due'}."
        if ignored:
            text += f" Argo ignores the expression of a workflow's exit hook, `{declared.expression}`."
        return inferred_link(self._index.outcome_of(hook.name), hook.name, text)

    def _ignores_expression(self, subject: Node, hook: str) -> bool:
        return hook == EXIT_HOOK and subject is self._state.root


def _retry_values(strategy: RetryStrategy, attempt: Node) -> list[str]:
    policy = strategy.retry_policy or ("Always" if strategy.expression else "OnFailure")
    code = (attempt.outputs and attempt.outputs.exit_code) or "-1"
    values = {
        "retries": str(attempt.position.index),
        "lastRetry.exitCode": code,
        "lastRetry.status": attempt.phase.value,
        "lastRetry.message": attempt.message,
        "lastRetry.duration": str(((attempt.finished_at or attempt.started) - attempt.started) // SECOND),
    }
    return [
        f"policy {policy}{'' if strategy.retry_policy else ' (the default)'} {_POLICIES.get(policy, 'is unknown')}",
        f"limit {strategy.limit or 'none'}; "
        f"this was attempt {(attempt.position.index or 0) + 1}, and is {attempt.phase}",
        *([f"expression `{strategy.expression}`"] if strategy.expression else []),
        *(f"{name} = {format_value(value)}" for name, value in values.items() if name in strategy.expression),
        *_clauses(strategy.expression, lambda clause: _holds(clause, values), words=True),
    ]


def _holds(clause: str, values: dict[str, str]) -> bool | None:
    expression = parse_expr(clause)
    is_known = not expression.reads_clock and all(".".join(map(str, path)) in values for path in expression.paths)
    return expression.test(values) if is_known else None


def _clauses(condition: str, test: Callable[[str], bool | None], *, words: bool) -> Iterator[str]:
    """As Tiphys evaluates them. One that needs a value which was not recorded is left open."""
    for clause in list(split_clauses(condition, words=words).clauses())[:_MAX_TERMS] if condition else ():
        try:
            truth = None if OPEN in clause else test(clause)
        except ExpressionError:
            truth = None
        yield f"`{clipped(clause)}` is {'not known' if truth is None else format_value(truth)}"
