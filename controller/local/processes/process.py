"""Running one process to its end, and ending all that it started."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio
import anyio.to_thread

from tiphys.controller.local.context import Machine
from tiphys.controller.local.processes import clean_up
from tiphys.controller.local.processes.pipes import Pipe
from tiphys.controller.model.pods import MAX_RESULT_BYTES

GRACE_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Process:
    arguments: Sequence[str]
    folder: Path
    variables: Mapping[str, str]
    show: Callable[[list[str]], None] = lambda lines: None
    copy: Callable[[bytes], None] | None = None  # Gets both of its streams.
    started: Callable[[], None] = lambda: None


async def run_process(process: Process, machine: Machine, ending: anyio.Event) -> tuple[int, bytes]:
    """Its exit code and the end of its stdout. Once `ending` is set, it has a little time to go."""
    child = subprocess.Popen(
        process.arguments,
        cwd=process.folder,
        env={**os.environ, "PWD": str(process.folder), **process.variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,  # So that Ctrl-C reaches only the run, and the step can be ended whole.
    )
    assert child.stdout and child.stderr
    machine.children.add(child.pid)
    # One byte over the limit, so that a result of the full size survives the loss of its final newline.
    stdout = Pipe(child.stdout, process.show, MAX_RESULT_BYTES + 1, process.copy)
    stderr = Pipe(child.stderr, process.show, copy=process.copy)
    try:
        with child:
            with machine.guardian.afterwards(clean_up.kill_session, child.pid):
                process.started()
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(stdout.follow)
                    tasks.start_soon(stderr.follow)
                    tasks.start_soon(_end_when_due, child.pid, machine, ending)
                    own_thread = anyio.CapacityLimiter(1)
                    status = await anyio.to_thread.run_sync(child.wait, abandon_on_cancel=True, limiter=own_thread)
                    tasks.cancel_scope.cancel()
            stdout.drain()
            stderr.drain()
    finally:
        machine.children.discard(child.pid)
    return status if status >= 0 else 128 - status, bytes(stdout.tail)


async def _end_when_due(leader: int, machine: Machine, ending: anyio.Event) -> None:
    await ending.wait()
    clean_up.signal_session(leader, signal.SIGTERM)
    with anyio.move_on_after(GRACE_SECONDS):
        await machine.hurried.wait()
    clean_up.kill_session(leader)


def reason_of(error: OSError | ValueError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{str(error.filename)!r}: {error.strerror}"
    return str(error)
