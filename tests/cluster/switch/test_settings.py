"""Settings of Argo's that change what becomes of pods and finished Workflows."""

from tests.cluster.faults import said
from tests.cluster.workflows import alone, by_name, eventually, shell

INSTANT = alone({"suspend": {"duration": "0"}})
FAILS = alone({"suspend": {}}, shutdown="Terminate")


async def test_the_retention_policy_keeps_the_newest_of_each_phase(install):
    space = install.space
    await install.start(retentionPolicy={"completed": 2, "failed": 1})
    for name, spec in {"a": INSTANT, "b": FAILS, "c": INSTANT, "d": FAILS, "e": INSTANT}.items():
        await space.run(spec, name)
    await space.submit(alone({"suspend": {}}), "running")

    async def are_left():
        return [each["metadata"]["name"] for each in await space.api.items(space.url("Workflow"))] == [
            "c",
            "d",
            "e",
            "running",
        ]

    await eventually(are_left)


async def test_argo_3s_mutex_and_schedule_work(install):
    space, stage = install.space, install.stage
    await install.start()
    await stage.submit("a", name="holds", synchronization={"mutex": {"name": "m"}})
    await stage.started("a")
    waits = INSTANT | {"synchronization": {"mutexes": [{"name": "m"}]}}
    await space.create(
        "CronWorkflow", "c", spec={"schedule": "@every 1s", "concurrencyPolicy": "Forbid", "workflowSpec": waits}
    )

    async def waiting():
        runs = await space.api.items(space.url("Workflow") + "?labelSelector=workflows.argoproj.io/cron-workflow")
        return next((each for each in runs if "Mutex/m" in each.get("status", {}).get("message", "")), None)

    name = (await eventually(waiting))["metadata"]["name"]
    stage.cue("a")
    assert (await space.outcome(name))["phase"] == "Succeeded"


async def test_pod_names_the_label_of_hosts_and_the_log_of_a_failed_pods_spec(install):
    space = install.space
    install.controller.environment |= {"POD_NAMES": "v1", "RETRY_HOST_NAME_LABEL_KEY": "example.com/rack"}
    await install.start(podSpecLogStrategy={"failedPod": True})
    strategy = {"limit": 1, "affinity": {"nodeAntiAffinity": {}}}
    status = await space.run(alone(shell("exit $((1 - {{retries}}))", retryStrategy=strategy)))
    first, second = (by_name(status)[f"w({attempt})"]["id"] for attempt in range(2))
    assert sorted(pod["metadata"]["name"] for pod in await space.pods()) == sorted([first, second])
    assert "example.com/rack" in str((await space.pod(second))["spec"]["affinity"])
    await said(install.controller, "1 - 0")
    assert "1 - 1" not in install.controller.stderr.read_text()
