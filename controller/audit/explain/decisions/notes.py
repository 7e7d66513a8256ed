"""The notes that follow an explanation's chain: hooks, retries, other failures, timers and manual retries."""

from collections.abc import Iterator

from tiphys.controller.audit.explain import spec_lookup
from tiphys.controller.audit.explain.decisions import input_output_notes, not_run, retries
from tiphys.controller.audit.explain.decisions.narrate import decision_link, details_for, inferred_link, links_for
from tiphys.controller.audit.explain.decisions.trace import deepest_failure
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.run_index import RunIndex
from tiphys.controller.audit.explain.sentences import locks, pods
from tiphys.controller.audit.explain.sentences.placeholders import decision_sentence
from tiphys.controller.engine.causes.messages import was_stopped_for_a_daemon
from tiphys.controller.model.actors import labelled, user_of
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.metrics import MetricRefused
from tiphys.controller.model.events.values import WORKFLOW, Timer
from tiphys.controller.model.names import hook_name
from tiphys.controller.model.phases import UNSUCCESSFUL, NodeType, Phase
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import MAX_NAMED, PHASE_VERBS, counted, format_duration, listed, sentence


def node_notes(index: RunIndex, node: Node) -> Iterator[Link]:
    """For the node that the user asked about."""
    yield from _why_it_started(index, node.caller)
    if node.failed and node.is_attempt:
        yield from retries.after_attempt(index, node)
    yield from path_notes(index, node, is_root_cause=True)
    if node.is_attempt and node is node.caller.members[-1]:
        yield from _hooks(index, node.caller)
    if not node.finished:
        yield from _pending(index, node.name)
    yield from _refused_metrics(index, node.name)
    yield from wiped_run_notes(index, node.name)


def path_notes(index: RunIndex, node: Node, is_root_cause: bool) -> Iterator[Link]:
    """For each node that a chain passes through."""
    if node.type is NodeType.RETRY:
        yield from retries.earlier_attempts(index, node)
    if node.failed:
        yield from retries.missing_strategy(index, node, is_root_cause)
        yield from _continue_on(index, node)
        yield from _never_ran(index, node)
    if node.failed and is_root_cause and node.pod and node.pod.stop_requested:
        yield from _pod_before_stop(index, node.name)
    if is_root_cause:
        yield from input_output_notes.of_node(index, node)
        yield from _warnings(index, node)
    yield from locks.past_waits(index, node.caller.name)
    yield from _hooks(index, node)


def workflow_notes(index: RunIndex, chain: tuple[Link, ...], root_cause: str) -> Iterator[Link]:
    state = index.state
    if state.root:
        yield from _hooks(index, state.root)
    yield from _other_failures(index, {root_cause, *(link.node for link in chain)})
    if state.phase in UNSUCCESSFUL:
        yield from _who_started_it(index)
    if state.controls.shutdown:
        yield from links_for(index, index.last_change_of("shutdown", state.version))
    if not state.finished:
        yield from _pending(index, WORKFLOW)
    yield from locks.past_waits(index, WORKFLOW)
    yield from input_output_notes.of_workflow(index)
    yield from _refused_metrics(index, WORKFLOW)
    yield from wiped_run_notes(index, WORKFLOW)


def _who_started_it(index: RunIndex) -> Iterator[Link]:
    if user_of(labelled(index.state.workflow.labels, "creator")):
        yield from links_for(index, index.entry_at(1))


def _warnings(index: RunIndex, node: Node) -> Iterator[Link]:
    """Of a step that succeeded, they are beside the point."""
    if node.phase is not Phase.SUCCEEDED:
        yield from pods.warning_links(index.all_of(node.name, e.WarningObserved))


def _refused_metrics(index: RunIndex, name: str) -> Iterator[Link]:
    return (decision_link(index, entry) for entry in index.all_of(name, MetricRefused)[:MAX_NAMED])


def _other_failures(index: RunIndex, on_chain: set[str]) -> Iterator[Link]:
    """Failures that the chain does not lead to. Beside a root cause, a tolerated one would only mislead."""
    origins = (
        node.caller
        for node in index.state.failed_nodes
        if _failed_by_itself(node) and not was_stopped_for_a_daemon(node)
    )
    others = [node for node in dict.fromkeys(origins) if not _is_already_explained(node, on_chain)]
    failed = [node for node in others if node.failed]
    recovered = [node for node in others if not node.failed]
    if index.state.phase in UNSUCCESSFUL:
        counting = [node for node in failed if not _was_tolerated(index, node)]
        if harmless := len(others) - len(counting):
            text = (
                f"Not the cause: {counted(harmless, 'step')} had a failure that was tolerated, or that a retry mended"
            )
            yield inferred_link(index.entry_at(index.state.version), WORKFLOW, text)
        failed, recovered = counting, []
    for node in failed[:MAX_NAMED]:
        if outcome := index.outcome_of(node.name):
            yield decision_link(index, deepest_failure(index, outcome))
            yield from _continue_on(index, node)
    for node in recovered[:1]:
        yield from retries.earlier_attempts(index, node)
    for rest, words in ((failed[MAX_NAMED:], "Others failed too"), (recovered[1:], "Others had an attempt fail too")):
        if rest:
            text = f"{words}: {index.labels([node.name for node in rest])}"
            yield inferred_link(index.outcome_of(rest[0].name) or index.start_of(rest[0]), rest[0].name, text)


