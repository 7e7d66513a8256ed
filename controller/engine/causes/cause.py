"""What a failure is put down to."""

from enum import StrEnum

from msgspec import Struct


class Kind(StrEnum):
    """These are stored and printed by `-o json`, so they never change."""

    CONFIG = "config"  # A Secret or a ConfigMap, or a container that cannot be created.
    DELETED = "deleted"
    EXIT_CODE = "exit-code"
    IMAGE = "image"
    INPUT_ARTIFACT = "input-artifact"
    LOCK = "lock"
    MEMORY = "memory"
    NODE = "node"
    OTHER = "other"
    OUTPUT = "output"
    PREEMPTED = "preempted"
    PROBE = "probe"
    QUOTA = "quota"
    REFUSED = "refused"
    SCHEDULING = "scheduling"
    START = "start"
    STOPPED = "stopped"
    STORAGE_LIMIT = "storage-limit"
    SUSPENDED = "suspended"
    TIMEOUT = "timeout"
    VOLUME = "volume"


class Cause(Struct, frozen=True):
    kind: Kind
    subject: str  # What equal causes share, such as a Kubernetes node or an image. Empty if it is the step's own.
    node: str  # Empty for the workflow itself.
    text: str  # Whole sentences.


class Finding(Struct, frozen=True):
    """A cause before it is worded. `quoted` may hold what a step wrote, and nothing else here does."""

    kind: Kind
    subject: str = ""
    phrase: str = ""
    detail: str = ""
    quoted: str = ""
    output_of: str = ""  # The container whose last line bears on it.
