"""A pipeline's history: how each step went in each run. Steps are named as in `tiphys stats`."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from tiphys.controller.audit.history import History
from tiphys.controller.audit.report.timeline import STEP_TYPES
from tiphys.controller.model.events.codec import UnreadableEvent, to_json
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.wording import clipped
from tiphys.controller.service.index.attempts import step_name
from tiphys.store.errors import LogCorrupt

_WORST_FIRST = (Phase.FAILED, Phase.ERROR, Phase.RUNNING, Phase.PENDING, Phase.SUCCEEDED, Phase.SKIPPED, Phase.OMITTED)


class Cell(Struct, rename="camel"):
    """One step of one run, with all the items of its loop. Each item counts by its last attempt."""

    phase: Phase  # The worst of its items'.
    node: str  # An item in that phase.
    message: str
    items: int
    failed: int
    retries: int
    duration_ms: int | None  # From its first start to its last end. None unless it ran and has ended.


def grid_json(histories: Sequence[History], following: str | None) -> bytes:
    """`histories` are newest first. A run whose events cannot be replayed has null for its `steps`."""
    columns = [(history, *_column(history)) for history in histories]
    return to_json(
        {
            "steps": _merged_order(cells or () for _, _, cells in columns),
            "runs": [
                history.run.as_json() | {"durationMs": took, "manualRetries": len(history.retries()), "steps": cells}
                for history, took, cells in columns
            ],
            "next": following,
        }
    )


def _column(history: History) -> tuple[int | None, dict[str, Cell] | None]:
    started, finished = history.run.summary.started, history.run.summary.finished
    took = None if started is None or finished is None else finished - started
    try:
        return took, _cells(history.state()) if history.records else None
    except (LogCorrupt, UnreadableEvent):
        return took, None


def _cells(state: State) -> dict[str, Cell]:
    by_step: dict[str, list[Node]] = {}
    for node in state.nodes.values():
        if node.type in STEP_TYPES or node.type is NodeType.SKIPPED:
            by_step.setdefault(step_name(node), []).append(node)
    return {step: _cell(nodes) for step, nodes in by_step.items()}


def _cell(attempts: list[Node]) -> Cell:
    last = list({node.caller: node for node in attempts}.values())
    worst = min(last, key=lambda node: _WORST_FIRST.index(node.phase))
    ran = [node for node in attempts if node.type is not NodeType.SKIPPED]
    ends = [node.finished_at for node in ran if node.finished_at is not None]
    took = max(ends) - min(node.started for node in ran) if ran and len(ends) == len(ran) else None
    failed = sum(node.failed for node in last)
    return Cell(worst.phase, worst.name, clipped(worst.message), len(last), failed, len(attempts) - len(last), took)


def _merged_order(orders: Iterable[Iterable[str]]) -> list[str]:
    """A step that only some runs have comes after the one that it followed there."""
    following: dict[str | None, str | None] = {None: None}
    for order in orders:
        previous = None
        for step in order:
            if step not in following:
                following[step], following[previous] = following[previous], step
            previous = step
    merged, current = [], following[None]
    while current is not None:
        merged.append(current)
        current = following[current]
    return merged
