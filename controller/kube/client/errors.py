"""Errors from the API server, and which of them are worth a retry."""

import re

import msgspec

# These refusals end with no change to the request.
_TEMPORARY_REFUSALS = ("exceeded quota", "status unknown for quota", 'serviceaccount "default" not found')
# These come as 500, though the same request will always meet them.
_PERMANENT_500S = (
    "etcdserver: request is too large",
    "message larger than max",
    "denied the request",
    "failed to create typed patch object",
)
_ANOTHER_UID = re.compile(r"Precondition failed: UID|metadata\.uid: Invalid|the UID in the precondition", re.IGNORECASE)


class NoCluster(Exception):
    """The controller cannot work with this configuration, however often it tries."""


class ApiError(Exception):
    """A request to the API server failed. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, status: int, message: str, reason: str = "", sent: bool = True) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self._sent = sent

    @property
    def uncertain(self) -> bool:
        """Whether the request may have taken effect all the same."""
        return self._sent and self.transient and (self.status == 0 or self.status >= 500)

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later: no answer, expired credentials, a 429 or most 5xx."""
        if self.status == 500:
            return not any(text in str(self) for text in _PERMANENT_500S)
        return self.status in (0, 401, 408, 429) or self.status > 501

    @property
    def is_gone(self) -> bool:
        """Of a request that names a UID: the object has gone, or another has its name."""
        return self.status == 404 or (self.status in (409, 422) and _ANOTHER_UID.search(str(self)) is not None)

    @property
    def is_version_expired(self) -> bool:
        """Of a watch: etcd was compacted or restored, so it has to list again."""
        return self.status == 410 or "Too large resource version" in str(self)

    @property
    def is_from_webhook(self) -> bool:
        return "webhook" in str(self)

    @property
    def retryable(self) -> bool:
        """Whether a write may succeed later: besides transient errors, conflicts and full quotas end too."""
        return self.transient or self.status == 409 or any(text in str(self) for text in _TEMPORARY_REFUSALS)


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    reason: str = ""


def error_in(body: bytes, status: int = 0) -> ApiError:
    """From a Status object, which is an error's body or the object of a watch's ERROR event."""
    try:
        answer = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:  # A proxy's, most likely.
        answer = _Status(message=body[:200].decode(errors="replace").strip())
    return ApiError(status or answer.code, answer.message or f"the API server answered {status}", answer.reason)
