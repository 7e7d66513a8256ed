"""The errors of an artifact transfer."""


class TransferError(Exception):
    """An artifact or an HTTP request failed. The message is for the workflow's author."""


class ArtifactNotFound(TransferError):
    """The artifact does not exist, which `optional: true` allows."""
