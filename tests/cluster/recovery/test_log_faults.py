"""The real controller on a log that is damaged, or on a volume that is full, in the middle of a workflow."""

from tests.cluster.faults import is_sound, metric, said, told
from tests.cluster.recovery.test_faults import controller, controllers, disk, fill, stage  # noqa: F401
from tests.service.log.test_disk_space import events
from tests.simulation.disk import settle
from tests.store.ageing import age, names
from tests.store.logs import write


async def test_a_log_that_is_cut_short_is_kept_aside_and_its_workflow_goes_on(space, stage, controller):  # noqa: F811
    controller.start()
    await stage.submit("a", "b")
    await space.node("s0", "Running")
    controller.kill()
    settle(controller.log)
    controller.log.write_bytes(controller.log.read_bytes()[:-4096])
    controller.restart()
    await said(controller, "The log is kept aside as")
    await stage.succeeds("a", "b")
    assert await metric(controller, "tiphys_log_damaged", what="files") == 1
    await told(controller, "prune", "--damaged")
    assert await is_sound(controller) and not list(controller.log.parent.glob("*damaged*"))


async def test_a_volume_with_no_room_and_no_reserve_is_compacted_while_running(space, stage, controller, disk):  # noqa: F811
    await write(controller.log, *(events(f"old{number}", "other", 500_000) for number in range(5)))
    age(controller.log, **{f"old{number}": 1 for number in range(5)})
    controller.start("--max-log-size=6Mi")
    await stage.submit("a", "b", "c")
    await space.node("s0", "Running")
    (disk / "log.db-reserve").unlink()
    settle(controller.log)
    fill(disk)
    await stage.succeeds("a", "b", "c")
    assert "the log is opened again" in controller.stderr.read_text() and "old0" not in names(controller.log)
