"""Requests to one server: who may see the token, what is tried again, and what each failure is called."""

import asyncio
import contextlib
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from http import HTTPStatus
from ipaddress import ip_address
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from aiohttp.abc import ResolveResult

from tiphys.controller.client.endpoint import Endpoint
from tiphys.controller.client.errors import RequestRefused, ServerUnusable
from tiphys.controller.client.tokens import TokenSource
from tiphys.controller.proxies import proxy_for, split_credentials
from tiphys.controller.version import VERSION

Query = Sequence[tuple[str, str]]
_Answer = TypeVar("_Answer")

_TIMEOUT = aiohttp.ClientTimeout(connect=15, sock_read=120)
_MAX_SECONDS_THROTTLED = 120  # For one request.
_LONG_WAIT_SECONDS = 5
_TRIES_WHILE_UNAVAILABLE = 3
_UNAVAILABLE = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)
_MAX_MESSAGE_LENGTH = 1000


class _Response(NamedTuple):
    status: int
    body: bytes
    retry_after: int
    location: str


class _Unreachable(ServerUnusable):
    """It may be restarting."""


class _ErrorBody(msgspec.Struct):
    message: str


class Connection:
    """If `patient`, it waits without limit for a server that has answered once."""

    def __init__(
        self,
        endpoint: Endpoint,
        tokens: TokenSource,
        session: aiohttp.ClientSession,
        notify: Callable[[str], None],
        patient: bool,
    ) -> None:
        self.endpoint = endpoint
        self._tokens = tokens
        self._session = session
        self._notify = notify
        self._patient = patient
        self._has_answered = False
        # Anything but loopback is HTTPS, of which a proxy sees only the encrypted tunnel.
        self._proxy, self._proxy_headers = split_credentials("" if endpoint.is_loopback else proxy_for(endpoint.url))

    async def get(self, path: str, answer: type[_Answer], query: Query = ()) -> _Answer:
        response = await self._send_until_answered(path, query)
        if response.status != HTTPStatus.OK:
            raise self._error_for(response)
        self._has_answered = True
        try:
            return msgspec.json.decode(response.body, type=answer)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            why = self._quoted(str(error))
            raise ServerUnusable(f"{self.endpoint} does not answer as this release of Tiphys does: {why}") from None

    async def _send_until_answered(self, path: str, query: Query) -> _Response:
        failures = seconds_throttled = 0
        may_renew = True
        while True:
            waits_forever = self._patient and self._has_answered
            try:
                response = await self._send(path, query)
            except _Unreachable as error:
                failures += 1
                if not waits_forever and (failures >= _TRIES_WHILE_UNAVAILABLE or not self._has_answered):
                    raise
                if failures == _TRIES_WHILE_UNAVAILABLE:
                    self._notify(f"Still trying: {error}")
                await asyncio.sleep(min(failures, 10))
                continue
            if response.status == HTTPStatus.UNAUTHORIZED and may_renew and self._has_answered and self._tokens.renew():
                may_renew = False
            elif response.status == HTTPStatus.TOO_MANY_REQUESTS:
                before, seconds_throttled = seconds_throttled, seconds_throttled + response.retry_after
                if seconds_throttled > _MAX_SECONDS_THROTTLED and not waits_forever:
                    return response
                if before < _LONG_WAIT_SECONDS <= seconds_throttled:
                    self._notify(f"Waiting for {self.endpoint}, which limits each caller's requests.")
                await asyncio.sleep(min(response.retry_after, _MAX_SECONDS_THROTTLED))
            else:
                return response

    async def _send(self, path: str, query: Query) -> _Response:
        try:
            async with self._session.get(
                f"{self.endpoint.url}/api/v1/{path}",
                params=[(name, value.encode(errors="backslashreplace").decode()) for name, value in query],
                # Never a header of the session, since aiohttp sends those to a proxy too.
                headers={"Authorization": f"Bearer {self._tokens.token()}"},
                allow_redirects=False,
                proxy=self._proxy or None,
                proxy_headers=self._proxy_headers,
            ) as answer:
                wait = answer.headers.get("Retry-After", "")
                seconds = max(int(wait), 1) if wait.isascii() and wait.isdigit() and len(wait) < 10 else 1
                response = _Response(answer.status, await answer.read(), seconds, answer.headers.get("Location", ""))
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", "").rstrip(".")
            raise ServerUnusable(
                f"the certificate of {self.endpoint} is not trusted, so no token was sent: {why}. "
                "--certificate-authority names the file of an authority to trust"
            ) from None
        except aiohttp.ClientSSLError as error:
            why = getattr(error.os_error, "reason", None) or "no reason given"
            advice = "; if it runs with --no-tls, write http://" if self.endpoint.is_loopback else ""
            raise ServerUnusable(f"cannot set up TLS with {self.endpoint} ({why}){advice}") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            through = f" through the proxy {self._proxy}" if self._proxy else ""
            raise _Unreachable(f"cannot reach {self.endpoint}{through}: {self._reason_for(error)}") from None
        if response.status in _UNAVAILABLE:
            raise _Unreachable(f"{self.endpoint} is unavailable: {self._detail(response) or response.status}")
        return response

    def _reason_for(self, error: Exception) -> str:
        match error:
            case TimeoutError():
                return "it does not answer in time"
            case aiohttp.ClientConnectorError(os_error=OSError(errno=int(number))) if number > 0:
                return os.strerror(number)
            case aiohttp.ClientConnectorError(os_error=cause):
                return cause.strerror or str(cause)
            case aiohttp.ServerDisconnectedError():
                may_want_tls = not (self.endpoint.uses_tls or self._has_answered)
                return f"it closed the connection{'; if it uses TLS, write https://' if may_want_tls else ''}"
            case aiohttp.ClientHttpProxyError(status=status):
                return f"the proxy answered with status {status}"
            case aiohttp.ClientResponseError():
                return "its answer is not HTTP"
        return self._quoted(str(error))

    def _error_for(self, response: _Response) -> Exception:
        status, detail = response.status, self._detail(response)
        if 300 <= status < 400:
            target = self._quoted(response.location.partition("?")[0]) or "another address"
            return ServerUnusable(f"{self.endpoint} redirects to {target}, and a token is never sent on to there")
        if status == HTTPStatus.UNAUTHORIZED:
            return ServerUnusable(f"{self.endpoint} does not accept {self._tokens.origin}{detail and f': {detail}'}")
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return ServerUnusable(f"{self.endpoint} has had too many requests; try again in {response.retry_after} s")
        if detail in ("", HTTPStatus.NOT_FOUND.phrase):
            return ServerUnusable(f"{self.endpoint} answered with status {status}; is that the URL of `tiphys serve`?")
        return RequestRefused(status, detail)

    def _detail(self, response: _Response) -> str:
        try:
            return self._quoted(msgspec.json.decode(response.body, type=_ErrorBody).message)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return ""

    def _quoted(self, text: str) -> str:
        return self._tokens.hidden_in(text)[:_MAX_MESSAGE_LENGTH]


