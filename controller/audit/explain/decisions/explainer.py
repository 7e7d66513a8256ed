"""Explaining a workflow that Tiphys ran, from the decisions in its stream."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.explain.decisions import not_run, waiting
from tiphys.controller.audit.explain.decisions import notes as decisions_notes
from tiphys.controller.audit.explain.decisions.index import Chronicle, node_of
from tiphys.controller.audit.explain.decisions.narrate import inferred
from tiphys.controller.audit.explain.decisions.trace import HEAD, Tracer, deepest_failure
from tiphys.controller.audit.explain.explanation import Aliases, Explanation, Link
from tiphys.controller.audit.explain.node_lookup import aliases_in
from tiphys.controller.audit.explain.sentences import locks, operations
from tiphys.controller.audit.explain.sentences.placeholders import told
from tiphys.controller.audit.explain.sentences.wording import ENDED, lasting, sentence
from tiphys.controller.audit.history import History
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NEVER_RAN, UNSUCCESSFUL
from tiphys.controller.model.state.workflow import Node


class DecisionExplainer:
    def __init__(self, history: History) -> None:
        self._run, self._tracer = history.run, Tracer()
        self._chronicle = Chronicle(history, list(history.entries()))

    def root_cause(self) -> str:
        chronicle, state = self._chronicle, self._chronicle.state
        ending = chronicle.latest(WORKFLOW, e.WorkflowEnding)
        outcome = chronicle.outcome(WORKFLOW) or ending or chronicle.outcome(state.workflow.name)
        if outcome and getattr(outcome.event, "phase", None) in UNSUCCESSFUL:
            return node_of(deepest_failure(chronicle, outcome).event)
        is_over = state.finished or state.ending
        return waiting.innermost(chronicle, state.root).name if state.root and not is_over else WORKFLOW

    def explain(self, node: str) -> Explanation:
        if node == WORKFLOW:
            return self._workflow()
        if self._chronicle.about(node) or node in self._absences:
            return self._node(self._chronicle, node)
        for later, earlier in self._retries():
            if earlier.about(node):
                found = self._node(earlier, node)
                note = inferred(later.opening, node, "A manual retry then wiped this node from the status")
                return Explanation(node, sentence(found.headline, note.text), found.chain, (*found.notes, note))
        raise NotInLog(f"{self._run.full_name} has no node '{node}'")

    def aliases(self) -> Iterator[Aliases]:
        """The nodes that are, then those that have not started, then those that a manual retry wiped."""
        yield aliases_in(self._chronicle.state)
        unstarted = {name: ("", name.rpartition(".")[2]) for name in self._chronicle.unstarted}
        yield unstarted | {name: ("", absence.display_name) for name, absence in self._absences.items()}
        yield from (aliases_in(earlier.state) for _, earlier in self._retries())

    def _retries(self) -> Iterator[tuple[Chronicle, Chronicle]]:
        later = self._chronicle
        while earlier := later.earlier:
            yield later, earlier
            later = earlier

    @cached_property
    def _absences(self) -> dict[str, not_run.Absence]:
        return {absence.name: absence for absence in not_run.absences_in(self._chronicle)}

    def _workflow(self) -> Explanation:
        chronicle, state, cause = self._chronicle, self._chronicle.state, self.root_cause()
        lasted = lasting(state.time - (state.started or chronicle.opening.time))
        if outcome := chronicle.outcome(WORKFLOW):
            chain = self._tracer.chain(chronicle, outcome)
            headline = f"{self._run.full_name} {ENDED[state.phase]} after {lasted}"
        else:
            chain = self._workflow_wait()
            lacking, since = ("ended", "started") if state.started else ("started", "was submitted")
            position = "was interrupted" if self._run.interrupted else f"had not {lacking}"
            headline = f"{self._run.full_name} {position} as of event {state.version}, {lasted} after it {since}"
            stuck = WORKFLOW if state.ending else waiting.stuck_at(chronicle, cause)
            headline = sentence(headline, next((link.text for link in chain if link.node == stuck), ""))
        origin = chronicle.outcome(cause) if cause or state.phase in UNSUCCESSFUL else None
        origin = deepest_failure(chronicle, origin) if origin and not cause else origin
        notes = [*self._along(chronicle, chain, cause), *decisions_notes.on_workflow(chronicle, chain)]
        return _explanation(WORKFLOW, sentence(headline, _root_cause(chronicle, origin)), chain, notes)

    def _workflow_wait(self) -> tuple[Link, ...]:
        chronicle, state = self._chronicle, self._chronicle.state
        if locked_out := locks.waiting(chronicle, WORKFLOW):
            return (locked_out,)
        if state.is_abandoned and (ending := chronicle.latest(WORKFLOW, e.WorkflowEnding)):
            stopping = chronicle.labels(sorted(state.stopping))
            text = f"The workflow will end in Error, and is waiting for {stopping} to stop"
            return (inferred(ending, WORKFLOW, text), *self._tracer.chain(chronicle, ending))
        if busy := operations.workflow_wait(chronicle):
            ground = chronicle.latest(WORKFLOW, e.WorkflowEnding) or chronicle.at(busy.seq)
            return (busy, *self._tracer.chain(chronicle, ground)[ground.seq == busy.seq :])
        if not (awaited := chronicle.awaited.get(WORKFLOW)):
            if not state.controls.suspend:
                return self._tracer.chain(chronicle, chronicle.at(state.version))
            edit = chronicle.setter_of("suspend", state.version)
            text = "The workflow has nothing left to run, but it is suspended, and cannot end until `argo resume`"
            return (inferred(edit, WORKFLOW, text), *self._tracer.chain(chronicle, edit))
        if (ended := chronicle.outcome(state.workflow.name)) is None:
            return waiting.wait_of(chronicle, self._tracer, state.workflow.name)
        text = f"The workflow's entrypoint has ended, but it waits for its hook {chronicle.labels(awaited)}"
        return (inferred(ended, WORKFLOW, text), *waiting.wait_of(chronicle, self._tracer, awaited[0]))

    def _node(self, chronicle: Chronicle, name: str) -> Explanation:
        chain, node = self._chain(chronicle, name), chronicle.state.nodes.get(name)
        if node is None:
            headline = f"{name} never ran." if chronicle.state.finished else f"{name} has not run."
            return _explanation(name, headline, chain, decisions_notes.wiped(chronicle, name))
        outcome = chronicle.outcome(name)
        origin = deepest_failure(chronicle, outcome) if outcome and node.culprits else None
        along = self._along(chronicle, chain, node_of(origin.event)) if origin else ()
        locked_out = locks.waiting(chronicle, name)
        headline = sentence(
            _standing(chronicle, node), locked_out.text if locked_out else _root_cause(chronicle, origin)
        )
        return _explanation(name, headline, chain, [*along, *decisions_notes.on_node(chronicle, node)])

    def _chain(self, chronicle: Chronicle, name: str) -> tuple[Link, ...]:
        links: list[Link] = []
        rest: e.Entry | str | None = name
        while isinstance(rest, str) and not chronicle.about(rest):
            reason = not_run.reason_for(chronicle, self._absences[rest]) if rest in self._absences else None
            links += [reason.link] if reason and len(links) < HEAD else []
            rest = reason.rests_on if reason else None
        if isinstance(rest, str):
            node, outcome = chronicle.state.nodes.get(rest), chronicle.outcome(rest)
            if outcome is None or (links and node and not node.settled):
                return (*links, *waiting.wait_of(chronicle, self._tracer, rest))
            rest = outcome
        return (*links, *(self._tracer.chain(chronicle, rest) if rest else ()))

    def _along(self, chronicle: Chronicle, chain: tuple[Link, ...], cause: str) -> Iterator[Link]:
        for name in dict.fromkeys(link.node for link in reversed(chain)):
            if node := chronicle.state.nodes.get(name):
                yield from decisions_notes.on_the_way(chronicle, node, is_root_cause=name == cause)


def _standing(chronicle: Chronicle, node: Node) -> str:
    standing = f"{node.name} {ENDED[node.phase]}"
    if node.finished_at is None:
        state = chronicle.state
        return f"{standing} as of event {state.version}, {lasting(state.time - node.started)} after it started"
    return standing if node.phase in NEVER_RAN else f"{standing} after {lasting(node.finished_at - node.started)}"


def _root_cause(chronicle: Chronicle, origin: e.Entry | None) -> str:
    return f"Root cause: {told(chronicle, origin)}" if origin else ""


def _explanation(node: str, headline: str, chain: tuple[Link, ...], notes: Iterable[Link]) -> Explanation:
    """Notes come in the order of the log, and say nothing twice."""
    said = {(link.seq, link.text) for link in chain}
    fresh = {(note.seq, note.text): note for note in notes if (note.seq, note.text) not in said}
    return Explanation(node, headline, chain, tuple(sorted(fresh.values(), key=lambda note: note.seq)))
