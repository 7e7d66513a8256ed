"""`podSpecLogStrategy`: printing a pod whose node has ended to the controller's container log."""

import contextlib
import logging

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.config.schema import PodSpecLogStrategy
from tiphys.controller.kube.pods.parse import decode_pod

logger = logging.getLogger(__name__)


async def log_pod_spec(api: Api, path: str, strategy: PodSpecLogStrategy) -> None:
    """It reads the pod again, since the watch keeps only a few of its fields."""
    if not (strategy.all_pods or strategy.failed_pod):
        return
    with contextlib.suppress(ApiError):
        pod = decode_pod(raw := await api.get(path))
        if strategy.all_pods or pod.status.phase == "Failed" or pod.failed_container:
            logger.info("Pod Spec: %s", raw.decode().strip())
