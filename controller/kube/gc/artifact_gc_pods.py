"""Deleting artifacts. Pods do it, so that the credentials and the place in the network stay the workflow's."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import anyio

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.schema import ExecutorConfig
from tiphys.controller.kube.pod_spec import helper_containers
from tiphys.controller.kube.pod_spec.manifest import Manifest
from tiphys.controller.kube.pod_spec.pod_spec_patch import patched
from tiphys.controller.kube.pod_spec.signatures import SIGNATURE_ANNOTATION
from tiphys.controller.kube.pods.creation import PodCreator
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod, summarize_pod
from tiphys.controller.model import names
from tiphys.controller.model.artifacts import Artifact, location_of
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.pods import MAIN, Pod
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.runtime import RetryableError, TerminalError

MAX_ARTIFACTS_PER_POD = 500
POLL_SECONDS = 1.0
MAX_PENDING_SECONDS = 600
MAX_RUN_SECONDS = 3600
MAX_EARLIER_POD_SECONDS = 120  # To end, and then again to go.


async def delete_artifacts(
    api: Api,
    workflow_metadata: dict[str, Any],
    purpose: str,
    artifacts: Sequence[Artifact],
    options: Options,
    executor: ExecutorConfig,
    sign: Callable[[str], str] | None = None,
    may_be_inherited: bool = False,
) -> None:
    """Safe to repeat. One pod's failure does not hold up the others. Raises `TerminalError` or `RetryableError`.

    `sign` gives the signature for a pod's name. With `may_be_inherited`, a pod that has it is taken for the one that an
    earlier process created, and followed.
    """
    failures = []
    for batch in _batches(artifacts):
        try:
            with _malformed_as_terminal():
                pod = _manifest(workflow_metadata, purpose, batch, options, executor)
            signature = sign(pod["metadata"]["name"]) if sign else ""
            if signature:
                pod["metadata"]["annotations"] = pod["metadata"]["annotations"] | {SIGNATURE_ANNOTATION: signature}
            await _run(api, workflow_metadata["namespace"], pod, signature if may_be_inherited else "")
        except ApiError as error:
            if error.retryable:
                raise RetryableError(str(error)) from error
            failures.append(str(error))
        except TerminalError as failure:
            failures.append(str(failure))
    if failures:
        raise TerminalError("; ".join(dict.fromkeys(failures)))


@contextlib.contextmanager
def _malformed_as_terminal() -> Iterator[None]:
    """The artifacts may come from a status, which no schema or lint has checked."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise TerminalError(f"an artifact or its artifactGC is malformed: {error}") from error


def _batches(artifacts: Sequence[Artifact]) -> Iterator[list[Artifact]]:
    groups: dict[bytes, list[Artifact]] = {}
    for each in artifacts:
        groups.setdefault(to_json(each.get("artifactGC", {}) | {"strategy": ""}), []).append(each)
    for group in groups.values():
        yield from (group[at : at + MAX_ARTIFACTS_PER_POD] for at in range(0, len(group), MAX_ARTIFACTS_PER_POD))


def _manifest(
    workflow: dict[str, Any], purpose: str, batch: list[Artifact], options: Options, executor: ExecutorConfig
) -> Manifest:
    policy = batch[0].get("artifactGC", {})
    given = policy.get("podMetadata") or {}
    digest = hashlib.sha256(to_json([workflow["uid"], purpose, batch]))
    # The owner is not blocked, so that deleting it in the foreground removes this pod only once.
    owner = {"apiVersion": names.API_VERSION, "kind": "Workflow", "name": workflow["name"], "uid": workflow["uid"]}
    labels = {names.WORKFLOW_LABEL: workflow["name"], f"{names.ARGO}component": "artifact-gc"}
    metadata = {
        "name": f"{workflow['name']}-artgc-{digest.hexdigest()[:12]}",
        "labels": (given.get("labels") or {}) | labels,
        "annotations": given.get("annotations") or {},
        "ownerReferences": [owner],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": _spec(batch, policy, options, executor)}


def _spec(batch: list[Artifact], policy: dict[str, Any], options: Options, executor: ExecutorConfig) -> Manifest:
    spec: Manifest = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": MAX_RUN_SECONDS,
        "containers": [helper_containers.new_container(MAIN, options, executor)],
    }
    spec = patched(spec, [policy.get("podSpecPatch") or ""])
    main = next((each for each in spec.get("containers", ()) if each["name"] == MAIN), None)
    if main is None:
        raise TerminalError(f"invalid podSpecPatch: it removes the container {MAIN}")
    locations = [{"name": each.get("name", ""), "path": each.get("path", "")} | location_of(each) for each in batch]
    helper_containers.set_security_context(main, spec, executor)
    helper_containers.run_python(main, spec, "delete", {"artifacts": locations}, locations)
    if service_account := policy.get("serviceAccountName"):
        return spec | {"serviceAccountName": service_account}
    return spec


