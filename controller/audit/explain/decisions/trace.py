"""Following an event back through its causes, to the observation that it rests on.

A decision's `cause` is the event that triggered its rule, which for a step group is merely the last member to end.
Where the log names a better cause, such as the member that failed, the chain takes that.
"""

import re
from typing import NamedTuple

from tiphys.controller.audit.explain.decisions.narrate import links_for
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.run_index import RunIndex, node_of
from tiphys.controller.audit.explain.sentences import conditions, operations
from tiphys.controller.audit.explain.sentences.rules import ROUTINE
from tiphys.controller.audit.explain.spec_lookup import compiled_template_of
from tiphys.controller.expressions.clauses import split_clauses
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.operations import OperationDone
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.names import EXIT_HOOK, hook_name
from tiphys.controller.model.state.workflow import Node

# A long chain keeps only its two ends. Otherwise a report's size would be quadratic in the number of nodes.
HEAD_LINKS = 8
TAIL_LINKS = 16

_OVER_A_VALUE = frozenset(
    {
        Rule.CALL_INVALID,
        Rule.LOOP_UNRESOLVABLE,
        Rule.OUTPUTS_UNRESOLVABLE,
        Rule.STEP_UNRESOLVABLE,
        Rule.TEMPLATE_INVALID,
    }
)
_STEP_VARIABLE = re.compile(r"(?:steps|tasks)\.([^.]+)")


class _RunEntry(NamedTuple):
    """An event, with the index of the run that it belongs to."""

    run_index: RunIndex
    entry: e.Entry


class _Chain(NamedTuple):
    """The two ends of a chain."""

    links: tuple[Link, ...] = ()
    left_out: int = 0  # How many links are missing after the first HEAD_LINKS.

    def prepend(self, links: list[Link]) -> "_Chain":
        whole = (*links, *self.links)
        excess = max(len(whole) - HEAD_LINKS - TAIL_LINKS, 0)
        return _Chain(whole[:HEAD_LINKS] + whole[HEAD_LINKS + excess :], self.left_out + excess)


class Tracer:
    """Builds chains of causes for one workflow. Chains share their tails, so each event is traced only once."""

    def __init__(self) -> None:
        self._chains: dict[int, _Chain] = {}

    def chain(self, index: RunIndex, entry: e.Entry) -> tuple[Link, ...]:
        """The links of `entry`, and then of each cause in turn."""
        links, left_out = self._chain_from(_cause_of(_RunEntry(index, entry))).prepend(links_for(index, entry))
        if not left_out:
            return links
        first = links[HEAD_LINKS]
        gap = Link(first.seq, first.time, WORKFLOW, "inferred", f"({left_out} links are left out here.)")
        return (*links[:HEAD_LINKS], gap, *links[HEAD_LINKS:])

    def _chain_from(self, current: _RunEntry | None) -> _Chain:
        uncached = []
        while current and current.entry.seq not in self._chains:
            uncached.append(current)
            current = _cause_of(current)
        chain = self._chains[current.entry.seq] if current else _Chain()
        for index, entry in reversed(uncached):
            if not _is_routine(entry.event):
                chain = chain.prepend(links_for(index, entry))
            self._chains[entry.seq] = chain
        return chain


def _is_routine(event: e.Event) -> bool:
    is_cache_hit = isinstance(event, e.CacheConsulted) and event.hit  # The node's own sentence says so.
    return is_cache_hit or (isinstance(event, e.Decision) and event.rule in ROUTINE)


def _cause_of(current: _RunEntry) -> _RunEntry | None:
    """The next event of the chain. It is always an earlier one, so a chain ends."""
    index, entry = current
    event = entry.event
    if not isinstance(event, e.Decision):
        return None
    if event.rule == Rule.PRIOR_NODE_KEPT:
        return _previous_outcome(index, node_of(event)) or _RunEntry(index, index.first_entry)
    better = _better_than_cause(index, entry, event)
    if better and better.seq < entry.seq:
        return _RunEntry(index, better)
    return _RunEntry(index, index.entry_at(event.cause)) if 0 < event.cause < entry.seq else None


def _previous_outcome(index: RunIndex, node: str) -> _RunEntry | None:
    """The node's outcome in the run before the manual retry that kept it."""
    earlier = index.previous_run
    return _RunEntry(earlier, outcome) if earlier and (outcome := earlier.outcome_of(node)) else None


