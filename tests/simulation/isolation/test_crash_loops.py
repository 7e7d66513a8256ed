"""A workflow that gets a real process killed is ended after a few restarts, and the others go on."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from tests.service.fake_runtime import HANG, FakeRuntime
from tests.service.rig import PATIENCE, Rig, workflow
from tests.store.logs import open_reader
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.manager.instance_id import instance_to_serve
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.model.state import fold
from tiphys.controller.model.status import workflow as statuses
from tiphys.controller.service.isolation import crash_loop
from tiphys.controller.service.workers.pool import open_worker_pool
from tiphys.store import open_log


def fatal(real, subject):
    def call(*arguments):
        if subject(*arguments).startswith("bad"):
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*arguments)

    return call


async def resume(log: Path, part: str) -> None:
    """One life of the process. `part` kills it for the workflow named bad."""
    if part == "rule":
        pods.on_observed = fatal(pods.on_observed, lambda turn, node, *_: node.name)
    elif part in ("fold", "outdated"):
        fold._EVOLVE[e.PodRequested] = fatal(fold._EVOLVE[e.PodRequested], lambda state, event: event.node)
    else:
        statuses.progress = fatal(statuses.progress, lambda state: next(iter(state.nodes), ""))
    with crash_loop.open_crash_counter(str(log)) as crashed, anyio.fail_after(PATIENCE):
        async with open_reader(log) as reader:
            await instance_to_serve(reader, ConfigWatcher("settings", log), crashed)
        async with open_worker_pool(
            open_log(log), CONTROLLER_ORIGIN, FakeRuntime(), publish_interval=0, crashes=crashed
        ) as workers:
            if part == "outdated":
                await workers.close_outdated_streams()
            await workers.resume(caught_up := anyio.Event())
            caught_up.set()
            for worker in list(workers.running.values()):
                await worker.done.wait()


@pytest.mark.parametrize("part", ["rule", "fold", "outdated", "status"])
async def test_a_workflow_that_kills_the_process(tmp_path, part):
    rig = Rig(tmp_path / "log.db")
    rig.runtime.witness = lambda call: None
    rig.runtime.fail("create", "bad[0].a", HANG)
    rig.runtime.fail("create", "good[0].a", HANG)
    async with rig.controller() as workers:
        for name in ("bad", "good"):
            await workers.admit(workflow("a", name=name)).opened.wait()
    command, codes = [sys.executable, "-m", __name__, str(rig.log), part], []
    while 0 not in codes and len(codes) < 12:
        codes.append(subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}, check=False).returncode)
    assert set(codes[:-1]) == {-signal.SIGKILL} and codes[-1] == 0 and len(codes) > crash_loop.MAX_CRASHES
    assert rig.unclosed() == []
    assert rig.state("good").outdated if part == "outdated" else rig.state("good").phase == "Succeeded"
    assert part != "rule" or rig.state("bad").message == crash_loop.CRASH_LOOP_MESSAGE


if __name__ == "__main__":
    anyio.run(resume, Path(sys.argv[1]), sys.argv[2])
