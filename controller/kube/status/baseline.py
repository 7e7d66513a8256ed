"""Reading how long a finished Workflow and its nodes took, whichever controller ran it."""

import heapq
from datetime import datetime

import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.objects import WorkflowObject
from tiphys.controller.kube.status.parse import ParsedStatus, parse_status
from tiphys.controller.model.events.values import Baseline
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.status.estimates import baseline_key

MAX_ESTIMATED_NODES = 5000  # Every run logs them, in about 15 bytes each.
MAX_SECONDS = 2**31 - 1  # Argo Server sends the field as an int32.


class _Node(Struct, rename="camel", gc=False):
    name: str = ""
    type: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None


_decode_node = msgspec.json.Decoder(_Node).decode


def baseline_of(run: WorkflowObject) -> Baseline:
    """Of too many nodes, the shortest pods are left out. Raises `PARSE_ERRORS`."""
    name = run.metadata["name"]
    status = parse_status(run.status)
    ranked = (
        (node.type != NodeType.POD, seconds, baseline_key(name, node.name))
        for node in map(_decode_node, status.raw_nodes().values())
        if (seconds := _seconds(node))
    )
    nodes = {key: seconds for _, seconds, key in heapq.nlargest(MAX_ESTIMATED_NODES, ranked)}
    return Baseline(name, _seconds(status), nodes)


def _seconds(timed: ParsedStatus | _Node) -> int:
    if not (timed.started_at and timed.finished_at):
        return 0
    seconds = int(timed.finished_at.timestamp() - timed.started_at.timestamp())
    return seconds if 0 < seconds <= MAX_SECONDS else 0
