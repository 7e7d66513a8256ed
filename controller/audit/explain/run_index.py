"""The events of one run of a workflow, indexed by node."""

import bisect
from collections import Counter, defaultdict
from functools import cached_property

from tiphys.controller.audit.history import History
from tiphys.controller.engine.causes.diagnose import Diagnosis
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.operations import OperationDone
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import UNFINISHED, NodeType
from tiphys.controller.model.pods import PodRequest
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import listed

_RUN_STARTS = (e.WorkflowAdmitted, e.WorkflowAdopted, e.WorkflowRetried)


class RunIndex:
    """Looks up the events and the final state of one run. `argo retry` ends a run and starts the next.

    A node is given by its full name, and `WORKFLOW` stands for the workflow itself.
    """

    def __init__(self, history: History, entries: list[e.Entry]) -> None:
        """`entries` are the history's, from its first event to the end of this run."""
        self._history = history
        self._entries = entries
        self.state = history.state(len(entries))
        self.is_redacted = history.run.info.redacted
        self.first_entry = next(entry for entry in reversed(entries) if isinstance(entry.event, _RUN_STARTS))
        self._by_node: dict[str, list[e.Entry]] = defaultdict(list)
        self._culprits: dict[Node, frozenset[str]] = {}
        self._outcomes: dict[str, e.Entry] = {}
        for entry in entries[self.first_entry.seq - 1 :]:
            self._by_node[node_of(entry.event)].append(entry)
            if _is_outcome(entry.event):
                self._outcomes[node_of(entry.event)] = entry

    @cached_property
    def previous_run(self) -> "RunIndex | None":
        """The run that a manual retry replaced with this one."""
        event = self.first_entry.event
        if not isinstance(event, e.WorkflowRetried) or event.taken_back:
            return None
        return RunIndex(self._history, self._entries[: self.first_entry.seq - 1])

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.state, quotes=not self.is_redacted, label=lambda node: self.label(node.name))

    @cached_property
    def root_failure_path(self) -> set[str]:
        """The node whose failure became the workflow's, and those that enclose it."""
        path, node = set[str](), self.diagnosis.failures.root
        while node:
            path.add(node.name)
            node = node.parent
        return path

    @property
    def submission(self) -> e.Entry:
        """The event that holds this run's spec and parameters."""
        return self.first_entry if isinstance(self.first_entry.event, e.WorkflowRetried) else self.entry_at(1)

    def entry_at(self, seq: int) -> e.Entry:
        return self._entries[seq - 1]

    def entries_about(self, node: str) -> list[e.Entry]:
        return self._by_node.get(node, [])

    def all_of(self, node: str, *kinds: type[e.Event]) -> list[e.Entry]:
        return [entry for entry in self.entries_about(node) if isinstance(entry.event, kinds)]

    def latest(self, node: str, *kinds: type[e.Event]) -> e.Entry | None:
        return next((entry for entry in reversed(self.entries_about(node)) if isinstance(entry.event, kinds)), None)

    def start_of(self, node: Node) -> e.Entry:
        return next(entry for entry in self.entries_about(node.name) if isinstance(entry.event, e.NodeStarted))

    def outcome_of(self, node: str) -> e.Entry | None:
        """The decision that ended the node, or the workflow."""
        return self._outcomes.get(node)

    def pod_request_of(self, node: str) -> PodRequest | None:
        request = self.latest(node, e.PodRequested)
        return request.event.pod_request if request and isinstance(request.event, e.PodRequested) else None

    def first_to_end(self, names: tuple[str, ...]) -> e.Entry | None:
        return min(filter(None, map(self.outcome_of, names)), key=lambda entry: entry.seq, default=None)

    def culprits_of(self, node: Node) -> frozenset[str]:
        if node not in self._culprits:
            self._culprits[node] = frozenset(node.culprits)
        return self._culprits[node]

    def evaluations(self, node: str, subject: str) -> list[e.Entry]:
        """Each evaluation of one of the node's conditions, such as `when` or `retry`."""
        return [
            entry
            for entry in self.entries_about(node)
            if isinstance(entry.event, e.ConditionEvaluated) and entry.event.subject == subject
        ]

    @cached_property
    def operation_results(self) -> dict[int, e.Entry]:
        """Each `OperationDone`, by the sequence number of its request."""
        entries = self._entries[self.first_entry.seq :]
        return {entry.event.request: entry for entry in entries if isinstance(entry.event, OperationDone)}

    @cached_property
    def controls_history(self) -> list[tuple[e.Entry, Controls]]:
        """The editable fields of the spec, such as `suspend`, as they were submitted and after each edit."""
        history = [(self.submission, self.state.workflow.controls)]
        for entry in self.entries_about(WORKFLOW):
            if isinstance(entry.event, e.WorkflowEdited):
                history.append((entry, entry.event.controls))
        return history

    def controls_at(self, seq: int) -> Controls:
        edits_so_far = bisect.bisect(self.controls_history, seq, key=lambda edit: edit[0].seq)
        _, controls = self.controls_history[max(edits_so_far - 1, 0)]
        return controls

    def last_change_of(self, control: str, seq: int) -> e.Entry:
        """The event that gave a control the value that it had at `seq`."""
        change = self.submission
        value = getattr(self.state.workflow.controls, control)
        for entry, controls in self.controls_history:
            if entry.seq <= seq and getattr(controls, control) != value:
                change = entry
                value = getattr(controls, control)
        return change

    @cached_property
    def awaited(self) -> dict[str, list[str]]:
        """The unfinished and queued nodes that each node waits for. An ended node still waits for its hooks."""
        state = self.state
        found = defaultdict[str, list[str]](list)
        queued = {name: call.position for queue in state.queues.values() for name, call in queue.items()}
        running = {name: node.position for name, node in state.open_nodes.items() if is_awaited(node)}
        for name, position in (running | queued).items():
            found[position.parent].append(name)
            if position.hook and state.nodes[position.hook_of].finished:
                found[position.hook_of].append(name)
        return dict(found)

    @property
    def unstarted(self) -> list[str]:
        """The steps and tasks that are queued, or were dropped from their queue."""
        return [name for name in self._by_node if name and name not in self.state.nodes]

    def label(self, name: str) -> str:
        """The shortest name that can only mean this node."""
        node = self.state.nodes.get(name)
        if node is None or node.type is NodeType.STEP_GROUP or self._display_name_counts[node.display_name] > 1:
            return name
        return node.display_name

    def labels(self, names: list[str] | tuple[str, ...]) -> str:
        return listed([self.label(name) for name in names])

    @cached_property
    def names_by_id(self) -> dict[str, str]:
        return {node.id: name for name, node in self.state.nodes.items()}

    @cached_property
    def _display_name_counts(self) -> Counter[str]:
        return Counter(node.display_name for node in self.state.nodes.values())


def node_of(event: e.Event) -> str:
    """The node that an event is about, or `WORKFLOW`."""
    return event.call.node if isinstance(event, e.CallQueued) else getattr(event, "node", WORKFLOW)


def is_awaited(node: Node) -> bool:
    """Nothing waits for a daemon that is ready, and a container is awaited through its pod."""
    return node.ip is None and node.type is not NodeType.CONTAINER


def _is_outcome(event: e.Event) -> bool:
    if isinstance(event, e.NodeStarted | e.NodeChanged):
        return event.phase not in UNFINISHED
    return isinstance(event, e.WorkflowFinished | e.CallDropped)
