"""One workflow's recording: comparing each watch event with what the log says, and logging the difference."""

from typing import Any

from msgspec import Raw
from msgspec.structs import asdict, replace

from tiphys.controller.engine.core.dedupe import is_new_warning
from tiphys.controller.kube.status.parse import PARSE_ERRORS
from tiphys.controller.model.events.recorded import (
    NO_NODE,
    NodeSeen,
    NodesWiped,
    PodRemoved,
    PodSeen,
    Seen,
    WorkflowSeen,
)
from tiphys.controller.model.events.workflow import Entry, Event, WarningObserved, WorkflowDeleted, WorkflowEdited
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.phases import EXECUTABLE, NodeType
from tiphys.controller.model.pods import Pod
from tiphys.controller.model.state.fold import evolve
from tiphys.controller.model.state.fold_recorded import recorded_of
from tiphys.controller.model.state.workflow import State
from tiphys.controller.recorder.node_tree import in_order_of_start, position_of
from tiphys.controller.recorder.parse import ApiWorkflow, editor_of, read_node, read_status, spec_of
from tiphys.controller.service.admission import controls_of

MAX_SIZE = 512 << 20

_LEAVES = EXECUTABLE | {NodeType.SKIPPED}


class Recording:
    """One workflow's state. Each method appends what has changed to `unwritten`, and applies it to `state`."""

    def __init__(self, state: State, unwritten: list[Entry], size: int = 0) -> None:
        """`size` is the memory that all its events take, which is at least what its state does."""
        self.state = state
        self.unwritten = unwritten
        self.size = size + sum(size_of(entry.event) for entry in unwritten)
        self._recorded = recorded_of(state)
        self._time = state.time
        self._digests: dict[str, int] = {}  # Of each node's JSON, so that only those that changed are read.

    @property
    def over(self) -> bool:
        """For now: pods are cleaned up later, and `argo retry` may come at any time."""
        return self.state.finished or self.state.deleted

    def saw_workflow(self, time: int, workflow: ApiWorkflow, after_gap: bool) -> None:
        self._time = time
        seen, nodes = read_status(workflow)
        if self.size > MAX_SIZE:
            seen.hidden = (
                f"its recording is over the limit of {MAX_SIZE >> 20} MiB, so its nodes are no longer followed"
            )
            nodes = None
        controls = controls_of(seen.spec or spec_of(workflow))
        if controls and controls != self.state.controls:
            self._record(WorkflowEdited(controls, actor=editor_of(workflow, self.state.controls, controls)))
        changed = [] if nodes is None else self._changed_nodes(nodes, seen)
        differences = _differences(self._recorded.workflow, seen)
        change = [WorkflowSeen(**differences, after_gap=after_gap)] if differences else []
        if not seen.finished:
            self._record(*change)
        if nodes is not None:
            self._record_wiped_nodes(nodes, changed, after_gap)
            self._record_node_changes(changed, after_gap)
        if seen.finished:
            self._record(*change)

    def lost_workflow(self, time: int, after_gap: bool) -> None:
        self._time = time
        if not self.state.deleted:
            if after_gap:
                self._record(WorkflowSeen(after_gap=True))
            self._record(WorkflowDeleted())

    def saw_pod(self, time: int, seen: PodSeen) -> bool:
        """Whether it shows a failed container, or other trouble, that was not known."""
        self._time = time
        before = self._latest(seen.pod.uid)
        if before is None or replace(before, last_output="", output_of="", host_conditions=()) != seen.pod:
            self._record(seen)
        return _failures(seen.pod) > (_failures(before) if before else (0, False))

    def read_evidence(self, time: int, uid: str, output: str, container: str, host_conditions: tuple[str, ...]) -> None:
        self._time = time
        node, pod = self._recorded.pods[uid]
        if known := pod.latest:
            output = "" if output == known.last_output else output
            if output or host_conditions not in ((), known.host_conditions):
                read = replace(
                    known, last_output=output, output_of=output and container, host_conditions=host_conditions
                )
                self._record(PodSeen(node, pod.name, read))

    def saw_warning(self, time: int, warning: WarningObserved) -> None:
        self._time = time
        known = self._recorded.pods.get(warning.pod_uid)
        if known and not self.over and is_new_warning(self.state, known[1], warning):
            self._record(warning)

    def lost_pod(self, time: int, uid: str, after_gap: bool) -> None:
        self._time = time
        node, pod = self._recorded.pods[uid]
        if pod.latest and not pod.gone:
            self._record(PodRemoved(node, pod.name, uid, pod.latest.host, after_gap))

    def pods_present(self) -> list[str]:
        return [uid for uid, (_, pod) in self._recorded.pods.items() if not pod.gone]

    def _latest(self, uid: str) -> Pod | None:
        return self._recorded.pods[uid][1].latest if uid in self._recorded.pods else None

    def _changed_nodes(self, nodes: dict[str, Raw], workflow: WorkflowSeen) -> list[NodeSeen]:
        """The nodes whose JSON has changed. One that cannot be read stays as it was, and `workflow` says so."""
        changed = []
        digests = {}
        names = {node.name: id for id, node in self._recorded.by_id.items() if id in nodes}
        for id, raw in nodes.items():
            digest = hash(bytes(raw))
            try:
                if digest != self._digests.get(id):
                    seen = read_node(id, raw)
                    if names.setdefault(seen.node, id) != id or self._name_of(id) not in ("", seen.node):
                        raise ValueError("its name is another node's, or has changed")
                    changed.append(seen)
                digests[id] = digest
            except PARSE_ERRORS as error:
                workflow.hidden = workflow.hidden or f"not every node can be read; the first is {id}: {error}"
        self._digests = digests
        return changed

    def _name_of(self, id: str) -> str:
        return self._recorded.by_id[id].name if id in self._recorded.by_id else ""

    def _record_wiped_nodes(self, nodes: dict[str, Raw], changed: list[NodeSeen], after_gap: bool) -> None:
        missing = [node.name for id, node in self._recorded.by_id.items() if id not in nodes]
        if wiped := (*missing, *(seen.node for seen in changed if self._has_run_again(seen))):
            self._record(NodesWiped(wiped, after_gap))

    def _has_run_again(self, seen: NodeSeen) -> bool:
        """The status between the two runs was missed."""
        before = self._recorded.nodes.get(seen.node, NO_NODE)
        return before.type in _LEAVES and bool(before.finished) and seen.started != before.started

    def _record_node_changes(self, changed: list[NodeSeen], after_gap: bool) -> None:
        """One status holds many changes. They go in the likely order of cause: leaves, new nodes, and then outwards."""
        known = [seen for seen in changed if seen.node in self.state.nodes]
        known.sort(key=lambda seen: -len(seen.node))
        leaves = [seen for seen in known if seen.type in _LEAVES]
        enclosing = [seen for seen in known if seen.type not in _LEAVES]
        new = in_order_of_start([seen for seen in changed if seen.node not in self.state.nodes])
        for seen in (*leaves, *new, *enclosing):
            before = self._recorded.nodes.get(seen.node, NO_NODE)
            differences = _differences(before, seen)
            differences.pop("node", None)
            if before is NO_NODE:
                differences["position"] = position_of(self.state, seen)
            if "children" in differences:
                had = before.children or ()
                has = seen.children or ()
                kept = len(had) if has[: len(had)] == had else 0
                differences |= {"children": has[kept:], "children_kept": kept}
            if differences:
                self._record(NodeSeen(seen.node, **differences, after_gap=after_gap))

    def _record(self, *events: Event) -> None:
        for event in events:
            entry = Entry(self.state.version + 1, max(self._time, self.state.time), event)
            evolve(self.state, entry)
            self.unwritten.append(entry)
            self.size += size_of(event)


def _differences(before: Seen, now: Seen) -> dict[str, Any]:
    given = ((name, value) for name, value in asdict(now).items() if name not in ("after_gap", "children_kept"))
    return {name: value for name, value in given if value is not None and value != getattr(before, name)}


def _failures(pod: Pod) -> tuple[int, bool]:
    is_cut_short = pod.phase == "Failed" or (pod.deletion_grace is not None and pod.phase != "Succeeded")
    failed = sum(1 for container in pod.containers if container.exit and container.exit.code)
    return failed, is_cut_short and not failed
