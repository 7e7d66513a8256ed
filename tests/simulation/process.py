"""One life of a controller: the real one, from the Lease down, on the simulated network and disk."""

import asyncio
import contextvars
import functools
import traceback

import anyio

from tests.simulation.api_server import NAMESPACE
from tests.simulation.network import Network
from tests.store.logs import open_writer
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.connect import CALLS_AT_ONCE, Cluster
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.kube.config.options import CommonOptions, Options
from tiphys.controller.kube.leader_election.lease import LeaseLost
from tiphys.controller.manager import run as manager_run
from tiphys.controller.manager.healthz import Health
from tiphys.controller.manager.manager import Manager
from tiphys.controller.model.events.values import Settings
from tiphys.controller.service.isolation.crash_loop import CrashCounter
from tiphys.controller.service.log.recovery import run_with_recovery
from tiphys.store import open_log
from tiphys.store.errors import LogUnavailable
from tiphys.store.retention import RetentionPolicy
from tiphys.store.sqlite.connection import for_reading
from tiphys.store.sqlite.reader import SqliteReader

SETTINGS_NAME = "settings"

current = contextvars.ContextVar("process")


class Killed(Exception):
    """What a dead process gets from the network and the disk, so that nothing of its clean-up has any effect."""


class Process:
    def __init__(self, world, host):
        self.is_alive, self.connections, self.host = True, [], host
        self._world, self._gate, self._scope, self._listed = world, RequestGate(), anyio.CancelScope(), set()
        self._gate.allow_writes(until=0)
        self.controller, self.health = None, Health(open_log(host.log))

    @property
    def is_cut_off(self):
        return asyncio.get_running_loop().time() < self.host.cut_off_until

    @property
    def leads(self):
        return self.is_alive and self._gate.may_write

    @property
    def workers(self):
        return self.controller.gauge_sources.worker_pools.newest

    @property
    def lock_manager(self):
        return self.controller.gauge_sources.lock_managers.newest

    @property
    def is_at_work(self):
        return self.is_alive and not self.health.waits_for and self.workers is not None

    def relists(self, plural, query):
        """Whether this list is a watch's, and not its first."""
        key, had_listed = (plural, query.get("labelSelector")), self._listed.copy()
        self._listed.add(key)
        return "limit" in query and key in had_listed

    def check_alive(self):
        if not self.is_alive:
            raise Killed

    def kill(self):
        self.is_alive = False
        for connection in self.connections:
            connection.close()
        self._scope.cancel()

    async def run(self):
        """Until it is killed, or exits because it has lost the Lease or cannot open its log."""
        current.set(self)
        try:
            with self._scope:
                await run_with_recovery(open_log(self.host.log), self._control)
        except* (LeaseLost, LogUnavailable):
            pass
        except* Exception as crash:
            if self.is_alive:
                self._world.errors.append("".join(traceback.format_exception(crash))[-1500:])
        finally:
            self.kill()

    async def _control(self):
        log, cluster, self.health = self.host.log, self._cluster(), Health(open_log(self.host.log))
        serving = CommonOptions(open_log(log), False, "", 20, 0, RetentionPolicy())
        options = Options(serving, Settings(), SETTINGS_NAME, "", None, True, False, 0, 1, None)
        async with open_writer(log), for_reading(log) as connection, anyio.create_task_group() as tasks:
            reader, self.host.has_log = SqliteReader(connection, log), True
            self.controller = Manager(options, cluster, None, reader, self.health, CrashCounter())
            await manager_run.run_sole_controller(self.controller, serving.log.file, tasks)

    def _cluster(self):
        network, gate = Network(self._world, self), self._gate

        def lane(throttle):
            return functools.partial(Api, "http://api", network, FairLimiter(CALLS_AT_ONCE), throttle=throttle)

        async def no_credentials():
            return None

        api, lease_api, idle_api = (
            lane(throttle)(no_credentials) for throttle in (gate.throttle, None, gate.wait_until_idle)
        )
        return Cluster(api, lane(gate.throttle), NAMESPACE, gate, lease_api, idle_api)
