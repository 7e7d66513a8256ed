"""The errors of an artifact transfer."""


class MoveError(Exception):
    """An artifact or an HTTP request failed. The message is for the workflow's author."""


class Missing(MoveError):
    """The artifact does not exist, which `optional: true` allows."""
