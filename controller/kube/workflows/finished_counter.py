"""Counting the finished Workflows that the cluster holds, for `argo_workflows_gauge`, without remembering any."""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable

from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_metadata
from tiphys.controller.kube.client.watch import watch_events
from tiphys.controller.model import names
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import error_boundary

_COUNT_CHANGE = {"ADDED": +1, "DELETED": -1}

logger = logging.getLogger(__name__)


async def count_finished(
    api: Api, path: str, instance: str, counts: Counter[str], on_event: Callable[[Raw, bool], None]
) -> None:
    """`path` is that of the Workflows, and `instance` is the label selector for this controller's.

    `counts` is kept up to date, by phase. `on_event` gets each one, and whether it has left the watch.
    """
    selectors = {"labelSelector": f"{names.COMPLETED_LABEL}=true,{instance}"}
    backoff = Backoff()
    version = ""
    while True:
        if not version:  # A watch from version 0 begins with every object, one at a time and in no order.
            counts.clear()
        try:
            async with contextlib.aclosing(watch_events(api, path, selectors, version or "0")) as stream:
                async for event in stream:
                    metadata = decode_metadata(event.object)
                    counts[metadata.labels.get(names.PHASE_LABEL, "")] += _COUNT_CHANGE.get(event.type, 0)
                    if event.type != "BOOKMARK":
                        with error_boundary("taking in a finished Workflow"):
                            on_event(event.object, event.type == "DELETED")
                    if version or event.type != "ADDED":
                        version = metadata.resource_version
            backoff.reset()
        except ApiError as error:
            logger.debug("counting finished Workflows: %s", error)  # The main watch warns of the same.
            if error.is_version_expired:
                version = ""
            await backoff.wait()
