"""Asking Kubernetes about a caller, with the caller's own token, so that the server needs no rights."""

import asyncio
import base64
import contextlib
import hashlib
import logging
import re
import time
from collections.abc import Awaitable, Callable, Hashable, MutableMapping
from datetime import datetime
from typing import Any, TypeVar

import anyio
import msgspec
from aiolimiter import AsyncLimiter
from cachetools import LRUCache, TTLCache
from msgspec import Struct

from tiphys.controller.kube.client.api import Api, Credentials
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_metadata, path_of, workflow_path
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.evidence.namespace_ages import FRESH_SECONDS
from tiphys.controller.model.times import SECOND, time_of
from tiphys.controller.server.access.caller import EVERY_NAMESPACE, Age, Authenticator, Caller, Right
from tiphys.controller.server.errors import TooManyRequests, Unauthenticated, Unavailable
from tiphys.store.namespace_ages import NamespaceAges

# The API server itself goes on accepting a revoked token for 10 s, and a request may take 25.
CACHE_SECONDS = 20.0
# A tenant is denied nearly every namespace, and asking again about each is most of what readers cost the API server.
DENIAL_SECONDS = 180.0
MAX_DENIALS = 200_000
REJECTION_SECONDS = 2.0
MAX_TOKENS = 2000
MAX_ANSWERS_PER_TOKEN = 20_000
FAILURES_PER_MINUTE = 60  # From one address. Each costs a request to the API server.
NEW_TOKENS_AT_ONCE = 16

_TOKEN = re.compile(r"[!-~]{1,16384}")
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_SUBJECT_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_NOT_ACCEPTED = "Kubernetes does not accept the token"

logger = logging.getLogger(__name__)
_Answer = TypeVar("_Answer")
_Denials = MutableMapping[tuple[str, Right, str], bool]  # By a token's digest, a right and a namespace.


class _User(Struct):
    username: str = ""


class _Status(Struct, rename="camel"):
    allowed: bool = False
    user_info: _User = msgspec.field(default_factory=_User)


class _Review(Struct):
    status: _Status = msgspec.field(default_factory=_Status)


class KubernetesAuthenticator(Authenticator):
    """It keeps each token, with all that was answered about it, for `CACHE_SECONDS`."""

    def __init__(self, api_with: Callable[[Credentials], Api]) -> None:
        self._api_with = api_with
        self._callers: MutableMapping[bytes, Caller] = TTLCache(MAX_TOKENS, CACHE_SECONDS)
        self._denials: _Denials = TTLCache(MAX_DENIALS, DENIAL_SECONDS)
        self._once_valid = LRUCache[bytes, bool](MAX_TOKENS)
        self._rejected: MutableMapping[bytes, bool] = TTLCache(MAX_TOKENS, REJECTION_SECONDS)
        self._was_rejected = LRUCache[bytes, bool](MAX_TOKENS)
        self._failures = LRUCache[str, AsyncLimiter](MAX_TOKENS)
        self._new_tokens = anyio.Semaphore(NEW_TOKENS_AT_ONCE)

    async def caller(self, token: str, address: str) -> Caller:
        if not _TOKEN.fullmatch(token):
            raise Unauthenticated(_NOT_ACCEPTED)
        key = hashlib.sha256(token.encode()).digest()
        if known := self._callers.get(key):
            return known
        # Behind a proxy all callers have one address, so false tokens must not lock out those who were let in before.
        is_new = key not in self._once_valid
        failures = self._failures.setdefault(address, AsyncLimiter(FAILURES_PER_MINUTE, 60))
        async with self._new_tokens if is_new else contextlib.nullcontext():
            if known := self._callers.get(key):
                return known
            if key in self._rejected:  # A client that keeps trying an expired token costs nothing more.
                raise Unauthenticated(_NOT_ACCEPTED)
            if is_new and not failures.has_capacity():
                raise TooManyRequests("too many tokens from this address were not accepted")
            caller = KubernetesCaller(self._api_with, token, key.hex(), self._denials)
            try:
                await caller.identify()
            except Unauthenticated:
                self._once_valid.pop(key, None)
                if self._was_rejected.get(key) is None and failures.has_capacity():
                    await failures.acquire()
                self._rejected[key] = self._was_rejected[key] = True
                raise
        self._once_valid[key] = True
        return self._callers.setdefault(key, caller)