async def _find_or_create(api: Api, namespace: str, manifest: Manifest, believed_signature: str) -> Pod:
    """Anyone can make a pod that says it has deleted them, so one that is found without that signature is replaced."""
    path = pod_path(namespace, manifest["metadata"]["name"])
    if raw := await api.find(path):
        found = decode_pod(raw)
        if believed_signature and found.metadata.annotations.get(SIGNATURE_ANNOTATION) == believed_signature:
            return summarize_pod(found)
        await _remove_earlier_pod(api, path, found, manifest["metadata"]["ownerReferences"][0]["uid"])
    try:
        made = await PodCreator(api).create(namespace, manifest)
    except ApiError as error:
        if error.reason == "AlreadyExists":
            raise RetryableError(str(error)) from error
        raise
    return summarize_pod(decode_pod(made))


async def _run(api: Api, namespace: str, manifest: Manifest, believed_signature: str) -> None:
    path = pod_path(namespace, manifest["metadata"]["name"])
    pod = await _find_or_create(api, namespace, manifest, believed_signature)
    began = time.monotonic()
    while (problem := _problem(pod, time.monotonic() - began)) is None:
        if (later := await _poll(api, path, pod)) is None:
            raise RetryableError("the pod that deletes artifacts was itself deleted")
        pod = later
    with contextlib.suppress(ApiError):  # It goes with its owner in any case.
        await _delete(api, path, pod)
    if problem and (pod.disruption or pod.deletion_grace is not None):
        raise RetryableError(problem)
    if problem:
        raise TerminalError(problem)


async def _remove_earlier_pod(api: Api, path: str, found: ApiPod, workflow_uid: str) -> None:
    """It may be from before a restart, and still at work. Deleting the artifacts again after it does no harm."""
    if found.workflow_uid != workflow_uid:
        raise TerminalError(f'pods "{found.metadata.name}" already exists, and this workflow did not create it')
    pod = summarize_pod(found)
    end = time.monotonic() + MAX_EARLIER_POD_SECONDS
    while pod.deletion_grace is None:
        if _problem(pod, 0) is not None or time.monotonic() > end:
            await _delete(api, path, pod)
            break
        if (later := await _poll(api, path, pod)) is None:
            return
        pod = later
    end = time.monotonic() + MAX_EARLIER_POD_SECONDS
    while await _poll(api, path, pod):
        if time.monotonic() > end:
            raise TerminalError(f'pods "{found.metadata.name}" already exists, and does not go when it is deleted')


async def _poll(api: Api, path: str, pod: Pod) -> Pod | None:
    """None once it has gone. A retryable error is waited out, since starting over would take a new pod."""
    backoff = Backoff()
    await anyio.sleep(POLL_SECONDS)
    while True:
        try:
            raw = await api.find(path)
        except ApiError as error:
            if not error.retryable:
                raise
            await backoff.wait()
        else:
            later = summarize_pod(decode_pod(raw)) if raw else None
            return later if later and later.uid == pod.uid else None


async def _delete(api: Api, path: str, pod: Pod) -> None:
    try:
        await api.call("DELETE", path, {"preconditions": {"uid": pod.uid}})
    except ApiError as error:
        if not error.is_gone:
            raise


def _problem(pod: Pod, waited: float) -> str | None:
    """Empty if there was none, and None while it is too early to say."""
    if ended := pod.exit_of(MAIN):
        if not ended.code:
            return ""
        return ended.message or pod.message or f"{ended.reason} (exit code {ended.code})"
    if pod.phase == "Failed":
        return pod.message or "the pod that deletes artifacts failed"
    if pod.phase == "Pending" and waited > MAX_PENDING_SECONDS:
        why = next((each.waiting_message for each in pod.containers if each.waiting_message), pod.unschedulable)
        return f"the pod that deletes artifacts did not start: {why or 'it is still Pending'}"
    return None
