"""Following an outcome in Argo's status down through the nodes that caused it, to what was seen of a pod."""

from collections.abc import Iterator

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.explain.explanation import Aliases, Explanation, Link
from tiphys.controller.audit.explain.node_lookup import aliases_in
from tiphys.controller.audit.explain.recorded.index import RecordedIndex, inferred_link, observed_link, with_message
from tiphys.controller.audit.explain.recorded.infer import Inferences
from tiphys.controller.audit.explain.recorded.pods import earlier_pod, missing_pod, pod_links
from tiphys.controller.audit.explain.sentences.pods import warning_links
from tiphys.controller.audit.history import History
from tiphys.controller.engine.causes.diagnose import Diagnosis
from tiphys.controller.model.actors import describe_actor
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import UNSUCCESSFUL, NodeType, Phase
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import PHASE_VERBS, sentence

_MAX_NOTES = 10


class RecordedExplainer:
    """The `Explainer` for a workflow that Argo ran and `tiphys record` logged."""

    def __init__(self, history: History) -> None:
        self._index = RecordedIndex(history)
        self._state = self._index.state
        self._infer = Inferences(self._index)
        self._culprits: dict[Node, tuple[Node, Link] | None] = {}
        self._diagnosis = Diagnosis(self._state, quotes=not history.run.info.redacted)
        self._root_failure_path = set[Node]()
        node = self._diagnosis.failures.root
        while node:
            self._root_failure_path.add(node)
            node = node.parent

    def root_cause(self) -> str:
        path = self._path(self._top())
        return path[-1].name if path else WORKFLOW

    def aliases(self) -> list[Aliases]:
        """The nodes in the status, and then those that have left it or are known only by a pod."""
        others = (name for name, events in self._index.nodes.items() if events.wiped or events.pods)
        return [aliases_in(self._state), {name: ("", name.rpartition(".")[2]) for name in others}]

    def explain(self, node: str) -> Explanation:
        if node == WORKFLOW:
            return self._workflow()
        if found := self._state.nodes.get(node):
            path = self._path(found)
            chain, notes = self._chain_and_notes(path)
            if found.is_attempt and found.failed:
                chain.insert(0, self._infer.retry(found))
            if found.caller.position.hook:
                notes.insert(0, self._infer.trigger(found.caller))
            cause = self._diagnosis.of_node(path[-1]) if found.failed else None
            headline = sentence(_state_of(found), f"Root cause: {cause.text}" if cause else self._stuck_on(path))
            return Explanation(node, headline, tuple(chain), (*notes, *self._workflow_notes()), cause)
        events = self._index.nodes[node]
        if not (events.wiped or events.pods):
            raise NotInLog(f"{self._state.workflow.name} has no node '{node}'")
        pod_chain, pod_notes = pod_links(self._index, node, events.pods[-1]) if events.pods else ([], [])
        headline = f"{node} is {'no longer' if events.wiped else 'not'} in the status that was seen."
        return Explanation(node, headline, (*self._wiped_runs(node), *pod_chain), (*pod_notes, *self._workflow_notes()))

    def _workflow(self) -> Explanation:
        state = self._state
        entry = self._index.outcome_of(WORKFLOW)
        said = with_message(f"the workflow as {state.phase}", state.message)
        own = [observed_link(entry, WORKFLOW, f"Argo shows {said}")]
        top = self._top()
        path = self._path(top)
        if top and top is not state.root and state.finished:
            own.append(inferred_link(entry, WORKFLOW, f"The workflow has the outcome of its exit handler, {top.name}."))
        chain, notes = self._chain_and_notes(path)
        if state.root and state.root not in path:
            notes += self._infer.hooks(state.root)
        outcome = f"{state.workflow.name} {PHASE_VERBS[state.phase]}"
        is_deeper = path and path[-1] is not state.root
        headline = f"{outcome}. {_state_of(path[-1])}" if is_deeper else with_message(outcome, state.message)
        cause = self._diagnosis.of_workflow(state.message) if state.phase in UNSUCCESSFUL else None
        headline = sentence(outcome, f"Root cause: {cause.text}") if cause else sentence(headline, self._stuck_on(path))
        notes += (*self._workflow_notes(), *self._failed_pods())
        return Explanation(WORKFLOW, headline, (*own, *chain), tuple(notes), cause)

    def _stuck_on(self, path: list[Node]) -> str:
        return self._diagnosis.waiting(path[-1]) if path and not path[-1].finished else ""

    def _top(self) -> Node | None:
        """The root, or else the hook that failed the workflow or keeps it open."""
        state = self._state
        root = state.root
        if not root or state.phase is Phase.SUCCEEDED:
            return None
        hooks = self._index.nodes[root.name].hooks
        if state.phase in UNSUCCESSFUL:
            deciding = [root, *(hook for hook in hooks if hook.position.hook == EXIT_HOOK)]
            return next((node for node in deciding if node.failed), None)
        return next((node for node in (root, *hooks) if not node.finished), None)

    def _path(self, node: Node | None) -> list[Node]:
        """From the node down to its root cause."""
        path = []
        while node:
            path.append(node)
            culprit = self._culprit(node)
            node = culprit[0] if culprit else None
        return path

    def _culprit(self, node: Node) -> tuple[Node, Link] | None:
        if node not in self._culprits:
            self._culprits[node] = self._find_culprit(node)
        return self._culprits[node]

    def _find_culprit(self, node: Node) -> tuple[Node, Link] | None:
        """Always a node that was added later than this one, so that a path ends."""
        failed = [member for member in node.members if member.failed]
        if node.type is NodeType.RETRY and node.members and (node.failed or not node.finished):
            found = max(node.members, key=lambda attempt: attempt.position.index or 0)
            if found.failed:
                return found, self._infer.retry(found)
            text = f"{node.name} follows its latest attempt, {found.name}."
        elif culprit := self._diagnosis.failures.culprit(node):
            found = next((member for member in failed if member in self._root_failure_path), culprit)
            others = f", as did {len(failed) - 1} more" if len(failed) > 1 else ""
            text = f"{node.name} {PHASE_VERBS[node.phase]} because {found.name} {PHASE_VERBS[found.phase]}{others}."
        elif not node.finished and (waiting := self._awaited(node)):
            found = waiting[0]
            others = f" and {len(waiting) - 1} more" if len(waiting) > 1 else ""
            text = f"{node.name} waits for {found.name}{others}."
        else:
            return None
        return found, inferred_link(self._index.outcome_of(node.name), node.name, text)

    def _awaited(self, node: Node) -> list[Node]:
        hooks = (hook for member in node.members for hook in self._index.nodes[member.name].hooks)
        return [each for each in (*node.members, *hooks) if not each.finished]

    def _chain_and_notes(self, path: list[Node]) -> tuple[list[Link], list[Link]]:
        chain: list[Link] = []
        notes: list[Link] = []
        for node in path:
            chain.append(self._outcome(node))
            if culprit := self._culprit(node):
                chain.append(culprit[1])
            if node.type is NodeType.RETRY:
                notes += map(self._outcome, node.members[-_MAX_NOTES - 1 : -1])
            notes += (*self._infer.hooks(node), *self._wiped_runs(node.name))
        if path:
            pod_chain, pod_notes = self._pod_of(path[-1])
            chain += (*self._infer.of_leaf(path[-1]), *pod_chain)
            notes += pod_notes
        return chain, notes

    def _outcome(self, node: Node) -> Link:
        text = with_message(f"Argo shows {node.name} as {node.phase}", node.message)
        return observed_link(self._index.outcome_of(node.name), node.name, text)

    def _pod_of(self, node: Node) -> tuple[list[Link], list[Link]]:
        owner = node.parent if node.type is NodeType.CONTAINER and node.parent else node
        uids = self._index.nodes[owner.name].pods[-_MAX_NOTES:]
        pod_chain, pod_notes = pod_links(self._index, owner.name, uids.pop()) if owner.pod else ([], [])
        earlier = [link for uid in reversed(uids) for link in earlier_pod(self._index, owner.name, uid)]
        if owner.phase is not Phase.SUCCEEDED:
            pod_notes += warning_links(self._index.nodes[owner.name].warnings)
        seen = self._index.recorded.nodes[owner.name]
        is_accounted_for = pod_chain or owner.type is not NodeType.POD or seen.lock or "cached" in (seen.flags or ())
        return pod_chain if is_accounted_for else [missing_pod(self._index, owner.name)], [*pod_notes, *earlier]

    def _wiped_runs(self, node: str) -> Iterator[Link]:
        for wiped in reversed(self._index.nodes[node].wiped[-_MAX_NOTES:]):
            text = with_message(f"An earlier run of {node} left the status. It was {wiped.phase}", wiped.message)
            yield observed_link(wiped.entry, node, text, f"`tiphys replay --at {wiped.entry.seq - 1}` shows it.")
            yield inferred_link(wiped.entry, node, "Someone ran `argo retry`.")

    def _workflow_notes(self) -> Iterator[Link]:
        """Notes on the whole workflow that are relevant to any of its nodes."""
        index = self._index
        state = self._state
        if index.nodes_hidden:
            text = with_message("This may be out of date", state.workflow.warnings[0])
            yield observed_link(index.nodes_hidden, WORKFLOW, text)
        last_edit = index.edit or index.first
        if state.controls.shutdown:
            yield observed_link(
                last_edit,
                WORKFLOW,
                f"Its shutdown was set to {state.controls.shutdown} by {describe_actor(state.shut_down_by)}.",
            )
        if state.controls.suspend:
            yield observed_link(last_edit, WORKFLOW, "The workflow is suspended, so nothing new starts.")
        if index.deletion:
            early = "" if state.finished else " before it finished, so these phases are only the last that were seen"
            yield observed_link(index.deletion, WORKFLOW, f"The Workflow was found deleted{early}.")

    def _failed_pods(self) -> Iterator[Link]:
        """When the status does not hold the nodes, failed pods are all that there is to go on."""
        pods = self._index.recorded.pods.items() if self._index.nodes_hidden else ()
        failed = [(node, uid) for uid, (node, pod) in pods if pod.latest and pod.latest.phase == "Failed"]
        for node, uid in failed[:_MAX_NOTES]:
            yield from pod_links(self._index, node, uid)[0]


def _state_of(node: Node) -> str:
    return with_message(f"{node.name} {PHASE_VERBS[node.phase]}", node.message)
