"""Whether a resource template's pod would reach the API server, shown by a pod that tries to and does nothing else.

That pod has the labels, the account and the placement of the step's. It has none of the author's containers, volumes or
variables, with which it could be made to succeed. Nor has it a node's name, a finalizer or the stamp of a request, so
nothing that watches, adopts or releases the pods of steps takes it for one.
"""

import contextlib
import hashlib

import anyio

from tiphys.controller.executor import api_probe, protocol
from tiphys.controller.executor.paths import TERMINATION_LOG
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.config.schema import ExecutorConfig
from tiphys.controller.kube.pod_spec import helper_containers
from tiphys.controller.kube.pod_spec.manifest import (
    NETWORK_PROBE_SUFFIX,
    REPORTER_ANNOTATION,
    STAMP_ANNOTATION,
    Manifest,
)
from tiphys.controller.kube.pod_spec.signatures import SIGNATURE_ANNOTATION
from tiphys.controller.kube.pods.parse import decode_pod, summarize_pod
from tiphys.controller.kube.resources.dry_run import NotAdmitted, submit_pod
from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import ResourceRefused
from tiphys.controller.model.pods import MAIN, Pod
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.runtime import EffectRequest

CONNECT_SECONDS = 30  # As long as kubectl gives a connection.
REMOVE_SECONDS = 5
MIN_POLL_SECONDS = 0.25
MAX_POLL_SECONDS = 5.0

_CA_FOLDER = "/var/run/tiphys-ca"
_STEP_ANNOTATIONS = (SIGNATURE_ANNOTATION, REPORTER_ANNOTATION, names.NODE_NAME_ANNOTATION, names.NODE_ID_ANNOTATION)
_KEPT_OF_MAIN = ("name", "image", "imagePullPolicy", "resources", "securityContext")
_PROXY_VARIABLES = ("HTTPS_PROXY", "NO_PROXY")


class NetworkProbe:
    """The probe pod of one step. Call `remove` after `run`, however that ends."""

    def __init__(self, api: Api, effect_request: EffectRequest, executor: ExecutorConfig) -> None:
        self._executor = executor
        self._api = api
        self._effect_request = effect_request
        workflow = effect_request.workflow
        # The name outlasts a restart and a lost log, so that a pod which was left behind is found.
        digest = hashlib.sha256(f"{workflow.uid}/{effect_request.node}".encode()).hexdigest()
        self._name = f"{workflow.name[:40].rstrip('.-')}-network-{digest[:12]}"
        self.path = pod_path(workflow.namespace, self._name)

    async def run(self, step_pod: Manifest, policies: list[str]) -> None:
        """Raises `NotAdmitted`, or a transient `ApiError`. Anyone could have made a pod that is there already."""
        await self._delete()
        pod = summarize_pod(decode_pod(await submit_pod(self._api, self._effect_request, self._manifest(step_pod))))
        pod = await self._ended(pod)
        ended = pod.exit_of(MAIN)
        if ended and ended.code == 0:
            return
        under = f"It may be subject to {'; '.join(policies)}"
        if ended and ended.code == api_probe.EXIT_UNREACHABLE:
            raise NotAdmitted(f"the step's pod cannot reach the API server ({ended.message}). {under}")
        if pod.disruption or pod.deletion_grace is not None:
            raise self._interrupted()
        why = pod.message or (ended and f"{ended.message or ended.reason}, exit code {ended.code}") or pod.phase
        raise NotAdmitted(f"the pod that checks the step's access to the API server failed ({why}). {under}")

    async def remove(self) -> None:
        """Also when the step is cancelled. If this fails, `OrphanPods` deletes the pod when it next sees it."""
        backoff = Backoff()
        with anyio.move_on_after(REMOVE_SECONDS, shield=True):
            while True:
                with contextlib.suppress(ApiError):
                    return await self._delete()
                await backoff.wait()

    async def _delete(self) -> None:
        try:
            await self._api.call("DELETE", self.path, {"gracePeriodSeconds": 0})
        except ApiError as error:
            if error.transient or error.status == 409:
                raise ApiError(429, str(error), sent=False) from error

    async def _ended(self, pod: Pod) -> Pod:
        """Only `main` counts, since a sidecar that a webhook adds may never end."""
        uid = pod.uid
        began = anyio.current_time()
        reported = ""
        while not pod.exit_of(MAIN) and pod.phase != "Failed":
            why = pod.unschedulable or next(filter(None, (each.waiting_message for each in pod.containers)), "")
            if why and why != reported:
                message = f"waiting for pod {self._name} to check access to the API server: {why}"
                reported = why
                self._effect_request.submit(ResourceRefused(self._effect_request.node, message, transient=True))
            waited = anyio.current_time() - began
            await anyio.sleep(min(max(waited / 10, MIN_POLL_SECONDS), MAX_POLL_SECONDS))
            try:
                raw = await self._api.find(self.path)
            except ApiError as error:
                if error.transient:
                    continue
                raise NotAdmitted(f"cannot read the pod that checks access to the API server: {error}") from error
            if raw is None or (pod := summarize_pod(decode_pod(raw))).uid != uid:
                raise self._interrupted()
        return pod

    def _interrupted(self) -> ApiError:
        return ApiError(429, f"pod {self._name} was removed while it checked access to the API server", sent=False)

    def _manifest(self, step_pod: Manifest) -> Manifest:
        given = step_pod["metadata"]
        written = next(c for c in step_pod["spec"]["containers"] if c["name"] == MAIN)
        annotations = {key: value for key, value in given["annotations"].items() if key not in _STEP_ANNOTATIONS}
        metadata = {
            "name": self._name,
            "labels": given["labels"],
            "annotations": annotations | {STAMP_ANNOTATION: self._effect_request.workflow.uid + NETWORK_PROBE_SUFFIX},
            "ownerReferences": given["ownerReferences"],
        }
        arguments = [f"{_CA_FOLDER}/ca.crt", TERMINATION_LOG, str(CONNECT_SECONDS)]
        # An author may name a proxy, but not the server: a kubelet may have a certificate from the same authority.
        proxies = [each for each in written.get("env") or () if each["name"].upper() in _PROXY_VARIABLES]
        variables = {each["name"]: each for each in (*(self._executor.env or ()), *proxies)}
        main = {key: written[key] for key in _KEPT_OF_MAIN if key in written} | {
            "command": [protocol.PYTHON, "-I", "-m", api_probe.__name__, *arguments],
            "env": list(variables.values()),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        spec = step_pod["spec"] | {"containers": [main], "initContainers": [], "volumes": [], "restartPolicy": "Never"}
        helper_containers.add_private_volume(main, spec, "ca", {"configMap": {"name": "kube-root-ca.crt"}}, _CA_FOLDER)
        return step_pod | {"metadata": metadata, "spec": spec}