class KubernetesCaller(Caller):
    def __init__(self, api_with: Callable[[Credentials], Api], token: str, digest: str, denials: _Denials) -> None:
        async def credentials() -> str:
            return f"Bearer {token}"

        self.name = self._digest = digest
        self._denials = denials
        self._api = api_with(credentials)
        self._issued = _issued_at(token)
        self._answers: MutableMapping[Hashable, asyncio.Future[Any]] = LRUCache(MAX_ANSWERS_PER_TOKEN)

    async def identify(self) -> None:
        """Before Kubernetes 1.28 nobody can ask for their name, and each token then counts as a user."""
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        if status := await self._review(_SUBJECT_REVIEWS, review):
            self.name = status.user_info.username or self.name
        else:
            await self.may(Right.LIST_WORKFLOWS, EVERY_NAMESPACE)
        self._api.on_behalf_of = self.name

    async def may(self, right: Right, namespace: str, name: str = "") -> bool:
        """The wider questions come first, since their answers serve again."""
        for scope in dict.fromkeys([(EVERY_NAMESPACE, ""), (namespace, ""), (namespace, name)]):
            if await self._once((right, *scope), self._is_allowed, right, *scope):
                if not name:
                    self._denials.pop((self._digest, right, namespace), None)
                return True
        return False

    async def finds(self, right: Right, namespace: str) -> bool:
        if (key := (self._digest, right, namespace)) in self._denials:
            return False
        if not (is_allowed := await self.may(right, namespace)):
            self._denials[key] = True
        return is_allowed

    async def _is_allowed(self, right: Right, namespace: str, name: str) -> bool:
        attributes = dict(zip(("verb", "group", "resource", "subresource"), right.value, strict=True))
        spec = {"resourceAttributes": attributes | {"namespace": namespace, "name": name}}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": spec}
        status = await self._review(_ACCESS_REVIEWS, review)
        return status is not None and status.allowed

    async def _review(self, path: str, review: object) -> _Status | None:
        body = await _unless_refused(self._api.call("POST", path, review))
        return None if body is None else msgspec.json.decode(body, type=_Review).status

    async def age_of(self, namespace: str, logged: NamespaceAges) -> Age:
        """From the Namespace and the controller's note, or failing those, from what is found in it."""
        now = int(time.time() * SECOND)
        is_fresh = abs(now - logged.checked) < FRESH_SECONDS * SECOND
        created = await self._once(("created", namespace), self._created, namespace)
        # Either may be some seconds old.
        if known := max(created or 0, logged.created.get(namespace, 0) if is_fresh else 0):
            return Age(known, True)
        oldest = await self._once(("oldest", namespace), self._oldest_workflow, namespace)
        # A service account's token dies with its namespace.
        issued = self._issued if self.name.startswith(f"system:serviceaccount:{namespace}:") else None
        existed_at = min(filter(None, (oldest, issued)), default=now)
        noted = logged.created.get(namespace, now + 1)
        return Age(noted, True) if noted <= existed_at <= logged.checked else Age(existed_at, False)

    async def _created(self, namespace: str) -> int | None:
        raw = await _unless_refused(self._api.get(path_of("/api/v1", "namespaces", "", namespace)))
        return _time(decode_metadata(raw).creation_timestamp) if raw else None

    async def _oldest_workflow(self, namespace: str) -> int | None:
        """Of the first page."""
        page = await _unless_refused(Pager(self._api, workflow_path(namespace), {}, only_metadata=True).page(""))
        times = (_time(decode_metadata(raw).creation_timestamp) for raw in (page and page.items) or ())
        return min(filter(None, times), default=None)

    async def _once(self, key: Hashable, ask: Callable[..., Awaitable[_Answer]], *arguments: object) -> _Answer:
        """Requests that come together share the question. A failure is not kept."""
        if (answer := self._answers.get(key)) is None or (answer.done() and answer.exception()):
            answer = self._answers[key] = asyncio.ensure_future(ask(*arguments))
        found: _Answer = await asyncio.shield(answer)
        return found


async def _unless_refused(request: Awaitable[_Answer]) -> _Answer | None:
    try:
        return await request
    except ApiError as error:
        if error.status == 401:
            raise Unauthenticated(_NOT_ACCEPTED) from None
        if error.status in (400, 403, 404, 422):
            return None
        logger.warning("asking Kubernetes about a caller: %s", error)
        raise Unavailable("Kubernetes cannot be asked about your rights just now") from None


def _time(time: datetime | None) -> int | None:
    return time_of(time) if time else None


def _issued_at(token: str) -> int | None:
    """Of a JSON Web Token. It counts only once Kubernetes has accepted the token."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        return int(msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["iat"]) * SECOND
    return None
