"""The listener that keeps the metrics."""

import itertools
import logging
import platform
import sys
from collections.abc import Mapping
from importlib.metadata import version

from tiphys.controller.model.events.metrics import MetricEmitted
from tiphys.controller.model.events.workflow import WorkflowPostponed
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.listener import Commit, Listener
from tiphys.controller.service.metrics import argo
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.controller.service.metrics.instruments import INSTRUMENTS, Histogram, Reading
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.controller.service.workflow_metrics import gauges
from tiphys.controller.service.workflow_metrics.counters import COUNTER_FOR_EVENT, entered, expect_namespace
from tiphys.controller.service.workflow_metrics.custom import CustomMetrics
from tiphys.store.interface import Backend

logger = logging.getLogger(__name__)


class MetricsListener(Listener):
    """Counts what the workers commit, and reads every metric for a scrape. A process has one."""

    def __init__(self, log: Backend, sources: gauges.GaugeSources) -> None:
        self.log = log
        self.sources = sources
        self._custom = CustomMetrics()
        self._durable: dict[str, int] = {}  # The version in the log, by UID.
        self._postponed: set[str] = set()
        _begin_at_zero()

    def configure(self, ttl: int, buckets: Mapping[str, tuple[float, ...]]) -> None:
        self._custom.configure(ttl, buckets)
        for name, instrument in INSTRUMENTS.items():
            if isinstance(instrument, Histogram):
                instrument.use_buckets(buckets.get(name, ()))

    def resumed(self, state: State) -> None:
        self._durable[state.workflow.uid] = state.version
        expect_namespace(state.workflow.namespace)

    def committed(self, commit: Commit) -> None:
        try:
            self._observe_times(commit)
            self._count(commit)
        except Exception:
            logger.exception("the metrics have missed a commit")

    def closed(self, state: State) -> None:
        self._durable.pop(state.workflow.uid, None)
        self._postponed.discard(state.workflow.uid)
        if any(state.workflow.uid in pool.running for pool in self.sources.worker_pools):
            argo.errors.add(argo.PANIC)

    def effect_failed(self, effect: str, transient: bool) -> None:
        tiphys_metrics.effect_failures.add(effect, "true" if transient else "false")
        argo.queue_retries.add(argo.QUEUE, amount=transient)

    def read(self) -> list[Reading]:
        workers = [worker for pool in self.sources.worker_pools for worker in pool.running.values()]
        working = [worker for worker in workers if not worker.done.is_set()]
        states = [worker.state for worker in workers if not worker.state.finished]
        tiphys_metrics.quarantined.set(len(workers) - len(working))
        gauges.gauge_workflows(states, self.sources.finished_counts.newest)
        gauges.gauge_backlog(working, self._durable)
        locks = self.sources.lock_managers.newest
        gauges.gauge_locks(locks.usage() if locks else ())
        if self.log.file:
            gauges.gauge_log(self.log.file.path)
        live = (event for state in states for events in state.live_metrics.values() for event in events)
        pool = self.sources.worker_pools.newest
        custom = self._custom.read(live, pool.context.clock() if pool else wall_clock())
        return [*(instrument.read() for instrument in INSTRUMENTS.values()), *custom]

    def _observe_times(self, commit: Commit) -> None:
        handled = commit.decided + commit.written
        tiphys_metrics.fold_lag.observe(commit.waited)
        tiphys_metrics.commit_time.observe(commit.written)
        tiphys_metrics.reaction_time.observe(commit.waited + handled)
        argo.operations.observe(handled)
        argo.queue_adds.add(argo.QUEUE)
        argo.queue_latency.observe(commit.waited, argo.QUEUE)
        argo.queue_duration.observe(handled, argo.QUEUE)

    def _count(self, commit: Commit) -> None:
        state = commit.state
        uid = commit.state.workflow.uid
        self._durable[uid] = state.version
        for entry in commit.entries:
            event = entry.event
            kind = type(event)
            tiphys_metrics.events_appended.add(kind.KIND)
            if count := COUNTER_FOR_EVENT.get(kind):
                count(state, event)
            elif isinstance(event, MetricEmitted):
                self._custom.emitted(event, entry.time)
            elif kind is WorkflowPostponed and uid not in self._postponed:  # Argo's are Pending only if they wait.
                self._postponed.add(uid)
                entered(state, Phase.PENDING)


class LineCounter(logging.Handler):
    """Counts the controller's log lines by level, for Argo's `log_messages`."""

    def emit(self, record: logging.LogRecord) -> None:
        argo.log_messages.add("error" if record.levelno >= logging.ERROR else record.levelname.lower())


def _begin_at_zero() -> None:
    """`increase()` cannot see the step with which a series begins, so those that alerts use start at zero."""
    for instrument in (argo.queue_adds, argo.queue_retries, argo.queue_latency, argo.queue_duration):
        instrument.expect(argo.QUEUE)
    for cause in (argo.PANIC, "CronWorkflowSubmissionError", "CronWorkflowSpecError"):
        argo.errors.expect(cause)
    for level in ("debug", "info", "warning", "error"):
        argo.log_messages.expect(level)
    for key in itertools.product((Phase.PENDING, Phase.RUNNING), ("true", "false")):
        argo.pods_missing.expect(*key)
    for effect in ("create_pod", "stop_pod", "release_pod", "publish"):
        tiphys_metrics.effect_failures.expect(effect, "true")
    tiphys_metrics.effect_failures.expect("create_pod", "false")
    for resource in ("workflows", "pods", "configmaps"):
        tiphys_metrics.relists.expect(resource)
        tiphys_metrics.watch_failures.expect(resource)
    for why in ("conflict", "invalid", "evicted"):
        tiphys_metrics.custom_dropped.expect(why)
    tiphys_metrics.events_appended.expect("WorkflowAdmitted")
    argo.version.reset()
    argo.version.add(f"tiphys-{version('tiphys')}", f"{sys.platform}/{platform.machine()}")
