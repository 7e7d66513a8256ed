"""The real workers on a real log, with the fake runtime. Every effect is checked against what is durable by then."""

import contextlib
import sqlite3
from pathlib import Path

import anyio

from tests.engine.simulator import START, admitted
from tests.service.fake_runtime import Call, FakeRuntime
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import entries_of
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.service.workers.pool import open_worker_pool
from tiphys.store import open_log
from tiphys.store.records import Record

PATIENCE = 30  # Seconds. Only a test that hangs waits for it.
NEVER = 3600.0

_EVENTS = (
    "SELECT seq, time, kind, format, body FROM events JOIN streams ON streams.id = stream WHERE key = ? ORDER BY 1"
)


def workflow(*groups: str, name="w", template="work", **spec) -> e.WorkflowAdmitted:
    """Each letter is a step: with `"ab", "c"`, c follows a and b."""
    steps = [[{"name": letter, "template": template} for letter in group] for group in groups]
    return admitted(spec | {"templates": [{"name": "main", "steps": steps}, *spec.get("templates", [])]}, name)


async def until(condition) -> None:
    while not condition():
        await anyio.sleep(0.002)


class Rig:
    def __init__(self, log: Path) -> None:
        self.log, self.runtime, self.now = log, FakeRuntime(), START
        self.runtime.witness = self._witness
        self._too_early: list[Call] = []  # A worker would swallow an exception.

    @contextlib.asynccontextmanager
    async def controller(self, publish_interval=0.0, missed=(), origin=CONTROLLER_ORIGIN):
        """Resumed workflows are told what they `missed`. Leaving the block stops them wherever they are."""
        self.runtime.disconnect()
        with anyio.fail_after(PATIENCE):
            async with open_worker_pool(
                open_log(self.log), origin, self.runtime, lambda: self.now, publish_interval
            ) as workers:
                await workers.resume(caught_up := anyio.Event())
                for worker in workers.running.values():
                    for observation in missed:
                        worker.submit(observation)
                caught_up.set()
                yield workers
        assert self._too_early == []

    async def run(self, *workflows: e.WorkflowAdmitted, **options) -> None:
        """Until these, and whatever the log left open, are done."""
        async with self.controller(**options) as workers:
            for each in workflows:
                workers.admit(each)
            for worker in list(workers.running.values()):
                await worker.done.wait()

    def query(self, statement: str, *values) -> list[tuple]:
        """Through a connection of its own, which sees only what has been committed."""
        with contextlib.closing(sqlite3.connect(self.log)) as connection:
            return connection.execute(statement, values).fetchall()

    def entries(self, name="w") -> list[e.Entry]:
        return list(entries_of(Record(*row) for row in self.query(_EVENTS, f"uid-of-{name}")))

    def events(self, kind, name="w") -> list[e.Event]:
        return [entry.event for entry in self.entries(name) if isinstance(entry.event, kind)]

    def state(self, name="w"):
        return fold(self.entries(name))

    def unclosed(self) -> list[str]:
        return [name for (name,) in self.query("SELECT name FROM streams WHERE NOT closed")]

    def _witness(self, call: Call) -> None:
        if not self._is_due(call, self.entries(call.workflow.name)):
            self._too_early.append(call)

    def _is_due(self, call: Call, log: list[e.Entry]) -> bool:
        if call.verb == "publish":
            return any(status_of(fold(log[:end])) == call.detail for end in range(len(log), 0, -1))
        if call.verb == "release":
            shown = (node for status in self.runtime.published[call.workflow.name] for node in status.nodes.values())
            return any(node.name == call.subject and node.phase not in UNFINISHED for node in shown)
        if call.verb == "operation":
            return call.detail.request <= len(log)
        kind = {"create": e.PodRequested, "stop": e.PodStopRequested, "act": e.ResourceLocated}[call.verb]
        return any(isinstance(entry.event, kind) and entry.event.node == call.subject for entry in log)
