"""Everything that a CronWorkflow's streams can hold, besides `ConditionEvaluated`.

A CronWorkflow never ends, and retention removes only closed streams. So it has a series of streams, each of which
opens with all that the rules need from the one before. These structs are the log's format, like those in `workflow.py`.
"""

from typing import Any

from msgspec import Struct, field

from tiphys.controller.model.events.values import StoredValue
from tiphys.controller.model.events.workflow import Decision, Observation
from tiphys.controller.model.phases import Phase


class StopStrategy(StoredValue):
    expression: str = ""


class CronSpec(StoredValue, rename="camel"):
    schedules: tuple[str, ...] = ()
    timezone: str = ""
    suspend: bool = False
    when: str = ""
    concurrency_policy: str = ""
    starting_deadline_seconds: int = 0
    successful_jobs_history_limit: int = -1  # As in Argo, a negative limit means the default.
    failed_jobs_history_limit: int = -1
    stop_strategy: StopStrategy | None = None
    workflow_metadata: dict[str, Any] = {}
    workflow_spec: Any = None


class CronDefinition(StoredValue):
    """What its author controls, and what validation found."""

    spec: CronSpec
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class CronCounters(Struct, frozen=True, omit_defaults=True):
    """The part of the status that the rules read."""

    last_scheduled: int | None = None
    succeeded: int = 0
    failed: int = 0
    stopped: bool = False


class CronRun(StoredValue):
    """A Workflow that the CronWorkflow started."""

    uid: str
    outcome: Phase | None = None  # None while it is active.
    finished: int = 0
    pruned: bool = False


class RunRequest(StoredValue):
    """A Workflow to create for one scheduled time."""

    name: str
    time: int
    replaces: tuple[str, ...] = ()  # The runs to terminate first.


class CronSnapshot(StoredValue):
    """All that one stream hands on to the next."""

    anchor: int  # When the schedule took effect. `@every` counts from here.
    cursor: int  # Every scheduled time up to here has been dealt with.
    counters: CronCounters = field(default=CronCounters(), name="tally")
    runs: dict[str, CronRun] = {}
    owed: RunRequest | None = None  # Decided, and not yet known to exist.
    held: int | None = None  # A skipped time that may still run, within `startingDeadlineSeconds`.
    conditions: dict[str, str] = {}


class CronOpened(Observation):
    KIND = "CronOpened"

    uid: str
    namespace: str
    name: str
    definition: CronDefinition
    snapshot: CronSnapshot = field(name="standing")
    continues: str = ""  # The key of the stream before. Without one, the snapshot was read from the cluster.


class CronEdited(Observation):
    KIND = "CronEdited"

    definition: CronDefinition


class CronStatusEdited(Observation):
    """A person or another controller changed the status."""

    KIND = "CronStatusEdited"

    counters: CronCounters = field(name="tally")


class CronTimeCame(Observation):
    """A scheduled time has come. It is logged, so that new rules for a time zone cannot change what the log means."""

    KIND = "CronTimeCame"

    time: int
    missed: bool = False  # The controller was not there for it.
    first: int | None = None  # The earliest of any times before it that went by unseen.


class CronRunSeen(Observation):
    KIND = "CronRunSeen"

    name: str
    uid: str
    outcome: Phase | None = None
    finished: int = 0


class CronRunGone(Observation):
    KIND = "CronRunGone"

    name: str


class CronRunRefused(Observation):
    KIND = "CronRunRefused"

    name: str
    message: str


class CronClosed(Observation):
    KIND = "CronClosed"

    continued: str = ""  # The key of the next stream. Without one, it was deleted or left to another controller.


class CronRunRequested(Decision):
    KIND = "CronRunRequested"

    request: RunRequest


class CronTimeSkipped(Decision):
    KIND = "CronTimeSkipped"

    time: int
    reason: str
    until: int | None = None  # Every scheduled time before this is skipped with it.
    held: bool = False
    condition: str = ""  # The type of the status condition that `reason` becomes.


class CronRunPruned(Decision):
    KIND = "CronRunPruned"

    name: str


class CronStopped(Decision):
    KIND = "CronStopped"
