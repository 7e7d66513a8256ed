"""What bears on a node, or on the workflow, beside its chain."""

from collections.abc import Iterator

from tiphys.controller.audit.explain.decisions import input_output_notes, not_run, spec_lookup
from tiphys.controller.audit.explain.decisions.index import Chronicle
from tiphys.controller.audit.explain.decisions.narrate import decided, details_for, inferred, links_for
from tiphys.controller.audit.explain.decisions.trace import deepest_failure
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences import locks, retries
from tiphys.controller.audit.explain.sentences.placeholders import told
from tiphys.controller.audit.explain.sentences.wording import ENDED, MOST_NAMED, counted, lasting, listed, sentence
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.metrics import MetricRefused
from tiphys.controller.model.events.values import WORKFLOW, Timer
from tiphys.controller.model.names import hook_name
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node


def on_node(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    yield from _why_it_started(chronicle, node.caller)
    if node.failed and node.is_attempt:
        yield from retries.sequel(chronicle, node)
    yield from on_the_way(chronicle, node, is_root_cause=True)
    if node.is_attempt and node is node.caller.members[-1]:
        yield from _hooks(chronicle, node.caller)
    if not node.finished:
        yield from _pending(chronicle, node.name)
    yield from _lost_metrics(chronicle, node.name)
    yield from wiped(chronicle, node.name)


def on_the_way(chronicle: Chronicle, node: Node, is_root_cause: bool) -> Iterator[Link]:
    """Of a node that a chain passes through."""
    if node.type is NodeType.RETRY:
        yield from retries.earlier_attempts(chronicle, node)
    if node.failed:
        yield from retries.lack_of_strategy(chronicle, node, is_root_cause)
        yield from _forgiveness(chronicle, node)
        yield from _never_ran(chronicle, node)
    if node.failed and is_root_cause and node.pod and node.pod.stop_requested:
        yield from _last_sighting(chronicle, node.name)
    if is_root_cause:
        yield from input_output_notes.of_node(chronicle, node)
    yield from locks.past_waits(chronicle, node.caller.name)
    yield from _hooks(chronicle, node)


def on_workflow(chronicle: Chronicle, chain: tuple[Link, ...]) -> Iterator[Link]:
    state = chronicle.state
    if state.root:
        yield from _hooks(chronicle, state.root)
    yield from _other_failures(chronicle, {link.node for link in chain})
    if state.controls.shutdown:
        yield from links_for(chronicle, chronicle.setter_of("shutdown", state.version))
    if not state.finished:
        yield from _pending(chronicle, WORKFLOW)
    yield from locks.past_waits(chronicle, WORKFLOW)
    yield from input_output_notes.of_workflow(chronicle)
    yield from _lost_metrics(chronicle, WORKFLOW)
    yield from wiped(chronicle, WORKFLOW)


def _lost_metrics(chronicle: Chronicle, name: str) -> Iterator[Link]:
    return (decided(chronicle, entry) for entry in chronicle.all_of(name, MetricRefused)[:MOST_NAMED])


def _other_failures(chronicle: Chronicle, on_chain: set[str]) -> Iterator[Link]:
    """Those that began somewhere else than the chain does, whether or not a retry or `continueOn` made up for them."""
    origins = (node.caller for node in chronicle.state.failed_nodes if _failed_by_itself(node))
    others = [node for node in dict.fromkeys(origins) if not _is_told(node, on_chain)]
    failed, recovered = [node for node in others if node.failed], [node for node in others if not node.failed]
    for node in failed[:MOST_NAMED]:
        if outcome := chronicle.outcome(node.name):
            yield decided(chronicle, deepest_failure(chronicle, outcome))
            yield from _forgiveness(chronicle, node)
    for node in recovered[:1]:
        yield from retries.earlier_attempts(chronicle, node)
    for rest, words in ((failed[MOST_NAMED:], "Others failed too"), (recovered[1:], "Others had an attempt fail too")):
        if rest:
            text = f"{words}: {chronicle.labels([node.name for node in rest])}"
            yield inferred(chronicle.outcome(rest[0].name) or chronicle.start(rest[0]), rest[0].name, text)


def _failed_by_itself(node: Node) -> bool:
    """A pod speaks for its containers."""
    return not node.culprits and node.type is not NodeType.CONTAINER and (node.pod is not None or not node.members)


def _is_told(node: Node, on_chain: set[str]) -> bool:
    """A Retry node on the chain tells of its own attempts."""
    enclosing = node.parent
    while enclosing and not (
        enclosing.is_attempt and enclosing.name not in on_chain and enclosing.caller.name in on_chain
    ):
        enclosing = enclosing.parent
    return node.name in on_chain or enclosing is not None


def _why_it_started(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    for entry in chronicle.all_of(node.name, e.ConditionEvaluated, e.CallQueued)[:MOST_NAMED]:
        if isinstance(entry.event, e.CallQueued) and node.started > entry.time:
            text = sentence(told(chronicle, entry), f"It started {lasting(node.started - entry.time)} later")
            yield Link(entry.seq, entry.time, node.name, "decided", text)
        elif getattr(entry.event, "subject", "") in ("depends", "when"):
            yield decided(chronicle, entry)
    if node.position.hook:
        yield _hook_ran(chronicle, chronicle.state.nodes[node.position.hook_of], node.position.hook, node)


def _hooks(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    for hook in spec_lookup.hooks_on(chronicle, node):
        name = hook_name(node.name, hook)
        if ran := chronicle.state.nodes.get(name):
            yield _hook_ran(chronicle, node, hook, ran)
        elif queued := chronicle.latest(name, e.CallQueued, e.CallDropped):
            yield decided(chronicle, queued)
        else:
            yield not_run.hook_reason(chronicle, node, hook).link


def _hook_ran(chronicle: Chronicle, node: Node, hook: str, ran: Node) -> Link:
    start = chronicle.start(ran)
    if ran.type is NodeType.SKIPPED:
        return decided(chronicle, start)
    if ran.prior_node:
        text = f"The hook {chronicle.label(ran.name)} had started before event {chronicle.opening.seq}"
        return inferred(start, ran.name, f"{text}, and it {ENDED[ran.phase]}")
    evaluations = chronicle.evaluations(node.name, f"hooks.{hook}")[-1:]
    why = "its expression was true" if evaluations else f"{chronicle.label(node.name)} had ended"
    text = sentence(f"The hook {chronicle.label(ran.name)} started because {why}, and it {ENDED[ran.phase]}")
    details = tuple(line for entry in evaluations for line in details_for(chronicle, entry))
    return Link(start.seq, start.time, ran.name, "decided", text, details)


def _forgiveness(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    step, outcome = spec_lookup.step_of(chronicle, node), chronicle.outcome(node.name)
    if step and outcome and step.forgives(node.phase) and not node.is_attempt and node.type is not NodeType.SKIPPED:
        yield inferred(outcome, node.name, f"{chronicle.label(node.name)} has continueOn for the phase {node.phase}")


def _never_ran(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    if node.type in (NodeType.STEPS, NodeType.DAG) and (outcome := chronicle.outcome(node.name)):
        omitted = [member.position.step for member in node.members if member.phase is Phase.OMITTED]
        if steps := omitted + not_run.unreached(chronicle, node):
            yield inferred(outcome, node.name, f"In {chronicle.label(node.name)}, {listed(steps)} never ran")


def _pending(chronicle: Chronicle, name: str) -> Iterator[Link]:
    """Its timers, and the latest news of it, which may have changed nothing yet."""
    timers = chronicle.state.timers.get(name, {})
    for entry in chronicle.all_of(name, e.TimerSet):
        event = entry.event
        if isinstance(event, e.TimerSet) and timers.get(event.timer) == event.due and event.timer is not Timer.BACKOFF:
            yield decided(chronicle, entry)
    yield from _last_sighting(chronicle, name)


def _last_sighting(chronicle: Chronicle, name: str) -> Iterator[Link]:
    """How the pod stood when it was stopped says more than how it then ended."""
    stop, sightings = chronicle.latest(name, e.PodStopRequested), chronicle.all_of(name, e.PodObserved)
    if before := [seen for seen in sightings if stop and seen.seq < stop.seq]:
        yield from links_for(chronicle, before[-1])


def wiped(chronicle: Chronicle, name: str) -> Iterator[Link]:
    """How the node, or the workflow, had ended before each manual retry that started it afresh."""
    for _ in range(MOST_NAMED):
        if (earlier := chronicle.earlier) is None:
            return
        prior_nodes = getattr(chronicle.opening.event, "prior_nodes", {})
        if name not in prior_nodes and (outcome := earlier.outcome(name)):
            node = earlier.state.nodes.get(name)
            tries = f" after {counted(len(node.members), 'attempt')}" if node and node.type is NodeType.RETRY else ""
            origin = deepest_failure(earlier, outcome)
            text = f"A manual retry (event {chronicle.opening.seq}) wiped an earlier run from the status{tries}"
            yield Link(origin.seq, origin.time, name, "decided", f"{text}: {told(earlier, origin)}")
        chronicle = earlier
