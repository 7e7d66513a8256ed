"""Why a server cannot be asked, or did not answer. No message holds a token."""

from tiphys.store.errors import LogError, LogUnavailable


class NoToken(LogUnavailable):
    """There is no token to send."""


class ServerUnusable(LogUnavailable):
    """It is out of reach, not trusted, not Tiphys or does not accept the token, so no other request would work."""


class RequestRefused(LogError):
    """The server's own answer to one request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
