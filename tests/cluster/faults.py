"""What the tests of faults share: steps that end when told to, and two witnesses to whether any ran twice."""

import asyncio
import contextlib
import json
import subprocess
from collections import Counter

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.workflows import eventually, in_turn, is_released, shell
from tests.harness.api import ApiError
from tests.harness.processes import TIPHYS

HURRIED = {
    "tiphys.controller.service.backoff.MAX_DELAY": 0.5,
    "tiphys.controller.manager.healthz.CHECK_SECONDS": 0.3,
    "tiphys.controller.kube.leader_election.lease.RENEW_SECONDS": 0.5,
}


class Stage:
    """Each step signs a file when it starts, and then waits for its cue. A watch counts the pods besides."""

    def __init__(self, space, folder):
        self.space, self.folder, self._pods = space, folder, {}
        folder.mkdir()
        (folder / "starts").touch()

    async def submit(self, *steps, name="w", **more):
        mounted = {"volumeMounts": [{"name": "stage", "mountPath": "/stage"}]}
        scripts = [f"echo {step} >> /stage/starts; until [ -e /stage/{step} ]; do sleep 0.1; done" for step in steps]
        spec = in_turn(
            *({"container": shell(script)["container"] | mounted} for script in scripts),
            volumes=[{"name": "stage", "hostPath": {"path": str(self.folder)}}],
            podSpecPatch="terminationGracePeriodSeconds: 1",
            **more,
        )
        for (step,) in spec["templates"][0]["steps"]:
            del step["continueOn"]
        return await self.space.submit(spec, name)

    def cue(self, *steps):
        for step in steps:
            (self.folder / step).touch()

    def starts(self):
        return (self.folder / "starts").read_text().split()

    async def started(self, step):
        await until(lambda: step in self.starts())

    async def pod_succeeded(self):
        async def found():
            return any(pod["status"]["phase"] == "Succeeded" for pod in await self.space.pods())

        await eventually(found)

    async def watch(self):
        while True:
            with contextlib.suppress(ApiError, aiohttp.ClientError, ValueError):  # The API server may be down.
                async for event in self.space.api.watch(self.space.url("Pod")):
                    self._note(event["object"])
            await asyncio.sleep(0.2)

    def _note(self, pod):
        metadata = pod["metadata"]
        self._pods[metadata["uid"]] = metadata["ownerReferences"][0]["uid"], metadata["name"]

    async def ran_once(self, *steps):
        """Just these ran, each in one pod, and no pod is still held."""

        async def all_released():
            for pod in (pods := await self.space.pods()):
                self._note(pod)
            return all(map(is_released, pods))

        await eventually(all_released)
        assert sorted(self.starts()) == sorted(steps)
        assert list(Counter(self._pods.values()).values()) == [1] * len(steps), self._pods

    async def succeeds(self, *steps):
        self.cue(*steps)
        status = await self.space.outcome()
        assert (status["phase"], status["progress"]) == ("Succeeded", f"{len(steps)}/{len(steps)}"), status
        await self.ran_once(*steps)


async def until(holds):
    async def probe():
        return holds()

    await eventually(probe)


async def said(controller, text, times=1):
    await until(lambda: controller.process.poll() or controller.stderr.read_text().count(text) >= times)
    assert controller.stderr.read_text().count(text) >= times, "the controller has exited"


async def probe(controller, name):
    """Its status and text, or nothing if it is not served."""
    with contextlib.suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", f"http://127.0.0.1:{controller.health_port}/{name}") as reply:
            return reply.status, await reply.text()
    return None, ""


async def not_ready(controller, reason):
    async def found():
        assert controller.process.poll() is None
        status, text = await probe(controller, "readyz")
        return status == 503 and reason in text

    await eventually(found)


async def metric(controller, name, **labels):
    async def scraped():
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"https://127.0.0.1:{controller.metrics_port}/metrics", ssl=False) as got:
                return await got.text()

    samples = (each for family in text_string_to_metric_families(await eventually(scraped)) for each in family.samples)
    (value,) = (sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))
    return value


async def told(controller, *arguments):
    """In a thread, since a relay may need the event loop meanwhile."""
    command = [TIPHYS, *arguments, "--log", controller.log]
    return await asyncio.to_thread(subprocess.check_output, command, text=True)


async def is_sound(controller):
    verdict = json.loads(await told(controller, "verify", "--redecide", "-o", "json"))
    return verdict["ok"] and verdict["redecided"] > 0
