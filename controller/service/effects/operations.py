"""Doing one workflow's chores, each until it has an answer."""

import logging

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.model.events.operations import OperationDone, OperationRequested
from tiphys.controller.model.events.workflow import Entry, WorkflowFinished
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.context import WorkerContext
from tiphys.controller.service.runtime import EffectRequest, RetryableError, Submit, TerminalError

# A loop may ask for thousands, and all workflows share the line to the API server.
AT_ONCE = 8

logger = logging.getLogger(__name__)


class OperationEffects:
    def __init__(self, state: State, context: WorkerContext, submit: Submit) -> None:
        self._state, self._context, self._submit = state, context, submit
        self._running: set[anyio.CancelScope] = set()
        self._tasks: TaskGroup | None = None
        self._turns = anyio.Semaphore(AT_ONCE, fast_acquire=True)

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
        workflow, backoff = self._state.workflow, Backoff()
        effect_request, done = (
            EffectRequest(workflow, asked.node, "", request, self._submit),
            OperationDone(asked.node, request),
        )
        with anyio.CancelScope() as scope:
            self._running.add(scope)
            while not self._state.finished:
                try:
                    async with self._turns:
                        done.answer = await self._context.runtime.do_operation(effect_request, asked.operation)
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
