"""Everything that the page shows. Nodes and sentences are given once, and referred to by their index."""

import functools
from dataclasses import replace

from msgspec import Struct

from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.explain.explanation import Explainer, Explanation, Link
from tiphys.controller.audit.explain.select_explainer import explainer_for
from tiphys.controller.audit.history import History
from tiphys.controller.audit.report.graph import Nesting
from tiphys.controller.audit.report.timeline import Change, Life, Tracker, subject_of
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import Entry

LONGEST_EVENT = 500


class Shape(Struct, rename="camel", omit_defaults=True):
    pass


class Account(Shape):
    """An explanation, with indexes into `Report.links`."""

    headline: str
    chain: list[int]
    notes: list[int] = []


class ShownLife(Shape):
    changes: list[Change]
    explanation: Account
    started: int | None = None
    host: str = ""
    wiped: int | None = None


class ShownNode(Shape):
    name: str
    label: str
    lives: list[ShownLife]
    type: str = ""
    template: str = ""
    badge: str = ""
    is_hook: bool = False
    box: int | None = None
    after: list[int] = []
    drawn_as: int | None = None


class ShownEvent(Shape):
    time: int
    kind: str
    text: str = ""
    node: int | None = None


class Report(Shape):
    workflow: dict[str, object]
    head: str
    root_cause: int | None
    outcome: ShownLife
    nodes: list[ShownNode]
    events: list[ShownEvent]  # Event 1 comes first.
    links: list[Link]


def report_of(history: History) -> Report:
    history.state()  # It names the error if the events do not fit together.
    entries = list(history.entries())
    tracker, accounts = Tracker(entries), _Accounts(history)
    nesting = Nesting(tracker.tracks)
    indexes = {name: index for index, name in enumerate(tracker.tracks)}
    nodes = [
        ShownNode(
            name,
            nesting.label(name),
            [accounts.of(name, life) for life in track.lives],
            type=track.type,
            template=track.template,
            badge=track.badge,
            is_hook=bool(track.position.hook),
            box=indexes.get(nesting.box(name)),
            after=[indexes[other] for other in nesting.after(name)],
            drawn_as=indexes.get(nesting.stand_in(name) or WORKFLOW),
        )
        for name, track in tracker.tracks.items()
    ]
    return Report(
        workflow=history.run.as_json(),
        head=history.run.info.head.hex(),
        root_cause=indexes.get(accounts.explainer(None).root_cause()),
        outcome=accounts.of(WORKFLOW, tracker.workflow),
        nodes=nodes,
        events=[_event(entry, indexes) for entry in entries],
        links=list(accounts.links),
    )


def _event(entry: Entry, indexes: dict[str, int]) -> ShownEvent:
    subject, text = subject_of(entry.event), describe(entry.event)
    if subject in indexes:
        text = text.removeprefix(subject).removeprefix(": ")
    text = text if len(text) <= LONGEST_EVENT else f"{text[:LONGEST_EVENT]}…"
    return ShownEvent(entry.time, entry.event.KIND, text, indexes.get(subject))


class _Accounts:
    def __init__(self, history: History) -> None:
        self._history = history
        self.links: dict[Link, int] = {}
        self.explainer = functools.cache(self._explainer_before)

    def of(self, name: str, life: Life) -> ShownLife:
        explanation = self.explainer(life.wiped).explain(name)
        return ShownLife(life.changes, self._account(explanation), life.started, life.host, life.wiped)

    def _explainer_before(self, seq: int | None) -> Explainer:
        """What a retry wiped is explained from the log as it stood before."""
        history = self._history
        return explainer_for(history if seq is None else replace(history, records=history.records[: seq - 1]))

    def _account(self, explanation: Explanation) -> Account:
        return Account(explanation.headline, self._indexes(explanation.chain), self._indexes(explanation.notes))

    def _indexes(self, links: tuple[Link, ...]) -> list[int]:
        return [self.links.setdefault(link, len(self.links)) for link in links]
