"""Questions about many streams, which the server answers from its index."""

from collections.abc import AsyncGenerator
from http import HTTPStatus

from tiphys.controller.audit.runs.indexed_run import IndexedRun
from tiphys.controller.audit.runs.selection import RunSelection
from tiphys.controller.audit.runs.statistics import Statistics
from tiphys.controller.client.connection import Query
from tiphys.controller.client.errors import RequestRefused
from tiphys.controller.client.messages import STREAMS_PER_PAGE, Figures, Streams, moment_of
from tiphys.controller.client.reader import RemoteReader
from tiphys.store.index.query import LabelRequirement


async def pages_at(reader: RemoteReader, route: str, query: Query, start: str = "") -> AsyncGenerator[Streams, None]:
    """If retention removes the stream that a page goes on from, it begins again, and leaves out what it has given."""
    after = start
    given: set[str] = set()
    lost: set[str] = set()
    while True:
        try:
            page = await reader.streams_at(route, [*query, ("after", after)])
        except RequestRefused as error:
            if error.status != HTTPStatus.GONE or after == start or after in lost:
                raise
            lost.add(after)
            after = start
            continue
        page.streams[:] = [row for row in page.streams if row.uid not in given]
        given.update(row.uid for row in page.streams)
        yield page
        if not page.next:
            return
        after = page.next


async def pages_of_runs(
    reader: RemoteReader, selection: RunSelection, cron: bool = False, newest: int | None = None
) -> AsyncGenerator[list[IndexedRun], None]:
    """Oldest first, or else the `newest` ones, newest first."""
    query = [*_selection_query(selection), ("cron", str(cron))]
    if newest is not None:
        query += [("newestFirst", "true"), ("limit", str(min(newest, STREAMS_PER_PAGE)))]
    async for page in pages_at(reader, "selected", query):
        yield reader.runs_in(page)[:newest]
        if newest is not None and (newest := newest - len(page.streams)) <= 0:
            return


async def statistics(reader: RemoteReader, selection: RunSelection, order: str) -> Statistics:
    query = [*_selection_query(selection), ("sortBy", order)]
    return (await reader.connection.get("streams/statistics", Figures, query)).statistics()


def _selection_query(selection: RunSelection) -> Query:
    if "" in (selection.namespaces or ()):  # As from a variable that is not set. The server would take it for all.
        raise RequestRefused(HTTPStatus.BAD_REQUEST, "the namespace's name is empty")
    ends = {"since": selection.window.since, "until": selection.window.until}
    return [
        *(("namespace", name) for name in selection.namespaces or ()),
        *(("phase", phase) for phase in selection.phases or ()),
        ("selector", ",".join(map(_clause, selection.selector))),
        ("pipeline", selection.pipeline),
        *((name, moment_of(time).isoformat()) for name, time in ends.items() if time is not None),
    ]


def _clause(requirement: LabelRequirement) -> str:
    key, operator, values = requirement.key, requirement.operator, ",".join(requirement.values)
    match operator:
        case "exists" | "!":
            return f"{'!' if operator == '!' else ''}{key}"
        case "in" | "notin" if len(requirement.values) == 1:  # The value may be empty.
            return f"{key}{'=' if operator == 'in' else '!='}{values}"
        case "in" | "notin":
            return f"{key} {operator} ({values})"
    return f"{key}{operator}{values}"