def _better_than_cause(index: RunIndex, entry: e.Entry, event: e.Decision) -> e.Entry | None:
    match event:
        case e.ConditionEvaluated(subject="depends", result=False):
            return _unmet_dependency(index, entry, event)
        case e.ConditionEvaluated(subject="when" | "retry"):
            node = index.state.nodes.get(event.node)
            unread = (_producer(index, node) or index.submission) if node and event.error else None
            return _source_of_values(index, event) or unread
        case e.NodeStarted() | e.NodeChanged() if event.rule in _OVER_A_VALUE and not _follows_a_condition(
            index, event
        ):
            return _producer(index, index.state.nodes[event.node]) or index.submission
        case e.NodeChanged(rule=Rule.RETRY_EXPRESSION | Rule.RETRY_INVALID):
            return None  # Its cause is the expression, which leads on to the attempt.
        case e.CallQueued(limiter=limiter) if limiter == WORKFLOW and index.controls_at(entry.seq).suspend:
            return index.last_change_of("suspend", entry.seq)
    if request := operations.awaited_by(event):
        return index.entry_at(request)
    if blamed := _failure_behind(index, event):
        return blamed
    if event.rule.startswith("precedent."):  # The stored IDs of the PRIOR_NODE rules.
        return index.first_entry
    if event.rule.endswith(".shut-down") or (event.rule == Rule.WORKFLOW_NEVER_BEGAN and not node_of(event)):
        return index.last_change_of("shutdown", entry.seq)
    if event.rule.endswith(".deadline") and not isinstance(event, e.DeadlinePassed):
        return index.latest(WORKFLOW, e.DeadlinePassed)
    return None


def _follows_a_condition(index: RunIndex, event: e.Decision) -> bool:
    cause = index.entry_at(event.cause).event
    return isinstance(cause, OperationDone) or (isinstance(cause, e.ConditionEvaluated) and bool(cause.error))


def _producer(index: RunIndex, node: Node) -> e.Entry | None:
    """The event that woke the rule is merely the last step to end, which may have nothing to do with the value."""
    outcomes = (index.outcome_of(source.producer.name) for source in index.diagnosis.data_flow.sources_of(node))
    return next(filter(None, outcomes), None)


def _failure_behind(index: RunIndex, event: e.Event) -> e.Entry | None:
    """The failure that caused this failure. Of several, the first."""
    if isinstance(event, e.NodeChanged):
        on_path = tuple(name for name in event.culprits if name in index.root_failure_path)
        return index.first_to_end(on_path or event.culprits)
    if isinstance(event, e.WorkflowFinished) and event.rule == Rule.WORKFLOW_CLEARED_AWAY:
        return index.latest(WORKFLOW, e.WorkflowEnding)
    if not isinstance(event, e.WorkflowFinished | e.WorkflowEnding) or (root := index.state.root) is None:
        return None
    match event.rule:
        case Rule.WORKFLOW_ROOT_FAILED | Rule.WORKFLOW_SHUT_DOWN:
            return index.outcome_of(root.name)
        case Rule.WORKFLOW_EXIT_HANDLER_FAILED:
            return index.outcome_of(hook_name(root.name, EXIT_HOOK))
        case Rule.WORKFLOW_HOOK_INVALID:
            for hook in index.state.failed_nodes:
                if hook.position.hook_of == root.name and index.start_of(hook) is index.outcome_of(hook.name):
                    return index.start_of(hook)
    return None


def deepest_failure(index: RunIndex, entry: e.Entry) -> e.Entry:
    """The root cause: the failure that was passed up to this one, or this one itself."""
    while blamed := _failure_behind(index, entry.event):
        entry = blamed
    return entry


def _unmet_dependency(index: RunIndex, entry: e.Entry, event: e.ConditionEvaluated) -> e.Entry | None:
    truths = conditions.truths_of(index, entry, split_clauses(event.source))
    return index.first_to_end(tuple(conditions.dependency(event, term) for term in truths if not truths[term]))


def _source_of_values(index: RunIndex, event: e.ConditionEvaluated) -> e.Entry | None:
    """The attempt or the step that the condition read, or else the submission that gave its parameters."""
    node = index.state.nodes.get(event.node)
    if node is None:
        return None
    if event.subject == "retry":
        attempts = (index.outcome_of(attempt.name) for attempt in reversed(node.members))
        return next((outcome for outcome in attempts if outcome and outcome.seq <= event.cause), None)
    read = [found[1] for name in event.inputs if (found := _STEP_VARIABLE.match(name))]
    if read and (compiled_template := compiled_template_of(index, node.boundary)):
        groups = {step: f"[{compiled_template.group_of[step]}]" for step in read if step in compiled_template.group_of}
        return index.first_to_end(tuple(f"{node.position.boundary}{groups.get(step, '')}.{step}" for step in read))
    is_given = any(name.startswith("workflow.parameters") for name in event.inputs)
    return index.submission if is_given else None
