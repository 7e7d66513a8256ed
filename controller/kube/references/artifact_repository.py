"""Finding a workflow's artifact repository, where Argo looks for it."""

import time
from typing import Any, NamedTuple

from tiphys.controller.documents.yaml_files import UnreadableFile, read_values
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.references.config_maps import ConfigMap, find_config_map
from tiphys.controller.model.artifacts import kind_of
from tiphys.controller.model.names import ARGO

_USUAL_NAME = "artifact-repositories"
_DEFAULT_KEY_ANNOTATION = ARGO + "default-artifact-repository"
# A burst of workflows that could only be archiving their logs shares one read.
_REMEMBER_SECONDS = 2.0


class Repository(NamedTuple):
    settings: dict[str, Any]
    reference: dict[str, Any]


class NoRepository(Exception):
    pass


class Repositories:
    def __init__(self, api: Api, own_namespace: str, config_watcher: ConfigWatcher) -> None:
        self._api, self._own, self._config_watcher = api, own_namespace, config_watcher
        self._recent: dict[tuple[str, str], ConfigMap | None] = {}
        self._forget_at = 0.0

    async def find(self, namespace: str, reference: Any, fresh: bool) -> Repository:
        """`reference` is the spec's `artifactRepositoryRef`. Raises `NoRepository`, or a transient `ApiError`."""
        if fresh or time.monotonic() > self._forget_at:
            self._recent, self._forget_at = {}, time.monotonic() + _REMEMBER_SECONDS
        if not isinstance(reference, dict):
            default = Repository(self._config_watcher.now.artifact_repository, {"default": True})
            return await self._in(namespace, _USUAL_NAME, "") or default
        name, key = str(reference.get("configMap") or _USUAL_NAME), str(reference.get("key") or "")
        if found := await self._in(namespace, name, key) or await self._in(self._own, name, key):
            return found
        wanted = f"the key '{key}'" if key else f"the annotation {_DEFAULT_KEY_ANNOTATION}"
        raise NoRepository(f"neither {namespace} nor {self._own} has a ConfigMap '{name}' with {wanted}")

    async def _in(self, namespace: str, name: str, key: str) -> Repository | None:
        if (found := await self._config_map(namespace, name)) is None:
            return None
        if (key := key or found.metadata.annotations.get(_DEFAULT_KEY_ANNOTATION, "")) not in found.data:
            return None
        try:
            values = [value for _, value in read_values(found.data[key].encode(), key)] or [{}]
        except UnreadableFile:
            values = []
        # It may be in the controller's namespace, so nothing is shown of a text that is not a repository.
        if len(values) != 1 or not _is_repository(values[0]):
            raise NoRepository(f"the key '{key}' of the ConfigMap {namespace}/{name} is not an artifact repository")
        return Repository(values[0], {"namespace": namespace, "configMap": name, "key": key})

    async def _config_map(self, namespace: str, name: str) -> ConfigMap | None:
        recent = self._recent
        if (namespace, name) not in recent:
            try:
                recent[namespace, name] = await find_config_map(self._api, namespace, name)
            except ApiError as error:
                if error.transient:
                    raise
                raise NoRepository(str(error)) from error
        return recent[namespace, name]


def _is_repository(value: Any) -> bool:
    refused_later = {"hdfs", "oss", "artifactory", "plugin"}
    return isinstance(value, dict) and bool(kind_of(value) or value.keys() <= {"archiveLogs", *refused_later})
