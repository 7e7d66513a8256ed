"""`explain --time` and `diff` on real pods."""

import asyncio

from tests.cli.invoking import answer
from tests.cluster.workflows import alone, shell


def stages_of(path, node):
    found = {}
    for segment in path["criticalPath"]:
        if segment["node"] == node:
            found[segment["stage"]] = found.get(segment["stage"], 0) + segment["durationMs"]
    return found


async def test_a_step_that_ends_while_the_controller_is_down_keeps_its_own_time(space, controller):
    init = [{"name": "fetch", "image": "busybox", "command": ["sleep", "3"]}]
    await space.submit(alone(shell("sleep 4", initContainers=init)))
    await space.pod("w")
    await asyncio.to_thread(controller.kill)
    pod = await space.pod("w", lambda pod: pod["status"]["phase"] == "Succeeded")
    await asyncio.sleep(5)
    await asyncio.to_thread(controller.start)
    await space.outcome()
    path = answer(controller.log, "explain", "w", "--time")
    stages = stages_of(path, "w")
    assert sum(path["stagesMs"].values()) == path["durationMs"]
    assert stages["loading"] >= 2000 and stages["running"] >= 3000 and stages["controller"] >= 2000, (stages, pod)
    assert path["criticalPath"][-1]["detail"] == "the pod's end was seen late"


async def test_the_digests_of_two_images_are_compared(space, controller):
    def spec(image):
        return alone({"container": {"image": image, "command": ["true"]}})

    await space.run(spec("busybox"), "one")
    await space.run(spec("python"), "two")
    (change,) = answer(controller.log, "diff", "two", "one")["images"]
    digests = [change[side]["digest"] for side in ("before", "after")]
    assert [digest[:7] for digest in digests] == ["sha256:"] * 2 and digests[0] != digests[1]
