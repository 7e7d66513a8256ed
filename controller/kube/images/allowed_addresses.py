"""Which addresses an image's name may lead the controller to.

Loopback is the controller's own pod, and link-local addresses and metadata services are its node's. A workflow's pod
could not reach those as the controller does, so they are refused unless the operator lists the registry.
"""

import contextlib
import socket
from collections.abc import AsyncIterator, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from tiphys.controller.proxies import proxy_for, split_credentials

_OFF_LIMITS = [
    ip_network(block)
    for block in (
        "0.0.0.0/8",
        "127.0.0.0/8",
        "169.254.0.0/16",
        "224.0.0.0/3",
        "fe80::/10",
        "ff00::/8",
        # The clouds' metadata services that are not link-local: Alibaba's, Azure's, AWS's and Google's.
        "100.100.100.200",
        "168.63.129.16",
        "fd00:ec2::/32",
        "fd20:ce::254",
    )
]
# These end in an IPv4 address: compatible, which covers `::` and `::1`, mapped, translated, and NAT64.
_CARRYING_IPV4 = [ip_network(block) for block in ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]


class OffLimits(Exception):
    """The argument is the host, as it was named."""


def is_off_limits(host: str) -> bool:
    """So is a spelling such as `127.1`, which no registry uses, and which programs read in different ways."""
    try:
        address = ip_address(host)
    except ValueError:
        return True
    if isinstance(address, IPv6Address):
        is_carrier = any(address in network for network in _CARRYING_IPV4)
        address = IPv4Address(address.packed[-4:]) if is_carrier else address.sixtofour or address
    return any(address in network for network in _OFF_LIMITS)


def origin_of(registry: str) -> tuple[str, int | None]:
    """From `HOST` or `HOST:PORT`. Raises ValueError."""
    url = URL(f"//{registry}")
    if not url.raw_host or url.user or set(registry) & set("/?#* "):
        raise ValueError(registry)
    return url.raw_host, url.explicit_port


class _CheckedResolver(AbstractResolver):
    """The connection goes to the very addresses that were checked, so a second answer cannot change them."""

    def __init__(self, resolver: AbstractResolver) -> None:
        self._resolver = resolver

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await self._resolver.resolve(host, port, family)
        if allowed := [each for each in found if not is_off_limits(each["host"])]:
            return allowed
        raise OffLimits(host)

    async def close(self) -> None:
        await self._resolver.close()


class RegistryAccess:
    """Chooses the HTTP session for each request to a registry, which decides the addresses that it may reach."""

    def __init__(
        self,
        checked: aiohttp.ClientSession,
        unchecked: aiohttp.ClientSession,
        resolver: AbstractResolver,
        listed: Iterable[str],
    ) -> None:
        self._resolver = _CheckedResolver(resolver)
        self._checked = checked
        self._unchecked = unchecked
        self._listed = set(map(origin_of, listed))

    async def request(self, registry: str, method: str, url: URL, **options: Any) -> aiohttp.ClientResponse:
        """On behalf of `registry`. Raises `OffLimits`."""
        session = self._session_for(registry, url)
        proxy, login = split_credentials(proxy_for(str(url)))
        if not proxy:
            return await session.request(method, url, **options)
        if session is self._checked:
            with contextlib.suppress(OSError):  # Often only the proxy can resolve it, and then its own rules apply.
                await self._resolver.resolve(url.raw_host or "", url.port or 0, socket.AF_UNSPEC)
        return await self._unchecked.request(method, url, proxy=proxy, proxy_headers=login, **options)

    def _session_for(self, registry: str, url: URL) -> aiohttp.ClientSession:
        host = url.raw_host or ""
        is_listed = (host, url.port) in self._listed or (url.is_default_port() and (host, None) in self._listed)
        if is_listed and origin_of(registry) in self._listed:
            return self._unchecked
        is_literal = ":" in host or host.replace(".", "").isdigit()  # aiohttp then asks no resolver.
        if is_literal and is_off_limits(host):
            raise OffLimits(host)
        return self._checked


@contextlib.asynccontextmanager
async def registry_access(
    listed: Iterable[str], resolver: AbstractResolver | None = None
) -> AsyncIterator[RegistryAccess]:
    """Two sessions, so that no connection to a listed registry is used again for another."""

    def session(through: AbstractResolver) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(resolver=through)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), trust_env=False)

    resolver = resolver or aiohttp.ThreadedResolver()
    async with session(_CheckedResolver(resolver)) as checked, session(resolver) as unchecked:
        yield RegistryAccess(checked, unchecked, resolver, listed)
