"""API discovery: finding a kind by the names that kubectl accepts."""

import itertools
import time

import anyio
import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import root_of
from tiphys.controller.service.runtime import TerminalError

_CACHE_SECONDS = 60


class Kind(Struct, rename="camel"):
    """An APIResource. `name` is its plural."""

    name: str
    kind: str
    namespaced: bool
    singular_name: str = ""
    short_names: list[str] | None = None
    categories: list[str] | None = None
    api_version: str = ""

    def is_named(self, word: str) -> bool:
        return word in (self.name, self.singular_name, self.kind.lower())


class _Kinds(Struct):
    resources: list[Kind] | None = None


class _Version(Struct, rename="camel"):
    group_version: str


class _Group(Struct, rename="camel"):
    versions: list[_Version]
    preferred_version: _Version


class _Groups(Struct):
    groups: list[_Group]


class Discovery:
    """Any account may read this, so the controller reads it once for all of them."""

    def __init__(self, api: Api, cache_seconds: float = _CACHE_SECONDS) -> None:
        self._api = api
        self._lock = anyio.Lock()
        self._cache_seconds = cache_seconds
        self._kinds: dict[str, list[Kind]] = {}
        self._versions: list[str] = []
        self._read_at = time.monotonic()

    async def by_kind(self, api_version: str, kind: str) -> Kind:
        async with self._lock:
            for is_second_look in (False, True):
                self._forget_if(is_second_look)
                if found := [each for each in await self._kinds_in(api_version) if each.kind == kind]:
                    return found[0]
        raise TerminalError(f'no matches for kind "{kind}" in version "{api_version}": ensure CRDs are installed first')

    async def by_word(self, word: str) -> Kind:
        """`word` is a plural, singular, kind or short name, then perhaps `.group` or `.version.group`."""
        name, _, qualifier = word.lower().partition(".")
        async with self._lock:
            for is_second_look in (False, True):
                self._forget_if(is_second_look)
                versions = [version for version in await self._all_versions() if _qualifies(version, qualifier)]
                kinds = [kind for version in versions for kind in await self._kinds_unless_down(version)]
                by_name = (kind for kind in kinds if kind.is_named(name))
                by_short_name = (kind for kind in kinds if name in (kind.short_names or ()))
                if found := next(itertools.chain(by_name, by_short_name), None):
                    return found
        raise TerminalError(f'the server doesn\'t have a resource type "{word}"')

    async def all_by_word(self, word: str) -> list[Kind]:
        """The kinds of a category, such as `all`, each in its preferred version. Or else the one kind."""
        if "." in word:  # No category has a dot, and a qualified name needs only its own group read.
            return [await self.by_word(word)]
        found: dict[tuple[str, str], Kind] = {}
        async with self._lock:
            self._forget_if(missed=False)
            for version in await self._all_versions():
                for kind in await self._kinds_unless_down(version):
                    if word in (kind.categories or ()):
                        found.setdefault((version.rpartition("/")[0], kind.name), kind)
        return list(found.values()) or [await self.by_word(word)]

    async def in_group(self, group: str) -> list[Kind]:
        """Those of the preferred version come first."""
        async with self._lock:
            self._forget_if(missed=False)
            versions = [version for version in await self._all_versions() if version.startswith(f"{group}/")]
            return [kind for version in versions for kind in await self._kinds_in(version)]

    def _forget_if(self, missed: bool) -> None:
        """An earlier step may just have installed the CRD."""
        if missed or time.monotonic() - self._read_at > self._cache_seconds:
            self._kinds = {}
            self._versions = []
            self._read_at = time.monotonic()

    async def _all_versions(self) -> list[str]:
        if not self._versions:
            groups = msgspec.json.decode(await self._api.call("GET", "/apis"), type=_Groups).groups
            in_order = (each.group_version for group in groups for each in (group.preferred_version, *group.versions))
            self._versions = list(dict.fromkeys(["v1", *in_order]))
        return self._versions

    async def _kinds_unless_down(self, api_version: str) -> list[Kind]:
        """One broken extension server must not hide every other kind."""
        try:
            return await self._kinds_in(api_version)
        except ApiError as error:
            if error.status != 503:
                raise
            return []

    async def _kinds_in(self, api_version: str) -> list[Kind]:
        if api_version not in self._kinds:
            listed = msgspec.json.decode(await self._api.find(root_of(api_version)) or b"{}", type=_Kinds).resources
            kinds = [msgspec.structs.replace(kind, api_version=api_version) for kind in listed or ()]
            self._kinds[api_version] = [kind for kind in kinds if "/" not in kind.name]
        return self._kinds[api_version]


def _qualifies(api_version: str, qualifier: str) -> bool:
    group, _, version = api_version.rpartition("/")
    return not qualifier or qualifier in (group, f"{version}.{group}") or group.startswith(f"{qualifier}.")
