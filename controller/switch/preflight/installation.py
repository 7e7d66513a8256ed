"""Finding Argo's controller, and reading how it is set up."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from tiphys.controller.kube.argo_controller.command_line import ArgoCommandLine, argo_container, command_line_of
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.references.config_maps import find_config_map
from tiphys.controller.switch.preflight.report import Subject

_VERSION = re.compile(r"v?(\d+)\.(\d+)[\w.+-]*")

Object = dict[str, Any]


class NotFound(Exception):
    """There is no one controller to check."""


@dataclass(frozen=True)
class Installation:
    deployment: Object
    command_line: ArgoCommandLine
    config: dict[str, str] | None  # The ConfigMap's data. None if there is none.
    account_annotations: dict[str, str]

    @property
    def subject(self) -> Subject:
        return _subject_of(self.deployment)

    @property
    def config_subject(self) -> Subject:
        return Subject("ConfigMap", self.command_line.namespace, self.command_line.configmap)

    @property
    def pod(self) -> Object:
        template: Object = self.deployment["spec"]["template"]
        return template

    @property
    def version(self) -> str:
        """Empty if neither its image's tag nor Helm's label tells."""
        tag = self.command_line.container.get("image", "").partition("@")[0].rpartition(":")[2]
        label = self.deployment["metadata"].get("labels", {}).get("app.kubernetes.io/version", "")
        return next(filter(_VERSION.fullmatch, (tag, label)), "")

    @property
    def release(self) -> tuple[int, int] | None:
        return (int(found[1]), int(found[2])) if (found := _VERSION.fullmatch(self.version)) else None


async def find_installation(api: Api, namespace: str, own_namespace: str, name: str) -> Installation:
    """With no `namespace` it looks in all, or else in the kubeconfig's. Raises `NotFound` or `ApiError`."""
    try:
        found = await _controllers(api, namespace)
    except ApiError as error:
        if namespace or error.status != 403:
            raise
        found = await _controllers(api, namespace := own_namespace)
    found = [each for each in found if name in ("", each["metadata"]["name"])]
    found = [each for each in found if each["spec"].get("replicas")] or found
    if not found:
        named = f" {name}" if name else ""
        raise NotFound(f"no Deployment{named} in {namespace or 'the cluster'} runs Argo's workflow-controller")
    if len(found) > 1:
        listed = ", ".join("/".join(_subject_of(each)[1:]) for each in found)
        raise NotFound(f"there are several controllers, so choose one with --namespace and --deployment: {listed}")
    return await _read(api, found[0])


async def _controllers(api: Api, namespace: str) -> list[Object]:
    pager = Pager(api, path_of("/apis/apps/v1", "deployments", namespace), {})
    deployments = (msgspec.json.decode(raw) async for raw in pager.items())
    return [each async for each in deployments if argo_container(each["spec"]["template"]["spec"])]


async def _read(api: Api, deployment: Object) -> Installation:
    namespace, pod_spec = deployment["metadata"]["namespace"], deployment["spec"]["template"]["spec"]
    container = argo_container(pod_spec)
    assert container
    command_line = command_line_of(container, namespace, await _from_config_maps(api, namespace, container))
    config = await _data_of(api, command_line.namespace, command_line.configmap)
    annotations = {}
    with contextlib.suppress(ApiError):  # They only save the user some copying.
        account = path_of("/api/v1", "serviceaccounts", namespace, pod_spec.get("serviceAccountName") or "default")
        annotations = msgspec.json.decode(await api.get(account))["metadata"].get("annotations", {})
    return Installation(deployment, command_line, config, annotations)


async def _from_config_maps(api: Api, namespace: str, container: Object) -> dict[str, str]:
    """Its variables that come from ConfigMaps. No Secret is read."""
    variables = dict[str, str]()
    for source in container.get("envFrom") or ():
        if reference := source.get("configMapRef"):
            data = await _data_of(api, namespace, reference["name"]) or {}
            variables |= {source.get("prefix", "") + key: value for key, value in data.items()}
    for variable in container.get("env") or ():
        if reference := (variable.get("valueFrom") or {}).get("configMapKeyRef"):
            variables[variable["name"]] = (await _data_of(api, namespace, reference["name"]) or {}).get(
                reference["key"], ""
            )
    return variables


async def _data_of(api: Api, namespace: str, name: str) -> dict[str, str] | None:
    found = await find_config_map(api, namespace, name)
    return None if found is None else found.data


def _subject_of(deployment: Object) -> Subject:
    return Subject("Deployment", deployment["metadata"]["namespace"], deployment["metadata"]["name"])
