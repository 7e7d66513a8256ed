"""Running one process to its end, and ending all that it started."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import anyio.to_thread

from tiphys.controller.local.processes import clean_up
from tiphys.controller.local.processes.pipes import Pipe
from tiphys.controller.local.processes.reaper import Reaper
from tiphys.controller.model.pods import MAX_RESULT_BYTES

GRACE_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Process:
    """What to run, and the callbacks that follow it."""

    arguments: Sequence[str]
    folder: Path
    variables: Mapping[str, str]
    show: Callable[[list[str]], None] = lambda lines: None
    copy: Callable[[bytes], None] | None = None  # Gets both of its streams.
    started: Callable[[], None] = lambda: None


@dataclass(slots=True)
class ProcessTracker:
    """What a run needs to make sure that none of its processes outlives it."""

    reaper: Reaper
    children: set[int] = field(default_factory=set)  # Those that `run_process` is waiting for.
    skip_grace: anyio.Event = field(default_factory=anyio.Event)  # Once set, SIGKILL follows SIGTERM at once.


async def run_process(process: Process, processes: ProcessTracker, ending: anyio.Event) -> tuple[int, bytes]:
    """Its exit code and the end of its stdout. Setting `ending` sends SIGTERM, and SIGKILL after the grace period."""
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
    processes.children.add(child.pid)
    # One byte over the limit, so that a result of the full size survives the loss of its final newline.
    stdout = Pipe(child.stdout, process.show, MAX_RESULT_BYTES + 1, process.copy)
    stderr = Pipe(child.stderr, process.show, copy=process.copy)
    try:
        with child:
            with processes.reaper.defer(clean_up.kill_session, child.pid):
                process.started()
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(stdout.follow)
                    tasks.start_soon(stderr.follow)
                    tasks.start_soon(_terminate_on_request, child.pid, processes, ending)
                    own_thread = anyio.CapacityLimiter(1)
                    status = await anyio.to_thread.run_sync(child.wait, abandon_on_cancel=True, limiter=own_thread)
                    tasks.cancel_scope.cancel()
            stdout.drain()
            stderr.drain()
    finally:
        processes.children.discard(child.pid)
    code = status if status >= 0 else 128 - status  # A negative status is a signal's number.
    return code, bytes(stdout.tail)


async def _terminate_on_request(leader: int, processes: ProcessTracker, ending: anyio.Event) -> None:
    await ending.wait()
    clean_up.signal_session(leader, signal.SIGTERM)
    with anyio.move_on_after(GRACE_SECONDS):
        await processes.skip_grace.wait()
    clean_up.kill_session(leader)


@contextlib.contextmanager
def private_folder(processes: ProcessTracker) -> Iterator[Path]:
    """A temporary folder that is removed even if the run is killed."""
    folder = tempfile.mkdtemp(prefix="tiphys-step-")
    with processes.reaper.defer(clean_up.remove, folder):
        yield Path(folder)


def reason_of(error: OSError | ValueError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{str(error.filename)!r}: {error.strerror}"
    return str(error)
