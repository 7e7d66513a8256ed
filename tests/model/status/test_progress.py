import random

import pytest

from tests.engine import test_generated
from tests.engine.simulator import admitted, simulate
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import NodePosition
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import Pod, PodRequest
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.status.progress import progress

UNITS = NodeType.POD, NodeType.SUSPEND


def counters(nodes):
    units = [node for node in nodes if node.type in UNITS]
    reported = [tuple(map(int, ((node.pod and node.pod.progress) or "0/1").split("/"))) for node in units]
    done = (
        total if node.phase is Phase.SUCCEEDED else so_far
        for node, (so_far, total) in zip(units, reported, strict=True)
    )
    return sum(done), sum(total for _, total in reported)


def reached(start):
    found, pending = set(), [start]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.children
    return found


def walked(state):
    by_node = {name: counters([node] if node.type in UNITS else reached(node)) for name, node in state.nodes.items()}
    return counters(state.nodes.values()), by_node


def tangle(chance):
    """Any graph whose edges lead to later nodes, with far more joins than a workflow has."""
    events, names = [admitted({"templates": []})], []
    for name in map(str, range(40)):
        position = NodePosition(after=tuple(chance.sample(names, min(len(names), chance.choice([0, 1, 1, 1, 2, 3])))))
        kind, phase = chance.choice([*UNITS, NodeType.DAG, NodeType.RETRY]), chance.choice(list(Phase))
        events.append(e.NodeStarted(name, name, kind, phase, position, name))
        if kind is NodeType.POD and chance.random() < 0.5:
            total = chance.choice([1, 100, 10**17])
            pod = Pod("uid", "Running", progress=f"{chance.randint(0, total)}/{total}")
            events += [e.PodRequested(name, name, PodRequest({}, {}, {})), e.PodObserved(name, pod)]
        names.append(name)
    return fold(e.Entry(seq, 0, event) for seq, event in enumerate(events, 1))


def test_progress_is_what_a_walk_from_each_node_finds():
    for seed in range(100):
        state = tangle(random.Random(seed))
        assert progress(state) == walked(state), f"seed {seed}"


@pytest.mark.parametrize("seed", range(10))
def test_so_it_is_while_a_workflow_runs(seed):
    log = simulate(*test_generated.given(seed)).log
    for end in range(len(log), 0, -(len(log) // 5 + 1)):
        state = fold(log[:end])
        assert progress(state) == walked(state), f"at event {end}"
