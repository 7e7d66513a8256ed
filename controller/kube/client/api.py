"""Requests to the API server, as bytes in and bytes out.

kubernetes_asyncio supplies the configuration, the credentials and the connections. Its models are left aside:
building one pod takes fifty times as long as decoding the fields that we read.
"""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping

import aiohttp
from yarl import URL

from tiphys.controller.kube.client.backpressure import Backpressure
from tiphys.controller.kube.client.errors import ApiError, error_in
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.lazy_import import RESTClientObject
from tiphys.controller.kube.client.rate_limit import GatedBody, RequestGate
from tiphys.controller.kube.client.retry_after_429 import wait_for_retry_after
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.service.metrics import kubernetes as metrics

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


# The API server gives up on a request after a minute.
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=75, sock_connect=10)
_ONLY_METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_UNCHECKED = {"fieldValidation": "Ignore"}

Credentials = Callable[[], Awaitable[str | None]]
Throttle = Callable[[str], Awaitable[None]]  # Returns when a request with this method may leave.

logger = logging.getLogger(__name__)


class Api:
    """An HTTP client for the API server. It retries nothing: every failure, of the network too, is an `ApiError`."""

    def __init__(
        self,
        host: str,
        transport: RESTClientObject,
        calls: FairLimiter,
        credentials: Credentials,
        throttle: Throttle | None = None,
        gate: RequestGate | None = None,
        proxy_headers: Mapping[str, str] | None = None,
    ) -> None:
        self.on_behalf_of = ""  # The namespace whose share its calls take. Otherwise, the one that each is about.
        self.backpressure = Backpressure()
        self._throttle = throttle
        self._gate = gate
        self._proxy_headers = proxy_headers
        self._host = host
        self._transport = transport
        self._calls = calls
        self._credentials = credentials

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
        """Like `get`, but None for a 404."""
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
        self, path: str, query: Mapping[str, str], read_timeout: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=read_timeout)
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
        if self._throttle:
            await self._throttle(method)
        url = URL(self._host + path, encoded=True)
        began = time.monotonic()
        status = 0
        try:
            response: aiohttp.ClientResponse = await self._transport.pool_manager.request(
                method,
                url.with_query(query) if query else url,
                data=GatedBody(data, self._gate) if data and self._gate else data,
                headers=headers,
                timeout=timeout,
                allow_redirects=False,
                proxy=self._transport.proxy,
                proxy_headers=self._proxy_headers,
                server_hostname=self._transport.server_hostname,
            )
            status = response.status
        finally:
            _record_request("WATCH" if query and "watch" in query else method, path, status, time.monotonic() - began)
        if status >= 300:
            async with response:
                error = error_in(await response.read(), status)
            if self._throttle:  # Only the Lease's client has none, and renewals cannot wait.
                await wait_for_retry_after(response.headers.get("Retry-After", ""))
            raise error
        return response


def _namespace_in(path: str) -> str:
    return path.partition("/namespaces/")[2].partition("/")[0]


def _record_request(method: str, path: str, status: int, seconds: float) -> None:
    metrics.request_done(method, path, status, seconds)
    logger.debug("%s %s: %d in %.3f s", method, path, status, seconds)


@contextlib.contextmanager
def _network_errors() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        sent = not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        raise ApiError(0, f"no answer from the API server: {str(error) or 'timed out'}", sent=sent) from error
