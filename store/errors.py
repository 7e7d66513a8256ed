"""Why a log cannot be used. Each message is one line, fit to show to a user."""

from collections.abc import Collection


class LogError(Exception):
    """The base of every error that the store raises."""


class LogUnavailable(LogError):
    """Locked, full, unwritable or out of reach for now. The same call may be made again, and writes nothing twice."""


class LogFull(LogUnavailable):
    """Its volume has no room left."""


class LogCorrupt(LogError):
    """Stored data is damaged, so trying again will not help."""


class NotALog(LogError):
    """A database that does not say that it is ours."""


class LogTooNew(LogError):
    """A later release wrote it."""


class LogTooOld(LogError):
    """Its schema is from before the first release."""


class StaleWriter(LogError):
    """The stream is not at the version that the writer expected: someone else has written to it."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class Fenced(StaleWriter):
    """The writer does not hold the shard that it appends under."""


class IsAnExport(LogError):
    """The file may be an export, which can be read but not written."""


class StreamRemoved(StaleWriter):
    """Retention removed the stream after the caller had looked it up. Nothing was written, and it may begin anew."""


def unsupported_schema(log: object, version: int, supported: Collection[int]) -> LogError:
    if version > max(supported):
        known = f"format {version}; this one reads up to {max(supported)}"
        return LogTooNew(f"the log {log} is from a newer release ({known})")
    known = f"format {version}; this one reads {min(supported)} to {max(supported)}"
    return LogTooOld(f"the log {log} is from before the first release ({known}); start with an empty log")


def writer_lock_taken(log: object, origin: str) -> LogUnavailable:
    return LogUnavailable(f"the log {log} is locked: another process is its {origin} writer")
