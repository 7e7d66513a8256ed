"""Filling in the `{placeholders}` of a rule's sentence for one decision."""

import re
from typing import Any

from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.describe.phrases import describe_operation
from tiphys.controller.audit.explain import spec_lookup
from tiphys.controller.audit.explain.run_index import RunIndex, node_of
from tiphys.controller.audit.explain.sentences import locks, operations, pod_contents, pods
from tiphys.controller.audit.explain.sentences.rules import GENERIC, SENTENCES
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.operations import OperationRequested
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.spec.workflow import RetryStrategy
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import precise
from tiphys.controller.model.wording import (
    PHASE_VERBS,
    clipped,
    counted,
    format_duration,
    format_value,
    joined,
    listed,
    sentence,
)

_EXECUTOR_PREFIX = re.compile(r"^\w+: Error \(exit code 64\): ")  # Argo's wording, which the status keeps.
_VERDICTS = {"succeeded": "success holds", "failed": "failure holds", "waiting": "neither holds yet"}
_TIMERS = {"deadline": "backoff.maxDuration", "pending-timeout": "pendingTimeout, if it is still pending"}
_SHUTDOWNS = {"Stop": "stopped", "Terminate": "terminated"}


def decision_sentence(index: RunIndex, entry: e.Entry) -> str:
    """A decision, as its rule's sentence."""
    placeholders = Placeholders(index, entry)
    return sentence(SENTENCES.get(placeholders.rule(), GENERIC).format_map(placeholders))


def policy_of(strategy: RetryStrategy) -> str:
    default = "Always (the default)" if strategy.expression else "OnFailure (the default)"
    return f"retryPolicy {strategy.retry_policy or default}"


