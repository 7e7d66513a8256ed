"""Killing orphans: processes that left their step's session, and would outlive the run.

On Linux a process can ask to inherit its orphaned descendants. Elsewhere they go to init, out of reach.
"""

import contextlib
import ctypes
import os
import signal
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

_PR_SET_CHILD_SUBREAPER = 36


@contextlib.asynccontextmanager
async def killing_orphans(steps: set[int]) -> AsyncIterator[None]:
    """Kills orphans when the block ends. It spares `steps`, which others wait for, and children from before it."""
    listing = Path(f"/proc/self/task/{os.getpid()}/children")
    if not listing.exists():
        yield
        return

    def children() -> set[int]:
        return set(map(int, listing.read_text().split()))

    def orphans() -> set[int]:
        return children() - earlier - steps

    async def reap() -> None:
        """A step that waits for its daemon to go would otherwise see a zombie for ever."""
        with anyio.open_signal_receiver(signal.SIGCHLD) as deaths:
            async for _ in deaths:
                for pid in orphans():
                    os.waitpid(pid, os.WNOHANG)

    earlier = children()
    _inherit_orphans(True)
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reap)
            yield
            tasks.cancel_scope.cancel()
    finally:
        while remaining := orphans():  # Killing one orphans its own children.
            for pid in remaining:
                try:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
                except PermissionError:  # It has become another user's, as through sudo.
                    earlier.add(pid)
        _inherit_orphans(False)


def _inherit_orphans(wanted: bool) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (wanted, 0, 0, 0)))
