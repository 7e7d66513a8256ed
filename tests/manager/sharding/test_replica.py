"""A whole replica on a real PostgreSQL, with the simulator's API server and kubelet, in real time."""

import anyio

from tests.simulation import world
from tests.simulation.process import SETTINGS_NAME, Process
from tests.simulation.scenes import Scene, spec_of
from tiphys.controller.kube.config.options import CommonOptions, Options
from tiphys.controller.kube.shard_key import SHARD_LABEL, SHARDS
from tiphys.controller.manager.manager import Manager
from tiphys.controller.manager.sharding.replica import run_replica
from tiphys.controller.model.events.values import Settings
from tiphys.controller.service.isolation.crash_loop import CrashCounter
from tiphys.store import open_log
from tiphys.store.retention import RetentionPolicy


async def test_a_replica_takes_every_shard_and_grants_a_mutex_across_them(database, tmp_path, monkeypatch):
    class Replica(Process):
        async def _control(self):
            log = open_log(database)
            serving = CommonOptions(log, False, "", 20, 0, RetentionPolicy())
            options = Options(serving, Settings(), SETTINGS_NAME, "", None, True, False, 0, 1, None)
            async with log.open_writer() as writer, log.open_reader() as reader, anyio.create_task_group() as tasks:
                self.controller = Manager(options, self._cluster(), None, reader, self.health, CrashCounter())
                await run_replica(self.controller, log.server.coordinator(writer), tasks)

    async def script(scene):
        for name in "ab":
            scene.submit(name, spec_of(synchronization={"mutexes": [{"name": "m"}]}))
        for name in "ab":
            assert (await scene.ended(name))["phase"] == "Succeeded"
            assert SHARD_LABEL in scene.server.get("workflows", name)["metadata"]["labels"]
        sources = scene.leader.process.controller.gauge_sources
        assert (len([*sources.worker_pools]), len([*sources.lock_managers])) == (SHARDS, 1)
        await scene.until(lambda: sources.finished_counts.newest["Succeeded"] == 2)
        assert not scene.errors, scene.errors[0]
        assert not scene.leader.process.health.not_ready()

    monkeypatch.setattr(world, "Process", Replica)
    with anyio.fail_after(50):
        await Scene(script, tmp_path).run()
