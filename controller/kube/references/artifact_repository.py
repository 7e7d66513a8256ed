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

_DEFAULT_NAME = "artifact-repositories"
_DEFAULT_KEY_ANNOTATION = ARGO + "default-artifact-repository"
# A burst of workflows that could only be archiving their logs shares one read.
_CACHE_SECONDS = 2.0


class ArtifactRepository(NamedTuple):
    """The settings of an artifact repository, and where they came from, for `status.artifactRepositoryRef`."""

    settings: dict[str, Any]
    reference: dict[str, Any]


class NoRepository(Exception):
    """The repository that a workflow refers to is missing, unreadable or malformed."""


class ArtifactRepositories:
    """Looks in the workflow's namespace, then in the controller's or its ConfigMap."""

    def __init__(self, api: Api, own_namespace: str, config_watcher: ConfigWatcher) -> None:
        self._api = api
        self._own_namespace = own_namespace
        self._config_watcher = config_watcher
        self._cache: dict[tuple[str, str], ConfigMap | None] = {}
        self._cache_expires_at = 0.0

    async def find(self, namespace: str, reference: Any, fresh: bool) -> ArtifactRepository:
        """`reference` is the spec's `artifactRepositoryRef`. Raises `NoRepository`, or a transient `ApiError`."""
        if fresh or time.monotonic() > self._cache_expires_at:
            self._cache = {}
            self._cache_expires_at = time.monotonic() + _CACHE_SECONDS
        if not isinstance(reference, dict):
            default = ArtifactRepository(self._config_watcher.now.artifact_repository, {"default": True})
            return await self._find_in(namespace, _DEFAULT_NAME, "") or default
        name = str(reference.get("configMap") or _DEFAULT_NAME)
        key = str(reference.get("key") or "")
        if found := await self._find_in(namespace, name, key) or await self._find_in(self._own_namespace, name, key):
            return found
        wanted = f"the key '{key}'" if key else f"the annotation {_DEFAULT_KEY_ANNOTATION}"
        raise NoRepository(f"neither {namespace} nor {self._own_namespace} has a ConfigMap '{name}' with {wanted}")

    async def _find_in(self, namespace: str, name: str, key: str) -> ArtifactRepository | None:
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
        return ArtifactRepository(values[0], {"namespace": namespace, "configMap": name, "key": key})

    async def _config_map(self, namespace: str, name: str) -> ConfigMap | None:
        cache = self._cache
        if (namespace, name) not in cache:
            try:
                cache[namespace, name] = await find_config_map(self._api, namespace, name)
            except ApiError as error:
                if error.transient:
                    raise
                raise NoRepository(str(error)) from error
        return cache[namespace, name]


def _is_repository(value: Any) -> bool:
    refused_later = {"hdfs", "oss", "artifactory", "plugin"}
    return isinstance(value, dict) and bool(kind_of(value) or value.keys() <= {"archiveLogs", *refused_later})
