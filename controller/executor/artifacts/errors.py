"""The errors of an artifact transfer."""


class TransferError(Exception):
    """An artifact or an HTTP request failed. The message is for the workflow's author."""


class ArtifactNotFound(TransferError):
    """The artifact does not exist, which `optional: true` allows."""


class ConnectionBroke(TransferError):
    """Content was cut off on its way, so another try may succeed."""


def brief(error: Exception) -> str:
    """obstore repeats each message as a dump of its Rust value."""
    return " ".join(str(error).partition("\n\nDebug source:")[0].split())[:1000] or type(error).__name__
