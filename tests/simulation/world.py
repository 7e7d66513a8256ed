"""One run: a cluster, one or two controllers that are started again whenever they end, and the faults."""

import asyncio
import contextlib
import logging
import random
import secrets
import sqlite3
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import aiosqlite
import anyio

from tests.simulation.api_server import ApiServer, Refusal, has_ended
from tests.simulation.author import SEMAPHORE
from tests.simulation.disk import Connection, damage
from tests.simulation.faults import Faults
from tests.simulation.kubelet import Kubelet
from tests.simulation.people import People, is_finished
from tests.simulation.process import SETTINGS_NAME, Process, current
from tiphys.controller.kube.client import backpressure, watch
from tiphys.controller.model.names import COMPLETED_LABEL
from tiphys.store.ledger import CLOSED
from tiphys.store.sqlite.backend import SqliteFile
from tiphys.store.sqlite.reader import _PROGRESS as PROGRESS

PATIENCE = 900  # Virtual seconds, from the last fault that is set for a time.
_SETTINGS = {
    "metricsConfig": "{enabled: false}",
    "nodeEvents": "{enabled: false}",
    "workflowEvents": "{enabled: false}",
}


@dataclass
class Host:
    log: Path
    process: Process | None = None
    cut_off_until: float = 0
    down_for: float = 0
    has_log: bool = False
    logs_lost: int = 0


