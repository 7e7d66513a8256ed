"""Logs written out event by event, with no engine."""

from pathlib import Path

from tests.store.logs import open_writer
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import NodePosition, Settings
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.fold import fold
from tiphys.controller.service.workers.journal import Journal
from tiphys.store.records import Stream


def story(uid: str, name: str = "job", namespace: str = "default", message: str = "it broke") -> list[e.Event]:
    """The five events of a workflow whose one pod fails."""
    return [
        e.WorkflowAdmitted(uid, namespace, name, "1970-01-01T00:00:00Z", {}, Settings()),
        e.WorkflowStarted(cause=1, rule="workflow.admitted"),
        e.NodeStarted(name, name, NodeType.POD, Phase.PENDING, NodePosition(), name, "work", cause=2, rule="call"),
        e.NodeChanged(name, Phase.FAILED, message, cause=3, rule="pod.failed"),
        e.WorkflowFinished(Phase.FAILED, message, cause=4, rule="workflow.root-failed"),
    ]


async def record(log: Path, *stories: list[e.Event], origin: str = "kube") -> None:
    """One second passes between events."""
    for events in stories:
        await append(log, timed(events), origin=origin)


async def append(log: Path, entries: list[e.Entry], after: int = 0, origin: str = "controller") -> None:
    """Log those of a workflow's entries that come after the position `after`."""
    state = fold(entries)
    stream = Stream(state.workflow.uid, origin, state.workflow.namespace, state.workflow.name)
    async with open_writer(log) as writer:
        await Journal(writer, stream, after).append(entries[after:], state, close=state.finished)


def timed(events: list[e.Event]) -> list[e.Entry]:
    return [e.Entry(seq, seq * 1000, event) for seq, event in enumerate(events, 1)]


def retried(uid: str, name: str = "job") -> list[e.Event]:
    """`story`, then a manual retry at event 6, which fails in other words."""
    first = story(uid, name)
    return [*first, e.WorkflowRetried(first[0], {}), *story(uid, name, message="it broke again")[1:]]
