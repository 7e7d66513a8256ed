"""Carrying out one workflow's operations, such as creating a PVC or reading a cache, each until it has an answer."""

import logging
from typing import Any

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.model.events.operations import CreatePDB, DeletePDB, Operation, OperationDone, OperationRequested
from tiphys.controller.model.events.workflow import Entry, WorkflowFinished
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.context import WorkerContext
from tiphys.controller.service.runtime import EffectRequest, RetryableError, Submit, TerminalError

# A loop may ask for thousands, and all workflows share the connections to the API server.
OPERATIONS_AT_ONCE = 8

logger = logging.getLogger(__name__)


class OperationEffects:
    """Runs a task for each requested operation, from `start` on, and submits `OperationDone` when it has ended."""

    def __init__(self, state: State, context: WorkerContext, submit: Submit) -> None:
        self._state = state
        self._context = context
        self._submit = submit
        self._running: set[anyio.CancelScope] = set()
        self._tasks: TaskGroup | None = None
        self._slots = anyio.Semaphore(OPERATIONS_AT_ONCE, fast_acquire=True)
        self._pdb_lock = anyio.Lock(fast_acquire=True)

    def start(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        for request, asked in self._state.operations.items():
            tasks.start_soon(self._do, request, asked)

    def follow(self, entry: Entry) -> None:
        match entry.event:
            case OperationRequested() if self._tasks:
                self._tasks.start_soon(self._do, entry.seq, entry.event)
            case WorkflowFinished():
                for scope in self._running:
                    scope.cancel()

    async def _do(self, request: int, asked: OperationRequested) -> None:
        workflow = self._state.workflow
        backoff = Backoff()
        effect_request = EffectRequest(workflow, asked.node, "", request, self._submit)
        done = OperationDone(asked.node, request)
        with anyio.CancelScope() as scope:
            self._running.add(scope)
            while not self._state.finished:
                try:
                    async with self._slots:
                        done.answer = await self._attempt(effect_request, asked.operation)
                except TerminalError as refusal:
                    self._context.listener.effect_failed("do_chore", transient=False)
                    done.error = str(refusal)
                except RetryableError as failure:
                    self._context.listener.effect_failed("do_chore", transient=True)
                    logger.warning("%s/%s: %s", workflow.namespace, workflow.name, failure)
                    await backoff.wait(failure.sooner)
                    continue
                self._submit(done)
                break
        self._running.remove(scope)

    async def _attempt(self, effect_request: EffectRequest, operation: Operation) -> Any:
        if not isinstance(operation, CreatePDB | DeletePDB):
            return await self._context.runtime.do_operation(effect_request, operation)
        # A workflow that fails as it starts asks for the deletion while the creation may still be under way.
        async with self._pdb_lock:
            if isinstance(operation, CreatePDB) and self._state.ending:
                raise TerminalError("the workflow had ended")
            return await self._context.runtime.do_operation(effect_request, operation)
