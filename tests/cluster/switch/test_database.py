"""Argo's archive, offloaded nodes and database locks, on both kinds of server."""

import asyncio
import json

import pytest

from tests.cluster.faults import said, until
from tests.cluster.workflows import alone, by_name, eventually

ARCHIVING = "workflows.argoproj.io/workflow-archiving-status"
INSTANT = alone({"suspend": {"duration": "0"}})


@pytest.fixture
def stoppable(argo_database):
    yield argo_database
    argo_database.server.stop()
    argo_database.server.start()


def archived(database):
    return database.rows("SELECT clustername, name, phase FROM argo_archived_workflows ORDER BY name")


async def labelled(space, name, state):
    async def found():
        return (workflow := await space.get("Workflow", name))["metadata"].get("labels", {}).get(
            ARCHIVING
        ) == state and workflow

    return await eventually(found)


async def test_what_the_selector_covers_is_archived_whole_and_what_is_old_is_deleted(install, argo_database):
    space = install.space
    selector = {"matchLabels": {"keep": "yes"}}
    settings = {"archive": True, "clusterName": "east", "archiveLabelSelector": selector, "archiveTTL": "7d"}
    await install.start(persistence=argo_database.settings(**settings))
    await space.run(INSTANT, "passed-over")
    await space.submit(INSTANT, "kept", labels={"keep": "yes"}, annotations={"text": "é 😀 \\ ' \""})
    workflow = await labelled(space, "kept", "Archived")
    assert not workflow["metadata"].get("finalizers")
    assert archived(argo_database) == ["east|kept|Succeeded"]
    row = json.loads(argo_database.rows("SELECT workflow FROM argo_archived_workflows")[0])
    assert (row["status"], row["metadata"]["annotations"]) == (workflow["status"], workflow["metadata"]["annotations"])
    assert "keep|yes" in argo_database.rows("SELECT name, value FROM argo_archived_workflows_labels")

    argo_database.rows("UPDATE argo_archived_workflows SET finishedat = '2001-01-01 00:00:00'")
    await install.start()
    await until(lambda: not archived(argo_database))


async def test_archiving_outlasts_an_outage_and_kills_and_deletion_waits_for_it(install, stoppable):
    space, stage, controller = install.space, install.stage, install.controller
    await install.start(persistence=stoppable.settings(archive=True))
    await stage.submit("a", "b", ttlStrategy={"secondsAfterCompletion": 0})
    await stage.started("a")
    stoppable.server.stop(immediate=True)
    controller.restart()
    stage.cue("a", "b")
    await space.submit(INSTANT, "deleted")
    for name in ("w", "deleted"):
        await labelled(space, name, "Pending")
    await space.delete("Workflow", "deleted")
    controller.restart()
    await said(controller, "watching the Workflows", 3)
    await asyncio.sleep(2)
    assert [await space.get("Workflow", name) is not None for name in ("w", "deleted")] == [True, True]

    stoppable.server.start()
    for name in ("w", "deleted"):
        await space.without("Workflow", name)
    assert archived(stoppable) == ["default|deleted|Succeeded", "default|w|Succeeded"]
    assert stage.starts() == ["a", "b"]


async def test_offloaded_nodes_are_adopted_without_the_log_and_archived_whole(install, argo_database):
    space, stage, controller = install.space, install.stage, install.controller
    controller.environment["ALWAYS_OFFLOAD_NODE_STATUS"] = "true"
    await install.start(persistence=argo_database.settings(archive=True, nodeStatusOffLoad=True))
    await stage.submit("a", "b")
    stage.cue("a")
    await stage.started("b")

    async def offloaded():
        status = await space.status()
        query = f"SELECT nodes FROM argo_workflows WHERE version = '{status.get('offloadNodeStatusVersion')}'"
        nodes = {"nodes": json.loads("".join(argo_database.rows(query)) or "{}")}
        return "nodes" not in status and by_name(nodes).get("s1", {}).get("phase") == "Running"

    await eventually(offloaded)
    controller.terminate()
    controller.log = controller.log.with_name("another.db")
    await install.start()
    stage.cue("b")
    await labelled(space, "w", "Archived")
    status = json.loads(argo_database.rows("SELECT workflow FROM argo_archived_workflows")[0])["status"]
    assert [by_name(status)[step]["phase"] for step in ("s0", "s1")] == ["Succeeded", "Succeeded"]
    assert "offloadNodeStatusVersion" not in status and stage.starts() == ["a", "b"]


async def test_a_semaphore_is_shared_with_another_controller_through_a_kill_and_an_outage(install, stoppable):
    space, stage = install.space, install.stage
    lock = f"sem/{space.name}/gpus"

    def rows():
        return stoppable.rows("SELECT workflowkey FROM sync_state WHERE held ORDER BY workflowkey")

    await install.start(synchronization=stoppable.settings(controllerName="ours", pollSeconds=1))
    await until(lambda: stoppable.rows("SELECT 1 FROM information_schema.tables WHERE table_name = 'sync_lock'"))
    await until(lambda: stoppable.rows("SELECT 1 FROM sync_controller"))
    stoppable.rows(
        f"INSERT INTO sync_limit VALUES ('{space.name}/gpus', 2);"
        f"INSERT INTO sync_state VALUES ('{lock}', 'far/theirs', 'argo', true, 0, '2020-01-01 00:00:00')"
    )
    needs = {"semaphores": [{"database": {"key": "gpus"}}]}
    await stage.submit("a", name="one", synchronization=needs)
    await stage.started("a")
    await stage.submit("b", name="two", synchronization=needs)
    await until(lambda: stoppable.rows("SELECT 1 FROM sync_state WHERE NOT held"))
    install.controller.kill()
    stoppable.server.stop(immediate=True)
    install.controller.restart()
    await said(install.controller, "watching the Workflows", 2)
    await said(install.controller, "cannot be used")
    stoppable.server.start()
    await said(install.controller, "is in use again")
    await asyncio.sleep(2)
    assert (stage.starts(), rows()) == (["a"], ["far/theirs", f"{space.name}/one"])

    stoppable.rows("DELETE FROM sync_state WHERE controller = 'argo'")
    await stage.started("b")
    stage.cue("a", "b")
    await until(lambda: not stoppable.rows("SELECT 1 FROM sync_state"))
