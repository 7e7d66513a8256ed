"""Creating a pod whose helpers name their user, on a cluster that may not let them."""

import logging
import time
from typing import Any

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.pod_spec.helper_containers import HelperContext

_Object = dict[str, Any]
_KINDS = ("initContainers", "containers")
_REFUSALS = (400, 403, 422)  # By a webhook, an admission plugin and a ValidatingAdmissionPolicy.
_MAX_REMEMBERED = 1000
_REMEMBER_SECONDS = 300

logger = logging.getLogger(__name__)


class PodCreator:
    """It tries a refused pod with its helpers' fallbacks, and for a while starts such pods with the one that worked."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._last_admitted: dict[tuple[str, str], int] = {}
        self._forget_at = 0.0

    async def create(self, namespace: str, manifest: _Object, dry_run: bool = False) -> bytes:
        """Raises `ApiError`. If every form is refused, it is the first refusal."""
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        forms = _forms_of(manifest)
        if time.monotonic() > self._forget_at:
            self._last_admitted = {}
        spec = manifest["spec"]
        likeness = namespace, repr([spec.get("serviceAccountName"), spec.get("securityContext"), _contexts_in(spec)])
        refusals = []
        for index in sorted(range(len(forms)), key=lambda index: index != self._last_admitted.get(likeness, 0)):
            try:
                made = await self._api.call("POST", pod_path(namespace), forms[index], query)
            except ApiError as error:
                if error.retryable or error.status not in _REFUSALS:
                    raise
                refusals.append(error)
            else:
                if refusals:
                    self._remember(likeness, index, refusals[0])
                return made
        raise refusals[0]

    def _remember(self, likeness: tuple[str, str], index: int, refusal: ApiError) -> None:
        if not self._last_admitted:
            self._forget_at = time.monotonic() + _REMEMBER_SECONDS
            logger.info("helpers in %s get another securityContext, after this: %s", likeness[0], str(refusal)[:300])
        if len(self._last_admitted) < _MAX_REMEMBERED:
            self._last_admitted[likeness] = index


def _contexts_in(spec: _Object) -> list[object]:
    return [each.get("securityContext") for kind in _KINDS for each in spec.get(kind, ())]


def _forms_of(manifest: _Object) -> list[_Object]:
    spec = manifest["spec"]
    contexts = _contexts_in(spec)
    count = max((len(each.fallbacks) for each in contexts if isinstance(each, HelperContext)), default=0)

    def form(index: int) -> _Object:
        return {kind: [_with_fallback(each, index) for each in spec[kind]] for kind in _KINDS if kind in spec}

    return [manifest, *(manifest | {"spec": spec | form(index)} for index in range(count))]


def _with_fallback(container: _Object, index: int) -> _Object:
    context = container.get("securityContext")
    return (
        container | {"securityContext": context.fallbacks[index]} if isinstance(context, HelperContext) else container
    )
