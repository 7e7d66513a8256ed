"""Deleting artifacts. Pods do it, so that the credentials and the place in the network stay the workflow's."""

import contextlib
import hashlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import anyio

from controller.kube import helpers
from controller.kube.api import Api, ApiError
from controller.kube.config_reading import Executor
from controller.kube.manifests import Manifest
from controller.kube.options import Options
from controller.kube.pod_following import pod_path
from controller.kube.pod_reading import decode_pod, facts_of
from controller.kube.strategic import patched
from controller.model import names
from controller.model.artifacts import Artifact, location_of
from controller.model.codec import to_json
from controller.model.pods import MAIN, Pod
from controller.service.runtime import Refused, TryAgain

ARTIFACTS_A_POD = 500
POLL_SECONDS = 1.0
LONGEST_PENDING_SECONDS = 600
LONGEST_RUN_SECONDS = 3600


async def delete_artifacts(
    api: Api,
    workflow_metadata: dict[str, Any],
    purpose: str,
    artifacts: Sequence[Artifact],
    options: Options,
    executor: Executor,
) -> None:
    """Safe to repeat. One pod's failure does not hold up the others. Raises `Refused` or `TryAgain`."""
    refusals = []
    for batch in _batches(artifacts):
        try:
            with _as_refusal():
                pod = _manifest(workflow_metadata, purpose, batch, options, executor)
            await _run(api, workflow_metadata["namespace"], pod)
        except ApiError as error:
            if error.passes:
                raise TryAgain(str(error)) from error
            refusals.append(str(error))
        except Refused as refusal:
            refusals.append(str(refusal))
    if refusals:
        raise Refused("; ".join(dict.fromkeys(refusals)))


@contextlib.contextmanager
def _as_refusal() -> Iterator[None]:
    """The artifacts may come from a status, which no schema or lint has checked."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Refused(f"an artifact or its artifactGC is malformed: {error}") from error


def _batches(artifacts: Sequence[Artifact]) -> Iterator[list[Artifact]]:
    groups: dict[bytes, list[Artifact]] = {}
    for each in artifacts:
        groups.setdefault(to_json(each.get("artifactGC", {}) | {"strategy": ""}), []).append(each)
    for group in groups.values():
        yield from (group[at : at + ARTIFACTS_A_POD] for at in range(0, len(group), ARTIFACTS_A_POD))


def _manifest(
    workflow: dict[str, Any], purpose: str, batch: list[Artifact], options: Options, executor: Executor
) -> Manifest:
    wishes = batch[0].get("artifactGC", {})
    given, digest = wishes.get("podMetadata") or {}, hashlib.sha256(to_json([workflow["uid"], purpose, batch]))
    # The owner is not blocked, so that deleting it in the foreground removes this pod only once.
    owner = {"apiVersion": names.API_VERSION, "kind": "Workflow", "name": workflow["name"], "uid": workflow["uid"]}
    labels = {names.WORKFLOW_LABEL: workflow["name"], f"{names.ARGO}component": "artifact-gc"}
    metadata = {
        "name": f"{workflow['name']}-artgc-{digest.hexdigest()[:12]}",
        "labels": (given.get("labels") or {}) | labels,
        "annotations": given.get("annotations") or {},
        "ownerReferences": [owner],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": _spec(batch, wishes, options, executor)}


def _spec(batch: list[Artifact], wishes: dict[str, Any], options: Options, executor: Executor) -> Manifest:
    spec: Manifest = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": LONGEST_RUN_SECONDS,
        "containers": [helpers.blank(MAIN, options, executor)],
    }
    spec = patched(spec, [wishes.get("podSpecPatch") or ""])
    main = next((each for each in spec.get("containers", ()) if each["name"] == MAIN), None)
    if main is None:
        raise Refused(f"invalid podSpecPatch: it removes the container {MAIN}")
    locations = [{"name": each.get("name", "")} | location_of(each) for each in batch]
    helpers.confine(main, spec, executor)
    helpers.run_python(main, spec, "delete", {"artifacts": locations}, locations)
    return spec | {key: wishes[key] for key in ("serviceAccountName",) if wishes.get(key)}


async def _run(api: Api, namespace: str, manifest: Manifest) -> None:
    path, began = pod_path(namespace, manifest["metadata"]["name"]), time.monotonic()
    raw = await api.find(path) or await api.call("POST", pod_path(namespace), manifest, {"fieldValidation": "Strict"})
    if decode_pod(raw).workflow_uid != manifest["metadata"]["ownerReferences"][0]["uid"]:
        raise Refused(f'pods "{manifest["metadata"]["name"]}" already exists, and this workflow did not create it')
    while (problem := _problem(pod := facts_of(decode_pod(raw)), time.monotonic() - began)) is None:
        await anyio.sleep(POLL_SECONDS)
        if not (raw := await api.find(path) or b""):
            raise TryAgain("the pod that deletes artifacts was itself deleted")
    with contextlib.suppress(ApiError):  # It goes with its owner in any case.
        await api.call("DELETE", path, {"preconditions": {"uid": pod.uid}})
    if problem and (pod.disruption or pod.deletion_grace is not None):
        raise TryAgain(problem)
    if problem:
        raise Refused(problem)


def _problem(pod: Pod, waited: float) -> str | None:
    """Empty if there was none, and None while it is too early to say."""
    if ended := pod.exit_of(MAIN):
        return (ended.message or pod.message or f"{ended.reason} (exit code {ended.code})") if ended.code else ""
    if pod.phase == "Failed":
        return pod.message or "the pod that deletes artifacts failed"
    if pod.phase == "Pending" and waited > LONGEST_PENDING_SECONDS:
        why = next((each.waiting_message for each in pod.containers if each.waiting_message), pod.unschedulable)
        return f"the pod that deletes artifacts did not start: {why or 'it is still Pending'}"
    return None
