"""The same loop as a workflow's, once for each CronWorkflow: observe, decide, append, act."""

import logging
from typing import Protocol

import anyio

from tiphys.controller.engine.cron.rules import react
from tiphys.controller.engine.cron.schedules import next_due, time_due
from tiphys.controller.model.events import cron
from tiphys.controller.model.events.rules import CronRule
from tiphys.controller.model.events.workflow import Entry, Observation
from tiphys.controller.model.state.cron import SPEC_ERROR, SUBMISSION_ERROR, CronState
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.context import Clock
from tiphys.controller.service.cron.journal import CronJournal, run_outcome_in_log
from tiphys.controller.service.metrics import kubernetes as metrics
from tiphys.controller.service.runtime import RetryableError, TerminalError
from tiphys.controller.service.workers.inbox import Inbox
from tiphys.controller.service.workers.worker import MAX_SLEEP_SECONDS
from tiphys.store.interface import Reader

FIRST_RETRY = 0.5

logger = logging.getLogger(__name__)


class CronRuntime(Protocol):
    """A CronWorkflow in the cluster.

    Each call is safe to repeat, and may raise `TerminalError` or `RetryableError`.
    """

    async def definition(self) -> cron.CronDefinition:
        """As it is now, judged by its templates and the controller's settings as they are now."""

    async def find_run(self, name: str) -> cron.CronRunSeen | cron.CronRunGone | None: ...

    async def create_run(self, state: CronState, request: cron.RunRequest) -> cron.CronRunSeen | cron.CronRunGone: ...

    async def terminate_run(self, name: str, uid: str) -> bool:
        """Whether its end will be seen. That of one which is deleted, or which no controller runs, may never be."""

    async def has_running_pods(self, name: str) -> bool: ...

    async def delete_run(self, name: str, uid: str) -> None: ...

    async def publish(self, state: CronState) -> None: ...


