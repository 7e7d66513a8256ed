"""Requests to the API server, as bytes in and bytes out.

kubernetes_asyncio supplies the configuration, the credentials and the connections. Its models are left aside:
building one pod takes fifty times as long as decoding the fields that we read.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

import aiohttp
import msgspec
import yaml
from kubernetes_asyncio import config
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from kubernetes_asyncio.config.incluster_config import SERVICE_HOST_ENV_NAME, SERVICE_TOKEN_FILENAME
from yarl import URL

from controller.model.codec import to_json

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

# The API server gives up on a request after a minute.
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=75, sock_connect=10)

Credentials = Callable[[], Awaitable[str | None]]


class NoCluster(Exception):
    """The controller cannot work with this configuration, however often it tries."""


class ApiError(Exception):
    """`status` is 0 if there was no answer."""

    def __init__(self, status: int, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.reason = status, reason

    @property
    def uncertain(self) -> bool:
        """Whether the request may have taken effect all the same."""
        return self.status == 0 or self.status >= 500

    @property
    def transient(self) -> bool:
        return self.uncertain or self.status in (401, 408, 429)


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


def path_of(root: str, plural: str, namespace: str = "", name: str = "") -> str:
    """Names are users' text, so each stays one segment of the path."""
    segments = [*(("namespaces", namespace) if namespace else ()), plural, *((name,) if name else ())]
    if dots := next((segment for segment in segments if segment in (".", "..")), None):
        raise ApiError(400, f"{dots!r} is not a valid name")
    return "/".join([root, *(quote(segment, safe=":") for segment in segments)])


class Api:
    def __init__(self, configuration: Configuration, transport: RESTClientObject, credentials: Credentials) -> None:
        self._host, self._http, self._credentials = str(configuration.host), transport.pool_manager, credentials
        self._transport = transport

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, str] | None = None,
        content_type: str = JSON,
    ) -> bytes:
        data = body if body is None or isinstance(body, bytes) else to_json(body)
        async with self._request(method, path, data, query, content_type, _REQUEST_TIMEOUT) as response:
            return await response.read()

    async def find(self, path: str) -> bytes | None:
        try:
            return await self.call("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    @contextlib.asynccontextmanager
    async def stream(self, path: str, query: Mapping[str, str], silence: float) -> AsyncIterator[aiohttp.StreamReader]:
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silence)
        async with self._request("GET", path, None, query, JSON, timeout) as response:
            yield response.content

    @contextlib.asynccontextmanager
    async def _request(
        self,
        method: str,
        path: str,
        data: bytes | None,
        query: Mapping[str, str] | None,
        content_type: str,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Content-Type": content_type, "User-Agent": "tiphys", "Accept-Encoding": "identity"}
        if authorization := await self._credentials():
            headers["Authorization"] = authorization
        with _network_errors():
            async with self._http.request(
                method,
                URL(self._host + path, encoded=True).with_query(query),
                data=data,
                headers=headers,
                timeout=timeout,
                allow_redirects=False,
                proxy=self._transport.proxy,
                server_hostname=self._transport.server_hostname,
            ) as response:
                if response.status >= 300:
                    raise error_in(await response.read(), response.status)
                yield response


@contextlib.contextmanager
def _network_errors() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ApiError(0, f"no answer from the API server: {str(error) or 'timed out'}") from error


class Cluster(msgspec.Struct):
    api: Api
    namespace: str  # The controller's own.


@contextlib.asynccontextmanager
async def connect() -> AsyncIterator[Cluster]:
    """In a pod, its service account, unless KUBECONFIG is set. Anywhere else, the kubeconfig."""
    configuration = Configuration()
    configuration.connection_pool_maxsize = 0  # Watches hold connections for good, so callers limit their own calls.
    try:
        namespace = await _load(configuration)
        transport = RESTClientObject(configuration)
    except (config.ConfigException, OSError, yaml.YAMLError) as error:
        raise NoCluster(f"cannot load the cluster's credentials: {' '.join(str(error).split())}") from error

    async def credentials() -> str | None:
        token: str | None = await configuration.get_api_key_with_prefix("BearerToken")
        return token

    async with transport.pool_manager:
        yield Cluster(Api(configuration, transport, credentials), namespace)


async def _load(configuration: Configuration) -> str:
    if SERVICE_HOST_ENV_NAME in os.environ and "KUBECONFIG" not in os.environ:
        config.load_incluster_config(configuration)
        return Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
    loader = await config.load_kube_config(client_configuration=configuration, persist_config=False)
    if getattr(loader, "exec_plugin_expiry", None):

        async def renew(_: Configuration) -> None:
            try:
                await loader.load_from_exec_plugin()  # It runs the plugin only once the token has expired.
            except config.ConfigException as error:
                raise ApiError(401, f"cannot renew the cluster's credentials: {error}") from error
            configuration.api_key["BearerToken"] = loader.token

        configuration.refresh_api_key_hook = renew
    return str((loader.current_context or {})["context"].get("namespace") or "default")
