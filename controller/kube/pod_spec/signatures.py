"""Telling the pods that Tiphys made from those that only claim a Workflow as their owner.

Kubernetes does not record who created a pod, and lets its creator name any owner. So each workflow has a private key in
the log, which signs its pods, and the public keys in an annotation of the Workflow, which outlives the log.
A signature does not cover the spec, since a webhook may change any part of that.
"""

import contextlib
import secrets
from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import workflow_path
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.pods import SigningKey
from tiphys.controller.service.runtime import EffectRequest, RetryableError

SIGNATURE_ANNOTATION = "tiphys.dev/signature"
KEYS_ANNOTATION = "tiphys.dev/pod-keys"

_MAX_KEYS = 32  # One more comes with each lost log.
_MAX_REMEMBERED = 10_000
_KEY_OF_THIS_PROCESS = secrets.token_hex(32)  # For workflows that were admitted with none.


@dataclass(frozen=True)
class PublicKeys:
    """What the annotation says. It starts with the Workflow's UID, since `argo resubmit` copies annotations."""

    unsigned_until: int = 0  # When the last pod was created that the workflow had before it had keys.
    keys: tuple[str, ...] = ()

    @classmethod
    def of(cls, metadata: dict[str, Any]) -> Self | None:
        match str((metadata.get("annotations") or {}).get(KEYS_ANNOTATION)).split():
            case [uid, time, *keys] if uid == metadata["uid"] and time.isdecimal() and len(time) < 20:
                return cls(int(time), tuple(keys[-_MAX_KEYS:]))
        return None

    def have_signed(self, namespace: str, name: str, node: str, stamp: str, signature: str) -> bool:
        for key in reversed(self.keys):
            with contextlib.suppress(InvalidSignature, ValueError):
                signed = _signed(namespace, name, node, stamp)
                Ed25519PublicKey.from_public_bytes(b64decode(key)).verify(b64decode(signature), signed)
                return True
        return False


def signing_for(metadata: dict[str, Any], earlier: SigningKey | None, unsigned_until: int) -> SigningKey:
    """`earlier` is that of a run which the log has."""
    key = earlier.key if earlier else secrets.token_hex(32)
    found = PublicKeys.of(metadata)
    before = found or PublicKeys()
    public = b64encode(_private(key).public_key().public_bytes_raw()).decode()
    now = PublicKeys(max(before.unsigned_until, unsigned_until), tuple(dict.fromkeys([*before.keys, public])))
    annotation = " ".join([metadata["uid"], str(now.unsigned_until), *now.keys])
    return SigningKey(key, annotation, supersedes=found is not None and found != now)


def signature_for(effect_request: EffectRequest) -> str:
    workflow = effect_request.workflow
    key = _private(workflow.signing.key if workflow.signing else _KEY_OF_THIS_PROCESS)
    message = _signed(workflow.namespace, effect_request.name, effect_request.node, effect_request.stamp)
    return b64encode(key.sign(message)).decode()


def annotations_of(workflow: WorkflowAdmitted) -> dict[str, str]:
    return {KEYS_ANNOTATION: workflow.signing.annotation} if workflow.signing else {}


class KeyPublisher:
    """Keys go out with the status. But while a Workflow shows only older keys, a new pod would look forged."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._published = set[SigningKey]()

    async def before_pod_of(self, workflow: WorkflowAdmitted) -> None:
        """Raises `RetryableError`."""
        if not (signing := workflow.signing) or not signing.supersedes or signing in self._published:
            return
        path = workflow_path(workflow.namespace, workflow.name)
        patch = {"metadata": {"uid": workflow.uid, "annotations": annotations_of(workflow)}}
        try:
            await self._api.update("PATCH", path, patch, MERGE_PATCH)
        except ApiError as error:
            if error.transient or (error.status == 409 and not error.is_gone):
                raise RetryableError(str(error)) from error
        if len(self._published) >= _MAX_REMEMBERED:
            self._published.clear()
        self._published.add(signing)


@lru_cache(maxsize=256)
def _private(key: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(key))


def _signed(namespace: str, name: str, node: str, stamp: str) -> bytes:
    return f"{namespace} {name} {stamp} {node}".encode(errors="replace")
