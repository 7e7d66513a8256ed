"""Which service account a resource template may act as: only one whose token its pod would be given.

A dry run of the pod's creation passes through all of the cluster's admission control, and the answer shows which token
would be mounted.
"""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.kube.client.api import Api, ApiError
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.watcher import Configuration
from tiphys.controller.kube.pod_spec.base_spec import draft_of
from tiphys.controller.kube.pod_spec.manifest import Manifest, manifest_for
from tiphys.controller.kube.pods.watcher import pod_path
from tiphys.controller.model import names
from tiphys.controller.model.pods import MAIN, Job, Task
from tiphys.controller.model.resources import Action
from tiphys.controller.service.runtime import Order, Refused

_TOKEN_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"


class NotAdmitted(Exception):
    pass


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


class _Metadata(_Part):
    labels: dict[str, str] = {}


class _Pod(_Part):
    metadata: _Metadata
    spec: _Spec


class AdmittedPod(Struct, frozen=True):
    account: str  # Whom the step acts as.
    labels: dict[str, str]  # As admission left them.
    manifest: Manifest  # As it was submitted.


class DryRuns:
    def __init__(self, api: Api, configuration: Configuration, options: Options) -> None:
        self._api, self._configuration, self._options = api, configuration, options

    async def admit(self, order: Order, action: Action) -> AdmittedPod:
        """Raises `NotAdmitted`, or a transient `ApiError`."""
        if self._configuration.now.kube_config is not None:
            raise NotAdmitted("the controller's kubeConfig is not supported, so resource templates cannot run")
        manifest = self._manifest(order, action)
        pod = await self._admitted(order, manifest)
        admitted = pod.spec
        if action.as_executor:
            # Argo mounts that account's token from a Secret, whatever `automountServiceAccountToken` says. A token
            # made for the purpose needs no such Secret, so a pod must be allowed to run as the account instead.
            identity = {"serviceAccountName": action.account, "automountServiceAccountToken": True}
            admitted = (await self._admitted(order, manifest | {"spec": manifest["spec"] | identity})).spec
        if not admitted.mounts_token:
            raise NotAdmitted(
                f"the step's pod would have no token of the service account {admitted.service_account_name}: "
                "executor.serviceAccountName must not be empty if automountServiceAccountToken is false"
            )
        return AdmittedPod(admitted.service_account_name, pod.metadata.labels, manifest)

    def _manifest(self, order: Order, action: Action) -> Manifest:
        config, workflow = self._configuration.now, order.workflow.name
        job = action.pod or Job({}, {}, {"containers": [{"name": MAIN}], "serviceAccountName": action.account})
        node = {names.NODE_NAME_ANNOTATION: order.node, names.NODE_ID_ANNOTATION: names.node_id(workflow, order.node)}
        job = replace(
            job,
            labels=job.labels | {names.WORKFLOW_LABEL: workflow, names.COMPLETED_LABEL: "false"},
            annotations=job.annotations | node,
            spec=job.spec | {"restartPolicy": "Never"},
            task=Task(),
        )
        try:
            manifest = manifest_for(order, draft_of(job, config, self._options), {}, self._options, config.executor)
        except Refused as refusal:
            raise NotAdmitted(str(refusal)) from refusal
        # The step's own pod name is taken if a pod has fetched its manifest.
        del manifest["metadata"]["name"]
        manifest["metadata"]["generateName"] = f"{workflow[:50].rstrip('.-')}-"
        return manifest

    async def _admitted(self, order: Order, manifest: Manifest) -> _Pod:
        return msgspec.json.decode(await submit_pod(self._api, order, manifest, dry_run=True), type=_Pod)


async def submit_pod(api: Api, order: Order, manifest: Manifest, dry_run: bool = False) -> bytes:
    """Raises `NotAdmitted`, or a transient `ApiError`."""
    query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
    try:
        return await api.call("POST", pod_path(order.workflow.namespace), manifest, query)
    except ApiError as error:
        if error.passes:  # As a pod would, it waits for room under a quota.
            raise ApiError(429, str(error), sent=False) from error
        raise NotAdmitted(f"the step's pod would not be admitted: {error}") from error
