"""The steps that took longer than in another run, and in which stages."""

from collections.abc import Mapping

from msgspec import Struct

from tiphys.controller.audit.diff.run_facts import RunFacts
from tiphys.controller.audit.diff.step_pairs import Step, StepPair
from tiphys.controller.audit.timing.critical_path import Segment, totals_of
from tiphys.controller.audit.timing.stages import NodeTiming, StageKind, clipped
from tiphys.controller.model.phases import NEVER_RAN, NodeType
from tiphys.controller.model.times import SECOND

# A pod's start varies by a second or so from run to run.
_LEAST_INCREASE = 2 * SECOND
_LEAST_SHARE = 0.1


class StageTimes(Struct, frozen=True, rename="camel"):
    """The fields of these two are part of the JSON output."""

    stage: StageKind
    before_ms: int
    after_ms: int

    @property
    def increase(self) -> int:
        return self.after_ms - self.before_ms


class SlowerStep(Struct, frozen=True, rename="camel"):
    step: str
    node: str
    before_ms: int
    after_ms: int
    stages: list[StageTimes]  # The greatest increase comes first.
    on_critical_path: bool


def is_slower(before: int, after: int) -> bool:
    return after - before >= max(_LEAST_INCREASE, before * _LEAST_SHARE)


def stage_times(before: Mapping[StageKind, int], after: Mapping[StageKind, int]) -> list[StageTimes]:
    times = (StageTimes(kind, before[kind], after[kind]) for kind in StageKind if before[kind] or after[kind])
    return sorted(times, key=lambda each: -each.increase)


def slower_steps(before: RunFacts, after: RunFacts, pairs: list[StepPair], path: list[Segment]) -> list[SlowerStep]:
    """`path` is the critical path of `after`. Steps on it come first, and then those with the greatest increase."""
    timings = before.timing.latest_nodes, after.timing.latest_nodes
    nodes = (segment.node for segment in path if segment.node)
    on_path = {node.position.parent if node.type is NodeType.CONTAINER else node.name for node in nodes}
    found = []
    for old, new in pairs:
        if (
            old
            and new
            and old.node.finished
            and old.node.phase not in NEVER_RAN
            and new.last.type is not NodeType.CONTAINER
        ):
            earlier, later = _totals(old, timings[0]), _totals(new, timings[1])
            if is_slower(was := sum(earlier.values()), now := sum(later.values())):
                is_critical = any(node.name in on_path for node in new.nodes)
                found.append(SlowerStep(new.path, new.node.name, was, now, stage_times(earlier, later), is_critical))
    return sorted(found, key=lambda each: (not each.on_critical_path, each.before_ms - each.after_ms))


def _totals(step: Step, timings: Mapping[str, NodeTiming]) -> dict[StageKind, int]:
    """A daemon counts only until it is ready, since how long it then runs is up to other steps."""
    nodes = (timings[node.name] for node in step.nodes if node.name in timings)
    return totals_of(stage for node in nodes for stage in clipped(node.stages, node.start, node.ready or node.end))
