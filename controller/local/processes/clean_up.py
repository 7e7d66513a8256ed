"""Undoing what a step did to this machine. Each function is safe to repeat, because the reaper may call it again."""

import contextlib
import os
import shutil
import signal
import stat
from pathlib import Path


def signal_session(leader: int, number: int) -> set[int]:
    """The whole session, not only the process group: `timeout` and job-control shells start groups of their own."""
    members = _members(leader)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)
    for pid in members:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getpgid(pid) != leader:
                os.kill(pid, number)
    return members


def kill_session(leader: int) -> None:
    """Repeats until no new member shows, as one may have forked between being listed and being killed."""
    killed: set[int] = set()
    while fresh := signal_session(leader, signal.SIGKILL) - killed:
        killed |= fresh


def _members(leader: int) -> set[int]:
    """Empty where there is no /proc."""
    members = set()
    with contextlib.suppress(FileNotFoundError):
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if os.getsid(pid) == leader:
                    members.add(pid)
    return members


def remove(name: str) -> None:
    path = Path(name)
    if path.is_symlink() or not path.is_dir():
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    path.chmod(stat.S_IRWXU)
    for folder, inner, _ in os.walk(path):  # A step may leave folders that are read-only.
        for each in (Path(folder, inner_name) for inner_name in inner):
            if not each.is_symlink():
                each.chmod(stat.S_IRWXU)
    shutil.rmtree(path)


def restore(name: str, backup: str) -> None:
    """Restores the user's file from its backup. If there is no backup, the file at `name` was never moved."""
    if os.path.lexists(backup):
        remove(name)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(backup).rename(name)
