"""The stages into which a run's time is split, and the nodes that have them. Times are in milliseconds."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from tiphys.controller.model.events.values import NodePosition
from tiphys.controller.model.phases import UNFINISHED, NodeType, Phase
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

# The kubelet reports about once a second, and Kubernetes' times are whole seconds. A longer delay is counted as one.
USUAL_DELAY = 3 * SECOND

_STEP_GROUP = re.compile(r"(\([^()]*\))|\[\d+\]")  # A loop's item, in parentheses, may look like one.


class StageKind(StrEnum):
    """The values are part of the JSON output."""

    WAITING = "waiting"  # For a lock, a parallelism slot or room in a quota.
    SCHEDULING = "scheduling"
    PULLING = "pulling"  # The pod has a node, and its next container has yet to start.
    STARTING = "starting"  # As above, but something other than an image is known to hold it up.
    LOADING = "loading"  # An init container runs.
    RUNNING = "running"
    SAVING = "saving"
    STOPPING = "stopping"
    BACKOFF = "backoff"
    SUSPENDED = "suspended"
    CLEANUP = "cleanup"  # The outcome is settled, and PVCs or artifacts are being deleted.
    CONTROLLER = "controller"  # The next move was the controller's, which was busy or down.
    AWAITING_RETRY = "awaiting-retry"  # The workflow had ended, and `argo retry` was still to come.
    UNKNOWN = "unknown"  # The log was not watching.


class Stage(NamedTuple):
    kind: StageKind
    start: int
    end: int
    detail: str = ""  # Such as the lock that was awaited.

    @property
    def duration(self) -> int:
        return self.end - self.start


def clipped(stages: Iterable[Stage], start: int, end: int) -> Iterator[Stage]:
    """The parts of the stages that lie between two times."""
    for stage in stages:
        if (first := max(stage.start, start)) < (last := min(stage.end, end)):
            yield Stage(stage.kind, first, last, stage.detail)


class StageChange(NamedTuple):
    """From `time` on, a node is in this stage. With no kind it is in none, and waits for its members."""

    time: int
    kind: StageKind | None
    detail: str = ""


def stages_between(start: int, end: int, changes: Iterable[StageChange]) -> tuple[Stage, ...]:
    """No change takes effect before the one ahead of it, whatever its clock said. Empty stages are left out."""
    ordered: list[StageChange] = []
    for change in changes:
        ordered.append(change._replace(time=min(max(change.time, ordered[-1].time if ordered else start), end)))
    stages: list[Stage] = []
    for (time, kind, detail), following in pairwise([*ordered, StageChange(end, None)]):
        if kind is None or time >= following.time:
            continue
        if stages and (stages[-1].kind, stages[-1].detail, stages[-1].end) == (kind, detail, time):
            time = stages.pop().start
        stages.append(Stage(kind, time, following.time, detail))
    return tuple(stages)


@dataclass(frozen=True, slots=True)
class NodeTiming:
    """A node, or a call that was queued and never became one.

    Its stages are in order, do not overlap, and lie between `start` and `end`. Those of a pod or a Suspend node leave
    no gap. A node with members has only stages of its own, such as a wait for a lock or a backoff.
    """

    name: str
    display_name: str
    template: str
    phase: Phase
    position: NodePosition
    start: int  # When it was called, which is before it started if it was queued.
    end: int  # That of its `Execution`, if it is unfinished.
    stages: tuple[Stage, ...]
    type: NodeType | None = None
    id: str = ""
    ready: int | None = None  # When it became a daemon.
    is_cached: bool = False
    end_seq: int = 0  # The event that ended it, which orders nodes that ended at the same time.

    @property
    def finished(self) -> bool:
        return self.phase not in UNFINISHED

    @property
    def duration(self) -> int:
        return self.end - self.start


def node_timing(node: Node, start: int, end: int, changes: Iterable[StageChange]) -> NodeTiming:
    end = max(start, end)
    stages = stages_between(start, end, changes)
    return NodeTiming(
        node.name, node.display_name, node.template, node.phase, node.position, start, end, stages, node.type, node.id
    )


@dataclass(frozen=True, slots=True)
class Execution:
    """A workflow from its submission, or from a manual retry, to its end."""

    start: int
    end: int
    stages: tuple[Stage, ...]  # The workflow's own, such as a wait for its lock. Nodes may run during one.
    nodes: dict[str, NodeTiming]  # By name, parents first. A node that a retry kept is only in the one that ran it.
    stuck: frozenset[str] = frozenset()  # If a deadline or a stop ended it: the cause, and the nodes around that.


@dataclass(frozen=True, slots=True)
class RunTiming:
    """A workflow's whole stream."""

    executions: tuple[Execution, ...]  # Oldest first. There is one more for each manual retry.
    finished: bool

    @property
    def start(self) -> int:
        return self.executions[0].start

    @property
    def end(self) -> int:
        return self.executions[-1].end

    @property
    def duration(self) -> int:
        return self.end - self.start

    @property
    def latest_nodes(self) -> dict[str, NodeTiming]:
        """Each node as it last ran."""
        return {name: node for execution in self.executions for name, node in execution.nodes.items()}


def step_path(name: str, workflow: str) -> str:
    """A node's name without its workflow's and without step groups, as in `build.test(0)`. The root's is ""."""
    path = _STEP_GROUP.sub(lambda found: found[1] or "", name.removeprefix(workflow))
    return path.removeprefix(".")
