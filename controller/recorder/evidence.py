"""Gathering Warning Events, last lines and the state of Kubernetes nodes, for the pods that are recorded."""

from collections import OrderedDict

import anyio
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectSendStream

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.evidence.sources import Evidence
from tiphys.controller.kube.evidence.warning_events import Subscription
from tiphys.controller.kube.pods.logs import last_output
from tiphys.controller.kube.pods.parse import ApiPod
from tiphys.controller.model.events.workflow import WarningObserved
from tiphys.controller.model.names import NODE_NAME_ANNOTATION
from tiphys.controller.recorder.recorder import EvidenceRead, ObjectSeen, RecorderInput, WarningSeen
from tiphys.controller.service.workers.pool import wall_clock

READS_AT_ONCE = 16
MAX_SUBSCRIPTIONS = 50_000  # The end of a pod that goes during a gap in the watch is never seen here.


class RecordedEvidence:
    """What it finds goes into the recorder's queue."""

    def __init__(
        self, api: Api, tasks: TaskGroup, queue: MemoryObjectSendStream[RecorderInput], output_lines: int
    ) -> None:
        self.sources = Evidence(api)
        self._api = api
        self._tasks = tasks
        self._queue = queue
        self._output_lines = output_lines
        self._reads = anyio.Semaphore(READS_AT_ONCE)
        self._subscriptions = OrderedDict[str, Subscription]()  # By the pod's UID.

    def on_pod(self, seen: ObjectSeen, pod: ApiPod) -> None:
        uid, workflow = pod.metadata.uid, seen.workflow_uid

        def submit(warning: WarningObserved) -> None:
            self._tasks.start_soon(self._queue.send, WarningSeen(wall_clock(), workflow, warning))

        if seen.removed or pod.status.phase in ("Succeeded", "Failed"):
            self._subscriptions.pop(uid, None)
        elif uid not in self._subscriptions:
            subscription = Subscription(pod.metadata.annotations[NODE_NAME_ANNOTATION], uid, submit)
            self._subscriptions[uid] = subscription
            self.sources.warnings.subscribe(subscription, pod.metadata, pod.claims, seen.after_gap)
            if len(self._subscriptions) > MAX_SUBSCRIPTIONS:
                self._subscriptions.popitem(last=False)

    def on_failure(self, pod: ApiPod) -> None:
        self._tasks.start_soon(self._read, pod)

    async def _read(self, pod: ApiPod) -> None:
        metadata, host = pod.metadata, pod.spec.node_name
        async with self._reads:
            container = pod.failed_container
            output = await last_output(self._api, metadata.namespace, metadata.name, container, self._output_lines)
            conditions = await self.sources.hosts.conditions_of(host) if host else ()
        if output or conditions:
            await self._queue.send(
                EvidenceRead(wall_clock(), pod.workflow_uid, metadata.uid, output, container, conditions)
            )
