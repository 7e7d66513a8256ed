"""Logs written by hand, with no engine."""

from pathlib import Path

from controller.model import events as e
from controller.model.fold import fold
from controller.model.phases import NodeType, Phase
from controller.service.journal import Journal
from store.records import Stream
from store.writing import open_writer


def story(uid: str, name: str = "job", namespace: str = "default", message: str = "it broke") -> list[e.Event]:
    return [
        e.WorkflowAdmitted(uid, namespace, name, "1970-01-01T00:00:00Z", {}, e.Settings()),
        e.WorkflowStarted(cause=1, rule="workflow.admitted"),
        e.NodeStarted(name, name, NodeType.POD, Phase.PENDING, e.Place(), name, "work", cause=2, rule="call"),
        e.NodeChanged(name, Phase.FAILED, message, cause=3, rule="pod.failed"),
        e.WorkflowFinished(Phase.FAILED, message, cause=4, rule="workflow.root-failed"),
    ]


async def record(log: Path, *stories: list[e.Event], origin: str = "kube") -> None:
    """One second passes between events."""
    async with open_writer(log) as writer:
        for events in stories:
            entries = [e.Entry(seq, seq * 1000, event) for seq, event in enumerate(events, 1)]
            state, workflow = fold(entries), events[0]
            stream = Stream(workflow.uid, origin, workflow.namespace, workflow.name)
            await Journal(writer, stream, 0).append(entries, state, close=state.finished)
