"""Reading an image's entrypoint from its registry, for a wrapped container that names no command.

A workflow's author chooses the registry, so nothing that it says is trusted: replies are bounded in time and size
and checked against their digests, credentials never follow a redirect, and no error repeats a reply's body.
"""

import asyncio
import hashlib
import ipaddress
import platform
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from tiphys.controller.kube.images.allowed_addresses import OffLimits, RegistryAccess

DEFAULT_REGISTRY = "index.docker.io"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
TIMEOUT_SECONDS = 30.0
MAX_REPLY_BYTES = 4 << 20
MAX_REDIRECTS = 5
MAX_INDEX_DEPTH = 3

_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_DEFAULT_REGISTRY_ALIASES = {"docker.io", "registry-1.docker.io"}
_PRIVATE_NETWORKS = [ipaddress.ip_network(block) for block in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_HOST = re.compile(r"(?:[a-z0-9][a-z0-9.-]*|\[(?P<ipv6>[0-9a-f:]+)\])(?::(?P<port>\d{1,5}))?", re.ASCII)
_PATH_PART = re.compile(r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_CHALLENGE_PARAMETER = re.compile(r'\b(realm|service)=(?:"([^"]*)"|([^,\s]*))', re.IGNORECASE)

_T = TypeVar("_T")


class ImageCommand(Struct, frozen=True):
    """An image's ENTRYPOINT and CMD."""

    entrypoint: list[str]
    cmd: list[str]


class RegistryError(Exception):
    """`transient` says whether the same question may get a better answer later."""

    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


class AccessRefused(RegistryError):
    """Other credentials may do better."""


async def image_command(http: RegistryAccess, image: str, docker_configs: Sequence[bytes]) -> ImageCommand:
    """`docker_configs` are the contents of the pod's image pull secrets, in either of Docker's formats."""
    failure = f'cannot read the entrypoint of image "{image}"'
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return await _try_each_login(http, parse_reference(image), docker_configs)
    except RegistryError as error:
        raise type(error)(f"{failure}: {error}", error.transient) from None
    except OffLimits as error:
        reason = f"{str(error)[:253]} is a loopback, link-local or reserved address, which takes --allow-registry"
        transient = False
    except TimeoutError:
        reason = "the registry did not answer in time"
        transient = True
    except aiohttp.ClientSSLError:
        reason = "the registry offers no TLS connection that can be trusted"
        transient = False
    except aiohttp.ClientConnectorError as error:
        reason = f"cannot connect to {error.host}:{error.port}"
        transient = True
    except ValueError:
        reason = "the registry's answer is malformed"
        transient = False
    except aiohttp.ClientError as error:
        reason = f"the connection to the registry failed ({type(error).__name__})"
        transient = True
    raise RegistryError(f"{failure}: {reason}", transient)


# Names


class Reference(Struct, frozen=True):
    """An image's name, in its parts."""

    registry: str
    repository: str
    version: str
    """A digest where the name has one, else a tag."""

    @property
    def is_local(self) -> bool:
        """Whether plain HTTP may be tried after HTTPS. These are the hosts for which Argo allows it."""
        host = URL(f"//{self.registry}").host or ""
        if host in ("localhost", "127.0.0.1", "::1") or host.endswith(".localhost"):
            return True
        address = _address(host)
        return address is not None and any(address in network for network in _PRIVATE_NETWORKS)

    def may_lead_to(self, url: URL) -> bool:
        """A registry on the internet cannot send the controller to plain HTTP, or to an inside address."""
        if not url.host or url.scheme not in (("https", "http") if self.is_local else ("https",)):
            return False
        if url.host == URL(f"//{self.registry}").host:
            return True
        address = _address(url.host)
        if self.is_local:
            return address is None or not address.is_link_local
        return address.is_global if address else url.host.rpartition(".")[2] != "localhost"


def parse_reference(image: str) -> Reference:
    name, at, digest = image.partition("@")
    first, slash, rest = name.partition("/")
    names_host = slash and ("." in first or ":" in first or first == "localhost" or first != first.lower())
    registry, path = (_canonical(first), rest) if names_host else (DEFAULT_REGISTRY, name)
    repository, colon, tag = path.partition(":")
    if not (
        _is_host(registry)
        and len(repository) <= 255
        and all(_PATH_PART.fullmatch(part) for part in repository.split("/"))
        and (not colon or _TAG.fullmatch(tag))
        and (not at or _DIGEST.fullmatch(digest))
    ):
        raise RegistryError("the name is not a valid image reference")
    if registry == DEFAULT_REGISTRY and "/" not in repository:
        repository = f"library/{repository}"
    return Reference(registry, repository, digest or tag or "latest")


def _canonical(registry: str) -> str:
    return DEFAULT_REGISTRY if registry.lower() in _DEFAULT_REGISTRY_ALIASES else registry.lower()


def _is_host(registry: str) -> bool:
    found = _HOST.fullmatch(registry)
    if not found or int(found["port"] or 0) > 65535:
        return False
    return not found["ipv6"] or _address(found["ipv6"]) is not None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


# Pull secrets


class Login(Struct, frozen=True):
    """One entry of a Docker configuration. With nothing set, it is anonymous."""

    username: str = ""
    password: str = ""
    auth: str = ""
    identitytoken: str = ""
    registrytoken: str = ""

    def basic(self) -> str | None:
        pair = b64decode(self.auth + "==") if self.auth else f"{self.username}:{self.password}".encode()
        return None if pair == b":" else f"Basic {b64encode(pair).decode()}"


def logins_for(reference: Reference, docker_configs: Sequence[bytes]) -> list[Login]:
    """The entries that the kubelet would use for this image, the most specific first."""
    entries = [entry for config in docker_configs for entry in _entries(config)]
    matching = [(host, path, login) for host, path, login in entries if _covers(host, path, reference)]
    matching.sort(key=lambda entry: (-len(entry[1]), "*" in entry[0]))
    return [login for _, _, login in matching]


def _entries(config: bytes) -> Iterator[tuple[str, str, Login]]:
    """Like the kubelet, skips a secret that it cannot read: the image may be public, or covered by another."""
    try:
        document = msgspec.json.decode(config, type=dict[str, Any])
        logins = msgspec.convert(document.get("auths", document), dict[str, Login])
    except ValueError:
        return
    for key, login in logins.items():
        host, _, path = re.sub(r"^https?://", "", key).partition("/")
        yield _canonical(host), re.sub(r"^v[12](/|$)", "", path).rstrip("/"), login


def _covers(host: str, path: str, reference: Reference) -> bool:
    """A `*` stands for part of one label of the host's name, and never for a dot or a port."""
    patterns = re.split(r"([.:])", host)
    labels = re.split(r"([.:])", reference.registry)
    matches_host = len(patterns) == len(labels) and all(map(fnmatchcase, labels, patterns))
    matches_path = not path or f"{reference.repository}/".startswith(f"{path}/")
    return matches_path and (matches_host or host == reference.registry)


# The registry's protocol


class _Platform(Struct):
    os: str = "linux"
    architecture: str = "amd64"


class _Descriptor(Struct):
    digest: str
    platform: _Platform = msgspec.field(default_factory=_Platform)


class _Manifest(Struct):
    """An index has `manifests`, and an image has `config`."""

    manifests: list[_Descriptor] | None = None
    config: _Descriptor | None = None


class _Execution(Struct, rename="pascal"):
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None


class _Configuration(Struct):
    config: _Execution | None = None


class _Grant(Struct):
    token: str | None = None
    access_token: str | None = None


class _Reply(NamedTuple):
    url: URL
    status: int
    headers: Mapping[str, str]
    body: bytes


async def _try_each_login(http: RegistryAccess, reference: Reference, configs: Sequence[bytes]) -> ImageCommand:
    *earlier, last = logins_for(reference, configs) or [Login()]
    for login in earlier:
        try:
            return await _RegistrySession(http, reference, login).command()
        except AccessRefused:
            continue
    return await _RegistrySession(http, reference, last).command()


class _RegistrySession:
    """One attempt at one image, with one login."""

    def __init__(self, http: RegistryAccess, reference: Reference, login: Login) -> None:
        self._http = http
        self._reference = reference
        self._login = login
        self._root = URL(f"https://{reference.registry}/v2/")
        self._authorization: str | None = None

    async def command(self) -> ImageCommand:
        await self._answer_challenge(await self._ping())
        digest = await self._configuration_digest()
        execution = (await self._read("blobs", digest, _Configuration)).config or _Execution()
        return ImageCommand(execution.entrypoint or [], execution.cmd or [])

    async def _ping(self) -> _Reply:
        """Some registries ask for a login only here, and tell a stranger that a private image does not exist."""
        try:
            return await self._request(self._root)
        except aiohttp.ClientConnectionError:
            if not self._reference.is_local:
                raise
        self._root = self._root.with_scheme("http")
        return await self._request(self._root)

    async def _configuration_digest(self) -> str:
        version = self._reference.version
        for _ in range(MAX_INDEX_DEPTH + 1):
            manifest = await self._read("manifests", version, _Manifest)
            if manifest.config:
                return _digest_of(manifest.config)
            if manifest.manifests is None:
                raise RegistryError("its manifest is in neither OCI's format nor Docker's second")
            ours = [entry for entry in manifest.manifests if entry.platform == _Platform("linux", ARCHITECTURE)]
            if not ours:
                raise RegistryError(f"it is not built for linux/{ARCHITECTURE}")
            version = _digest_of(ours[0])
        raise RegistryError("its indexes are nested too deeply")

    async def _read(self, kind: str, version: str, shape: type[_T]) -> _T:
        url = self._root / self._reference.repository / kind / version
        reply = await self._request(url, self._authorization)
        if not self._authorization and await self._answer_challenge(reply):
            reply = await self._request(url, self._authorization)
        body = _successful(reply)
        algorithm, is_digest, expected = version.partition(":")
        if is_digest and hashlib.new(algorithm, body).hexdigest() != expected:
            raise RegistryError(f"the registry's content does not match {version}")
        return msgspec.json.decode(body, type=shape)

    async def _answer_challenge(self, reply: _Reply) -> bool:
        """Only the registry itself may ask for the login, not a host that it redirected to."""
        if reply.status != 401 or not _same_origin(reply.url, self._root):
            return False
        scheme, _, parameters = reply.headers.get("WWW-Authenticate", "").partition(" ")
        if scheme.lower() == "bearer":
            found = {name.lower(): quoted or bare for name, quoted, bare in _CHALLENGE_PARAMETER.findall(parameters)}
            token = self._login.registrytoken or await self._token(found.get("realm", ""), found.get("service", ""))
            self._authorization = f"Bearer {token}"
        else:
            self._authorization = self._login.basic()
        return self._authorization is not None

    async def _token(self, realm: str, service: str) -> str:
        query = {"service": service, "scope": f"repository:{self._reference.repository}:pull"}
        if refresh_token := self._login.identitytoken:
            form = query | {"grant_type": "refresh_token", "refresh_token": refresh_token, "client_id": "tiphys"}
            reply = await self._request(URL(realm), form=form)
        else:
            reply = await self._request(URL(realm).update_query(query), self._login.basic())
        grant = msgspec.json.decode(_successful(reply), type=_Grant)
        if not (token := grant.token or grant.access_token):
            raise RegistryError("the registry granted no token")
        return token

    async def _request(self, url: URL, authorization: str | None = None, form: dict[str, str] | None = None) -> _Reply:
        for _ in range(MAX_REDIRECTS + 1):
            reply = await self._send(url, authorization, form)
            if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
                return reply
            # A signed address is void if its escapes are normalised.
            url = url.join(URL(reply.headers["Location"], encoded=True))
            if not _same_origin(url, reply.url):
                authorization = None
                form = None
        raise RegistryError("the registry redirects too often")

    async def _send(self, url: URL, authorization: str | None, form: dict[str, str] | None) -> _Reply:
        if not self._reference.may_lead_to(url):
            raise RegistryError(f"the registry refers to {url.scheme}://{url.host or ''}, which is not allowed")
        headers = {"Accept": ", ".join((*_MANIFEST_TYPES, "*/*"))}
        if authorization:
            headers["Authorization"] = authorization
        options = {"headers": headers, "data": form, "allow_redirects": False, "raise_for_status": False}
        method = "POST" if form else "GET"
        async with await self._http.request(self._reference.registry, method, url, **options) as response:
            return _Reply(url, response.status, response.headers, await _bounded_body(response))


async def _bounded_body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise RegistryError(f"the registry's answer is larger than {MAX_REPLY_BYTES} bytes")
    return bytes(body)


def _successful(reply: _Reply) -> bytes:
    if reply.status == 200:
        return reply.body
    if reply.status in (401, 403):
        raise AccessRefused(f"the registry refuses access (HTTP {reply.status}); check imagePullSecrets")
    if reply.status == 404:  # Also how some registries hide an image from the wrong login.
        raise AccessRefused("the registry has no such image (HTTP 404)")
    transient = reply.status in (408, 429) or reply.status >= 500
    raise RegistryError(f"the registry answered HTTP {reply.status}", transient)


def _digest_of(descriptor: _Descriptor) -> str:
    """Checked, because it becomes part of a URL."""
    if not _DIGEST.fullmatch(descriptor.digest):
        raise RegistryError("its manifest holds an invalid digest")
    return descriptor.digest


def _same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)
