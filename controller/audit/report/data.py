"""The data that the page shows. Nodes and sentences are stored once, and referred to by their index.

The structs' field names are read by the scripts in `web/run/`, and printed by `tiphys report -o json`.
"""

import functools
from dataclasses import replace

from msgspec import Struct

from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.explain.explanation import Explainer, Explanation, Link
from tiphys.controller.audit.explain.run_index import node_of
from tiphys.controller.audit.explain.select_explainer import explainer_for
from tiphys.controller.audit.history import History
from tiphys.controller.audit.report.graph import NestedGraph
from tiphys.controller.audit.report.timeline import NodeRun, PhaseChange, WorkflowTimeline
from tiphys.controller.audit.report.unfired_hooks import NOT_FIRED, UnfiredHook, unfired_hooks
from tiphys.controller.audit.timing.critical_path import critical_path
from tiphys.controller.audit.timing.run_timing import timing_of
from tiphys.controller.model.events.values import WORKFLOW, Outputs
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.wording import clipped

MAX_EVENT_LENGTH = 500
MAX_OUTPUT_LENGTH = 4000


class _PageStruct(Struct, rename="camel", omit_defaults=True):
    pass


class IndexedExplanation(_PageStruct):
    """An explanation, with indexes into `Report.links`."""

    headline: str
    chain: list[int]
    notes: list[int] = []


class ReportNodeRun(_PageStruct):
    """A `NodeRun`, with its explanation."""

    changes: list[PhaseChange]
    explanation: IndexedExplanation
    started: int | None = None
    host: str = ""
    wiped: int | None = None
    pod: str = ""
    outputs: dict[str, str] = {}  # The end of its result, and of each output parameter.


class ReportNode(_PageStruct):
    """A node of the graph. `box`, `after` and `drawn_as` are indexes into `Report.nodes`."""

    name: str
    label: str
    lives: list[ReportNodeRun]  # Its runs, oldest first.
    type: str = ""
    template: str = ""
    badge: str = ""
    is_hook: bool = False
    box: int | None = None
    after: list[int] = []
    drawn_as: int | None = None
    id: str = ""
    step: str = ""  # As `tiphys stats` names it.


class ReportEvent(_PageStruct):
    """An event, as the slider shows it."""

    time: int
    kind: str
    text: str = ""
    node: int | None = None


class ReportSegment(_PageStruct):
    """A stretch of the critical path. With no `node`, it is the workflow's own."""

    stage: str
    start: int
    end: int
    node: int | None = None
    detail: str = ""


class Report(_PageStruct):
    """Everything that the page shows of one workflow."""

    workflow: dict[str, object]
    head: str
    root_cause: int | None
    outcome: ReportNodeRun
    nodes: list[ReportNode]
    events: list[ReportEvent]  # Event 1 comes first.
    links: list[Link]
    critical_path: list[ReportSegment]
    cause: str = ""  # Of a failure, as the first line of `explain` names it.
    unfired_hooks: list[ReportNode] = []  # They are drawn beside the nodes, and their one phase is `NotFired`.


def report_of(history: History) -> Report:
    state = history.state()  # Raises a clear error if the events cannot be replayed.
    entries = list(history.entries())
    timeline = WorkflowTimeline(entries)
    explanations = _Explanations(history)
    graph = NestedGraph(timeline.nodes)
    indexes = {name: index for index, name in enumerate(timeline.nodes)}
    nodes = [
        ReportNode(
            name,
            graph.label(name),
            [explanations.explain(name, run) for run in node_timeline.runs],
            type=node_timeline.type,
            template=node_timeline.template,
            badge=node_timeline.badge,
            is_hook=bool(node_timeline.position.hook),
            box=indexes.get(graph.box(name)),
            after=[indexes[other] for other in graph.after(name)],
            drawn_as=indexes.get(graph.drawn_as(name) or WORKFLOW),
            id=node_timeline.id,
            step=node_timeline.step,
        )
        for name, node_timeline in timeline.nodes.items()
    ]
    hooks = [
        _unfired(hook, indexes[hook.owner], nodes[indexes[hook.owner]], explanations)
        for hook in unfired_hooks(history, state, explanations.explainer(None), indexes)
    ]
    cause = explanations.explainer(None).explain(WORKFLOW).cause
    return Report(
        workflow=history.run.as_json(),
        head=history.run.info.head.hex(),
        root_cause=indexes.get(explanations.explainer(None).root_cause()),
        outcome=explanations.explain(WORKFLOW, timeline.workflow),
        nodes=nodes,
        events=[_event(entry, indexes) for entry in entries],
        links=list(explanations.links),
        critical_path=[
            ReportSegment(each.stage.kind, each.stage.start, each.stage.end, indexes.get(each.name), each.stage.detail)
            for each in critical_path(timing_of(history))
        ],
        cause=cause.text if cause else "",
        unfired_hooks=hooks,
    )


def _unfired(hook: UnfiredHook, owner_index: int, owner: ReportNode, explanations: "_Explanations") -> ReportNode:
    name = hook.explanation.node
    start = owner.lives[0].changes[0]
    run = ReportNodeRun([PhaseChange(start.seq, start.time, NOT_FIRED)], explanations.indexed(hook.explanation))
    label = name.removeprefix(f"{owner.name}.")
    return ReportNode(name, label, [run], is_hook=True, box=owner.box, after=[owner_index])


def _output_texts(outputs: Outputs | None) -> dict[str, str]:
    values = {"result": outputs.result, **{each.name: each.value for each in outputs.parameters}} if outputs else {}
    return {
        name: value if len(value) <= MAX_OUTPUT_LENGTH else f"…{value[-MAX_OUTPUT_LENGTH:]}"
        for name, value in values.items()
        if value
    }


def _event(entry: Entry, indexes: dict[str, int]) -> ReportEvent:
    subject = node_of(entry.event)
    text = describe(entry.event)
    if subject in indexes:
        text = text.removeprefix(subject).removeprefix(": ")
    text = clipped(text, MAX_EVENT_LENGTH)
    return ReportEvent(entry.time, entry.event.KIND, text, indexes.get(subject))


class _Explanations:
    """Explains the runs of nodes, and collects their links without duplicates."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.links: dict[Link, int] = {}
        self.explainer = functools.cache(self._explainer_before)

    def explain(self, name: str, run: NodeRun) -> ReportNodeRun:
        explanation = self.explainer(run.wiped).explain(name)
        outputs = _output_texts(run.outputs)
        return ReportNodeRun(run.changes, self.indexed(explanation), run.started, run.host, run.wiped, run.pod, outputs)

    def _explainer_before(self, seq: int | None) -> Explainer:
        """What a retry wiped is explained from the log as it stood before."""
        history = self._history
        return explainer_for(history if seq is None else replace(history, records=history.records[: seq - 1]))

    def indexed(self, explanation: Explanation) -> IndexedExplanation:
        chain = self._indexes(explanation.chain)
        notes = self._indexes(explanation.notes)
        return IndexedExplanation(explanation.headline, chain, notes)

    def _indexes(self, links: tuple[Link, ...]) -> list[int]:
        return [self.links.setdefault(link, len(self.links)) for link in links]
