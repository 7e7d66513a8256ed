"""Which service account a resource template may act as: only one whose token its pod would be given.

A dry run of the pod's creation passes through all of the cluster's admission control, and the answer shows which token
would be mounted.
"""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectMeta
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.pod_spec.base_spec import draft_of
from tiphys.controller.kube.pod_spec.manifest import Manifest, manifest_for
from tiphys.controller.kube.pods.creation import PodCreator
from tiphys.controller.model import names
from tiphys.controller.model.pods import MAIN, HelperAction, PodRequest
from tiphys.controller.model.resources import ResourceRequest
from tiphys.controller.service.runtime import EffectRequest, TerminalError

_TOKEN_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"


class NotAdmitted(Exception):
    """The step's pod would be refused, or could not do what the step asks."""


class _Part(Struct, rename="camel"):
    pass


class _Mount(_Part):
    name: str
    mount_path: str


class _Container(_Part):
    name: str
    volume_mounts: list[_Mount] = []


class _Projection(_Part):
    sources: list[dict[str, Any]] | None = None


class _Volume(_Part):
    name: str
    projected: _Projection | None = None

    @property
    def holds_token(self) -> bool:
        """One with an audience of its own is meant for something other than the API server."""
        sources = self.projected.sources or () if self.projected else ()
        return any(not each["serviceAccountToken"].get("audience") for each in sources if "serviceAccountToken" in each)


class _Spec(_Part):
    containers: list[_Container]
    service_account_name: str = "default"
    volumes: list[_Volume] = []

    @property
    def mounts_token(self) -> bool:
        mounts = (mount for each in self.containers if each.name == MAIN for mount in each.volume_mounts)
        mounted = {mount.name for mount in mounts if mount.mount_path.rstrip("/") == _TOKEN_FOLDER}
        return any(volume.holds_token for volume in self.volumes if volume.name in mounted)


class _Pod(_Part):
    metadata: ObjectMeta
    spec: _Spec


class AdmittedPod(Struct, frozen=True):
    """What a dry run of the step's pod has shown."""

    account: str  # Whom the step acts as.
    labels: dict[str, str]  # As admission left them.
    manifest: Manifest  # As it was submitted.


class DryRuns:
    """Submits the pod that Argo would run for a resource template, as a dry run."""

    def __init__(self, api: Api, config_watcher: ConfigWatcher, options: Options) -> None:
        self._api = api
        self._config_watcher = config_watcher
        self._options = options

    async def admit(self, effect_request: EffectRequest, action: ResourceRequest) -> AdmittedPod:
        """Raises `NotAdmitted`, or a transient `ApiError`."""
        if self._config_watcher.now.kube_config is not None:
            raise NotAdmitted("the controller's kubeConfig is not supported, so resource templates cannot run")
        manifest = self._manifest(effect_request, action)
        pod = await self._admitted(effect_request, manifest)
        admitted = pod.spec
        if action.as_executor:
            # Argo mounts that account's token from a Secret, whatever `automountServiceAccountToken` says. A token
            # made for the purpose needs no such Secret, so a pod must be allowed to run as the account instead.
            identity = {"serviceAccountName": action.account, "automountServiceAccountToken": True}
            admitted = (await self._admitted(effect_request, manifest | {"spec": manifest["spec"] | identity})).spec
        if not admitted.mounts_token:
            raise NotAdmitted(
                f"the step's pod would have no token of the service account {admitted.service_account_name}: "
                "executor.serviceAccountName must not be empty if automountServiceAccountToken is false"
            )
        return AdmittedPod(admitted.service_account_name, pod.metadata.labels, manifest)

    def _manifest(self, effect_request: EffectRequest, action: ResourceRequest) -> Manifest:
        config = self._config_watcher.now
        workflow = effect_request.workflow.name
        default_spec = {"containers": [{"name": MAIN}], "serviceAccountName": action.account}
        pod_request = action.pod or PodRequest({}, {}, default_spec)
        node = {
            names.NODE_NAME_ANNOTATION: effect_request.node,
            names.NODE_ID_ANNOTATION: names.node_id(workflow, effect_request.node),
        }
        pod_request = replace(
            pod_request,
            labels=pod_request.labels | {names.WORKFLOW_LABEL: workflow, names.COMPLETED_LABEL: "false"},
            annotations=pod_request.annotations | node,
            spec=pod_request.spec | {"restartPolicy": "Never"},
            helper_action=HelperAction(),
        )
        try:
            draft = draft_of(pod_request, config, self._options)
            manifest = manifest_for(effect_request, draft, {}, self._options, config.executor)
        except TerminalError as refusal:
            raise NotAdmitted(str(refusal)) from refusal
        # The step's own pod name is taken if a pod has fetched its manifest.
        del manifest["metadata"]["name"]
        manifest["metadata"]["generateName"] = f"{workflow[:50].rstrip('.-')}-"
        return manifest

    async def _admitted(self, effect_request: EffectRequest, manifest: Manifest) -> _Pod:
        return msgspec.json.decode(await submit_pod(self._api, effect_request, manifest, dry_run=True), type=_Pod)


async def submit_pod(api: Api, effect_request: EffectRequest, manifest: Manifest, dry_run: bool = False) -> bytes:
    """Raises `NotAdmitted`, or a transient `ApiError`."""
    try:
        return await PodCreator(api).create(effect_request.workflow.namespace, manifest, dry_run)
    except ApiError as error:
        if error.retryable:  # As a pod would, it waits for quota.
            raise ApiError(429, str(error), sent=False) from error
        raise NotAdmitted(f"the step's pod would not be admitted: {error}") from error
