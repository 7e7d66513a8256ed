"""Requests to the API server, as bytes in and bytes out.

kubernetes_asyncio supplies the configuration, the credentials and the connections. Its models are left aside:
building one pod takes fifty times as long as decoding the fields that we read.
"""

import contextlib
import functools
import logging
import os
import random
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

import aiohttp
import anyio
import msgspec
import yaml
from aiohttp.helpers import get_env_proxy_for_url
from yarl import URL

from tiphys.controller.kube.client.backpressure import Backpressure
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.lazy_import import (
    SERVICE_HOST_ENV_NAME,
    SERVICE_TOKEN_FILENAME,
    Configuration,
    RESTClientObject,
    config,
)
from tiphys.controller.kube.client.rate_limit import HeldBody, RequestGate
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.service.metrics import kubernetes as metrics

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

CALLS_AT_ONCE = 32  # Each connection holds about half a MiB of buffers.
LONGEST_RETRY_AFTER = 60

# The API server gives up on a request after a minute.
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=75, sock_connect=10)
_ONLY_METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_UNCHECKED = {"fieldValidation": "Ignore"}
_PASSING = ("exceeded quota", "status unknown for quota", 'serviceaccount "default" not found')
# These come as 500, though the same request will always meet them.
_LASTING = (
    "etcdserver: request is too large",
    "message larger than max",
    "denied the request",
    "failed to create typed patch object",
)
_ANOTHER_UID = re.compile(r"Precondition failed: UID|metadata\.uid: Invalid|the UID in the precondition", re.IGNORECASE)

Credentials = Callable[[], Awaitable[str | None]]
Turn = Callable[[str], Awaitable[None]]  # Returns when a request with this method may leave.

logger = logging.getLogger(__name__)


class NoCluster(Exception):
    """The controller cannot work with this configuration, however often it tries."""


class ApiError(Exception):
    """`status` is 0 if there was no answer."""

    def __init__(self, status: int, message: str, reason: str = "", sent: bool = True) -> None:
        super().__init__(message)
        self.status, self.reason, self._sent = status, reason, sent

    @property
    def uncertain(self) -> bool:
        """Whether the request may have taken effect all the same."""
        return self._sent and self.transient and (self.status == 0 or self.status >= 500)

    @property
    def transient(self) -> bool:
        if self.status == 500:
            return not any(text in str(self) for text in _LASTING)
        return self.status in (0, 401, 408, 429) or self.status > 501

    @property
    def is_gone(self) -> bool:
        """Of a request that names a UID: the object has gone, or another has its name."""
        return self.status == 404 or (self.status in (409, 422) and _ANOTHER_UID.search(str(self)) is not None)

    @property
    def is_of_webhook(self) -> bool:
        return "webhook" in str(self)

    @property
    def retryable(self) -> bool:
        """Whether a write may succeed later: conflicts and quotas pass by themselves too."""
        return self.transient or self.status == 409 or any(text in str(self) for text in _PASSING)


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    reason: str = ""


def error_in(body: bytes, status: int = 0) -> ApiError:
    try:
        answer = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:  # A proxy's, most likely.
        answer = _Status(message=body[:200].decode(errors="replace").strip())
    return ApiError(status or answer.code, answer.message or f"the API server answered {status}", answer.reason)


def root_of(api_version: str) -> str:
    return _below("/apis", api_version.split("/", 1)) if "/" in api_version else _below("/api", [api_version])


def path_of(root: str, plural: str, namespace: str = "", name: str = "") -> str:
    return _below(root, [*(("namespaces", namespace) if namespace else ()), plural, *((name,) if name else ())])


def _below(root: str, segments: list[str]) -> str:
    """Names are users' text, so each stays one segment of the path."""
    for segment in segments:
        if segment in ("", ".", "..") or "/" in segment:
            raise ApiError(400, f"{segment!r} is not a valid name", "BadRequest")
    return "/".join([root, *(quote(segment, safe=":") for segment in segments)])


