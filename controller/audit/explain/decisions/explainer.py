"""Explaining a workflow that Tiphys ran, from the decisions in its stream."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.explain.decisions import not_run, waiting
from tiphys.controller.audit.explain.decisions.narrate import inferred_link
from tiphys.controller.audit.explain.decisions.notes import node_notes, path_notes, wiped_run_notes, workflow_notes
from tiphys.controller.audit.explain.decisions.trace import HEAD_LINKS, Tracer, deepest_failure
from tiphys.controller.audit.explain.explanation import Aliases, Explanation, Link
from tiphys.controller.audit.explain.node_lookup import aliases_in
from tiphys.controller.audit.explain.run_index import RunIndex, node_of
from tiphys.controller.audit.explain.sentences import locks, operations
from tiphys.controller.audit.explain.sentences.placeholders import decision_sentence
from tiphys.controller.audit.explain.sentences.rules import ABANDONING
from tiphys.controller.audit.history import History
from tiphys.controller.engine.causes.cause import Cause, Kind
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NEVER_RAN, UNSUCCESSFUL
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import PHASE_VERBS, format_duration, sentence


class DecisionExplainer:
    """The `Explainer` for a workflow that Tiphys ran."""

    def __init__(self, history: History) -> None:
        self._run = history.run
        self._tracer = Tracer()
        self._index = RunIndex(history, list(history.entries()))

    def root_cause(self) -> str:
        index = self._index
        state = index.state
        ending = index.latest(WORKFLOW, e.WorkflowEnding)
        outcome = index.outcome_of(WORKFLOW) or ending or index.outcome_of(state.workflow.name)
        if outcome and getattr(outcome.event, "phase", None) in UNSUCCESSFUL:
            found = index.diagnosis.failures.root
            is_own = state.is_abandoned or getattr(outcome.event, "rule", "") in ABANDONING
            return found.name if found and not is_own else node_of(deepest_failure(index, outcome).event)
        is_over = state.finished or state.ending
        return waiting.innermost(index, state.root).name if state.root and not is_over else WORKFLOW

    def explain(self, node: str) -> Explanation:
        if node == WORKFLOW:
            return self._workflow()
        if self._index.entries_about(node) or node in self._absent_nodes:
            return self._node(self._index, node)
        for later, earlier in self._retries():
            if earlier.entries_about(node):
                found = self._node(earlier, node)
                note = inferred_link(later.first_entry, node, "A manual retry then wiped this node from the status")
                return Explanation(node, sentence(found.headline, note.text), found.chain, (*found.notes, note))
        raise NotInLog(f"{self._run.full_name} has no node '{node}'")

    def aliases(self) -> Iterator[Aliases]:
        """The nodes in the status, then those that have not started, then those that a manual retry wiped."""
        yield aliases_in(self._index.state)
        unstarted = {name: ("", name.rpartition(".")[2]) for name in self._index.unstarted}
        yield unstarted | {name: ("", absent.display_name) for name, absent in self._absent_nodes.items()}
        yield from (aliases_in(earlier.state) for _, earlier in self._retries())

    def _retries(self) -> Iterator[tuple[RunIndex, RunIndex]]:
        """The runs after and before each manual retry, latest first."""
        later = self._index
        while earlier := later.previous_run:
            yield later, earlier
            later = earlier

    @cached_property
    def _absent_nodes(self) -> dict[str, not_run.AbsentNode]:
        return {absent.name: absent for absent in not_run.absent_nodes(self._index)}

    def _workflow(self) -> Explanation:
        index = self._index
        state = index.state
        cause = self.root_cause()
        duration = format_duration(state.time - (state.started or index.first_entry.time))
        if outcome := index.outcome_of(WORKFLOW):
            chain = self._tracer.chain(index, outcome)
            headline = f"{self._run.full_name} {PHASE_VERBS[state.phase]} after {duration}"
        else:
            chain = self._workflow_wait()
            blocked = WORKFLOW if state.ending else waiting.blocked_at(index, cause)
            blocked_by = _stuck_on(index, blocked) or next((link.text for link in chain if link.node == blocked), "")
            headline = sentence(self._unfinished_headline(duration), blocked_by)
        origin = index.outcome_of(cause) if cause or state.phase in UNSUCCESSFUL else None
        if origin and cause == WORKFLOW:
            origin = deepest_failure(index, origin)
        notes = [*self._chain_notes(index, chain, cause), *workflow_notes(index, chain, cause)]
        found = _workflow_cause(index, origin, cause) if origin else None
        return _explanation(WORKFLOW, sentence(headline, _root_cause(found)), chain, notes, found)

    def _unfinished_headline(self, duration: str) -> str:
        state = self._index.state
        progress = "had not ended" if state.started else "had not started"
        status = "was interrupted" if self._run.interrupted else progress
        since = "started" if state.started else "was submitted"
        return f"{self._run.full_name} {status} as of event {state.version}, {duration} after it {since}"

    def _workflow_wait(self) -> tuple[Link, ...]:
        """The chain of what an unfinished workflow waits for."""
        index = self._index
        state = index.state
        if lock_wait := locks.waiting(index, WORKFLOW):
            return (lock_wait,)
        if state.is_abandoned and (ending := index.latest(WORKFLOW, e.WorkflowEnding)):
            stopping = index.labels(sorted(state.stopping))
            text = f"The workflow will end in Error, and is waiting for {stopping} to stop"
            return (inferred_link(ending, WORKFLOW, text), *self._tracer.chain(index, ending))
        if operation_wait := operations.workflow_wait(index):
            cause = index.latest(WORKFLOW, e.WorkflowEnding) or index.entry_at(operation_wait.seq)
            chain = self._tracer.chain(index, cause)
            is_repeated = cause.seq == operation_wait.seq
            return (operation_wait, *(chain[1:] if is_repeated else chain))
        if not (awaited := index.awaited.get(WORKFLOW)):
            if not state.controls.suspend:
                return self._tracer.chain(index, index.entry_at(state.version))
            edit = index.last_change_of("suspend", state.version)
            text = "The workflow has nothing left to run, but it is suspended, and cannot end until `argo resume`"
            return (inferred_link(edit, WORKFLOW, text), *self._tracer.chain(index, edit))
        if (ended := index.outcome_of(state.workflow.name)) is None:
            return waiting.wait_chain(index, self._tracer, state.workflow.name)
        text = f"The workflow's entrypoint has ended, but it waits for its hook {index.labels(awaited)}"
        return (inferred_link(ended, WORKFLOW, text), *waiting.wait_chain(index, self._tracer, awaited[0]))

    def _node(self, index: RunIndex, name: str) -> Explanation:
        chain = self._chain(index, name)
        node = index.state.nodes.get(name)
        if node is None:
            headline = f"{name} never ran." if index.state.finished else f"{name} has not run."
            return _explanation(name, headline, chain, wiped_run_notes(index, name))
        outcome = index.outcome_of(name)
        origin = deepest_failure(index, outcome) if outcome and node.culprits else None
        along = self._chain_notes(index, chain, node_of(origin.event)) if origin else ()
        lock_wait = locks.waiting(index, name)
        found = _node_cause(index, origin or outcome) if outcome and node.failed else None
        reason = lock_wait.text if lock_wait else _root_cause(found) or _stuck_on(index, name)
        headline = sentence(_node_headline(index, node), reason)
        return _explanation(name, headline, chain, [*along, *node_notes(index, node)], found)

    def _chain(self, index: RunIndex, name: str) -> tuple[Link, ...]:
        """For a node that never ran, the chain first leads through the reasons to a node that did."""
        links: list[Link] = []
        rest: e.Entry | str | None = name
        while isinstance(rest, str) and not index.entries_about(rest):
            if rest not in self._absent_nodes:
                return tuple(links)
            reason = not_run.reason_for(index, self._absent_nodes[rest])
            if len(links) < HEAD_LINKS:
                links.append(reason.link)
            rest = reason.rests_on
        if isinstance(rest, str):
            node = index.state.nodes.get(rest)
            outcome = index.outcome_of(rest)
            if outcome is None or (links and node and not node.settled):
                return (*links, *waiting.wait_chain(index, self._tracer, rest))
            rest = outcome
        return (*links, *(self._tracer.chain(index, rest) if rest else ()))

    def _chain_notes(self, index: RunIndex, chain: tuple[Link, ...], cause: str) -> Iterator[Link]:
        for name in dict.fromkeys([cause, *(link.node for link in reversed(chain))]):
            if node := index.state.nodes.get(name):
                yield from path_notes(index, node, is_root_cause=name == cause)


def _node_headline(index: RunIndex, node: Node) -> str:
    status = f"{node.name} {PHASE_VERBS[node.phase]}"
    if node.finished_at is None:
        state = index.state
        return f"{status} as of event {state.version}, {format_duration(state.time - node.started)} after it started"
    return status if node.phase in NEVER_RAN else f"{status} after {format_duration(node.finished_at - node.started)}"


def _workflow_cause(index: RunIndex, origin: e.Entry, node: str) -> Cause:
    plain = decision_sentence(index, origin)
    root = index.diagnosis.failures.root
    if getattr(origin.event, "rule", "") in ABANDONING or node != (root.name if root else WORKFLOW):
        return Cause(Kind.OTHER, "", node, plain)
    return index.diagnosis.of_workflow(getattr(origin.event, "message", ""), otherwise=plain)


def _node_cause(index: RunIndex, origin: e.Entry) -> Cause:
    node = index.state.nodes[node_of(origin.event)]
    return index.diagnosis.of_node(node, otherwise=decision_sentence(index, origin))


def _root_cause(cause: Cause | None) -> str:
    return f"Root cause: {cause.text}" if cause else ""


def _stuck_on(index: RunIndex, name: str) -> str:
    node = index.state.open_nodes.get(name)
    return index.diagnosis.waiting(node) if node else ""


def _explanation(
    node: str, headline: str, chain: tuple[Link, ...], notes: Iterable[Link], cause: Cause | None = None
) -> Explanation:
    """Puts the notes in the order of the log, and drops those that repeat the chain or each other."""
    in_chain = {(link.seq, link.text) for link in chain}
    fresh = {(note.seq, note.text): note for note in notes if (note.seq, note.text) not in in_chain}
    return Explanation(node, headline, chain, tuple(sorted(fresh.values(), key=lambda note: note.seq)), cause)
