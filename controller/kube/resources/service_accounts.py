"""Speaking to the API server as a workflow's service account."""

import time
from collections.abc import Callable

import anyio
import msgspec

from tiphys.controller.kube.client.api import Api, Credentials
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of
from tiphys.controller.service.runtime import TerminalError

TOKEN_SECONDS = 600  # The shortest that Kubernetes issues.
_REUSE_SECONDS = 300


class _TokenStatus(msgspec.Struct):
    token: str


class _TokenRequest(msgspec.Struct):
    status: _TokenStatus


class ServiceAccount:
    """`api` acts as this account, with a short-lived token from a TokenRequest."""

    def __init__(self, controller: Api, api_with: Callable[[Credentials], Api], namespace: str, name: str) -> None:
        self.api = api_with(self._authorization)
        self.api.on_behalf_of = namespace
        self._controller = controller
        self._namespace = namespace
        self._name = name
        self._lock = anyio.Lock()
        self._token = ""
        self._reuse_until = 0.0

    @property
    def idle(self) -> bool:
        return time.monotonic() > self._reuse_until and not self._lock.locked()

    def forget_token(self) -> None:
        """Deleting an account voids its tokens, even if another takes its name."""
        self._reuse_until = 0.0

    async def _authorization(self) -> str:
        async with self._lock:
            if time.monotonic() > self._reuse_until:
                self._token = await self._new_token()
                self._reuse_until = time.monotonic() + _REUSE_SECONDS
            return f"Bearer {self._token}"

    async def _new_token(self) -> str:
        """Its errors must not pass for the request's own: a missing account is not a missing object."""
        try:
            path = path_of("/api/v1", "serviceaccounts", self._namespace, self._name) + "/token"
            reply = await self._controller.call("POST", path, {"spec": {"expirationSeconds": TOKEN_SECONDS}})
        except ApiError as error:
            message = f"cannot act as the service account {self._name}: {error}"
            # A new namespace gets its default account a moment after it is made.
            if error.retryable or (error.status == 404 and self._name == "default"):
                raise ApiError(429 if error.status else 0, message, sent=False) from error
            raise TerminalError(message) from error
        return msgspec.json.decode(reply, type=_TokenRequest).status.token


class ServiceAccounts:
    """Keeps each account for as long as its token is used."""

    def __init__(self, controller: Api, api_with: Callable[[Credentials], Api]) -> None:
        self._controller = controller
        self._api_with = api_with
        self._known: dict[tuple[str, str], ServiceAccount] = {}

    def of(self, namespace: str, name: str) -> ServiceAccount:
        if (namespace, name) not in self._known:
            self._known = {key: account for key, account in self._known.items() if not account.idle}
            self._known[namespace, name] = ServiceAccount(self._controller, self._api_with, namespace, name)
        return self._known[namespace, name]
