"""Why a log cannot be used. Each message is one line, fit to show to a user."""

from collections.abc import Collection


class LogError(Exception):
    pass


class LogUnavailable(LogError):
    """Locked, full, unwritable or out of reach for now. The same call may be made again, and writes nothing twice."""


class LogFull(LogUnavailable):
    """Its volume has no room left."""


class LogCorrupt(LogError):
    pass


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
    """Readers go on to read it as one."""


class StreamRemoved(StaleWriter):
    """Retention took the stream after the caller had looked it up. Nothing was written, and it may begin anew."""


def unsupported_schema(log: object, version: int, supported: Collection[int]) -> LogError:
    if version > max(supported):
        known = f"format {version}; this one reads up to {max(supported)}"
        return LogTooNew(f"the log {log} is from a newer release ({known})")
    known = f"format {version}; this one reads {min(supported)} to {max(supported)}"
    return LogTooOld(f"the log {log} is from before the first release ({known}); start with an empty log")