def _was_tolerated(index: RunIndex, node: Node) -> bool:
    """Whether some node that encloses it did not fail because of it."""
    while (parent := node.parent) and not node.position.hook:
        step = None if node.is_attempt else spec_lookup.step_of(index, node)
        if (step and step.continues_on(node.phase)) or (parent.finished and node.name not in index.culprits_of(parent)):
            return True
        node = parent
    return False


def _failed_by_itself(node: Node) -> bool:
    """Rather than because a child did. A container's failure counts as its pod's."""
    return not node.culprits and node.type is not NodeType.CONTAINER and (node.pod is not None or not node.members)


def _is_already_explained(node: Node, on_chain: set[str]) -> bool:
    """Whether it is on the chain, or inside an earlier attempt of a Retry node that is. Those get their own notes."""
    if node.name in on_chain:
        return True
    ancestor = node.parent
    while ancestor:
        if ancestor.is_attempt and ancestor.name not in on_chain and ancestor.caller.name in on_chain:
            return True
        ancestor = ancestor.parent
    return False


def _why_it_started(index: RunIndex, node: Node) -> Iterator[Link]:
    for entry in index.all_of(node.name, e.ConditionEvaluated, e.CallQueued)[:MAX_NAMED]:
        if isinstance(entry.event, e.CallQueued) and node.started > entry.time:
            delay = format_duration(node.started - entry.time)
            text = sentence(decision_sentence(index, entry), f"It started {delay} later")
            yield Link(entry.seq, entry.time, node.name, "decided", text)
        elif getattr(entry.event, "subject", "") in ("depends", "when"):
            yield decision_link(index, entry)
    if node.position.hook:
        yield _hook_ran(index, index.state.nodes[node.position.hook_of], node.position.hook, node)


def _hooks(index: RunIndex, node: Node) -> Iterator[Link]:
    for hook in spec_lookup.hooks_on(index, node):
        name = hook_name(node.name, hook)
        if ran := index.state.nodes.get(name):
            yield _hook_ran(index, node, hook, ran)
        elif queued := index.latest(name, e.CallQueued, e.CallDropped):
            yield decision_link(index, queued)
        else:
            yield not_run.hook_reason(index, node, hook).link


def _hook_ran(index: RunIndex, node: Node, hook: str, ran: Node) -> Link:
    start = index.start_of(ran)
    if ran.type is NodeType.SKIPPED:
        return decision_link(index, start)
    if ran.prior_node:
        text = f"The hook {index.label(ran.name)} had started before event {index.first_entry.seq}"
        return inferred_link(start, ran.name, f"{text}, and it {PHASE_VERBS[ran.phase]}")
    evaluations = index.evaluations(node.name, f"hooks.{hook}")[-1:]
    why = "its expression was true" if evaluations else f"{index.label(node.name)} had ended"
    text = sentence(f"The hook {index.label(ran.name)} started because {why}, and it {PHASE_VERBS[ran.phase]}")
    details = tuple(line for entry in evaluations for line in details_for(index, entry))
    return Link(start.seq, start.time, ran.name, "decided", text, details)


def _continue_on(index: RunIndex, node: Node) -> Iterator[Link]:
    step = spec_lookup.step_of(index, node)
    outcome = index.outcome_of(node.name)
    if step and outcome and step.continues_on(node.phase) and not node.is_attempt and node.type is not NodeType.SKIPPED:
        yield inferred_link(outcome, node.name, f"{index.label(node.name)} has continueOn for the phase {node.phase}")


def _never_ran(index: RunIndex, node: Node) -> Iterator[Link]:
    if node.type in (NodeType.STEPS, NodeType.DAG) and (outcome := index.outcome_of(node.name)):
        omitted = [member.position.step for member in node.members if member.phase is Phase.OMITTED]
        if steps := omitted + not_run.unreached_steps(index, node):
            yield inferred_link(outcome, node.name, f"In {index.label(node.name)}, {listed(steps)} never ran")


def _pending(index: RunIndex, name: str) -> Iterator[Link]:
    """The timers that are still set, and the pod's state before any request to stop it."""
    timers = index.state.timers.get(name, {})
    for entry in index.all_of(name, e.TimerSet):
        event = entry.event
        if isinstance(event, e.TimerSet) and timers.get(event.timer) == event.due and event.timer is not Timer.BACKOFF:
            yield decision_link(index, entry)
    yield from _pod_before_stop(index, name)


def _pod_before_stop(index: RunIndex, name: str) -> Iterator[Link]:
    """The pod's state when it was asked to stop says more than how it then ended."""
    stop = index.latest(name, e.PodStopRequested)
    if before := [seen for seen in index.all_of(name, e.PodObserved) if stop and seen.seq < stop.seq]:
        yield from links_for(index, before[-1])


def wiped_run_notes(index: RunIndex, name: str) -> Iterator[Link]:
    """How the node, or the workflow, had ended before each manual retry that started it afresh."""
    for _ in range(MAX_NAMED):
        if (earlier := index.previous_run) is None:
            return
        prior_nodes = getattr(index.first_entry.event, "prior_nodes", {})
        if name not in prior_nodes and (outcome := earlier.outcome_of(name)):
            node = earlier.state.nodes.get(name)
            tries = f" after {counted(len(node.members), 'attempt')}" if node and node.type is NodeType.RETRY else ""
            origin = deepest_failure(earlier, outcome)
            text = f"A manual retry (event {index.first_entry.seq}) wiped an earlier run from the status{tries}"
            yield Link(origin.seq, origin.time, name, "decided", f"{text}: {decision_sentence(earlier, origin)}")
        index = earlier
