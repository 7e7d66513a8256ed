"""One run of the rules, indexed by node. A manual retry ends one and opens the next."""

import bisect
from collections import Counter, defaultdict
from functools import cached_property

from tiphys.controller.audit.explain.sentences.wording import listed
from tiphys.controller.audit.history import History
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.operations import OperationDone
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import UNFINISHED, NodeType
from tiphys.controller.model.pods import PodRequest
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.state.workflow import Node


class Chronicle:
    def __init__(self, history: History, entries: list[e.Entry]) -> None:
        """`entries` are the history's, from the first to the end of this run."""
        self._history, self._entries = history, entries
        self.state = history.state(len(entries))
        self.is_redacted = history.run.info.redacted
        self.opening = next(entry for entry in reversed(entries) if isinstance(entry.event, _OPENINGS))
        self._about: dict[str, list[e.Entry]] = defaultdict(list)
        self._outcomes: dict[str, e.Entry] = {}
        for entry in entries[self.opening.seq - 1 :]:
            self._about[node_of(entry.event)].append(entry)
            if _is_outcome(entry.event):
                self._outcomes[node_of(entry.event)] = entry

    @cached_property
    def earlier(self) -> "Chronicle | None":
        """The run that a manual retry replaced with this one."""
        is_retry = isinstance(opening := self.opening.event, e.WorkflowRetried) and not opening.taken_back
        return Chronicle(self._history, self._entries[: self.opening.seq - 1]) if is_retry else None

    def at(self, seq: int) -> e.Entry:
        return self._entries[seq - 1]

    def about(self, node: str) -> list[e.Entry]:
        return self._about.get(node, [])

    def all_of(self, node: str, *kinds: type[e.Event]) -> list[e.Entry]:
        return [entry for entry in self.about(node) if isinstance(entry.event, kinds)]

    def latest(self, node: str, *kinds: type[e.Event]) -> e.Entry | None:
        return next((entry for entry in reversed(self.about(node)) if isinstance(entry.event, kinds)), None)

    def start(self, node: Node) -> e.Entry:
        return next(entry for entry in self.about(node.name) if isinstance(entry.event, e.NodeStarted))

    def outcome(self, node: str) -> e.Entry | None:
        """The decision that ended the node, or the workflow."""
        return self._outcomes.get(node)

    def pod_request_of(self, node: str) -> PodRequest | None:
        request = self.latest(node, e.PodRequested)
        return request.event.pod_request if request and isinstance(request.event, e.PodRequested) else None

    def first_to_end(self, names: tuple[str, ...]) -> e.Entry | None:
        return min(filter(None, map(self.outcome, names)), key=lambda entry: entry.seq, default=None)

    def evaluations(self, node: str, subject: str) -> list[e.Entry]:
        about = self.about(node)
        return [
            each for each in about if isinstance(each.event, e.ConditionEvaluated) and each.event.subject == subject
        ]

    @cached_property
    def answers(self) -> dict[int, e.Entry]:
        """By the position of each chore's request."""
        entries = self._entries[self.opening.seq :]
        return {entry.event.request: entry for entry in entries if isinstance(entry.event, OperationDone)}

    @cached_property
    def edits(self) -> list[tuple[e.Entry, Controls]]:
        """The controls as they were admitted, and after each edit."""
        admitted = self.opening if isinstance(self.opening.event, e.WorkflowRetried) else self.at(1)
        edits = [
            (each, each.event.controls) for each in self.about(WORKFLOW) if isinstance(each.event, e.WorkflowEdited)
        ]
        return [(admitted, self.state.workflow.controls), *edits]

    def controls_at(self, seq: int) -> Controls:
        return self.edits[max(bisect.bisect(self.edits, seq, key=lambda edit: edit[0].seq) - 1, 0)][1]

    def setter_of(self, control: str, seq: int) -> e.Entry:
        """The event that gave a control the value that it had at `seq`."""
        setter, value = self.edits[0][0], getattr(self.edits[0][1], control)
        for entry, controls in self.edits:
            if entry.seq <= seq and getattr(controls, control) != value:
                setter, value = entry, getattr(controls, control)
        return setter

    @cached_property
    def awaited(self) -> dict[str, list[str]]:
        """What is unfinished or queued, under the node that waits for it. A hook is under its ended node too."""
        state, found = self.state, defaultdict[str, list[str]](list)
        queued = {name: call.position for queue in state.queues.values() for name, call in queue.items()}
        running = {name: node.position for name, node in state.open_nodes.items() if is_awaited(node)}
        for name, position in (running | queued).items():
            found[position.parent].append(name)
            if position.hook and state.nodes[position.hook_of].finished:
                found[position.hook_of].append(name)
        return dict(found)

    @property
    def unstarted(self) -> list[str]:
        """Calls that are queued, or were dropped."""
        return [name for name in self._about if name and name not in self.state.nodes]

    def label(self, name: str) -> str:
        """The shortest name that can only mean this node."""
        node = self.state.nodes.get(name)
        if node is None or node.type is NodeType.STEP_GROUP or self._namesakes[node.display_name] > 1:
            return name
        return node.display_name

    def labels(self, names: list[str] | tuple[str, ...]) -> str:
        return listed([self.label(name) for name in names])

    @cached_property
    def names_by_id(self) -> dict[str, str]:
        return {node.id: name for name, node in self.state.nodes.items()}

    @cached_property
    def _namesakes(self) -> Counter[str]:
        return Counter(node.display_name for node in self.state.nodes.values())


_OPENINGS = (e.WorkflowAdmitted, e.WorkflowAdopted, e.WorkflowRetried)


def node_of(event: e.Event) -> str:
    return event.call.node if isinstance(event, e.CallQueued) else getattr(event, "node", WORKFLOW)


def is_awaited(node: Node) -> bool:
    """Nothing waits for a daemon that is ready, and a pod speaks for its containers."""
    return node.ip is None and node.type is not NodeType.CONTAINER


def _is_outcome(event: e.Event) -> bool:
    if isinstance(event, e.NodeStarted | e.NodeChanged):
        return event.phase not in UNFINISHED
    return isinstance(event, e.WorkflowFinished | e.CallDropped)
