"""A step's containers as processes: init containers in turn, then its own, with the sidecars beside them."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from tiphys.controller.local.processes.process import Process, reason_of, run_process
from tiphys.controller.local.steps.commands import Command
from tiphys.controller.local.steps.context import LocalRunContext
from tiphys.controller.local.steps.executor import not_started, read_progress, with_long_arguments_in_files
from tiphys.controller.local.steps.plan import StepPlan
from tiphys.controller.local.steps.probes import until_ready
from tiphys.controller.model.pods import (
    EXECUTOR_ERROR_CODE,
    MAIN,
    PEER_FAILURE_SECONDS,
    PROGRESS_PATH,
    Container,
    Exit,
    PodRequest,
    last_lines,
)
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.runtime import EffectRequest

START_ERROR_CODE = 128
_PROGRESS_SECONDS = 3.0


@dataclass(slots=True)
class _ContainerRun:
    command: Command
    last_lines: deque[str]
    started: anyio.Event = field(default_factory=anyio.Event)
    done: anyio.Event = field(default_factory=anyio.Event)
    exit: Exit | None = None
    cause: int = 0  # The code of the dependency whose failure kept it from running.


class LocalContainers:
    """Runs one step's containers and keeps their statuses. `changed` is called when there is progress to report."""

    def __init__(
        self,
        effect_request: EffectRequest,
        pod_request: PodRequest,
        plan: StepPlan,
        context: LocalRunContext,
        changed: Callable[[], None],
    ) -> None:
        self.stdout = b""  # Of `main`.
        self.is_ready = False  # Only a daemon gets ready.
        self.progress = ""  # The last that the step wrote to ARGO_PROGRESS_FILE.
        self.log_errors: dict[str, str] = {}  # Why a container's log is not whole.
        self._effect_request = effect_request
        self._pod_request = pod_request
        self._plan = plan
        self._context = context
        self._changed = changed
        self._private = Path()  # Set by `run_init_containers`.
        self._runs = {
            command.name: _ContainerRun(command, deque(maxlen=context.output_lines))
            for command in (*plan.init, *plan.own, *plan.sidecars)
        }

    def statuses(self) -> tuple[Container, ...]:
        init = {command.name for command in self._plan.init}
        return tuple(
            Container(name, name in init, "" if run.started.is_set() or run.exit else "PodInitializing", exit=run.exit)
            for name, run in self._runs.items()
        )

    def logs(self) -> dict[str, Path]:
        return {name: self._log(name) for name in self._pod_request.logs if self._log(name).exists()}

    def last_output(self) -> str:
        """Of the first container that failed. Sidecars do not count, as they may only have been stopped."""
        ran = (run for run in self._runs.values() if run.started.is_set() and run.command not in self._plan.sidecars)
        failed = next((run for run in ran if run.exit and run.exit.code), None)
        return last_lines("\n".join(failed.last_lines), self._context.output_lines) if failed else ""

    async def run_init_containers(self, private: Path, ending: anyio.Event) -> bool:
        """False if one fails or the step is stopped. `private` is the step's own folder from here on."""
        self._private = private
        for command in self._plan.init:
            run = self._runs[command.name]
            run.exit = None if ending.is_set() else await self._run_once(run, ending)
            if run.exit is None or run.exit.code:
                return False
        return not ending.is_set()

    async def run(self, ending: anyio.Event) -> None:
        own_are_done = anyio.Event()
        own_must_end = anyio.Event()
        async with anyio.create_task_group() as sidecars:
            for command in self._plan.sidecars:
                sidecars.start_soon(self._run_sidecar, self._runs[command.name], own_are_done)
            async with anyio.create_task_group() as own:
                if self._pod_request.daemon:
                    own.start_soon(self._await_readiness)
                for command in self._plan.own:
                    own.start_soon(self._run_own, self._runs[command.name], own_must_end)
                    own.start_soon(self._end_others_if_it_fails, self._runs[command.name], own_must_end)
                own.start_soon(_pass_on, ending, own_must_end)
                own.start_soon(self._follow_progress)
                for command in self._plan.own:
                    await self._runs[command.name].done.wait()
                own.cancel_scope.cancel()
            own_are_done.set()
        self.progress = read_progress(self._progress_file) or self.progress

    @property
    def _progress_file(self) -> Path:
        return self._private / "progress"

    async def _follow_progress(self) -> None:
        while True:
            await anyio.sleep(_PROGRESS_SECONDS)
            if (progress := read_progress(self._progress_file)) not in ("", self.progress):
                self.progress = progress
                self._changed()

    async def _end_others_if_it_fails(self, run: _ContainerRun, ending: anyio.Event) -> None:
        await run.done.wait()
        if run.exit and run.exit.code:
            await anyio.sleep(PEER_FAILURE_SECONDS)
            ending.set()

    async def _run_sidecar(self, run: _ContainerRun, ending: anyio.Event) -> None:
        run.exit = await self._run_once(run, ending)

    async def _run_own(self, run: _ContainerRun, ending: anyio.Event) -> None:
        exit = await self._failed_dependency(run)
        for attempt in range(0 if exit else self._pod_request.member_tries):
            with anyio.move_on_after(self._pod_request.member_pause / SECOND if attempt else 0):
                await ending.wait()
            if ending.is_set():
                break
            exit = await self._run_once(run, ending)
            if not exit.code:
                break
        run.exit = exit
        run.done.set()
        if self._pod_request.members:
            self._changed()

    async def _failed_dependency(self, run: _ContainerRun) -> Exit | None:
        for name in self._pod_request.members.get(run.command.name, ()):
            await self._runs[name].done.wait()
            if (exit := self._runs[name].exit) and exit.code:
                run.cause = self._runs[name].cause or exit.code
                return Exit(EXECUTOR_ERROR_CODE, "Error", f'dependency "{name}" exited with non-zero code: {run.cause}')
        return None

    async def _run_once(self, run: _ContainerRun, ending: anyio.Event) -> Exit:
        name = run.command.name
        try:
            self._folder(run).mkdir(parents=True, exist_ok=True)
            process = Process(
                with_long_arguments_in_files(self._arguments(run.command), self._log(name).with_suffix(".args")),
                self._folder(run),
                self._variables(run.command),
                functools.partial(self._show, run),
                functools.partial(self._append_to_log, run) if name in self._pod_request.logs else None,
                functools.partial(self._started, run),
            )
            code, stdout = await run_process(process, self._context.processes, ending)
        except (OSError, ValueError) as error:  # The latter for a NUL, which no argument, variable or path can hold.
            program = run.command.arguments[0]
            if isinstance(error, OSError) and error.filename == program and run.command not in self._plan.init:
                return not_started(program, self._folder(run), error)
            return Exit(START_ERROR_CODE, "StartError", reason_of(error))
        if name == MAIN:
            self.stdout = stdout
        return Exit(code, "Error" if code else "Completed")

    def _log(self, name: str) -> Path:
        return self._private / f"{list(self._runs).index(name)}.log"

    def _folder(self, run: _ContainerRun) -> Path:
        return self._private / "work" / run.command.working_dir

    def _variables(self, command: Command) -> dict[str, str]:
        file = str(self._progress_file)
        return {name: file if value == PROGRESS_PATH else value for name, value in command.variables.items()}

    def _arguments(self, command: Command) -> list[str]:
        if self._pod_request.script is None or command.name != MAIN:
            return command.arguments
        script = self._private / "script"
        script.write_bytes(self._pod_request.script.encode())
        script.chmod(0o755)
        return [*command.arguments, str(script)]

    def _started(self, run: _ContainerRun) -> None:
        run.started.set()
        if run.command.name in self._pod_request.logs:
            self._append_to_log(run, b"")
        if run.command in self._plan.own:
            self._changed()

    def _show(self, run: _ContainerRun, lines: list[str]) -> None:
        run.last_lines += lines
        name = run.command.name
        prefixed = lines if name == MAIN else [f"[{name}] {line}" for line in lines]
        self._context.listener.output(self._effect_request, prefixed)

    def _append_to_log(self, run: _ContainerRun, data: bytes) -> None:
        try:
            with self._log(run.command.name).open("ab") as log:
                log.write(data)
        except OSError as error:  # A full disk must cost this step its log, and not end the whole run.
            self.log_errors[run.command.name] = reason_of(error)

    async def _await_readiness(self) -> None:
        for command in self._plan.own + self._plan.sidecars:
            run = self._runs[command.name]
            await run.started.wait()
            if command.probe:
                await until_ready(command.probe, functools.partial(self._exit_code_of, run))
        self.is_ready = True
        self._changed()

    async def _exit_code_of(self, run: _ContainerRun, arguments: list[str]) -> int:
        process = Process(arguments, self._folder(run), run.command.variables)
        code, _ = await run_process(process, self._context.processes, anyio.Event())
        return code


async def _pass_on(source: anyio.Event, target: anyio.Event) -> None:
    await source.wait()
    target.set()
