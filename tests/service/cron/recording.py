"""A story with every event of a CronWorkflow, which `tests.formats.recording` puts in the log of each format."""

from tests.service.cron.rig import minute
from tiphys.controller.model.events import cron
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.runtime import TerminalError


async def story(rig):
    await rig.start(concurrencyPolicy="Forbid", successfulJobsHistoryLimit=0, startingDeadlineSeconds=40)
    await rig.wait(120)
    await rig.end(minute(1))
    await rig.edit(concurrencyPolicy="Replace", when="{{= cronworkflow.failed < 3 }}")
    await rig.wait(60)
    rig.faults["create"] = TerminalError("exceeded quota")
    await rig.wait(120)
    rig.now += (24 * 3600 + 15) * SECOND
    rig.runs[minute(9)] = cron.CronRunSeen(minute(9), f"uid-{minute(9)}")  # Submitted by hand.
    await rig.start(stopStrategy={"expression": "cronworkflow.failed >= 4"})
    await rig.end(minute(9), Phase.FAILED)
    rig.worker.edited(
        cron.CronStatusEdited(cron.CronCounters(rig.worker.state.snapshot.counters.last_scheduled, 5, 2, True))
    )
    rig.worker.submit(cron.CronClosed())
    await rig.step()
