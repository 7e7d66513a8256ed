"""Critical paths as short text, and what must hold of every one."""

from itertools import pairwise

from tests.audit.explain.helpers import history_of
from tiphys.controller.audit.timing.critical_path import critical_path, critical_path_within
from tiphys.controller.audit.timing.run_timing import timing_of
from tiphys.controller.audit.timing.stages import RunTiming, step_path
from tiphys.controller.model.phases import NodeType


def path_of(log, now=None) -> list[str]:
    return told(timing_of(history_of(log), now))


def told(timing: RunTiming, details: bool = False) -> list[str]:
    """Each segment as `STEP STAGE SECONDS`."""
    check(timing)
    return [
        f"{step_path(segment.name, 'w') or 'w'} {segment.stage.kind} {segment.stage.duration / 1000:g}"
        + (f" ({segment.stage.detail})" if details and segment.stage.detail else "")
        for segment in critical_path(timing)
    ]


def check(timing: RunTiming) -> None:
    _covers([segment.stage for segment in critical_path(timing)], timing.start, timing.end)
    for name, node in timing.latest_nodes.items():
        _covers([segment.stage for segment in critical_path_within(timing, name)], node.start, node.end)
    for execution in timing.executions:
        for node in execution.nodes.values():
            assert execution.start <= node.start <= node.end <= execution.end
            assert all(node.start <= stage.start < stage.end <= node.end for stage in node.stages)
            assert all(one.end <= other.start for one, other in pairwise(node.stages))
            if node.type in (NodeType.POD, NodeType.SUSPEND):
                _covers(node.stages, node.start, node.end)


def _covers(stages, start: int, end: int) -> None:
    assert [start, *(stage.end for stage in stages)] == [*(stage.start for stage in stages), end]
    assert all(stage.duration > 0 for stage in stages)
