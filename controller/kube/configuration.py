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
from controller.kube.config_reading import Broken, Config, config_in
from store.address import Log

logger = logging.getLogger(__name__)


class _ConfigMap(Struct):
    data: dict[str, str] = {}


class Configuration:
    def __init__(self, name: str, log: Log) -> None:
        self.now = Config()
        self.read = anyio.Event()  # Something is in force.
        self.replaced = anyio.Event()  # Set when `now` is, and then itself replaced.
        self._name, self._copy = name, Path(f"{log.resolve()}-settings.json") if isinstance(log, Path) else None
        self._seen: dict[str, str] | None = None

    def listing(self) -> None:
        pass

    async def listed(self) -> None:
        if self._seen is None:
            self._do_without("there is none")

    def failed(self, error: ApiError) -> None:
        if not error.transient and self._seen is None:
            self._do_without("it cannot be read")

    async def changed(self, raw: Raw, removed: bool) -> None:
        if removed:  # As in Argo. `kubectl replace --force` must not lift the limits for a moment.
            logger.warning("ConfigMap %s was deleted, and stays in force until the next start", self._name)
        elif (data := msgspec.json.decode(raw, type=_ConfigMap).data) != self._seen:
            self._seen = data
            try:
                self._apply(data)
            except Broken as fault:
                self._fall_back(fault)
            else:
                self._save(data)

    def _do_without(self, reason: str) -> None:
        if not self.read.is_set():
            logger.info("ConfigMap %s: %s, so the defaults are in force", self._name, reason)
            self._save({})
            self.read.set()

    def _apply(self, data: dict[str, str]) -> None:
        self.now, unsupported = config_in(data)
        logger.info("ConfigMap %s is in force", self._name)
        if unsupported:
            logger.warning("ConfigMap %s has settings that are not supported: %s", self._name, ", ".join(unsupported))
        self.read.set()
        self.replaced.set()
        self.replaced = anyio.Event()

    def _fall_back(self, fault: Broken) -> None:
        """With no good one, the defaults could run another instance's workflows, or run ours with no limits."""
        if self._copy and not self.read.is_set():
            with contextlib.suppress(OSError, msgspec.DecodeError, Broken):
                self.now, _ = config_in(msgspec.json.decode(self._copy.read_bytes(), type=dict[str, str]))
                self.read.set()
        effect = "the last good one stays in force" if self.read.is_set() else "nothing runs until it is mended"
        logger.warning("ConfigMap %s is broken, so %s: %s", self._name, effect, fault)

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
