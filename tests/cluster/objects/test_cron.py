import functools
import subprocess
from datetime import datetime

from tests.cluster.workflows import alone, eventually
from tests.harness.processes import TIPHYS

ARGO = "workflows.argoproj.io/"
QUICK, ENDLESS = alone({"suspend": {"duration": "0"}}), alone({"suspend": {}})
LABELLED = {
    "labels": {"team": "a"},
    "annotations": {"note": "b"},
}
CRONS = {
    "pruned": {"workflowSpec": QUICK, "successfulJobsHistoryLimit": 0},
    "expired": {"workflowSpec": QUICK | {"ttlStrategy": {"secondsAfterCompletion": 0}}},
    "forbid": {"workflowSpec": ENDLESS, "concurrencyPolicy": "Forbid", "workflowMetadata": LABELLED},
    "replace": {"workflowSpec": ENDLESS, "concurrencyPolicy": "Replace"},
    "once": {
        "workflowSpec": QUICK,
        "concurrencyPolicy": "Forbid",
        "stopStrategy": {"expression": "cronworkflow.succeeded >= 1"},
    },
    "paused": {"workflowSpec": QUICK, "suspend": True},
    "bad": {"workflowSpec": QUICK, "schedules": 5},
    "refused": {"workflowSpec": QUICK, "workflowMetadata": {"labels": {"no spaces": "x"}}},
    "foreign": {"workflowSpec": QUICK},
}


async def test_cron_workflows_run_each_time_once_through_a_kill_and_a_lost_log(space, controller, cluster):
    def told(*arguments):
        return subprocess.check_output([TIPHYS, *arguments, "--log", controller.log], text=True)

    async def status(name, holds=lambda _: True):
        async def found():
            return (shown := (await space.get("CronWorkflow", name)).get("status")) and holds(shown) and shown

        return await eventually(found)

    async def runs(name):
        return await space.api.items(f"{space.url('Workflow')}?labelSelector={ARGO}cron-workflow={name}")

    async def two_more_of_each():
        for name, counter in (("pruned", "succeeded"), ("expired", "succeeded"), ("replace", "failed")):
            goal = (await status(name))[counter] + 2
            await status(name, lambda shown, counter=counter, goal=goal: shown[counter] >= goal)

    async def is_at_rest(name):
        return "evaluated false" in told("explain", name) and not (await runs(name) or (await status(name))["active"])

    def ran():
        names = [line.split()[1] for line in told("list", "-n", space.name).splitlines()[1:]]
        assert len(names) == len(set(names))
        return set(names)

    for name, spec in CRONS.items():
        labels = {f"{ARGO}controller-instanceid": "other"} if name == "foreign" else {f"{ARGO}creator": "ann"}
        spec = {"schedules": ["@every 1s"], "startingDeadlineSeconds": 600} | spec
        await space.create("CronWorkflow", name, metadata={"labels": labels}, spec=spec)
    await status("pruned", lambda shown: shown["succeeded"])
    controller.restart()
    await two_more_of_each()

    (run,), owner = await runs("forbid"), (await space.get("CronWorkflow", "forbid"))["metadata"]
    metadata, shown = run["metadata"], await status("forbid")
    scheduled = metadata["annotations"][f"{ARGO}scheduled-time"]
    assert metadata["name"] == f"forbid-{datetime.fromisoformat(scheduled).timestamp():.0f}"
    assert (metadata["labels"]["team"], metadata["labels"][f"{ARGO}creator"]) == ("a", "ann")
    assert [(each["uid"], each["controller"]) for each in metadata["ownerReferences"]] == [(owner["uid"], True)]
    assert ([each["uid"] for each in shown["active"]], shown["lastScheduledTime"]) == ([metadata["uid"]], scheduled)
    assert owner["annotations"]["cronworkflows.argoproj.io/last-used-schedule"] == "@every 1s"
    assert "concurrencyPolicy is Forbid" in told("explain", "forbid")
    assert (await status("once"))["phase"] == "Stopped"
    assert [(await status(name))["conditions"][0]["type"] for name in ("bad", "refused")] == [
        "SpecError",
        "SubmissionError",
    ]
    assert "status" not in await space.get("CronWorkflow", "foreign")
    assert [len(await runs(name)) for name in ("once", "paused", "foreign")] == [1, 0, 0]

    await space.patch("CronWorkflow", "paused", {"spec": {"suspend": False}})
    await status("paused", lambda shown: shown["succeeded"])
    restart = {"metadata": {"labels": {"cronworkflows.argoproj.io/completed": None}}, "status": None}
    await space.patch("CronWorkflow", "once", restart)
    await status("once", lambda shown: shown["phase"] == "Stopped")
    assert len(await runs("once")) == 2

    await space.delete("CronWorkflow", "paused")
    for name in ("pruned", "expired"):  # So that nothing is under way when the log is lost.
        await space.patch("CronWorkflow", name, {"spec": {"when": "false"}})
    for name in ("pruned", "expired"):
        await eventually(functools.partial(is_at_rest, name))
    controller.terminate()
    assert "OK" in told("verify", "--redecide")
    assert "Closed" in next(line for line in told("list", "--cron").splitlines() if " paused " in line)
    before = ran()
    assert (await status("expired"))["succeeded"] == sum(name.startswith("expired") for name in before)

    for file in controller.log.parent.glob("log.db*"):
        file.unlink()
    for name in ("pruned", "expired"):
        await space.patch("CronWorkflow", name, {"spec": {"when": None}})
    cluster.kubectl("delete", "leases", "--all")
    controller.start()
    await two_more_of_each()
    assert not {name for name in before & ran() if name.startswith(("pruned", "expired", "once"))}
    assert len(await runs("forbid")) == 1
