"""Quarantine: ending a workflow whose worker has failed. Its state may be half changed, so this starts from the log.

If the log cannot be replayed, or its status cannot be made, the Workflow gets a bare status: Error, and why.
"""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Callable

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from tiphys.controller.engine.core.memory_use import size_of_state
from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events.values import WORKFLOW, Settings
from tiphys.controller.model.events.workflow import (
    AbortReason,
    Entry,
    WorkflowAborted,
    WorkflowAdmitted,
    WorkflowFinished,
)
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.model.times import rfc3339
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.context import WorkerContext
from tiphys.controller.service.isolation.error_boundary import error_boundary, with_error_boundary
from tiphys.controller.service.isolation.replay import replayed
from tiphys.controller.service.runtime import RetryableError, Runtime, StatusUpdate
from tiphys.controller.service.workers.journal import MAX_FREE_FINAL_APPEND, Journal
from tiphys.controller.service.workers.worker import Worker
from tiphys.store.interface import Reader, Writer
from tiphys.store.records import Stream, StreamInfo

Loading = Callable[[], contextlib.AbstractAsyncContextManager[object]]


def bare_state(stream: Stream, message: str, now: int) -> State:
    """That of a workflow which has ended in Error, and has nothing else."""
    workflow = WorkflowAdmitted(stream.key, stream.namespace, stream.name, rfc3339(now), {}, Settings())
    return fold([Entry(1, now, workflow), Entry(2, now, WorkflowFinished(Phase.ERROR, message))])


def bare_state_with_pods_and_locks(state: State, stream: Stream, message: str, now: int) -> State:
    """A bare state for one that cannot be kept in memory, with the locks that it holds and the pods that may run."""
    bare = bare_state(stream, message, now)
    bare.workflow = replace(bare.workflow, created=state.workflow.created, signing=state.workflow.signing)
    bare.lock_requests = {seq: each for seq, each in state.lock_requests.items() if each.granted}
    holders = {each.asked.node for each in bare.lock_requests.values()} - {WORKFLOW}
    running = {node.name for node in state.open_nodes.values() if node.pod}
    bare.nodes = {name: _bare_node(state.nodes[name]) for name in sorted(holders | running)}
    return bare


def _bare_node(node: Node) -> Node:
    identity = node.name, node.id, node.type, node.phase, node.position, node.display_name, node.template
    bare = Node(*identity, "", (), None, node.started, parent=None, boundary=None, depth=0, in_exit_handler=False)
    bare.pod = node.pod and dataclasses.replace(node.pod, pod_request=None, to_save=())
    return bare


class Quarantine:
    """Stops a failed worker's pods, frees its locks, and then logs and publishes its end."""

    def __init__(self, worker: Worker, stream: Stream, reader: Reader, writer: Writer, context: WorkerContext) -> None:
        self._worker = worker
        self._stream = stream
        self._reader = reader
        self._writer = writer
        self._context = context

    async def end(self, why: WorkflowAborted, replay: bool = True, loading: Loading = contextlib.nullcontext) -> None:
        """The stream closes last, so after a crash the workflow is resumed, and quarantined again if need be.

        The whole state is in memory only within `loading`, which never waits for a pod.
        """
        worker = self._worker
        bare = bare_state(self._stream, why.message, self._context.clock())
        worker.stop_receiving(bare)
        if worker.opening and why.reason is AbortReason.LOG:
            worker.opening = _shrunk_opening(worker.opening, why.message)
        await self._stop_pods(why, replay, loading)
        worker.free_locks()
        async with loading():
            await self._close(why, replay, bare)

    async def _close(self, why: WorkflowAborted, replay: bool, bare: State) -> None:
        worker = self._worker
        if replay:
            with error_boundary(f"logging the end of {self._stream.full_name}"):
                worker.state = await self._logged_end(replace(why, is_last=True))
        info = await self._reader.stream(self._stream.key)
        journal = self._journal(info)
        for state in (worker.state, bare):
            if not worker.is_published:
                with error_boundary(f"publishing the end of {self._stream.full_name}"):
                    await _publish(self._context.runtime, state, journal.head)
                    worker.state = state
                    worker.is_published = True
        await worker.pods.release_all()
        if info and worker.is_published:
            await journal.append([], worker.state, close=True)

    async def _stop_pods(self, why: WorkflowAborted, replay: bool, loading: Loading) -> None:
        """Meanwhile the log and the status say what is waited for, as far as they still can."""
        async with anyio.create_task_group() as tasks:
            if replay:
                async with loading():
                    with error_boundary(f"logging the stop of {self._stream.full_name}"):
                        await self._begin_to_end(why, tasks)
            await self._worker.pods.stop_all()
            tasks.cancel_scope.cancel()

    async def _begin_to_end(self, why: WorkflowAborted, tasks: TaskGroup) -> None:
        if not (state := await self._logged_end(why)).finished:
            tasks.start_soon(with_error_boundary(_publish), self._context.runtime, state, "")
        self._context.memory.discard(size_of_state(state))

    async def _logged_end(self, why: WorkflowAborted) -> State:
        """An outcome that the log holds already stands."""
        info = await self._reader.stream(self._stream.key)
        entries = self._worker.opening.copy()
        if entries or not info:
            state = fold(entries)
        else:
            state, _ = await replayed(self._reader, info)
        engine = Engine(state)
        if entry := engine.observe(why, self._context.clock()):
            entries.append(entry)
            deque(engine.decide(why, entries), maxlen=0)
        if entries:
            await self._journal(info).append(entries, state, is_essential=True)
            self._worker.opening = []
        return state

    def _journal(self, info: StreamInfo | None) -> Journal:
        if info:
            return Journal(self._writer, self._stream, info.version, info.head)
        return Journal(self._writer, self._stream, 0)


def _shrunk_opening(opening: list[Entry], message: str) -> list[Entry]:
    """The end of a workflow is logged whatever its size, so a new one that had no room goes without its templates."""
    match opening:
        case [Entry(event=WorkflowAdmitted() as workflow) as first] if size_of(workflow) > MAX_FREE_FINAL_APPEND:
            identity = workflow.uid, workflow.namespace, workflow.name, workflow.created
            spec = workflow.spec if isinstance(workflow.spec, dict) else {}
            only_ttl = {key: value for key, value in spec.items() if key == "ttlStrategy"}
            small = WorkflowAdmitted(*identity, only_ttl, workflow.settings, errors=(message,))
            return [Entry(first.seq, first.time, small)]
    return opening


async def _publish(runtime: Runtime, state: State, head: str) -> None:
    status_update = StatusUpdate(
        status_of(state), state.labels, state.annotations, state.finalizers, state.clean_up, head
    )
    backoff = Backoff()
    while True:
        try:
            return await runtime.publish(state.workflow, status_update)
        except RetryableError as failure:
            await backoff.wait(failure.sooner)