class Placeholders:
    """Each public method is the placeholder of that name. It is called only if the sentence uses it."""

    def __init__(self, index: RunIndex, entry: e.Entry) -> None:
        self._index = index
        self._entry = entry
        self._event: Any = entry.event  # Its rule says which kind it is.
        self._name = node_of(entry.event)

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)()

    @property
    def _node(self) -> Node:
        return self._index.state.nodes[self._name]

    def rule(self) -> str:
        return str(self._event.rule)

    def node(self) -> str:
        return self._index.label(self._name)

    def subject(self) -> str:
        return self.node() or "The workflow"

    def node_or_workflow(self) -> str:
        return self.node() or "the workflow"

    def kind(self) -> str:
        return str(self._event.KIND)

    def description(self) -> str:
        return clipped(describe(self._event).removeprefix(self._name).removeprefix(": "))

    def colon_description(self) -> str:
        return self.description() and f": {self.description()}"

    def phase(self) -> str:
        return str(self._event.phase)

    def ended(self) -> str:
        return PHASE_VERBS[self._event.phase]

    def duration(self) -> str:
        stop = self._index.latest(self._name, e.PodStopRequested)
        return format_duration((stop or self._entry).time - self._node.started)

    def message(self) -> str:
        return clipped(getattr(self._event, "message", ""))

    def colon_message(self) -> str:
        return self.message() and f": {self.message()}"

    def reason(self) -> str:
        return _EXECUTOR_PREFIX.sub("", self.message())

    def culprits(self) -> str:
        """Users do not name step groups, so a group's failed steps are named instead."""
        names: list[str] = []
        for name in self._event.culprits:
            node = self._index.state.nodes[name]
            is_group = node.type is NodeType.STEP_GROUP
            names += node.culprits if is_group and node.culprits else [node.name]
        return self._index.labels(names)

    def shut_down(self) -> str:
        return _SHUTDOWNS.get(self._index.controls_at(self._entry.seq).shutdown, "shut down")

    def deadline_seconds(self) -> str:
        return str(self._index.controls_at(self._entry.seq).active_deadline_seconds)

    def deadline(self) -> str:
        return f"runs out at {self.due()}" if isinstance(self._event, e.TimerSet) else "ran out"

    def after_hook(self) -> str:
        last = self._index.state.nodes.get(node_of(self._index.entry_at(self._event.cause).event))
        return f", once the hook {self._index.label(last.name)} had ended" if last and last.position.hook else ""

    def due(self) -> str:
        """A rule may change its node and then set the timer."""
        timers = (each.event for each in self._index.entries_about(self._name) if each.seq >= self._entry.seq)
        return next((precise(timer.due) for timer in timers if isinstance(timer, e.TimerSet)), "a later time")

    def timer(self) -> str:
        return _TIMERS.get(self._event.timer, str(self._event.timer))

    def queue_reason(self) -> str:
        """For a step that is still queued, the current reason, since an edit may have changed it."""
        index = self._index
        limiter = self._event.limiter
        is_waiting = self._name in index.state.queued
        if self.rule() == Rule.PRIOR_NODE_CATCHING_UP and not is_waiting:
            return "the nodes from before had to be gone through first"
        if limiter != WORKFLOW:
            compiled_template = spec_lookup.compiled_template_of(index, index.state.nodes[limiter])
            limit = f" of {compiled_template.template.parallelism}" if compiled_template else ""
            return f"{index.label(limiter)} is at its parallelism{limit}"
        controls = index.state.controls if is_waiting else index.controls_at(self._entry.seq)
        if controls.suspend:
            return "the workflow is suspended, until `argo resume`"
        return f"the workflow is at its parallelism of {controls.parallelism}"

    def locks(self) -> str:
        return locks.describe_request(self._event)

    def not_begun_reason(self) -> str:
        if self._name:
            return "the workflow was still suspended"
        requests = self._index.all_of(WORKFLOW, OperationRequested)
        answers = (self._index.operation_results.get(entry.seq) for entry in requests)
        is_busy = any(answer is None or answer.seq > self._entry.seq for answer in answers)
        return "it was still being set up" if is_busy else "it was still waiting for a lock"

    def operation(self) -> str:
        request = operations.awaited_by(self._event) or self._entry.seq
        return clipped(describe_operation(operations.requested_at(self._index, request)))

    def operations_done(self) -> str:
        is_cut_short = isinstance(self._index.entry_at(self._event.cause).event, e.WorkflowEdited)
        return "a Terminate cut its clearing up short" if is_cut_short else "it had cleared up"

    def cache_key(self) -> str:
        memo = self._node.memo
        return f"key {memo.key} in the cache {memo.cache}" if memo else "its key"

    def max_age(self) -> str:
        compiled_template = spec_lookup.compiled_template_of(self._index, self._node)
        memoize = compiled_template and compiled_template.template.memoize
        return f", {memoize.max_age}" if memoize and memoize.max_age else ""

    def address(self) -> str:
        ready = (each.event for each in self._index.entries_about(self._name) if each.seq >= self._entry.seq)
        return next((f" at {event.ip}" for event in ready if isinstance(event, e.NodeDaemoned)), "")

    def daemon_scope(self) -> str:
        node = self._index.state.nodes.get(self._name) or self._index.state.nodes[self._event.parent]
        return self._index.label(node.position.boundary) or "the workflow"

    def request(self) -> str:
        return pod_contents.http_request(self._index.pod_request_of(self._name))

    def response(self) -> str:
        return pod_contents.http_response(self._index, self._node)

    def helper_container(self) -> str:
        return pod_contents.helper_container(self._index.pod_request_of(self._name), self.message())

    def missing_output(self) -> str:
        return pod_contents.missing_output(self._node, self.reason())

    def owner(self) -> str:
        return self._index.label(self._node.position.parent)

    def runs_after(self) -> str:
        before = pod_contents.dependencies(self._index, self._node)
        return f", and runs after {self._index.labels([each.name for each in before])}" if before else ""

    def container_status(self) -> str:
        return pod_contents.container_status(self._index, self._node, self._event)

    def restart(self) -> str:
        return pod_contents.restart(self._index, self._entry)

    def condition(self) -> str:
        kind, _, name = self._event.subject.partition(".")
        names = {
            "retry": "retry expression",
            "hooks": f"expression for hook `{name}`",
            "outputs": f"expression for output `{name}`",
            "artifacts": f"fromExpression for artifact `{name}`",
            "labels": f"expression for label `{name}`",
            "http": "successCondition",
            "data": f"transformation [{name}]",
        }
        is_workflows = kind == "hooks" and self._name == self._index.state.workflow.name
        owner = "the workflow" if is_workflows else self.node_or_workflow()
        return f"The {names.get(kind, f'`{self._event.subject}`')} of {owner}"

    def result(self) -> str:
        return format_value(self._event.result)

    def error(self) -> str:
        return clipped(self._event.error)

    def pod(self) -> str:
        return self._node.pod.name if self._node.pod else ""

    def exits(self) -> str:
        pod = self._node.pod and self._node.pod.latest
        has_code = pod and any(container.exit and container.exit.code for container in pod.containers)
        return pods.problems(pod) if pod and has_code else self.message()

    def disruption(self) -> str:
        pod = self._node.pod and self._node.pod.latest
        where = pod and joined(", ", pod.host and f"on node {pod.host}", pod.disruption.partition(":")[0])
        return f" ({where})" if where else ""

    def targets(self) -> str:
        resource_action = self._node.resource_action
        return listed([str(target) for target in (resource_action and resource_action.targets) or ()]) or "no object"

    def verdict(self) -> str:
        return _VERDICTS.get(self._event.outcome, self._event.outcome)

    def awaited_outputs(self) -> str:
        outputs = self._node.outputs.parameters if self._node.outputs else ()
        return listed([output.name for output in outputs if output.value is None]) or "none"

    def not_retried(self) -> str:
        return f"{self.node()} was not retried{' again' if len(self._node.members) > 1 else ''}"

    def attempt_count(self) -> int:
        return len(self._node.members)

    def retries(self) -> str:
        strategy = spec_lookup.strategy_of(self._index, self._node)
        return str(strategy.limit if strategy else self.attempt_count() - 1)

    def attempts(self) -> str:
        return counted(self.attempt_count(), "attempt")

    def max_duration(self) -> str:
        strategy = spec_lookup.strategy_of(self._index, self._node)
        return format_value(strategy.backoff.max_duration) if strategy and strategy.backoff else "as it is set"

    def policy_mismatch(self) -> str:
        strategy = spec_lookup.strategy_of(self._index, self._node)
        last = self._node.members[-1]
        if strategy is None:
            return f"its retryPolicy does not cover the phase {last.phase}"
        is_by_message = strategy.retry_policy == "OnTransientError"
        what = f"the message {format_value(last.message)}" if is_by_message else f"the phase {last.phase}"
        unread = ", so the retry expression was not evaluated" if strategy.expression else ""
        return f"{policy_of(strategy)} does not cover {what}{unread}"
