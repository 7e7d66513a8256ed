"""The Secret with the token of `executor.serviceAccountName`, which is looked for where Argo looks."""

import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectIdentity, ObjectMeta, path_of
from tiphys.controller.kube.pod_spec.base_spec import Draft
from tiphys.controller.model.names import ARGO
from tiphys.controller.service.runtime import RetryableError

_NAME_ANNOTATION = f"{ARGO}service-account-token.name"


class _Account(Struct):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    secrets: list[ObjectIdentity] = []


async def executor_token(api: Api, namespace: str, draft: Draft) -> str:
    """Empty if the pod has no use for one. The Secret need not exist. Raises `RetryableError`."""
    pod_request = draft.pod_request
    if not (pod_request.executor_account and (pod_request.has_outputs or pod_request.helper_action)):
        return ""
    try:
        path = path_of("/api/v1", "serviceaccounts", namespace, pod_request.executor_account)
        account = msgspec.json.decode(await api.get(path), type=_Account)
    except ApiError as error:
        if error.transient:
            raise RetryableError(str(error)) from error
        if error.status != 403:
            return ""
        account = _Account()
    if account.secrets:
        return account.secrets[0].name
    return account.metadata.annotations.get(_NAME_ANNOTATION) or f"{pod_request.executor_account}.service-account-token"
