"""Argo's controller ConfigMap, followed as it changes."""

import logging

import anyio
import msgspec
import yaml
from msgspec import Raw, Struct

from controller.kube.api import ApiError
from controller.kube.registry import ImageCommand

logger = logging.getLogger(__name__)


class _ConfigMap(Struct):
    data: dict[str, str] = {}


class _Image(Struct):
    entrypoint: list[str] = []
    cmd: list[str] = []


class Configuration:
    def __init__(self, name: str) -> None:
        self.images: dict[str, ImageCommand] = {}
        self.read = anyio.Event()
        self._name, self._found = name, False

    def listing(self) -> None:
        self._found = False

    async def listed(self) -> None:
        if not self._found:
            self.images = {}
        self.read.set()

    def failed(self, error: ApiError) -> None:
        if not error.transient:
            self.read.set()  # The controller can do without it.

    async def changed(self, raw: Raw, removed: bool) -> None:
        self._found = not removed
        data = {} if removed else msgspec.json.decode(raw, type=_ConfigMap).data
        try:
            # Argo takes either a key for each setting, or all of them in one document under `config`.
            settings = (
                yaml.safe_load(data["config"]) if "config" in data else {k: yaml.safe_load(data[k]) for k in data}
            )
            settings = msgspec.convert(settings or {}, dict[str, object])
            images = msgspec.convert(settings.pop("images", None) or {}, dict[str, _Image])
        except (yaml.YAMLError, msgspec.ValidationError) as error:
            logger.warning("ConfigMap %s is broken, so the last good one stays in force: %s", self._name, error)
            return
        self.images = {name: ImageCommand(image.entrypoint, image.cmd) for name, image in images.items()}
        if settings:
            logger.warning("ConfigMap %s has settings that are not supported: %s", self._name, ", ".join(settings))
