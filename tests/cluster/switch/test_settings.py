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
