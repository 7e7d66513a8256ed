"""`concurrencyPolicy: Replace` with the real controller, in the simulator."""

import asyncio

from tests.simulation.api_server import has_ended
from tests.simulation.scenes import play, spec_of


def test_the_next_run_has_no_pod_until_that_of_the_run_before_has_stopped():
    async def script(scene):
        def running():
            return [pod["metadata"]["name"] for pod in scene.server.all("pods") if not has_ended(pod)]

        end, scene.kubelet.end = scene.kubelet.end, lambda *_: None
        spec = {"schedules": ["* * * * *"], "concurrencyPolicy": "Replace", "workflowSpec": spec_of()}
        scene.server.create("cronworkflows", {"metadata": {"name": "c"}, "spec": spec})
        first = (await scene.running_pod())["metadata"]["name"]
        await scene.until(lambda: scene.server.get("workflows", first)["spec"].get("shutdown") == "Terminate")
        await asyncio.sleep(20)
        assert running() == [first]
        end(scene.server.get("pods", first), 143)
        await scene.until(lambda: running() and first not in running())

    assert play(script).errors == []
