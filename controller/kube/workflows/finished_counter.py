"""Counting the finished Workflows that the cluster holds, for `argo_workflows_gauge`, without remembering any."""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable

from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_metadata
from tiphys.controller.kube.client.watch import changes
from tiphys.controller.model import names
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.metrics.listener import MetricsListener

_STEP = {"ADDED": +1, "DELETED": -1}

logger = logging.getLogger(__name__)


async def count_finished(
    api: Api, path: str, instance: str, meter: MetricsListener, also: Callable[[Raw, bool], None]
) -> None:
    """`path` is that of the Workflows, and `instance` is the label selector for this controller's.

    `also` is shown each one, and whether it has left the watch.
    """
    selectors, backoff = {"labelSelector": f"{names.COMPLETED_LABEL}=true,{instance}"}, Backoff()
    version, counts = "", Counter[str]()
    while True:
        if not version:  # A watch from version 0 begins with every object, one at a time and in no order.
            meter.finished = counts = Counter()
        try:
            async with contextlib.aclosing(changes(api, path, selectors, version or "0")) as stream:
                async for change in stream:
                    seen = decode_metadata(change.object)
                    counts[seen.labels.get(names.PHASE_LABEL, "")] += _STEP.get(change.type, 0)
                    if change.type != "BOOKMARK":
                        with error_boundary("taking in a finished Workflow"):
                            also(change.object, change.type == "DELETED")
                    if version or change.type != "ADDED":
                        version = seen.resource_version
            backoff.reset()
        except ApiError as error:
            logger.debug("counting finished Workflows: %s", error)  # The main watch warns of the same.
            if error.status == 410 or "Too large resource version" in str(error):
                version = ""
            await backoff.wait()
