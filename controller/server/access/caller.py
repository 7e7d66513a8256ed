"""The interface of a caller's rights, and the one caller of `tiphys ui`."""

import hmac
from enum import Enum
from typing import NamedTuple, Protocol

from tiphys.controller.server.errors import Unauthenticated
from tiphys.store.namespace_ages import NamespaceAges

EVERY_NAMESPACE = ""


class Right(Enum):
    """A verb, an API group, a resource and a subresource."""

    GET_WORKFLOWS = "get", "argoproj.io", "workflows", ""
    LIST_WORKFLOWS = "list", "argoproj.io", "workflows", ""
    GET_CRON_WORKFLOWS = "get", "argoproj.io", "cronworkflows", ""
    LIST_CRON_WORKFLOWS = "list", "argoproj.io", "cronworkflows", ""
    GET_LOGS = "get", "", "pods", "log"


class Age(NamedTuple):
    """A namespace has existed, without a break, since this time. If it is not exact, it may be older."""

    since: int
    is_exact: bool


class Caller(Protocol):
    name: str  # The same for all the tokens of one user.

    async def may(self, right: Right, namespace: str, name: str = "") -> bool: ...

    async def finds(self, right: Right, namespace: str) -> bool:
        """Like `may`, for a search through all namespaces, where a new right may be noticed later."""
        return await self.may(right, namespace)

    async def age_of(self, namespace: str, logged: NamespaceAges) -> Age: ...


class Authenticator(Protocol):
    async def caller(self, token: str, address: str) -> Caller:
        """Raises a `Refusal`."""


class Owner(Caller, Authenticator):
    """Whoever has the key can read the log's file anyway."""

    name = "owner"

    def __init__(self, key: str) -> None:
        self._key = key.encode()

    async def caller(self, token: str, address: str) -> Caller:
        if not hmac.compare_digest(token.encode(), self._key):
            raise Unauthenticated("this needs the link that `tiphys ui` printed")
        return self

    async def may(self, right: Right, namespace: str, name: str = "") -> bool:
        return True

    async def age_of(self, namespace: str, logged: NamespaceAges) -> Age:
        return Age(0, True)
