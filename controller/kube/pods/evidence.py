"""Gathering what will explain a tracked pod's failure, while it is still there to be had."""

import weakref
from collections import Counter
from dataclasses import dataclass

import anyio

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.evidence.sources import Evidence
from tiphys.controller.kube.evidence.warning_events import Subscription
from tiphys.controller.kube.pods.logs import TAIL_TIMEOUT_SECONDS, last_output
from tiphys.controller.kube.pods.parse import ApiPod
from tiphys.controller.model.pods import MAIN, WAIT, Pod
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.runtime import EffectRequest

READS_AT_ONCE = 8  # In each namespace.
CONTAINERS_TRIED = 4  # Of a pod that is stopped, until one has written something.
# A Terminate may stop thousands of pods at once, and the first few say enough.
STOPS_READ_PER_MINUTE = 30  # Of each workflow.


@dataclass(slots=True, eq=False)
class PodEvidence:
    """`host_conditions` is None until they have been read."""

    last_output: str = ""
    host_conditions: tuple[str, ...] | None = None
    subscription: Subscription | None = None
    host: str = ""
    output_of: str = ""
    running: tuple[str, ...] = ()  # The containers whose output would say why the pod had to be stopped.
    is_stopped: bool = False
    has_done_its_work: bool = False  # Only a sidecar is left, or it is a daemon that was ready.


class EvidenceGatherer:
    """With no `sources` it reads only output, of which it keeps `tail_lines`."""

    def __init__(self, api: Api, sources: Evidence | None, tail_lines: int) -> None:
        self._api = api
        self._sources = sources
        self._tail_lines = tail_lines
        self._reads = weakref.WeakValueDictionary[str, anyio.Semaphore]()
        self._stops = Counter[str]()  # By the workflow's UID, since the minute began.
        self._minute = 0

    def note(self, evidence: PodEvidence, request: EffectRequest, pod: ApiPod, facts: Pod, is_inherited: bool) -> None:
        """After the pod's node has been given `facts`, which no warning may come before."""
        evidence.host = facts.host
        evidence.has_done_its_work = bool((facts.ip and not request.adopted) or facts.exit_of(MAIN))
        evidence.running = tuple(each.name for each in facts.running[:CONTAINERS_TRIED] if each.name != WAIT)
        if self._sources and not (evidence.subscription or facts.ended):
            evidence.subscription = Subscription(request.node, facts.uid, request.submit)
            self._sources.warnings.subscribe(evidence.subscription, pod.metadata, pod.claims, is_inherited)

    def is_lacking(self, evidence: PodEvidence, pod: ApiPod) -> bool:
        return self._lacks_output(evidence, pod) or self._lacks_host(evidence, pod)

    def _lacks_output(self, evidence: PodEvidence, pod: ApiPod) -> bool:
        """A sidecar may fail long before `main` does."""
        return (
            bool(self._tail_lines) and not evidence.is_stopped and pod.failed_container not in ("", evidence.output_of)
        )

    def _lacks_host(self, evidence: PodEvidence, pod: ApiPod) -> bool:
        return evidence.host_conditions is None and bool(self._sources and pod.spec.node_name and pod.is_in_trouble)

    async def after_failure(self, evidence: PodEvidence, request: EffectRequest, pod: ApiPod) -> None:
        async with anyio.create_task_group() as reads:
            if self._lacks_host(evidence, pod):
                reads.start_soon(self._read_host, evidence, pod.spec.node_name)
            if self._lacks_output(evidence, pod):
                await self._read_output(evidence, request, pod.failed_container)

    async def before_stop(self, evidence: PodEvidence, request: EffectRequest) -> None:
        """Afterwards the output would only say that it was stopped, and a pod that is deleted takes it along."""
        is_wanted = evidence.host and not (evidence.is_stopped or evidence.has_done_its_work)
        evidence.is_stopped = True
        if is_wanted and self._may_read_for_stop(request.workflow.uid):
            with anyio.move_on_after(TAIL_TIMEOUT_SECONDS):
                async with anyio.create_task_group() as reads:
                    reads.start_soon(self._read_host, evidence, evidence.host)
                    for container in evidence.running:
                        await self._read_output(evidence, request, container)
                        if evidence.last_output:
                            break
        evidence.host_conditions = evidence.host_conditions or ()

    def _may_read_for_stop(self, workflow: str) -> bool:
        if (minute := int(anyio.current_time() // 60)) != self._minute:
            self._minute, self._stops = minute, Counter()
        self._stops[workflow] += 1
        return self._stops[workflow] <= STOPS_READ_PER_MINUTE

    async def _read_host(self, evidence: PodEvidence, host: str) -> None:
        conditions: tuple[str, ...] = ()
        with error_boundary(f"reading the node {host}"):
            conditions = await self._sources.hosts.conditions_of(host) if self._sources else ()
        evidence.host_conditions = conditions

    async def _read_output(self, evidence: PodEvidence, request: EffectRequest, container: str) -> None:
        """Reads that hang hold up only others in their own namespace."""
        namespace = request.workflow.namespace
        output = ""
        with error_boundary(f"reading the output of the pod {namespace}/{request.name}"):
            async with self._reads.setdefault(namespace, anyio.Semaphore(READS_AT_ONCE)):
                output = await last_output(self._api, namespace, request.name, container, self._tail_lines)
        evidence.last_output, evidence.output_of = output, container