@contextlib.asynccontextmanager
async def connect(
    endpoint: Endpoint, tokens: TokenSource, notify: Callable[[str], None], patient: bool = False
) -> AsyncIterator[Connection]:
    """`notify` is told why a request takes long."""
    resolver = _LoopbackResolver() if endpoint.is_loopback else aiohttp.ThreadedResolver()
    connector = aiohttp.TCPConnector(ssl=_tls_settings(endpoint), resolver=resolver)
    headers = {"User-Agent": f"tiphys/{VERSION}", "Accept": "application/json"}
    async with aiohttp.ClientSession(connector=connector, headers=headers, timeout=_TIMEOUT) as session:
        yield Connection(endpoint, tokens, session, notify, patient)


def _tls_settings(endpoint: Endpoint) -> ssl.SSLContext | bool:
    """True is the system's roots."""
    if endpoint.skips_verification:
        return False
    if not (file := endpoint.certificate_authority):
        return True
    try:
        return ssl.create_default_context(cafile=file)
    except ssl.SSLError:
        raise ServerUnusable(f"the certificate authority {file} holds no certificate in PEM format") from None
    except OSError as error:
        raise ServerUnusable(f"cannot read the certificate authority {file}: {error.strerror}") from None


class _LoopbackResolver(aiohttp.ThreadedResolver):
    """Without an entry in /etc/hosts, DNS would decide where `localhost` is."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if on_loopback := [each for each in found if ip_address(each["host"]).is_loopback]:
            return on_loopback
        raise OSError(f"{host} is not a loopback address here")
