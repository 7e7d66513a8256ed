"""Argo's controller ConfigMap, followed as it changes.

The last good one is kept beside a log that is a file, for a restart. A replica has no copy, and waits for a good one.
"""

import contextlib
import logging
from pathlib import Path

import anyio
import msgspec
from msgspec import Raw, Struct

from controller.kube.api import ApiError
from controller.kube.config_reading import Broken, Config, config_in, has_guards, with_guards_of
from controller.kube.guards.settings import Environment
from store.address import Log

logger = logging.getLogger(__name__)


class _ConfigMap(Struct):
    data: dict[str, str] = {}


class Configuration:
    def __init__(self, name: str, log: Log, environment: Environment | None = None, watched: str = "") -> None:
        """`watched` is the namespace that the flags name, which comes before the ConfigMap's."""
        self.now, self.environment, self._watched = Config(), environment or Environment(), watched
        self.unreadable = frozenset[str]()  # The guards that a broken ConfigMap may be meant to set.
        self.read = anyio.Event()  # Something is in force.
        self.replaced = anyio.Event()  # Set when `now` is, and then itself replaced.
        self._name, self._copy = name, Path(f"{log.resolve()}-settings.json") if isinstance(log, Path) else None
        self._seen: dict[str, str] | None = None

    def serves(self, namespace: str) -> bool:
        return (self._watched or self.now.namespace) in ("", namespace)

    def listing(self) -> None:
        pass

    async def listed(self) -> None:
        if self._seen is not None or self.read.is_set():
            return
        if (kept := self._kept()) and has_guards(kept):
            logger.warning("ConfigMap %s has gone, and stays in force until another takes its place", self._name)
            self._replace(kept)
        else:
            logger.info("ConfigMap %s: there is none, so the defaults are in force", self._name)
            self._save({})
            self._replace(Config())

    def failed(self, error: ApiError) -> None:
        """A copy of no ConfigMap says nothing of what the one that cannot be read holds."""
        if not error.transient and not self.read.is_set():
            if (kept := self._kept()) and kept != Config():
                self._replace(kept)
            effect = "the last good one stays in force" if self.read.is_set() else "nothing runs until it can"
            logger.warning("ConfigMap %s cannot be read, so %s", self._name, effect)

    async def changed(self, raw: Raw, removed: bool) -> None:
        if removed:  # As in Argo. `kubectl replace --force` must not lift the limits for a moment.
            logger.warning("ConfigMap %s was deleted, and stays in force", self._name)
        elif (data := msgspec.json.decode(raw, type=_ConfigMap).data) != self._seen:
            self._seen = data
            try:
                self._apply(data)
            except Broken as fault:
                self._fall_back(data, fault)
            else:
                self._save(data)

    def _apply(self, data: dict[str, str]) -> None:
        config, unsupported = config_in(data)
        logger.info("ConfigMap %s is in force", self._name)
        if unsupported:
            logger.warning("ConfigMap %s has settings that are not supported: %s", self._name, ", ".join(unsupported))
        self._replace(config)

    def _replace(self, config: Config, unreadable: frozenset[str] = frozenset()) -> None:
        if self.read.is_set() and self.now.namespace not in ("", config.namespace) and not self._watched:
            logger.warning("restart the controller for it to run workflows outside %s", self.now.namespace)
        self.now, self.unreadable = config, unreadable
        self.read.set()
        self.replaced.set()
        self.replaced = anyio.Event()

    def _fall_back(self, data: dict[str, str], fault: Broken) -> None:
        """With no good one, the defaults could run another instance's workflows, or run ours with no limits."""
        if good := self.now if self.read.is_set() else self._kept():
            self._replace(*with_guards_of(data, good))
        effect = "the last good one stays in force" if self.read.is_set() else "nothing runs until it is mended"
        logger.warning("ConfigMap %s is broken, so %s: %s", self._name, effect, fault)
        if self.unreadable:
            logger.warning("until it is mended, what may be guarded by %s waits", ", ".join(sorted(self.unreadable)))

    def _kept(self) -> Config | None:
        with contextlib.suppress(OSError, msgspec.DecodeError, Broken):
            if self._copy:
                return config_in(msgspec.json.decode(self._copy.read_bytes(), type=dict[str, str]))[0]
        return None

    def _save(self, data: dict[str, str]) -> None:
        if not self._copy:
            return
        draft = self._copy.with_suffix(".draft")
        try:
            draft.touch(mode=0o600)
            draft.write_bytes(msgspec.json.encode(data))
            draft.replace(self._copy)
        except OSError as error:
            logger.warning("cannot keep a copy of ConfigMap %s: %s", self._name, error)
