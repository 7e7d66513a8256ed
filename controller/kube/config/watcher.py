"""Watching Argo's controller ConfigMap.

The last good one is kept with the log, for a controller or a replica that starts while it is broken or deleted.
"""

import logging
from collections.abc import Awaitable, Callable

import anyio
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectIdentity
from tiphys.controller.kube.config.environment import Environment
from tiphys.controller.kube.config.schema import Broken, Config, config_in, has_guards, with_guards_of
from tiphys.controller.service.backoff import Backoff
from tiphys.store.capabilities import ConfigCopy, SavedConfig
from tiphys.store.errors import LogUnavailable

# Asked when there is no ConfigMap. It gives the reason why the defaults will not do, if there is one.
WhyNeeded = Callable[[], Awaitable[str]]

logger = logging.getLogger(__name__)


class _ConfigMap(Struct):
    metadata: ObjectIdentity = ObjectIdentity()
    data: dict[str, str] = {}


class ConfigWatcher:
    """The `Watcher` of the ConfigMap. `now` is what is in force, and a broken or deleted ConfigMap lifts no guard."""

    def __init__(
        self, name: str, environment: Environment | None = None, watched: str = "", why_needed: WhyNeeded | None = None
    ) -> None:
        """`watched` is the namespace that the flags name, which comes before the ConfigMap's."""
        self._why_needed = why_needed
        self.now = Config()
        self.environment = environment or Environment()
        self._watched = watched
        self.unreadable = frozenset[str]()  # The guards that a broken ConfigMap may be meant to set.
        self.read = anyio.Event()  # Something is in force.
        self.replaced = anyio.Event()  # Set when `now` is, and then itself replaced.
        self._name = name
        self._copy = _LastGoodCopy(name)
        self._seen: dict[str, str] | None = None

    async def keep_copy_in(self, storage: ConfigCopy) -> None:
        """Where to keep the copy of the last good one. Call it before the watch starts."""
        self._copy.storage = storage
        await self._copy.load()

    async def retry_saves(self) -> None:
        await self._copy.retry_saves()

    async def until_changed(self, part: Callable[[Config], object]) -> None:
        before = part(self.now)
        while part(self.now) == before:
            await self.replaced.wait()

    def serves(self, namespace: str) -> bool:
        return (self._watched or self.now.namespace) in ("", namespace)

    def listing(self) -> None:
        pass

    async def listed(self) -> None:
        if self._seen is not None or self.read.is_set():
            return
        await self._copy.load()
        if self._copy.fault:
            logger.warning("nothing runs until there is a ConfigMap %s, since %s", self._name, self._copy.fault)
        elif (kept := self._copy.config) and has_guards(kept):
            logger.warning("ConfigMap %s has gone, and stays in force until another takes its place", self._name)
            self._replace(kept)
        elif self._why_needed and (reason := await self._why_needed()):
            logger.warning("nothing runs until there is a ConfigMap %s, since %s", self._name, reason)
        else:
            logger.info("ConfigMap %s: there is none, so the defaults are in force", self._name)
            await self._copy.save({}, 0)
            self._replace(Config())

    def failed(self, error: ApiError) -> None:
        """A copy of no ConfigMap says nothing of what the one that cannot be read holds."""
        if not error.transient and not self.read.is_set():
            if (kept := self._copy.config) and kept != Config():
                self._replace(kept)
            effect = "the last good one stays in force" if self.read.is_set() else "nothing runs until it can"
            logger.warning("ConfigMap %s cannot be read, so %s", self._name, effect)

    async def changed(self, raw: Raw, removed: bool) -> None:
        if removed:  # As in Argo. `kubectl replace --force` must not lift the limits for a moment.
            logger.warning("ConfigMap %s was deleted, and stays in force", self._name)
        elif (found := msgspec.json.decode(raw, type=_ConfigMap)).data != self._seen:
            self._seen = found.data
            try:
                self._apply(found.data)
            except Broken as fault:
                await self._fall_back(found.data, fault)
            else:
                await self._copy.save(found.data, int(found.metadata.resource_version or 0))

    def _apply(self, data: dict[str, str]) -> None:
        config, unsupported = config_in(data)
        logger.info("ConfigMap %s is in force", self._name)
        if unsupported:
            logger.warning("ConfigMap %s has settings that are not supported: %s", self._name, ", ".join(unsupported))
        self._replace(config)

    def _replace(self, config: Config, unreadable: frozenset[str] = frozenset()) -> None:
        if self.read.is_set() and self.now.namespace not in ("", config.namespace) and not self._watched:
            logger.warning("restart the controller for it to run workflows outside %s", self.now.namespace)
        self.now = config
        self.unreadable = unreadable
        self.read.set()
        self.replaced.set()
        self.replaced = anyio.Event()

    async def _fall_back(self, data: dict[str, str], fault: Broken) -> None:
        """With no good one, the defaults could run another instance's workflows, or run ours with no limits."""
        if not self.read.is_set():
            await self._copy.load()
        good = self.now if self.read.is_set() else self._copy.config
        if good:
            self._replace(*with_guards_of(data, good))
        effect = "the last good one stays in force" if self.read.is_set() else "nothing runs until it is mended"
        logger.warning("ConfigMap %s is broken, so %s: %s", self._name, effect, fault)
        if self.unreadable:
            logger.warning("until it is mended, what may be guarded by %s waits", ", ".join(sorted(self.unreadable)))


class _LastGoodCopy:
    def __init__(self, name: str) -> None:
        self.storage: ConfigCopy | None = None
        self.config: Config | None = None  # As last loaded.
        self.fault = ""  # There is a copy, but what it guards cannot be told.
        self._name = name
        self._newest = 0  # Versions go back when a cluster is restored.
        self._unsaved: SavedConfig | None = None
        self._failed = anyio.Event()

    async def load(self) -> None:
        """A copy that is out of reach may hold guards, so it is waited for."""
        backoff = Backoff()
        last_problem = ""
        while self.storage:
            try:
                self._parse(await self.storage.load())
                return
            except LogUnavailable as error:
                if last_problem != str(error):
                    logger.warning("waiting for the copy of ConfigMap %s: %s", self._name, error)
                last_problem = str(error)
            await backoff.wait()

    def _parse(self, kept: SavedConfig | None) -> None:
        self.config = None
        self.fault = ""
        if kept:
            self._newest = max(self._newest, kept.version)
            try:
                self.config = config_in(msgspec.json.decode(kept.data, type=dict[str, str]))[0]
            except (msgspec.DecodeError, UnicodeError, Broken) as error:
                self.fault = f"the copy of the last one is broken: {error}"

    async def save(self, data: dict[str, str], version: int) -> None:
        self._unsaved = SavedConfig(msgspec.json.encode(data), version)
        self._newest = max(self._newest, version)
        if not self._failed.is_set() and (problem := await self._try_to_save()):
            logger.warning("cannot keep a copy of ConfigMap %s for now: %s", self._name, problem)
            self._failed.set()

    async def retry_saves(self) -> None:
        """Apart from the watch, so that a change applies even while it cannot be kept."""
        while True:
            await self._failed.wait()
            backoff = Backoff()
            while self._unsaved:
                await backoff.wait()
                await self._try_to_save()
            self._failed = anyio.Event()

    async def _try_to_save(self) -> str:
        """Gives the problem, if there is one."""
        kept = self._unsaved
        try:
            if self.storage and kept:
                await self.storage.save(kept, self._newest)
        except LogUnavailable as error:
            return str(error)
        if self._unsaved is kept:
            self._unsaved = None
        return ""
