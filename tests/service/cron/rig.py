"""One CronWorkflow's worker on a real log, with a pretended cluster and clock."""

import sqlite3
from datetime import datetime

from tiphys.controller.model.events import cron
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.names import LAST_SCHEDULE_ANNOTATION
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.cron import cron_status
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.cron.admission import counters_of, definition_of, opening_of, schedule_text
from tiphys.controller.service.cron.journal import CronJournal, resume_crons
from tiphys.controller.service.cron.worker import CronWorker

WORKFLOW = {"entrypoint": "main", "templates": [{"name": "main", "container": {"image": "busybox"}}]}


def at(text):
    return int(datetime.fromisoformat(text).timestamp()) * SECOND


NOON = at("2026-03-01T12:00:00Z")


def minute(number):
    return f"job-{NOON // SECOND + 60 * number}"


class Crash(BaseException):
    pass


class Rig:
    """It is the worker's runtime too. `faults` holds what the next call of each name raises."""

    def __init__(self, reader, writer):
        self.log, self.reader, self.writer = reader.address, reader, writer
        self.metadata = {"name": "job", "namespace": "default", "uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z"}
        self.spec, self.status = {"schedules": ["* * * * *"], "workflowSpec": WORKFLOW}, {}
        self.now, self.worker, self.grace = NOON + 30 * SECOND, None, 0
        self.runs, self.created, self.terminated, self.faults = {}, [], [], {}
        self.runs_stop_at_once = True

    async def start(self, **spec):
        """As the controller does."""
        self.spec |= spec
        if not (journal := (await resume_crons(self.reader, self.writer, self.now)).get("u")):
            opening = opening_of(self.metadata, self.status, await self.definition(), list(self.runs), self.now)
            journal = await CronJournal.begin(self.writer, opening, self.now)
        self.worker = CronWorker(journal, self, self.reader, lambda: self.now, self.grace)
        await self.worker.catch_up(counters_of(self.metadata, self.status), list(self.runs.values()))
        await self.step()

    async def step(self):
        await self.worker.step()
        return await self.worker.step()  # For what the watch says of the first.

    async def wait(self, seconds, stride=30):
        for _ in range(seconds // stride):
            self.now += stride * SECOND
            await self.step()

    async def edit(self, **spec):
        self.spec |= spec
        self.worker.edited()
        await self.step()

    async def end(self, name, outcome=Phase.SUCCEEDED):
        self.runs[name] = cron.CronRunSeen(name, f"uid-{name}", outcome, self.now)
        self.worker.submit(self.runs[name])
        await self.step()

    def query(self, sql):
        connection = sqlite3.connect(self.log, isolation_level=None)
        try:
            return connection.execute(sql).fetchall()
        finally:
            connection.close()

    def skips(self):
        rules = self.query("SELECT json_extract(body, '$.rule') FROM events WHERE kind = 'CronTimeSkipped' ORDER BY id")
        return [rule.removeprefix("cron.") for (rule,) in rules]

    def _fail(self, moment):
        if fault := self.faults.pop(moment, None):
            raise fault

    async def definition(self):
        return definition_of(self.metadata, self.spec, Settings(), {}, {})

    async def find_run(self, name):
        return cron.CronRunSeen(name, f"uid-{name}") if name in self.runs else None

    async def create_run(self, state, request):
        self._fail("create")
        self.created.append(request.name)
        self.runs[request.name] = cron.CronRunSeen(request.name, f"uid-{request.name}")
        self._fail("created")
        return self.runs[request.name]

    async def terminate_run(self, name, uid):
        self._fail("terminate")
        if not self.runs[name].outcome:
            self.terminated.append(name)
            if self.runs_stop_at_once:
                self.runs[name] = cron.CronRunSeen(name, uid, Phase.FAILED, self.now)
                self.worker.submit(self.runs[name])
        return True

    async def has_running_pods(self, name):
        return False

    async def delete_run(self, name, uid):
        self._fail("delete")
        del self.runs[name]
        self.worker.submit(cron.CronRunGone(name))

    async def publish(self, state):
        self._fail("publish")
        self.status = cron_status(state)
        self.metadata["annotations"] = {LAST_SCHEDULE_ANNOTATION: schedule_text(state.definition.spec)}
