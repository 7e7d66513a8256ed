"""The memory of a benchmark's helpers, and the space in its pods' own volumes. Looking takes time from the pods."""

import asyncio
import contextlib
import re
import subprocess
from pathlib import Path

from tests.harness.api import Object
from tests.harness.cluster import Cluster

_HELPER = re.compile(rb"executor\.helper\0(load|save)\0|argoexec\0(init|wait)\0")
_ROLES = {b"load": "init", b"save": "wait", b"init": "init", b"wait": "wait"}


class Footprint:
    """The peaks, by container. The volumes of `init` include what it has loaded."""

    def __init__(self, cluster: Cluster) -> None:
        self._root = cluster.pid()
        self._volumes = Path(f"/proc/{self._root}/root/var/lib/kubelet/pods")
        self.figures: Object = {}

    async def follow(self) -> None:
        await asyncio.gather(self._follow_memory(), self._follow_space())

    async def _follow_memory(self) -> None:
        while True:
            for role, process in self._helpers():
                with contextlib.suppress(OSError, IndexError):
                    peak = int((process / "status").read_text().split("VmHWM:")[1].split()[0])
                    self._note(f"{role}_peak_mib", peak / 1024)
            await asyncio.sleep(0.1)

    async def _follow_space(self) -> None:
        while True:
            for role, process in self._helpers():
                with contextlib.suppress(OSError, TypeError):
                    pod = re.search(r"/pods/([\w-]+)/", (process / "mountinfo").read_text())[1]
                    command = ["du", "-sk", self._volumes / pod / "volumes/kubernetes.io~empty-dir"]
                    used = await asyncio.to_thread(subprocess.run, command, capture_output=True)
                    self._note(f"{role}_volumes_mib", int(used.stdout.split()[0] if used.stdout else 0) / 1024)
            await asyncio.sleep(0.2)

    def _helpers(self) -> list[tuple[str, Path]]:
        """The cluster's own /proc lists only its own processes."""
        helpers = []
        for process in Path(f"/proc/{self._root}/root/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if found := _HELPER.search((process / "cmdline").read_bytes()):
                    helpers.append((_ROLES[found[1] or found[2]], process))
        return helpers

    def _note(self, name: str, value: float) -> None:
        self.figures[name] = max(value, self.figures.get(name, 0))
