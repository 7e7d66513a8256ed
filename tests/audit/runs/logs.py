"""Runs of the real engine, logged as a controller or an earlier release would have."""

import itertools

from msgspec.structs import replace

from tests.cli.invoking import answer
from tests.engine.simulator import START, admitted, play
from tests.store.logs import open_writer, query
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.times import precise
from tiphys.controller.service.workers.journal import Journal
from tiphys.store.records import Stream

HOUR = 3_600_000
ONE_STEP = "templates: [{name: main, steps: [[{name: a, template: work}]]}]"
FAILS = {"*": "run; wait 2; exit 1"}
THE_DAY = "--since", precise(START), "--until", precise(START + 24 * HOUR)


def run_of(name, world=None, spec=ONE_STEP, hour=0, namespace="ns", **metadata):
    workflow = replace(admitted(spec, name, **metadata), namespace=namespace)
    return play(workflow, world or {}, [e.Entry(1, START + hour * HOUR, workflow)])


def stream_of(entries) -> Stream:
    workflow = entries[0].event
    return Stream(workflow.uid, "controller", workflow.namespace, workflow.name)


async def write(log, *streams, close=True, after=0) -> None:
    """Each is a list of entries. As a worker does, it closes the stream at each end, in a commit of its own."""
    async with open_writer(log) as writer:
        for entries in streams:
            retries = [each.seq - 1 for each in entries[after + 1 :] if isinstance(each.event, e.WorkflowRetried)]
            for start, end in itertools.pairwise([after, *retries, len(entries)]):
                journal, state = Journal(writer, stream_of(entries), start), fold(entries[:end])
                await journal.append(entries[start:end], state)
                if state.finished and (close or end < len(entries)):
                    await journal.append([], state, close=True)


def unindex(log) -> None:
    """As after the migration of an earlier release's log."""
    query(log, "DELETE FROM index_entries")
    query(log, "DELETE FROM index_backlog")
    query(log, "INSERT INTO index_backlog SELECT id FROM streams WHERE closed")


def backlog(log) -> list[str]:
    return [name for (name,) in query(log, "SELECT name FROM index_backlog JOIN streams ON id = stream ORDER BY id")]


def listed(log, *arguments) -> list[str]:
    return [run["name"] for run in answer(log, "list", *arguments)]