class CronWorker:
    """Runs one CronWorkflow until its stream closes. A run is in the log before it is created, and is created once."""

    def __init__(self, journal: CronJournal, runtime: CronRuntime, log: Reader, clock: Clock, grace: int = 0) -> None:
        """A time that fell due up to `grace` before it started does not count as missed."""
        self._journal = journal
        self._runtime = runtime
        self._log = log
        self._clock = clock
        self._inbox = Inbox()
        self._arrival = anyio.Event()
        self._since = clock()
        self._on_time_since = self._since - grace
        self._tried = journal.state.snapshot.owed
        self._deleted: set[str] = set()
        self._may_be_edited = True

    @property
    def state(self) -> CronState:
        return self._journal.state

    def submit(self, observation: Observation) -> None:
        self._inbox.put(observation)
        self._arrival.set()

    def edited(self, status: cron.CronStatusEdited | None = None) -> None:
        self._may_be_edited = True
        if status:
            self._inbox.put(status)
        self._arrival.set()

    async def catch_up(self, shown: cron.CronCounters, present: list[cron.CronRunSeen]) -> None:
        """Give it the status and the runs that the cluster holds, before it starts."""
        snapshot = self.state.snapshot
        # A status that differs may only lag. One with a later run shows that the log does, as when Argo stood in.
        if (shown.last_scheduled or 0) > (snapshot.counters.last_scheduled or 0):
            self.submit(cron.CronStatusEdited(shown))
        self._inbox.extend(present)
        for name in sorted(snapshot.runs.keys() - {run.name for run in present}):
            # A TTL may have deleted it before its end was seen, and it must still count.
            outcome = (
                [] if snapshot.runs[name].outcome else await run_outcome_in_log(self._log, self.state.namespace, name)
            )
            self._inbox.extend(outcome or [cron.CronRunGone(name)])

    async def run(self) -> None:
        backoff = Backoff(first=FIRST_RETRY, longest=MAX_SLEEP_SECONDS)
        while not self.state.closed:
            self._arrival = anyio.Event()
            if await self.step():
                pause = MAX_SLEEP_SECONDS
                backoff.reset()
            else:
                pause = backoff.next_delay()
            if not self._may_be_edited and (due := next_due(self.state)) is not None:
                pause = min(pause, (due - self._clock()) / SECOND)
            with anyio.move_on_after(0 if self.state.closed else pause):
                await self._arrival.wait()

    async def step(self) -> bool:
        """False if something has to be tried again."""
        all_done = True
        for part in (self._receive_pending, self._start_run, self._publish_and_prune):
            try:
                if not self.state.closed:
                    await part()
            except (TerminalError, RetryableError) as error:
                all_done = False
                if str(error):
                    logger.warning("CronWorkflow %s/%s: %s", self.state.namespace, self.state.name, error)
        return all_done

    async def _receive_pending(self) -> None:
        """Times come last: a run that ended while the controller was down does not forbid the next."""
        due_time = time_due(self.state, self._clock(), self._on_time_since)
        if due_time or self._may_be_edited:
            self._may_be_edited = False
            try:
                await self._receive(cron.CronEdited(await self._runtime.definition()))
            except RetryableError:
                self._may_be_edited = True
                raise
        while self._inbox and not self.state.closed:
            await self._receive(self._inbox.popleft())
        if (
            due_time
            and not self.state.closed
            and (due_time := time_due(self.state, self._clock(), self._on_time_since))
        ):
            await self._receive(due_time)

    async def _receive(self, *observations: Observation) -> None:
        if entries := [entry for each in observations for entry in react(self.state, each, self._clock())]:
            await self._journal.append(entries)
            _count(self.state, entries)
            if not self.state.closed:
                self._journal = await self._journal.renewed(self._clock())

    async def _start_run(self) -> None:
        if request := self.state.snapshot.owed:
            try:
                observations = await self._earlier_start(request) or await self._create(request)
            except TerminalError as refusal:
                observations = [cron.CronRunRefused(request.name, f"Failed to submit Workflow: {refusal}")]
            await self._receive(*observations)

    async def _earlier_start(self, request: cron.RunRequest) -> list[Observation]:
        """The cluster is asked before the log, so a run that is deleted in between is in one or the other."""
        if request != self._tried and request.time >= self._since:
            return []
        if found := await self._runtime.find_run(request.name):
            return [found]
        return [*await run_outcome_in_log(self._log, self.state.namespace, request.name)]

    async def _create(self, request: cron.RunRequest) -> list[Observation]:
        """Nothing, while a run that it replaces has yet to end. That one's end wakes this worker."""
        runs = self.state.snapshot.runs
        replaced = self.state.being_replaced
        ending = [name for name in replaced if name in runs and await self._runtime.terminate_run(name, runs[name].uid)]
        if ending or (request.replaces and self.state.definition.spec.suspend):  # The wait can be long.
            return []
        for name in replaced:
            if await self._runtime.has_running_pods(name):
                raise RetryableError("")
        self._tried = request
        return [await self._runtime.create_run(self.state, request)]

    async def _publish_and_prune(self) -> None:
        """A run stays until the status accounts for it, since after a lost log one of the two must."""
        await self._runtime.publish(self.state)
        pruned = {run.uid: name for name, run in self.state.snapshot.runs.items() if run.pruned}
        self._deleted.intersection_update(pruned)
        for uid in pruned.keys() - self._deleted:
            await self._runtime.delete_run(pruned[uid], uid)
            self._deleted.add(uid)


def _count(state: CronState, entries: list[Entry]) -> None:
    for entry in entries:
        match entry.event:
            case cron.CronRunRequested(request):
                metrics.cron_triggered(state.namespace, state.name)
                if request.replaces:
                    metrics.cron_policy_applied(state.namespace, state.name, "Replace")
            case cron.CronTimeSkipped(rule=CronRule.FORBID):
                metrics.cron_policy_applied(state.namespace, state.name, "Forbid")
            case cron.CronTimeSkipped(condition=kind, rule=rule) if kind == SPEC_ERROR or rule == CronRule.INVALID:
                metrics.cron_failed("CronWorkflowSpecError")
            case cron.CronEdited(definition) if definition.errors:
                metrics.cron_failed("CronWorkflowSpecError")
            case cron.CronTimeSkipped(condition=kind) if kind == SUBMISSION_ERROR:
                metrics.cron_failed("CronWorkflowSubmissionError")
            case cron.CronRunRefused():
                metrics.cron_failed("CronWorkflowSubmissionError")
