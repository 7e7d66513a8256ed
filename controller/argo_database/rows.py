"""What goes into the tables, and what comes out of them."""

from datetime import datetime
from typing import NamedTuple

MUTEX_PREFIX, SEMAPHORE_PREFIX = "mtx/", "sem/"
MAX_KEY_LENGTH = 256


class ArchivedWorkflow(NamedTuple):
    """A row of the archive, with its labels. Times are in UTC."""

    uid: str
    namespace: str
    name: str
    instance: str
    phase: str
    created: datetime
    started: datetime
    finished: datetime
    labels: dict[str, str]
    json: str


class OffloadedVersion(NamedTuple):
    namespace: str
    uid: str
    version: str


class RowKey(NamedTuple):
    lock: str  # Its prefix, namespace and name.
    holder: str  # `namespace/workflow`, and a node's ID unless the workflow holds the lock itself.


class Row(NamedTuple):
    held: bool
    priority: int
    created: datetime  # The workflow's time, in UTC.


class Blocked(NamedTuple):
    """Why a request has to wait. A `limit` of None means that the semaphore has none in the database."""

    lock: str
    limit: int | None
    holders: list[str]
