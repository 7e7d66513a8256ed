"""What an image runs when its container names no command. The wrapper takes that place, so it must be told."""

import logging
import time
import weakref
from typing import Any

import anyio
import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of
from tiphys.controller.kube.images.allowed_addresses import RegistryAccess
from tiphys.controller.kube.images.registry import AccessRefused, ImageCommand, RegistryError, image_command
from tiphys.controller.service.runtime import RetryableError, TerminalError

# A tag can move, so an answer serves a burst of pods and no longer.
CACHE_SECONDS = 60
# How long a registry may be down before the pods that need it are given up.
RETRY_TIMEOUT_SECONDS = 120
# How long a pod that can do without the answer waits for it.
OPTIONAL_TIMEOUT_SECONDS = 10

logger = logging.getLogger(__name__)

_Key = tuple[str, str, str, tuple[str, ...]]


class _Named(Struct):
    name: str = ""


class _Account(Struct, rename="camel"):
    image_pull_secrets: list[_Named] = []


class _Secret(Struct):
    data: dict[str, bytes] = {}


class _Lookup:
    def __init__(self) -> None:
        self.lock = anyio.Lock()
        self.began = self.touched = time.monotonic()
        self.answer: ImageCommand | None = None
        self.is_needed = False  # Some pod cannot do without the answer.

    @property
    def stale(self) -> bool:
        return time.monotonic() - self.touched > CACHE_SECONDS


class Entrypoints:
    """Looks up images with a pod's pull secrets, and caches the answers. Raises `RetryableError` or `TerminalError`."""

    def __init__(self, api: Api, http: RegistryAccess) -> None:
        self._api = api
        self._http = http
        self._lookups: dict[_Key, _Lookup] = {}
        self._failed_at: dict[_Key, float] = {}
        self._optional_locks = weakref.WeakValueDictionary[
            _Key, anyio.Lock
        ]()  # So that one failure serves all who wait.

    async def if_available(self, namespace: str, pod: dict[str, Any], image: str) -> ImageCommand | None:
        """One short try, which raises nothing. A failure is cached too, so that no step after it waits again."""
        key = _key_of(namespace, pod, image)
        async with self._optional_locks.setdefault(key, anyio.Lock()):
            return await self._try_once(key, namespace, pod, image)

    async def _try_once(self, key: _Key, namespace: str, pod: dict[str, Any], image: str) -> ImageCommand | None:
        now = time.monotonic()
        self._failed_at = {each: at for each, at in self._failed_at.items() if now - at <= CACHE_SECONDS}
        if key in self._failed_at:
            return None
        problem = "its registry did not answer in time"
        with anyio.move_on_after(OPTIONAL_TIMEOUT_SECONDS):
            try:
                return await self.of(namespace, pod, image, is_needed=False)
            except (RetryableError, TerminalError) as error:
                problem = str(error)
        self._failed_at[key] = time.monotonic()
        # Its failures must not use up the time for which a pod that needs the answer may retry.
        if (lookup := self._lookups.get(key)) and not lookup.is_needed:
            del self._lookups[key]
        logger.warning("steps of image %s in %s run without the wrapper: %s", image, namespace, problem)
        return None

    async def of(self, namespace: str, pod: dict[str, Any], image: str, is_needed: bool = True) -> ImageCommand:
        key = _, _, account, secrets = _key_of(namespace, pod, image)
        self._lookups = {key: lookup for key, lookup in self._lookups.items() if not lookup.stale}
        lookup = self._lookups.setdefault(key, _Lookup())
        lookup.is_needed |= is_needed
        async with lookup.lock:
            if lookup.answer is None:
                withheld: list[str] = []
                try:
                    logins, withheld = await self._docker_configs(namespace, account, secrets)
                    lookup.answer = await image_command(self._http, image, logins)
                except (RegistryError, ApiError) as error:
                    if error.transient and time.monotonic() - lookup.began < RETRY_TIMEOUT_SECONDS:
                        raise RetryableError(str(error)) from error
                    permission = (
                        _missing_permission(namespace, withheld)
                        if withheld and isinstance(error, AccessRefused)
                        else ""
                    )
                    advice = f"{permission}give the container a command, or list it under `images`"
                    raise TerminalError(f"{error}; {advice}") from error
                finally:
                    lookup.touched = time.monotonic()
            return lookup.answer

    async def _docker_configs(
        self, namespace: str, account: str, secrets: tuple[str, ...]
    ) -> tuple[list[bytes], list[str]]:
        """With the names of the Secrets that the controller may not read.

        As for the kubelet, the account's secrets count only for a pod that names none.
        """
        if not secrets and (raw := await self._readable(path_of("/api/v1", "serviceaccounts", namespace, account))):
            secrets = tuple(secret.name for secret in msgspec.json.decode(raw, type=_Account).image_pull_secrets)
        configs = list[bytes]()
        withheld = list[str]()
        for name in filter(None, secrets):
            if raw := await self._readable(path_of("/api/v1", "secrets", namespace, name)):
                data = msgspec.json.decode(raw, type=_Secret).data
                configs += [data[key] for key in (".dockerconfigjson", ".dockercfg") if key in data]
            elif raw is not None:
                withheld.append(name)
        return configs, withheld

    async def _readable(self, path: str) -> bytes | None:
        """Empty if that is forbidden, and None if it is not there. A public image needs no secret."""
        try:
            return await self._api.find(path)
        except ApiError as error:
            if error.status != 403:
                raise
            return b""


def _key_of(namespace: str, pod: dict[str, Any], image: str) -> _Key:
    """Answers are kept apart by credentials, so that no workflow learns of another's private image."""
    secrets = tuple(str(secret.get("name")) for secret in pod.get("imagePullSecrets", ()))
    return image, namespace, pod.get("serviceAccountName") or "default", secrets


def _missing_permission(namespace: str, secrets: list[str]) -> str:
    named = ", ".join(f"{namespace}/{name}" for name in secrets[:10])
    return f"the controller may not read the pull Secret {named}: grant it `get` with a Role in that namespace, or "
