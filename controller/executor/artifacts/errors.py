"""How a move fails."""


class MoveError(Exception):
    """The message is for the workflow's author."""


class Missing(MoveError):
    """The thing is not there, which an `optional` artifact allows."""
