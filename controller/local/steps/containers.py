"""A step's containers as processes: init containers in turn, then its own, with the sidecars beside them."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from tiphys.controller.local.context import Machine
from tiphys.controller.local.processes.process import Process, reason_of, run_process
from tiphys.controller.local.steps.commands import Command
from tiphys.controller.local.steps.plan import StepPlan
from tiphys.controller.local.steps.probes import until_ready
from tiphys.controller.model.pods import MAIN, Container, Exit, PodRequest, last_lines
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.runtime import EffectRequest

START_ERROR_CODE = 128
HELPER_ERROR_CODE = 64


@dataclass(slots=True)
class _Run:
    command: Command
    last_lines: deque[str]
    started: anyio.Event = field(default_factory=anyio.Event)
    over: anyio.Event = field(default_factory=anyio.Event)
    exit: Exit | None = None


class LocalContainers:
    def __init__(
        self,
        effect_request: EffectRequest,
        pod_request: PodRequest,
        plan: StepPlan,
        machine: Machine,
        changed: Callable[[], None],
    ) -> None:
        self.stdout, self.is_ready = b"", False  # The first is `main`'s. Only a daemon gets ready.
        self.unlogged: dict[str, str] = {}  # Why a container's log is not whole.
        self._effect_request, self._pod_request, self._plan, self._machine = effect_request, pod_request, plan, machine
        self._changed, self._private = changed, Path()
        self._runs = {
            command.name: _Run(command, deque(maxlen=machine.output_lines))
            for command in (*plan.first, *plan.own, *plan.sidecars)
        }

    def statuses(self) -> tuple[Container, ...]:
        first = {command.name for command in self._plan.first}
        return tuple(
            Container(name, name in first, "" if run.started.is_set() or run.exit else "PodInitializing", exit=run.exit)
            for name, run in self._runs.items()
        )

    def logs(self) -> dict[str, Path]:
        return {name: self._log(name) for name in self._pod_request.logs if self._log(name).exists()}

    def last_output(self) -> str:
        """Of the first that failed by itself. A sidecar may only have been ended."""
        ran = (run for run in self._runs.values() if run.started.is_set() and run.command not in self._plan.sidecars)
        failed = next((run for run in ran if run.exit and run.exit.code), None)
        return last_lines("\n".join(failed.last_lines), self._machine.output_lines) if failed else ""

    async def prepare(self, private: Path, ending: anyio.Event) -> bool:
        """Run the init containers. `private` is the step's own folder from here on."""
        self._private = private
        for command in self._plan.first:
            run = self._runs[command.name]
            run.exit = None if ending.is_set() else await self._try(run, ending)
            if run.exit is None or run.exit.code:
                return False
        return not ending.is_set()

    async def run(self, ending: anyio.Event) -> None:
        own_are_over = anyio.Event()
        async with anyio.create_task_group() as sidecars:
            for command in self._plan.sidecars:
                sidecars.start_soon(self._run_sidecar, self._runs[command.name], own_are_over)
            async with anyio.create_task_group() as own:
                if self._pod_request.daemon:
                    own.start_soon(self._get_ready)
                for command in self._plan.own:
                    own.start_soon(self._run_own, self._runs[command.name], ending)
                for command in self._plan.own:
                    await self._runs[command.name].over.wait()
                own.cancel_scope.cancel()
            own_are_over.set()

    async def _run_sidecar(self, run: _Run, ending: anyio.Event) -> None:
        run.exit = await self._try(run, ending)

    async def _run_own(self, run: _Run, ending: anyio.Event) -> None:
        exit = await self._failed_dependency(run)
        for attempt in range(0 if exit else self._pod_request.member_tries):
            with anyio.move_on_after(self._pod_request.member_pause / SECOND if attempt else 0):
                await ending.wait()
            if ending.is_set() or not (exit := await self._try(run, ending)).code:
                break
        run.exit = exit
        run.over.set()
        if self._pod_request.members:
            self._changed()

    async def _failed_dependency(self, run: _Run) -> Exit | None:
        for name in self._pod_request.members.get(run.command.name, ()):
            await self._runs[name].over.wait()
            if (exit := self._runs[name].exit) and exit.code:
                return Exit(HELPER_ERROR_CODE, "Error", f'dependency "{name}" exited with non-zero code: {exit.code}')
        return None

    async def _try(self, run: _Run, ending: anyio.Event) -> Exit:
        name = run.command.name
        try:
            self._folder(run).mkdir(parents=True, exist_ok=True)
            process = Process(
                self._arguments(run.command),
                self._folder(run),
                run.command.variables,
                functools.partial(self._show, run),
                functools.partial(self._keep, run) if name in self._pod_request.logs else None,
                functools.partial(self._started, run),
            )
            code, stdout = await run_process(process, self._machine, ending)
        except (OSError, ValueError) as error:  # The latter for a NUL, which no argument, variable or path can hold.
            return Exit(START_ERROR_CODE, "StartError", reason_of(error))
        self.stdout = stdout if name == MAIN else self.stdout
        return Exit(code, "Error" if code else "Completed")

    def _log(self, name: str) -> Path:
        return self._private / f"{list(self._runs).index(name)}.log"

    def _folder(self, run: _Run) -> Path:
        return self._private / "work" / run.command.working_dir

    def _arguments(self, command: Command) -> list[str]:
        if self._pod_request.script is None or command.name != MAIN:
            return command.arguments
        script = self._private / "script"
        script.write_bytes(self._pod_request.script.encode())
        script.chmod(0o755)
        return [*command.arguments, str(script)]

    def _started(self, run: _Run) -> None:
        run.started.set()
        if run.command.name in self._pod_request.logs:
            self._keep(run, b"")
        if run.command in self._plan.own:
            self._changed()

    def _show(self, run: _Run, lines: list[str]) -> None:
        run.last_lines += lines
        name = run.command.name
        self._machine.audience.output(
            self._effect_request, lines if name == MAIN else [f"[{name}] {line}" for line in lines]
        )

    def _keep(self, run: _Run, data: bytes) -> None:
        try:
            with self._log(run.command.name).open("ab") as log:
                log.write(data)
        except OSError as error:  # A full disk must cost this step its log, and not end the whole run.
            self.unlogged[run.command.name] = reason_of(error)

    async def _get_ready(self) -> None:
        for command in self._plan.own + self._plan.sidecars:
            await (run := self._runs[command.name]).started.wait()
            if command.probe:
                await until_ready(command.probe, functools.partial(self._exit_code_of, run))
        self.is_ready = True
        self._changed()

    async def _exit_code_of(self, run: _Run, arguments: list[str]) -> int:
        process = Process(arguments, self._folder(run), run.command.variables)
        return (await run_process(process, self._machine, anyio.Event()))[0]
