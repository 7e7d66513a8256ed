"""One step as a process: wait for its turn, run it, collect its outputs, and leave nothing behind."""

import contextlib
import functools
import math
import os
import signal
import socket
import subprocess
import tempfile
from collections import deque
from pathlib import Path

import anyio
import anyio.to_thread

from controller.local import clean_up
from controller.local.collecting import collect
from controller.local.commands import Command, pod_uid
from controller.local.machine import Machine
from controller.local.pipes import Pipe
from controller.model.events import PodObserved
from controller.model.pods import MAIN, MAX_RESULT_BYTES, Collected, Container, Exit, Job, Pod, last_lines
from controller.service.runtime import Order, Refused

GRACE_SECONDS = 10.0

# The kubelet's words, so that a retry expression or a hook reads the same here.
_OVERDUE_REASON, _OVERDUE_MESSAGE = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
_START_ERROR_CODE = 128


class Step:
    def __init__(self, order: Order, job: Job, command: Command, machine: Machine) -> None:
        self.over = anyio.Event()
        self._order, self._job, self._command, self._machine = order, job, command, machine
        self._pod = functools.partial(Pod, pod_uid(order), host=socket.gethostname())
        self._in_line, self._left_alone = anyio.CancelScope(), anyio.CancelScope()
        self._overdue = False
        self._last_seen: Pod | None = None
        self._last_lines: deque[str] = deque(maxlen=machine.output_lines)

    def stop(self) -> None:
        self._in_line.cancel()
        self._left_alone.cancel()

    async def run(self) -> None:
        """The outcome is told only once all is tidy, so that the next step meets nothing of this one."""
        try:
            async with contextlib.AsyncExitStack() as held:
                outcome = await self._take_turn_and_run(held)
            if outcome:
                self._tell(outcome)
        except Refused as refusal:  # Not a PodRefused, which counts only for a pod that was never seen.
            self._tell(self._pod("Failed", (Container(MAIN, waiting="Refused", waiting_message=str(refusal)),)))
        except (OSError, ValueError) as error:  # The latter for a NUL, which no argument, variable or path can hold.
            self._tell(self._ended(Exit(_START_ERROR_CODE, "StartError", _reason(error)), Collected()))
        finally:
            self.over.set()

    async def _take_turn_and_run(self, held: contextlib.AsyncExitStack) -> Pod | None:
        """A step with a place waits only for steps that have theirs, so a full house cannot deadlock."""
        machine, shared = self._machine, self._command.shared_paths
        with self._in_line:
            for path in shared:
                await held.enter_async_context(machine.paths.turn_in_this_run(path, self._waits_for))
            if not machine.places.value:
                self._waits_for("a free place under --max-processes")
            await held.enter_async_context(machine.places)
            for path in shared:
                await held.enter_async_context(machine.paths.borrowed(path, self._waits_for))
        if self._in_line.cancel_called:
            return None
        private = Path(tempfile.mkdtemp(prefix="tiphys-step-"))
        held.enter_context(machine.guardian.afterwards(clean_up.remove, str(private)))
        folder = private / "work" / self._command.working_dir
        folder.mkdir(parents=True, exist_ok=True)
        exit, stdout = await self._execute(self._arguments(private), folder)
        return self._ended(exit, collect(stdout, {name: folder / name for name in self._job.output_paths}))

    def _arguments(self, private: Path) -> list[str]:
        if self._job.script is None:
            return self._command.arguments
        script = private / "script"
        script.write_bytes(self._job.script.encode())
        script.chmod(0o755)
        return [*self._command.arguments, str(script)]

    async def _execute(self, arguments: list[str], folder: Path) -> tuple[Exit, bytes | None]:
        machine = self._machine
        process = subprocess.Popen(
            arguments,
            cwd=folder,
            env={**os.environ, "PWD": str(folder), **self._command.variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # So that Ctrl-C reaches only the run, and the step can be ended whole.
        )
        assert process.stdout and process.stderr
        machine.children.add(process.pid)
        # One byte over the limit, so that a result of the full size survives the loss of its final newline.
        stdout, stderr = Pipe(process.stdout, self._show, MAX_RESULT_BYTES + 1), Pipe(process.stderr, self._show)
        with process:
            with machine.guardian.afterwards(clean_up.kill_session, process.pid):
                self._tell(self._pod("Running", (Container(MAIN),)))
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(stdout.follow)
                    tasks.start_soon(stderr.follow)
                    tasks.start_soon(self._end_when_due, process.pid)
                    own_thread = anyio.CapacityLimiter(1)
                    status = await anyio.to_thread.run_sync(process.wait, abandon_on_cancel=True, limiter=own_thread)
                    tasks.cancel_scope.cancel()
            machine.children.discard(process.pid)
            stdout.drain()
            stderr.drain()
        code = status if status >= 0 else 128 - status
        return Exit(code, "Error" if code else "Completed"), bytes(stdout.tail) if self._job.capture_result else None

    def _show(self, lines: list[str]) -> None:
        self._last_lines += lines
        self._machine.audience.output(self._order, lines)

    async def _end_when_due(self, leader: int) -> None:
        with self._left_alone:
            await anyio.sleep(self._command.deadline_seconds or math.inf)
            self._overdue = True
        clean_up.signal_session(leader, signal.SIGTERM)
        with anyio.move_on_after(GRACE_SECONDS):
            await self._machine.hurried.wait()
        clean_up.kill_session(leader)

    def _ended(self, exit: Exit, collected: Collected) -> Pod:
        return self._pod(
            "Failed" if exit.code or self._overdue else "Succeeded",
            (Container(MAIN, exit=exit),),
            reason=_OVERDUE_REASON if self._overdue else "",
            message=_OVERDUE_MESSAGE if self._overdue else "",
            overdue=self._overdue,
            collected=collected if self._job.has_outputs else None,
            last_output=last_lines("\n".join(self._last_lines), self._machine.output_lines) if exit.code else "",
        )

    def _waits_for(self, wanted: Path | str) -> None:
        what = f"another step to finish with {wanted}" if isinstance(wanted, Path) else wanted
        self._tell(self._pod("Pending", (Container(MAIN, waiting="Waiting", waiting_message=f"for {what}"),)))

    def _tell(self, pod: Pod) -> None:
        if pod != self._last_seen:
            self._last_seen = pod
            self._order.tell(PodObserved(self._order.node, pod))


def _reason(error: OSError | ValueError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{str(error.filename)!r}: {error.strerror}"
    return str(error)
