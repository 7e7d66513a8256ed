"""Following an event back to the observation that it rests on.

A decision's `cause` is what woke its rule, which for a group is merely the last member to end. Where the log names
something better, such as the member that failed, the chain takes that.
"""

import re
from typing import NamedTuple

from tiphys.controller.audit.explain.decisions.index import Chronicle, node_of
from tiphys.controller.audit.explain.decisions.narrate import links_for
from tiphys.controller.audit.explain.decisions.spec_lookup import compiled_template_of
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences import conditions, operations
from tiphys.controller.audit.explain.sentences.rules import ROUTINE
from tiphys.controller.expressions.clauses import taken_apart
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.names import EXIT_HOOK, hook_name

# Of a long chain, both ends are kept. This also keeps a report on many nodes from costing their square.
HEAD, TAIL = 8, 16

_MEMBER = re.compile(r"(?:steps|tasks)\.([^.]+)")


class Point(NamedTuple):
    chronicle: Chronicle
    entry: e.Entry


class _Trail(NamedTuple):
    links: tuple[Link, ...] = ()
    left_out: int = 0  # After the first HEAD.

    def after(self, links: list[Link]) -> "_Trail":
        whole = (*links, *self.links)
        excess = max(len(whole) - HEAD - TAIL, 0)
        return _Trail(whole[:HEAD] + whole[HEAD + excess :], self.left_out + excess)


class Tracer:
    def __init__(self) -> None:
        self._trails: dict[int, _Trail] = {}

    def chain(self, chronicle: Chronicle, entry: e.Entry) -> tuple[Link, ...]:
        links, left_out = self._trail(ground_of(Point(chronicle, entry))).after(links_for(chronicle, entry))
        if not left_out:
            return links
        first = links[HEAD]
        gap = Link(first.seq, first.time, WORKFLOW, "inferred", f"({left_out} links are left out here.)")
        return (*links[:HEAD], gap, *links[HEAD:])

    def _trail(self, point: Point | None) -> _Trail:
        untold = []
        while point and point.entry.seq not in self._trails:
            untold.append(point)
            point = ground_of(point)
        trail = self._trails[point.entry.seq] if point else _Trail()
        for chronicle, entry in reversed(untold):
            trail = self._trails[entry.seq] = (
                trail if _is_routine(entry.event) else trail.after(links_for(chronicle, entry))
            )
        return trail


def _is_routine(event: e.Event) -> bool:
    is_said_twice = isinstance(event, e.CacheConsulted) and event.hit
    return is_said_twice or (isinstance(event, e.Decision) and event.rule in ROUTINE)


def ground_of(point: Point) -> Point | None:
    """The event to tell next. It is always an earlier one."""
    chronicle, entry = point
    event = entry.event
    if not isinstance(event, e.Decision):
        return None
    if event.rule == Rule.PRIOR_NODE_KEPT:
        return where_it_ran(chronicle, node_of(event)) or Point(chronicle, chronicle.opening)
    better = _better_than_cause(chronicle, entry, event)
    if better and better.seq < entry.seq:
        return Point(chronicle, better)
    return Point(chronicle, chronicle.at(event.cause)) if 0 < event.cause < entry.seq else None


def where_it_ran(chronicle: Chronicle, node: str) -> Point | None:
    earlier = chronicle.earlier
    return Point(earlier, outcome) if earlier and (outcome := earlier.outcome(node)) else None


def _better_than_cause(chronicle: Chronicle, entry: e.Entry, event: e.Decision) -> e.Entry | None:
    match event:
        case e.ConditionEvaluated(subject="depends", result=False):
            return _unmet_dependency(chronicle, entry, event)
        case e.ConditionEvaluated(subject="when" | "retry"):
            return _source_of_values(chronicle, event)
        case e.NodeChanged(rule=Rule.RETRY_EXPRESSION | Rule.RETRY_INVALID):
            return None  # Its cause is the expression, whose ground is the attempt.
        case e.CallQueued(limiter=limiter) if limiter == WORKFLOW and chronicle.controls_at(entry.seq).suspend:
            return chronicle.setter_of("suspend", entry.seq)
    if request := operations.awaited_by(event):
        return chronicle.at(request)
    if blamed := blame(chronicle, event):
        return blamed
    if event.rule.startswith("precedent."):
        return chronicle.opening
    if event.rule.endswith(".shut-down") or (event.rule == Rule.WORKFLOW_NEVER_BEGAN and not node_of(event)):
        return chronicle.setter_of("shutdown", entry.seq)
    if event.rule.endswith(".deadline") and not isinstance(event, e.DeadlinePassed):
        return chronicle.latest(WORKFLOW, e.DeadlinePassed)
    return None


def blame(chronicle: Chronicle, event: e.Event) -> e.Entry | None:
    """The failure that this failure passes on. Of several, the first."""
    if isinstance(event, e.NodeChanged):
        return chronicle.first_to_end(event.culprits)
    if isinstance(event, e.WorkflowFinished) and event.rule == Rule.WORKFLOW_CLEARED_AWAY:
        return chronicle.latest(WORKFLOW, e.WorkflowEnding)
    if not isinstance(event, e.WorkflowFinished | e.WorkflowEnding) or (root := chronicle.state.root) is None:
        return None
    match event.rule:
        case Rule.WORKFLOW_ROOT_FAILED | Rule.WORKFLOW_SHUT_DOWN:
            return chronicle.outcome(root.name)
        case Rule.WORKFLOW_EXIT_HANDLER_FAILED:
            return chronicle.outcome(hook_name(root.name, EXIT_HOOK))
        case Rule.WORKFLOW_HOOK_INVALID:
            hooks = (each for each in chronicle.state.failed_nodes if each.position.hook_of == root.name)
            return next(
                (start for hook in hooks if (start := chronicle.start(hook)) is chronicle.outcome(hook.name)), None
            )
    return None


def deepest_failure(chronicle: Chronicle, entry: e.Entry) -> e.Entry:
    while blamed := blame(chronicle, entry.event):
        entry = blamed
    return entry


def _unmet_dependency(chronicle: Chronicle, entry: e.Entry, event: e.ConditionEvaluated) -> e.Entry | None:
    truths = conditions.truths_of(chronicle, entry, taken_apart(event.source))
    return chronicle.first_to_end(tuple(conditions.dependency(event, term) for term in truths if not truths[term]))


def _source_of_values(chronicle: Chronicle, event: e.ConditionEvaluated) -> e.Entry | None:
    """The attempt or the step that the condition read, or else the submission that gave its parameters."""
    node = chronicle.state.nodes.get(event.node)
    if node is None:
        return None
    if event.subject == "retry":
        attempts = (chronicle.outcome(attempt.name) for attempt in reversed(node.members))
        return next((outcome for outcome in attempts if outcome and outcome.seq <= event.cause), None)
    read = [found[1] for name in event.inputs if (found := _MEMBER.match(name))]
    if read and (compiled_template := compiled_template_of(chronicle, node.boundary)):
        groups = {step: f"[{compiled_template.group_of[step]}]" for step in read if step in compiled_template.group_of}
        return chronicle.first_to_end(tuple(f"{node.position.boundary}{groups.get(step, '')}.{step}" for step in read))
    is_given = any(name.startswith("workflow.parameters") for name in event.inputs)
    return chronicle.edits[0][0] if is_given else None
