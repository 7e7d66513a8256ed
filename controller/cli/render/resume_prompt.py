"""Asking whoever started `tiphys run` to resume what is suspended, one question at a time."""

import functools
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

import anyio

from tiphys.controller.cli.render.keyboard import Keyboard
from tiphys.controller.cli.render.live_display import LiveDisplay
from tiphys.controller.local.run import resume, shut_down
from tiphys.controller.model.events.values import Timer, Value
from tiphys.controller.model.events.workflow import NodeEdited
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.service.workers.worker import Worker

NOBODY_TO_RESUME = "nobody can resume it: standard input has ended"


@dataclass(frozen=True, slots=True)
class _Question:
    subject: tuple[str, str | None]  # A workflow's UID, and the node unless it is the workflow that is suspended.
    ask: Callable[[], Awaitable[None]]
    is_open: Callable[[], bool]


class ResumePrompt:
    """Asks once about each suspended workflow or node, and submits the answer to its worker as an edit."""

    def __init__(self, workers: list[Worker], display: LiveDisplay) -> None:
        self._workers = workers
        self._display = display
        self._keyboard = Keyboard()

    async def run(self) -> None:
        asked: set[tuple[str, str | None]] = set()
        while True:
            await self._display.change.wait()
            while question := next((each for each in self._questions() if each.subject not in asked), None):
                asked.add(question.subject)
                self._keyboard.discard_typed_ahead()
                with self._display.paused():
                    await self._ask_until_resolved(question)

    def _questions(self) -> Iterator[_Question]:
        for worker in self._workers:
            state = worker.state
            if _is_paused(state):
                ask = functools.partial(self._ask_about_workflow, worker)
                yield _Question((state.workflow.uid, None), ask, functools.partial(_is_paused, state))
            for name, node in state.suspended_nodes.items():
                ask = functools.partial(self._ask_about_node, worker, node)
                yield _Question((state.workflow.uid, name), ask, functools.partial(_is_unfinished, node))

    async def _ask_until_resolved(self, question: _Question) -> None:
        async def cancel_when_resolved() -> None:
            while question.is_open():
                await self._display.change.wait()
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cancel_when_resolved)
            await question.ask()
            tasks.cancel_scope.cancel()

    async def _ask_about_workflow(self, worker: Worker) -> None:
        name = worker.state.workflow.name
        self._display.notice(f"Workflow {name} is suspended. Press Enter to resume it.")
        if await self._keyboard.line() is None:
            self._display.notice(f"Stopping {name}, as {NOBODY_TO_RESUME}.")
            shut_down(worker, "Stop")
        else:
            resume(worker)

    async def _ask_about_node(self, worker: Worker, node: Node) -> None:
        is_timed = Timer.RESUME in worker.state.timers.get(node.name, ())
        wanted = [output for output in (node.outputs.parameters if node.outputs else ()) if output.value is None]
        how = "Give its outputs to resume it" if wanted else "Press Enter to resume it"
        if is_timed:
            how += " early"
        self._display.notice(f"{self._display.label(worker.state, node)} is suspended. {how}.")
        supplied = await self._values(node, wanted)
        if supplied is not None:
            worker.submit(NodeEdited(node.name, Phase.SUCCEEDED, supplied=supplied))
        elif not is_timed:
            worker.submit(NodeEdited(node.name, Phase.FAILED, NOBODY_TO_RESUME))

    async def _values(self, node: Node, wanted: list[Value]) -> dict[str, str] | None:
        """None if the input ends first."""
        if not wanted and await self._keyboard.line() is None:
            return None
        supplied: dict[str, str] = {}
        for output in wanted:
            same_input = next((value for value in node.inputs if value.name == output.name), output)
            choices = output.enum or same_input.enum
            default = (output.value_from or {}).get("default", same_input.default)
            prompt = output.name
            if choices:
                prompt += f" (one of {', '.join(choices)})"
            if default is not None:
                prompt += f" [{default}]"
            while output.name not in supplied:
                self._display.notice(f"{prompt}:")
                if (line := await self._keyboard.line()) is None:
                    return None
                if not choices or line in choices or (not line and default is not None):
                    supplied[output.name] = line or default or ""
        return supplied


def _is_paused(state: State) -> bool:
    return state.controls.suspend and not (state.controls.shutdown or state.past_deadline or state.finished)


def _is_unfinished(node: Node) -> bool:
    return not node.finished
