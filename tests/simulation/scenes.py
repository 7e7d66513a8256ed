"""The simulator's world, in which a script acts in place of the faults."""

import asyncio
import tempfile
from pathlib import Path

from tests.simulation.api_server import NAMESPACE
from tests.simulation.cases import Case
from tests.simulation.clock import run_virtually
from tests.simulation.people import is_finished
from tests.simulation.world import World

PATIENCE = 300  # Virtual seconds.
WORK = {"name": "work", "container": {"image": "i", "command": ["c"]}}


def spec_of(*templates, **fields):
    return {"entrypoint": (templates or [WORK])[0]["name"], "templates": [*templates, WORK]} | fields


class Scene(World):
    """Its pods run until `lets_pods_end`, and then succeed."""

    def __init__(self, script, folder):
        super().__init__(Case(0, 0, [], True, []), folder)
        self._script, self.lives, self.lets_pods_end = script, set(), True
        self._end, self.kubelet.end = self.kubelet.end, self._end_pod

    def _end_pod(self, pod, code, reason=""):
        if code == 143 or self.lets_pods_end:
            self._end(pod, code if code == 143 else 0, reason)
        else:
            self.kubelet._later(1, self._end_pod, "pods", pod, 0)

    async def _play(self):
        await self._at_work()
        await self._script(self)

    async def _at_work(self):
        await self.until(lambda: self.leader and self.leader.process.is_at_work)

    async def until(self, condition):
        for _ in range(PATIENCE * 10):
            self.lives.add(self.hosts[0].process)
            if condition():
                return
            await asyncio.sleep(0.1)
        raise AssertionError(f"it never happened; the errors were {self.errors}")

    async def restart(self, meanwhile=lambda: None):
        self.hosts[0].process.kill()
        meanwhile()
        await self._at_work()

    async def lose_log(self, meanwhile=lambda: None):
        self._lose_log(self.hosts[0])
        await self.restart(meanwhile)

    def submit(self, name, spec, namespace=NAMESPACE):
        return self.server.create("workflows", {"metadata": {"name": name, "namespace": namespace}, "spec": spec})

    def status(self, name):
        return self.server.get("workflows", name).get("status", {})

    async def ended(self, name):
        await self.until(lambda: is_finished(self.server.get("workflows", name)))
        return self.status(name)

    async def running_pod(self):
        await self.until(lambda: any(pod.get("status") for pod in self.server.all("pods")))
        await asyncio.sleep(2)  # For the status to show it.
        return self.server.all("pods")[0]

    def put(self, plural, found):
        """An object that the kubelet takes no notice of. One of another namespace shows only in the watch."""
        server, name = self.server, found["metadata"]["name"]
        server.observers.remove(self.kubelet._changed)
        ours = server.find(plural, name)
        server._store(plural, None, found)
        if found["metadata"]["namespace"] != NAMESPACE:
            del server.objects[plural][name]
            server.objects[plural] |= {name: ours} if ours else {}
        server.observers.append(self.kubelet._changed)


def play(script):
    """The scene afterwards. `lives` holds each process that the controller has been."""

    async def run(folder):
        await (scene := Scene(script, folder)).run()
        return scene

    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        scene = run_virtually(run(Path(folder)))
    scene.lives.discard(None)
    return scene
