"""A run's critical path: for each moment of it, the one stage of one node that its end was waiting for.

It is found backwards. Within a node, the member that ended last is on the path, then whichever of that member's
predecessors ended last, and so on. The time that no member covers is the node's own.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tiphys.controller.audit.timing.predecessors import predecessors_of
from tiphys.controller.audit.timing.stages import Execution, NodeTiming, RunTiming, Stage, StageKind, clipped
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import UNSUCCESSFUL


class Segment(NamedTuple):
    """A stretch of the path. With no node, it is the workflow's own."""

    node: NodeTiming | None
    stage: Stage

    @property
    def name(self) -> str:
        return self.node.name if self.node else WORKFLOW


def critical_path(timing: RunTiming) -> list[Segment]:
    """The segments are in order, and cover the run from its start to its end with no gap and no overlap."""
    segments: list[Segment] = []
    for execution in timing.executions:
        segments += _PathFinder(execution).segments(None, execution.start, execution.end)
    for earlier, later in pairwise(timing.executions):
        if earlier.end < later.start:
            segments.append(Segment(None, Stage(StageKind.AWAITING_RETRY, earlier.end, later.start)))
    return _joined(segments)


def critical_path_within(timing: RunTiming, name: str) -> list[Segment]:
    """The same for one node, as it last ran."""
    execution = next(each for each in reversed(timing.executions) if name in each.nodes)
    node = execution.nodes[name]
    return _joined(_PathFinder(execution).segments(node, node.start, node.end))


def totals_of(stages: Iterable[Stage]) -> dict[StageKind, int]:
    """The time in each kind of stage, in the order of `StageKind`."""
    totals = dict.fromkeys(StageKind, 0)
    for stage in stages:
        totals[stage.kind] += stage.duration
    return totals


def _joined(segments: Iterable[Segment]) -> list[Segment]:
    path: list[Segment] = []
    for segment in sorted(segments, key=lambda each: each.stage.start):
        node, stage = segment
        if (
            path
            and path[-1].node is node
            and (path[-1].stage.kind, path[-1].stage.detail) == (stage.kind, stage.detail)
        ):
            segment = Segment(node, stage._replace(start=path.pop().stage.start))
        path.append(segment)
    return path


class _PathFinder:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._order = {name: index for index, name in enumerate(execution.nodes)}
        self._members: dict[str, list[NodeTiming]] = defaultdict(list)  # Hooks included, as parents wait for them.
        self._hooks: dict[str, list[NodeTiming]] = defaultdict(list)
        self._stopping_daemons: list[Segment] = []
        for node in execution.nodes.values():
            parent = node.position.parent
            self._members[parent if parent in execution.nodes else WORKFLOW].append(node)
            if node.position.hook:
                self._hooks[node.position.hook_of].append(node)
            if node.ready is not None:
                self._stopping_daemons += (Segment(node, s) for s in node.stages if s.kind is StageKind.STOPPING)
        self._own = [Segment(None, stage) for stage in execution.stages]

    def segments(self, root: NodeTiming | None, start: int, end: int) -> Iterator[Segment]:
        """In no order. It does not recurse, since nesting may go deeper than Python's stack."""
        pending = [(root, start, end)]
        while pending:
            node, start, cursor = pending.pop()
            candidates: Sequence[NodeTiming] = self._members.get(node.name if node else WORKFLOW, ())
            visited: set[str] = set()
            while cursor > start and (member := self._last_to_end(candidates, cursor, visited)):
                visited.add(member.name)
                until = max(min(_release_time(member, cursor), cursor), start)
                since = min(max(member.start, start), until)
                stuck = next((each for each in candidates if each.name in self._execution.stuck), None)
                if not (stuck and stuck.name not in visited and since < stuck.end <= until):
                    stuck = None
                since = stuck.end if stuck else since
                yield from self._own_time(node, until, cursor)
                pending.append((member, since, until))
                cursor = since
                candidates = [stuck] if stuck else self._awaited_by(member)
            yield from self._own_time(node, start, cursor)

    def _awaited_by(self, node: NodeTiming) -> list[NodeTiming]:
        """An exit hook waits for the other hooks of its node too, and so does whatever follows that node."""
        before = list(predecessors_of(node, self._execution.nodes))
        if node.position.hook and before and before[0].end < node.start:  # Its expression was about another step.
            beside = self._members[node.position.parent]
            return [each for each in beside if each is before[0] or (each.finished and each.end <= node.start)]
        hooks = (hook for each in before for hook in self._hooks.get(each.name, ()))
        return [*before, *(hook for hook in hooks if hook.finished and hook.end <= node.start)]

    def _last_to_end(self, candidates: Sequence[NodeTiming], cursor: int, visited: set[str]) -> NodeTiming | None:
        """Of those that were still going at `cursor`, it is the oldest."""

        def lateness(node: NodeTiming) -> tuple[int, bool, int, int]:
            release = _release_time(node, cursor)
            if release > cursor or (release == node.end and not node.finished):
                return min(release, cursor), True, -node.start, -self._order[node.name]
            return release, False, node.end_seq, self._order[node.name]

        begun = (node for node in candidates if node.start <= cursor and node.name not in visited)
        return max(begun, key=lateness, default=None)

    def _own_time(self, node: NodeTiming | None, start: int, end: int) -> Iterator[Segment]:
        """Time in which no member ran is put down to the first of these to cover it, or else to the controller."""
        if start >= end:
            return
        own = [Segment(node, stage) for stage in node.stages] if node else []
        gaps = [(start, end)]
        for explanations in (own, self._own, *([each] for each in self._stopping_daemons)):
            remaining = []
            for since, until in gaps:
                for owner, whole in explanations:
                    for stage in clipped([whole], since, until):
                        yield Segment(owner, stage)
                        remaining.append((since, stage.start))
                        since = stage.end
                remaining.append((since, until))
            if not (gaps := [(since, until) for since, until in remaining if since < until]):
                return
        yield from (Segment(node, Stage(StageKind.CONTROLLER, since, until)) for since, until in gaps)


def _release_time(node: NodeTiming, cursor: int) -> int:
    """When others stopped waiting for it. For a daemon that is when it was ready, unless its failure came first."""
    if node.ready is None or (node.phase in UNSUCCESSFUL and node.end <= cursor):
        return node.end
    return min(node.ready, node.end)