class World:
    def __init__(self, case, folder):
        self.case, self.chance, self.faults = case, random.Random(case.seed), Faults(case.faults)
        self.server = ApiServer()
        self.kubelet, self.people = Kubelet(self.server, case.fates), People(self)
        self.hosts, self.disk_is_full = [Host(folder / "first.db")], False
        self.may_run_again, self.errors, self.seconds = Counter(), [], 0.0
        self.workflows_lag_until = 0.0
        self.webhooks = {}  # The seconds that each write takes, by namespace and plural.
        self._folder, self._loop = folder, asyncio.get_running_loop()

    @property
    def leader(self):
        return next((host for host in self.hosts if host.process and host.process.leads), None)

    @property
    def log_has_changed(self):
        return bool({"fail over", "lose log", "restore log", "damage log"} & {*self.faults.struck})

    async def run(self):
        """Until all is at rest, or patience runs out. The controllers then stop, and `held_locks` is what they held."""
        random.seed(self.case.seed)  # For generated names.
        self.server.create("configmaps", {"metadata": {"name": SETTINGS_NAME}, "data": _SETTINGS})
        self.server.create("configmaps", {"metadata": {"name": SEMAPHORE["name"]}, "data": {SEMAPHORE["key"]: "2"}})
        if self.case.fates % 3 == 2:  # Each resource template then has a pod check its network first.
            self.server.create("networkpolicies", {"metadata": {"name": "p"}, "spec": {"policyTypes": ["Egress"]}})
        for index, spec in enumerate(self.case.specs):
            self.server.create("workflows", {"metadata": {"name": f"w{index}"}, "spec": spec})
        with self._patched():
            async with anyio.create_task_group() as self._tasks:
                self._tasks.start_soon(self._keep_running, self.hosts[0])
                await self._play()
                self.held_locks = (
                    [each.lock for each in self.leader.process.lock_manager.usage()] if self.leader else []
                )
                for host in self.hosts:
                    self._kill(host)
                self._tasks.cancel_scope.cancel()

    async def _play(self):
        began, timed = self._loop.time(), list(self.faults.timed)
        while timed or not self._is_at_rest():
            if timed and self._loop.time() >= began + timed[0].at - 1e-6:
                self._strike(timed.pop(0).kind)
                continue
            self.seconds = self._loop.time() - began
            if self.seconds > PATIENCE:
                return
            await asyncio.sleep(min(1, timed[0].at - self.seconds) if timed else 1)
            if int(self.seconds) % 4 == 3:
                self.people.resume()

    def _is_at_rest(self):
        host, pods = self.leader, self.server.all("pods")
        return (
            all(map(is_finished, self.server.all("workflows")))
            and all(has_ended(pod) and pod["metadata"]["labels"][COMPLETED_LABEL] == "true" for pod in pods)
            and host
            and host.process.is_at_work
            and not host.process.workers.running
            and not host.process.workers.context.runtime.workflow_watcher.orphan_locks._kept  # Polled, so they go late.
        )

    async def _keep_running(self, host):
        while True:
            host.process = Process(self, host)
            await host.process.run()
            pause, host.down_for = host.down_for or self.chance.choice([0.1, 1, 6]), 0
            await asyncio.sleep(pause)

    def _strike(self, kind):
        name = kind.replace(" ", "_")
        if hasattr(self.people, name):
            getattr(self.people, name)()
        else:
            getattr(self, f"_{name}")(self.leader or self.hosts[0])
        self.faults.struck.append(kind)

    def _kill(self, host):
        if host.process:
            host.process.kill()

    def _cut_off(self, host):
        host.cut_off_until = self._loop.time() + self.chance.choice([2, 12, 25])

    def _fail_over(self, host):
        """A second controller, with a log of its own, finds the first cut off or down for longer than the Lease."""
        if len(self.hosts) == 1:
            self.hosts.append(second := Host(self._folder / "second.db"))
            self._tasks.start_soon(self._keep_running, second)
        if self.chance.random() < 0.5:
            host.cut_off_until = self._loop.time() + 22
        else:
            host.down_for = 22
            self._kill(host)
        if self.chance.random() < 0.5:
            self._loop.call_later(self.chance.uniform(17, 24), self._fail_back)

    def _fail_back(self):
        if host := self.leader:
            host.down_for = 22
            self._kill(host)

    def _lag_workflows(self, _):
        self.workflows_lag_until = self._loop.time() + 4

    def _fill_disk(self, _):
        self.disk_is_full = True
        self._loop.call_later(self.chance.uniform(1, 10), setattr, self, "disk_is_full", False)

    def _fill_quota(self, _):
        self.server.quota_is_full = True
        self._loop.call_later(self.chance.uniform(1, 10), setattr, self.server, "quota_is_full", False)

    def _refuse_deadlines(self, _):
        """As a full ResourceQuota of scope `Terminating` does."""

        def quota(plural, written):
            if plural == "pods" and written.get("spec") == {"activeDeadlineSeconds": 1}:
                raise Refusal(403, "Forbidden", "exceeded quota: terminating")

        self.server.policies.append(quota)

    def _refuse_statuses(self, _):
        """A policy that is lifted again says nothing against any workflow."""

        def policy(plural, written):
            if plural == "workflows":
                raise Refusal(422, "Invalid", "ValidatingAdmissionPolicy denied request")

        self.server.policies.append(policy)
        self._loop.call_later(self.chance.uniform(0.02, 5), self.server.policies.remove, policy)

    def _jump_clock(self, _):
        self._loop.skew += self.chance.choice([-60, -2, 2, 3600])

    def _lose_log(self, host):
        self._kill(host)
        host.has_log, host.logs_lost = False, host.logs_lost + 1
        for file in self._folder.glob(f"{host.log.name}*"):
            file.unlink()

    def _damage_log(self, host):
        if host.process and host.process.is_at_work:
            self._kill(host)
            damage(host.log, self.chance)

    def _restore_log(self, host):
        """From a backup that is taken now, once the Lease has noted that the log has moved on."""
        if host.process and host.process.is_at_work:
            backup = sqlite3.connect(":memory:")
            with contextlib.closing(sqlite3.connect(host.log)) as log:
                log.backup(backup)
            self._tasks.start_soon(self._put_back, host, backup)

    async def _put_back(self, host, backup):
        with contextlib.closing(backup):
            await asyncio.sleep(self.chance.uniform(0, 4))
            while not self._is_ahead_of(backup):
                await asyncio.sleep(0.5)
            self._kill(host)
            with contextlib.closing(sqlite3.connect(host.log)) as log:
                backup.backup(log)

    def _is_ahead_of(self, backup):
        noted = [each["metadata"]["annotations"]["tiphys.dev/log"].split()[2:] for each in self.server.all("leases")]
        had = [number or 0 for number in backup.execute(PROGRESS, [CLOSED]).fetchone()]
        return any(list(map(int, each)) > had for each in noted)

    @contextlib.contextmanager
    def _patched(self):
        def connect(database, **options):
            return Connection(self, current.get(), database, **options)

        def log(record):
            if record.levelno >= logging.ERROR and current.get().is_alive:
                self.errors.append(logging.Formatter().format(record))

        with (
            mock.patch.object(aiosqlite, "connect", connect),
            mock.patch.object(logging.Logger, "callHandlers", lambda _, record: log(record)),
            mock.patch.object(SqliteFile, "identity", lambda file: f"{file.path.name}-{current.get().host.logs_lost}"),
            mock.patch.object(secrets, "token_bytes", random.Random(self.case.seed).randbytes),
            mock.patch.object(watch, "RELIST_SECONDS", 50),
            # So few workflows would never make the controller busy.
            mock.patch.object(backpressure, "BUSY_CALLS", 1 if self.case.seed % 4 == 3 else backpressure.BUSY_CALLS),
        ):
            yield
