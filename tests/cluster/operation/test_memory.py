"""Large Workflows, as a real API server lists them."""

from tests.cluster.workflows import alone, eventually, shell
from tests.simulation.isolation import oversized
from tiphys.controller.kube.admission.memory_queue import MESSAGE
from tiphys.controller.kube.cron import memory_budget

LARGE = alone({"suspend": {}}, arguments={"parameters": [{"name": "p", "value": "x" * 1_000_000}]})
NAMES = [f"w{index:02}" for index in range(20)]


async def test_a_start_among_more_large_workflows_than_fit(space, controller):
    controller.kill()
    for name in NAMES:
        await space.submit(LARGE, name)
    controller.start("--memory-limit", str(128 << 20))

    async def last_waits():
        return (await space.status(NAMES[-1])).get("message") == MESSAGE

    await eventually(last_waits)
    assert (await space.node(NAMES[0], workflow=NAMES[0]))["phase"] == "Running"
    other = type(space)(space.api, await space.api.new_namespace("other-"))
    assert (await other.run(alone(shell("true"))))["phase"] == "Succeeded" and await last_waits()
    for name in NAMES[:-1]:
        await space.delete("Workflow", name)
    assert (await space.node(NAMES[-1], workflow=NAMES[-1]))["phase"] == "Running"
    assert "message" not in await space.status(NAMES[-1])


async def test_a_status_that_expands_is_not_unpacked(space):
    await space.create("Workflow", "w", spec=alone(shell("true")), status=oversized.compressed_text())

    async def refused():
        return "over the limit of 64 MiB" in (await space.status()).get("message", "")

    await eventually(refused)
    assert await space.pods() == []


async def test_cron_workflows_past_their_namespaces_share_say_so_and_are_scheduled_once_they_fit(space, controller):
    async def conditions(name):
        return str((await space.get("CronWorkflow", name)).get("status", {}).get("conditions"))

    async def says_so():
        return memory_budget.MESSAGE in await conditions("c")

    async def has_run():
        return await space.api.items(space.url("Workflow")) and not await says_so()

    controller.start("--memory-limit", str(128 << 20))
    for name in "abc":
        await space.create("CronWorkflow", name, spec={"schedules": ["@yearly"], "workflowSpec": LARGE})
    await eventually(says_so)
    assert memory_budget.MESSAGE not in await conditions("a")
    smaller = {"schedules": ["@every 1s"], "concurrencyPolicy": "Forbid", "workflowSpec": {"arguments": None}}
    await space.patch("CronWorkflow", "c", {"spec": smaller})
    await eventually(has_run)
