"""From an outcome in Argo's status, down through the nodes that account for it, to what was seen of a pod."""

import re
from collections.abc import Iterator

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.explain.explanation import Explanation, Link
from tiphys.controller.audit.explain.node_lookup import Aliases, aliases_in
from tiphys.controller.audit.explain.recorded.index import Index, inferred, observed, with_message
from tiphys.controller.audit.explain.recorded.infer import Inferences
from tiphys.controller.audit.explain.recorded.pods import earlier_pod, missing_pod, pod_story
from tiphys.controller.audit.explain.sentences.wording import ENDED
from tiphys.controller.audit.history import History
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import UNSUCCESSFUL, NodeType, Phase
from tiphys.controller.model.state.workflow import Node

_NAMED_CHILD = re.compile(r"child '([^']*)' failed")
_MOST_NOTES = 10


class RecordedExplainer:
    def __init__(self, history: History) -> None:
        self._index = Index(history)
        self._state, self._infer = self._index.state, Inferences(self._index)
        self._culprits: dict[Node, tuple[Node, Link] | None] = {}

    def root_cause(self) -> str:
        path = self._path(self._top())
        return path[-1].name if path else WORKFLOW

    def aliases(self) -> list[Aliases]:
        """The nodes in the status, and then those that have left it or are known only by a pod."""
        others = (name for name, trail in self._index.trails.items() if trail.wiped or trail.pods)
        return [aliases_in(self._state), {name: ("", name.rpartition(".")[2]) for name in others}]

    def explain(self, node: str) -> Explanation:
        if node == WORKFLOW:
            return self._workflow()
        if found := self._state.nodes.get(node):
            chain, notes = self._story(self._path(found))
            if found.is_attempt and found.failed:
                chain.insert(0, self._infer.retry(found))
            if found.caller.position.hook:
                notes.insert(0, self._infer.trigger(found.caller))
            return Explanation(node, _state_of(found), tuple(chain), (*notes, *self._circumstances()))
        trail = self._index.trails[node]
        if not (trail.wiped or trail.pods):
            raise NotInLog(f"{self._state.workflow.name} has no node '{node}'")
        life, afterwards = pod_story(self._index, node, trail.pods[-1]) if trail.pods else ([], [])
        headline = f"{node} is {'no longer' if trail.wiped else 'not'} in the status that was seen."
        return Explanation(node, headline, (*self._wipes(node), *life), (*afterwards, *self._circumstances()))

    def _workflow(self) -> Explanation:
        state, entry = self._state, self._index.outcome_of(WORKFLOW)
        said = with_message(f"the workflow as {state.phase}", state.message)
        own = [observed(entry, WORKFLOW, f"Argo shows {said}")]
        path = self._path(top := self._top())
        if top and top is not state.root and state.finished:
            own.append(inferred(entry, WORKFLOW, f"The workflow has the outcome of its exit handler, {top.name}."))
        chain, notes = self._story(path)
        if state.root and state.root not in path:
            notes += self._infer.hooks(state.root)
        outcome = f"{state.workflow.name} {ENDED[state.phase]}"
        is_deeper = path and path[-1] is not state.root
        headline = f"{outcome}. {_state_of(path[-1])}" if is_deeper else with_message(outcome, state.message)
        return Explanation(WORKFLOW, headline, (*own, *chain), (*notes, *self._circumstances(), *self._unshown()))

    def _top(self) -> Node | None:
        """The root, or else the hook that failed the workflow or keeps it open."""
        state, root = self._state, self._state.root
        if not root or state.phase is Phase.SUCCEEDED:
            return None
        hooks = self._index.trails[root.name].hooks
        if state.phase in UNSUCCESSFUL:
            deciding = [root, *(hook for hook in hooks if hook.position.hook == EXIT_HOOK)]
            return next((node for node in deciding if node.failed), None)
        return next((node for node in (root, *hooks) if not node.finished), None)

    def _path(self, node: Node | None) -> list[Node]:
        path = []
        while node:
            path.append(node)
            node = culprit[0] if (culprit := self._culprit(node)) else None
        return path

    def _culprit(self, node: Node) -> tuple[Node, Link] | None:
        if node not in self._culprits:
            self._culprits[node] = self._find_culprit(node)
        return self._culprits[node]

    def _find_culprit(self, node: Node) -> tuple[Node, Link] | None:
        """Always a node that was added later than this one, so that a path ends."""
        if node.type is NodeType.RETRY and node.members and (node.failed or not node.finished):
            found = max(node.members, key=lambda attempt: attempt.position.index or 0)
            if found.failed:
                return found, self._infer.retry(found)
            text = f"{node.name} follows its latest attempt, {found.name}."
        elif node.failed and (failed := [member for member in node.members if member.failed]):
            named = _NAMED_CHILD.search(node.message)
            blamed = [member for member in failed if named and member.id == named[1]]
            # A failure that the workflow went on from was forgiven, and is the less likely cause.
            found = min(blamed or failed, key=lambda member: (_was_outlived(member), member.finished_at or 0))
            others = f", as did {len(failed) - 1} more" if len(failed) > 1 else ""
            text = f"{node.name} {ENDED[node.phase]} because {found.name} {ENDED[found.phase]}{others}."
        elif not node.finished and (waiting := self._awaited(node)):
            found, others = waiting[0], f" and {len(waiting) - 1} more" if len(waiting) > 1 else ""
            text = f"{node.name} waits for {found.name}{others}."
        else:
            return None
        return found, inferred(self._index.outcome_of(node.name), node.name, text)

    def _awaited(self, node: Node) -> list[Node]:
        hooks = (hook for member in node.members for hook in self._index.trails[member.name].hooks)
        return [each for each in (*node.members, *hooks) if not each.finished]

    def _story(self, path: list[Node]) -> tuple[list[Link], list[Link]]:
        chain, notes = list[Link](), list[Link]()
        for node in path:
            chain.append(self._outcome(node))
            if culprit := self._culprit(node):
                chain.append(culprit[1])
            if node.type is NodeType.RETRY:
                notes += map(self._outcome, node.members[-_MOST_NOTES - 1 : -1])
            notes += (*self._infer.hooks(node), *self._wipes(node.name))
        if path:
            life, afterwards = self._pod_of(path[-1])
            chain += (*self._infer.of_leaf(path[-1]), *life)
            notes += afterwards
        return chain, notes

    def _outcome(self, node: Node) -> Link:
        text = with_message(f"Argo shows {node.name} as {node.phase}", node.message)
        return observed(self._index.outcome_of(node.name), node.name, text)

    def _pod_of(self, node: Node) -> tuple[list[Link], list[Link]]:
        owner = node.parent if node.type is NodeType.CONTAINER and node.parent else node
        uids = self._index.trails[owner.name].pods[-_MOST_NOTES:]
        life, afterwards = pod_story(self._index, owner.name, uids.pop()) if owner.pod else ([], [])
        earlier = [link for uid in reversed(uids) for link in earlier_pod(self._index, owner.name, uid)]
        seen = self._index.recorded.nodes[owner.name]
        is_accounted_for = life or owner.type is not NodeType.POD or seen.lock or "cached" in (seen.flags or ())
        return life if is_accounted_for else [missing_pod(self._index, owner.name)], [*afterwards, *earlier]

    def _wipes(self, node: str) -> Iterator[Link]:
        for wiped in reversed(self._index.trails[node].wiped[-_MOST_NOTES:]):
            text = with_message(f"An earlier run of {node} left the status. It was {wiped.phase}", wiped.message)
            yield observed(wiped.entry, node, text, f"`tiphys replay --at {wiped.entry.seq - 1}` shows it.")
            yield inferred(wiped.entry, node, "Someone ran `argo retry`.")

    def _circumstances(self) -> Iterator[Link]:
        index, state = self._index, self._state
        if index.hiding:
            yield observed(index.hiding, WORKFLOW, with_message("This may be out of date", state.workflow.warnings[0]))
        if state.controls.shutdown:
            yield observed(index.edit or index.first, WORKFLOW, f"Someone set shutdown to {state.controls.shutdown}.")
        if state.controls.suspend:
            yield observed(index.edit or index.first, WORKFLOW, "The workflow is suspended, so nothing new starts.")
        if index.deletion:
            early = "" if state.finished else " before it finished, so these phases are only the last that were seen"
            yield observed(index.deletion, WORKFLOW, f"The Workflow was found deleted{early}.")

    def _unshown(self) -> Iterator[Link]:
        """Where the nodes are hidden, failed pods are all that there is to go on."""
        pods = self._index.recorded.pods.items() if self._index.hiding else ()
        failed = [(node, uid) for uid, (node, pod) in pods if pod.latest and pod.latest.phase == "Failed"]
        for node, uid in failed[:_MOST_NOTES]:
            yield from pod_story(self._index, node, uid)[0]


def _state_of(node: Node) -> str:
    return with_message(f"{node.name} {ENDED[node.phase]}", node.message)


def _was_outlived(node: Node) -> bool:
    last = node.members[-1] if node.type is NodeType.RETRY and node.members else node
    dependants = (child for child in last.children if child.parent is node.parent and not child.position.hook)
    return any(child.phase is not Phase.OMITTED for child in dependants)
