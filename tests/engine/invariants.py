"""What must be true of every run, whatever the workflow and whatever the world did."""

import itertools
from collections import Counter

from tiphys.controller.engine.decide import Engine
from tiphys.controller.engine.spec.compiled import CompiledSpec
from tiphys.controller.model.events import codec
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.fold import evolve, fold, initial
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.workflow import status_of

MAX_RESTARTS = 40  # Each costs a fold of the whole log, so a long run is restarted at evenly spaced points.


def check(state: State, log: list[e.Entry]) -> None:
    check_end(state, log)
    stored = [e.Entry(each.seq, each.time, _through_codec(each.event)) for each in log]
    assert codec.to_json(status_of(fold(stored))) == codec.to_json(status_of(state))
    _cache_does_not_matter(stored)


def check_end(state: State, log: list[e.Entry]) -> None:
    """The checks that are cheap."""
    assert not state.message.startswith("internal error"), state.message
    assert state.finished, f"it hangs, with {[*state.open_nodes]} open and {[*state.queued]} queued"
    _nothing_is_left(state)
    _graph_is_whole(state)
    _log_is_orderly(log)
    _limits_hold(log)


def _through_codec(event: e.Event) -> e.Event:
    return codec.decode(event.KIND, event.FORMAT, codec.encode(event))


def _nothing_is_left(state: State) -> None:
    assert not (
        state.open_nodes or state.queued or state.queues or state.timers or state.active_pods or state.lock_requests
    )
    for node in state.nodes.values():
        assert node.finished and not (node.unfinished or node.unfinished_hooks or node.active_within), node.name


def _graph_is_whole(state: State) -> None:
    """`argo retry` refuses a workflow in which any other node has no parent."""
    children = {child.name for node in state.nodes.values() for child in node.children}
    assert set(state.nodes) - children <= {state.workflow.name, f"{state.workflow.name}.onExit"}
    assert len(state.ids) == len(state.nodes)


def _log_is_orderly(log: list[e.Entry]) -> None:
    assert [entry.seq for entry in log] == list(range(1, len(log) + 1))
    assert isinstance(log[-1].event, e.WorkflowFinished)
    once = Counter()
    for entry in log:
        if isinstance(entry.event, e.Decision):
            assert 0 < entry.event.cause < entry.seq and entry.event.rule, entry
        match entry.event:
            case e.PodRequested(node, name, replaces=""):
                once.update([("pod request", node), ("pod", name)])
            case e.ResourceRequested(node):
                once["request", node] += 1
            case e.NodeStarted(node):
                once["start", node] += 1
    assert [key for key, count in once.items() if count > 1] == []


def _limits_hold(log: list[e.Entry]) -> None:
    """Counted afresh, since the state's own counts are among the things under test."""
    state = initial(log[0])
    compiled_spec = CompiledSpec(state.workflow.spec, state.workflow_templates)
    for entry in log[1:]:
        evolve(state, entry)
        if isinstance(entry.event, e.NodeStarted) and (parent := state.nodes[entry.event.node].parent):
            assert not parent.finished or parent.ip, f"{entry.event.node} started after {parent.name} had ended"
        if not isinstance(entry.event, e.PodRequested | e.ResourceRequested):
            continue
        node, controls = state.nodes[entry.event.node], state.controls
        halted = controls.shutdown or state.past_deadline
        assert controls.shutdown != "Terminate" and (node.in_exit_handler or not halted), f"{node.name} ran when halted"
        assert halted or not controls.suspend, f"{node.name} ran while the workflow was suspended"
        active = [each for each in state.open_nodes.values() if each.ip is None and not each.waits_for_lock]
        if controls.parallelism and entry.event.rule != "pod.restart":
            assert sum(each.type is NodeType.POD for each in active) <= controls.parallelism
        if node.boundary and (limit := compiled_spec.compiled_template_of(node.boundary).template.parallelism):
            counted = NodeType.POD, NodeType.STEPS, NodeType.DAG
            assert sum(n.boundary is node.boundary and n.type in counted for n in active) <= limit
    assert state.phase in (Phase.SUCCEEDED, Phase.FAILED, Phase.ERROR)


def _cache_does_not_matter(log: list[e.Entry]) -> None:
    starts = [index for index, entry in enumerate(log) if isinstance(entry.event, e.Observation)]
    spans = list(itertools.pairwise([*starts, len(log)]))
    for start, end in spans[:: len(spans) // MAX_RESTARTS + 1]:
        decisions: list[e.Entry] = []
        for _ in Engine(fold(log[: start + 1])).decide(log[start].event, decisions):
            pass
        assert _as_text(decisions) == _as_text(log[start + 1 : end]), f"a restart before event {start + 1} shows"


def _as_text(entries: list[e.Entry]) -> list[str]:
    return [f"{entry.seq} {entry.event.KIND} {codec.encode(entry.event)}" for entry in entries]