class Api:
    def __init__(
        self,
        host: str,
        transport: RESTClientObject,
        calls: FairLimiter,
        credentials: Credentials,
        turn: Turn | None = None,
        gate: RequestGate | None = None,
        proxy_headers: Mapping[str, str] | None = None,
    ) -> None:
        self.on_behalf_of = ""  # The namespace whose share its calls take. Otherwise, the one that each is about.
        self.backpressure, self._turn, self._gate, self._proxy_headers = Backpressure(), turn, gate, proxy_headers
        self._host, self._transport, self._calls, self._credentials = host, transport, calls, credentials

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        read: Callable[[aiohttp.ClientResponse], Awaitable[bytes]] | None = None,
    ) -> bytes:
        data = body if body is None or isinstance(body, bytes) else to_json(body)
        headers = {"Content-Type": content_type, "Accept": accept}
        namespace = self.on_behalf_of or _namespace_in(path)
        with self.backpressure.call(namespace), _network_errors():
            async with (
                self._calls.slot(namespace),
                await self._send(method, path, data, query, headers, _REQUEST_TIMEOUT) as response,
            ):
                return await (read(response) if read else response.read())

    async def update(
        self, method: str, path: str, body: object, content_type: str = JSON, dry_run: bool = False
    ) -> bytes:
        """A frequent write, at the least cost to the server: no search for unknown fields, and only metadata back."""
        query = _UNCHECKED | {"dryRun": "All"} if dry_run else _UNCHECKED
        return await self.call(method, path, body, query, content_type, _ONLY_METADATA)

    async def get(self, path: str) -> bytes:
        return await self.call("GET", path)

    async def find(self, path: str) -> bytes | None:
        try:
            return await self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def call_unless_gone(self, method: str, path: str, body: object, content_type: str = JSON) -> None:
        """For a write that names a UID or a version: an object that has gone, or is another by now, needs nothing."""
        try:
            await self.call(method, path, body, content_type=content_type)
        except ApiError as error:
            if error.status != 409 and not error.is_gone:
                raise

    @contextlib.asynccontextmanager
    async def stream(
        self, path: str, query: Mapping[str, str], silence: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silence)
        with _network_errors():
            async with await self._send("GET", path, None, query, {"Content-Type": JSON}, timeout) as response:
                yield response

    async def _send(
        self,
        method: str,
        path: str,
        data: bytes | None,
        query: Mapping[str, str] | None,
        headers: dict[str, str],
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        headers |= {"User-Agent": "tiphys", "Accept-Encoding": "identity"}
        if authorization := await self._credentials():
            headers["Authorization"] = authorization
        if self._turn:
            await self._turn(method)
        url, began, status = URL(self._host + path, encoded=True), time.monotonic(), 0
        try:
            response: aiohttp.ClientResponse = await self._transport.pool_manager.request(
                method,
                url.with_query(query) if query else url,
                data=HeldBody(data, self._gate) if data and self._gate else data,
                headers=headers,
                timeout=timeout,
                allow_redirects=False,
                proxy=self._transport.proxy,
                proxy_headers=self._proxy_headers,
                server_hostname=self._transport.server_hostname,
            )
            status = response.status
        finally:
            _account_for("WATCH" if query and "watch" in query else method, path, status, time.monotonic() - began)
        if status >= 300:
            async with response:
                error = error_in(await response.read(), status)
            if self._turn:  # The Lease cannot wait.
                await _wait_as_asked(response.headers.get("Retry-After", ""))
            raise error
        return response


def _namespace_in(path: str) -> str:
    return path.partition("/namespaces/")[2].partition("/")[0]


async def _wait_as_asked(retry_after: str) -> None:
    """The call keeps its place meanwhile, so no caller can come back early, and its namespace as a whole slows down."""
    if retry_after.isdecimal():
        await anyio.sleep(min(float(retry_after), LONGEST_RETRY_AFTER) * random.uniform(1, 1.5))


def _account_for(method: str, path: str, status: int, seconds: float) -> None:
    metrics.request_done(method, path, status, seconds)
    logger.debug("%s %s: %d in %.3f s", method, path, status, seconds)


@contextlib.contextmanager
def _network_errors() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        sent = not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        raise ApiError(0, f"no answer from the API server: {str(error) or 'timed out'}", sent=sent) from error


class Cluster(msgspec.Struct):
    api: Api
    api_with: Callable[[Credentials], Api]  # For someone else's credentials, and nothing of the controller's.
    namespace: str  # The controller's own.
    traffic: RequestGate
    lease_api: Api  # It waits for nothing.
    idle_api: Api  # It waits for everything else.


@contextlib.asynccontextmanager
async def connect(qps: float = 0, burst: int = 1) -> AsyncIterator[Cluster]:
    """In a pod, its service account, unless KUBECONFIG is set. Anywhere else, the kubeconfig."""
    config_watcher = Configuration()
    config_watcher.connection_pool_maxsize = (
        0  # Watches hold connections for good, so only the other calls are limited.
    )
    try:
        namespace = await _load(config_watcher)
        proxy_headers = _settle_proxy(config_watcher)
        transport = RESTClientObject(config_watcher)
        # The API server would take a client certificate's word over a token's.
        config_watcher.cert_file = None
        anonymous = RESTClientObject(config_watcher)
    except (config.ConfigException, OSError, yaml.YAMLError) as error:
        raise NoCluster(f"cannot load the cluster's credentials: {' '.join(str(error).split())}") from error

    async def credentials() -> str | None:
        token: str | None = await config_watcher.get_api_key_with_prefix("BearerToken")
        return token

    def lane(through: RESTClientObject, turn: Turn | None) -> Callable[[Credentials], Api]:
        calls = FairLimiter(CALLS_AT_ONCE)
        host, gate = str(config_watcher.host), traffic if turn else None
        return functools.partial(Api, host, through, calls, turn=turn, gate=gate, proxy_headers=proxy_headers)

    traffic = RequestGate(qps, burst)
    api, lease_api, idle_api = (lane(transport, turn)(credentials) for turn in (traffic.turn, None, traffic.lull))
    async with transport.pool_manager, anonymous.pool_manager:
        yield Cluster(api, lane(anonymous, traffic.turn), namespace, traffic, lease_api, idle_api)


def _settle_proxy(config_watcher: Configuration) -> dict[str, str] | None:
    """Left to itself, aiohttp goes through the environment and looks for a .netrc, in a thread, at every request.

    The password goes in the headers that this returns, since errors quote the proxy's URL.
    """
    config_watcher.trust_env, user = False, None
    with contextlib.suppress(LookupError):
        if not config_watcher.proxy:
            proxy, user = get_env_proxy_for_url(URL(str(config_watcher.host)))
            config_watcher.proxy = str(proxy)
    return {"Authorization": user.encode()} if user else None  # aiohttp sends it as Proxy-Authorization.


async def _load(config_watcher: Configuration) -> str:
    if SERVICE_HOST_ENV_NAME in os.environ and "KUBECONFIG" not in os.environ:
        config.load_incluster_config(config_watcher)
        return Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
    file = os.environ.get("KUBECONFIG")  # The library would use what it was when it was imported.
    loader = await config.load_kube_config(file, client_configuration=config_watcher, persist_config=False)
    if getattr(loader, "exec_plugin_expiry", None):

        async def renew(_: Configuration) -> None:
            try:
                await loader.load_from_exec_plugin()  # It runs the plugin only once the token has expired.
            except config.ConfigException as error:
                raise ApiError(401, f"cannot renew the cluster's credentials: {error}") from error
            config_watcher.api_key["BearerToken"] = loader.token

        config_watcher.refresh_api_key_hook = renew
    return str((loader.current_context or {})["context"].get("namespace") or "default")
