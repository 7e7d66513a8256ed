"""Collecting an ended pod's outputs, from its termination message, its log or a WorkflowTaskResult."""

import logging

import msgspec
from msgspec import Struct

from tiphys.controller.executor import encryption
from tiphys.controller.executor.protocol import parse_report
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of, root_of
from tiphys.controller.kube.pod_spec.manifest import STAMP_ANNOTATION
from tiphys.controller.kube.pods.logs import read_log
from tiphys.controller.kube.pods.parse import ApiPod, summarize_pod
from tiphys.controller.model import names
from tiphys.controller.model.artifacts import kind_of
from tiphys.controller.model.events.values import Outputs
from tiphys.controller.model.pods import WAIT, CollectedOutputs
from tiphys.controller.service.runtime import RetryableError

_MAX_LOG_BYTES = 12 << 20  # The kubelet rotates a log at 10 MiB.
_INCOMPLETE = "the log does not hold all of them"

logger = logging.getLogger(__name__)


class _TaskResult(Struct):
    outputs: Outputs = msgspec.field(default_factory=Outputs)


class OutputsUnavailable(Exception):
    """The report cannot be read for now. One that `is_safe` will be there when the pod's containers no longer are."""

    def __init__(self, problem: str, is_safe: bool = False) -> None:
        super().__init__(problem)
        self.is_safe = is_safe


def is_from_argo(pod: ApiPod, adopted: bool) -> bool:
    return adopted and STAMP_ANNOTATION not in pod.metadata.annotations


def has_report(pod: ApiPod, adopted: bool) -> bool:
    if is_from_argo(pod, adopted):
        return summarize_pod(pod).ended or pod.ending_of(WAIT) is not None
    return (helper := pod.ending_of(pod.reporter)) is not None and not helper.exit_code


class OutputReport:
    """Of a pod that `has_report`. It is `collected` from the start if the termination message holds it."""

    def __init__(self, pod: ApiPod, adopted: bool) -> None:
        self._namespace = pod.metadata.namespace
        self._pod = pod.metadata.name
        self._container = pod.reporter
        self._argo_result_name = ""
        if is_from_argo(pod, adopted):
            self._argo_result_name = pod.metadata.annotations.get(names.NODE_ID_ANNOTATION) or pod.metadata.name
        ending = None if self._argo_result_name else pod.ending_of(pod.reporter)
        message = ending.message if ending else ""
        self.collected = parse_report(message)
        self._receipt = encryption.find_receipt(message)
        self._has_message = bool(message)
        self._containers = len(pod.spec.containers) + len(pod.spec.init_containers)

    @property
    def is_in_log(self) -> bool:
        return not self._argo_result_name and (self._receipt is None or self._receipt.in_log)

    @property
    def source(self) -> str:
        return f"the log of container {self._container}" if self.is_in_log else "its WorkflowTaskResult"

    def lost(self, problem: object) -> CollectedOutputs:
        return CollectedOutputs(lost=f"cannot read the outputs from {self.source}: {problem}")

    async def read(self, api: Api) -> CollectedOutputs:
        """Raises `OutputsUnavailable`."""
        try:
            if self._argo_result_name:
                return await self._from_argo(api)
            if self.is_in_log:
                return await self._from_log(api)
            return await self._from_results(api)
        except msgspec.DecodeError as error:
            return self.lost(error)
        except ApiError as error:
            raise OutputsUnavailable(str(error), is_safe=error.transient and not self.is_in_log) from error

    async def _from_log(self, api: Api) -> CollectedOutputs:
        log = await read_log(api, self._namespace, self._pod, self._container, _MAX_LOG_BYTES)
        if self._receipt is None:
            return self._without_receipt(log.decode(errors="replace"))
        if (report := encryption.decrypt(self._receipt, encryption.ciphertext_in_log(self._receipt, log))) is None:
            raise OutputsUnavailable(_INCOMPLETE)
        return self._parsed(report)

    def _without_receipt(self, log: str) -> CollectedOutputs:
        if collected := parse_report(log):  # A pod that an earlier release made prints it as it is.
            return collected
        if encryption.NO_RECEIPT in log:
            return CollectedOutputs(lost=f"container {self._container} could not write its termination message")
        if self._has_message:
            return CollectedOutputs(
                lost=f"the kubelet cut the termination message of container {self._container}, which the outputs need, "
                f"because the pod has {self._containers} containers"
            )
        raise OutputsUnavailable(_INCOMPLETE)

    async def _from_results(self, api: Api) -> CollectedOutputs:
        assert self._receipt
        texts = []
        for name in self._receipt.result_names:
            if (outputs := await self._outputs_in(api, name)) is None:
                return self.lost(f"{name} has been deleted")
            texts.append((outputs.result or "").encode())
        if (report := encryption.decrypt(self._receipt, b"".join(texts))) is None:
            return self.lost("it has been altered since the pod wrote it")
        return self._parsed(report)

    def _parsed(self, report: str) -> CollectedOutputs:
        return parse_report(report) or self.lost("what the step left is not a report")

    async def _from_argo(self, api: Api) -> CollectedOutputs:
        outputs = await self._outputs_in(api, self._argo_result_name) or Outputs()
        return CollectedOutputs(
            stdout=None if outputs.result is None else f"{outputs.result}\n",  # Argo has trimmed it already.
            parameters={each.name: each.value for each in outputs.parameters if each.value is not None},
            artifacts=tuple(each for each in outputs.artifacts if kind_of(each)),
        )

    async def _outputs_in(self, api: Api, name: str) -> Outputs | None:
        try:
            return msgspec.json.decode(await api.get(self._result_path(name)), type=_TaskResult).outputs
        except ApiError as error:
            # With no reason, it is the CRD that is not served. Ours was when the pod wrote, so that may pass.
            if error.status in (400, 404) and (self._argo_result_name or error.reason == "NotFound"):
                return None
            raise

    async def delete(self, api: Api) -> None:
        """Once the log and the status have the outputs. What stays goes with the Workflow. Raises `RetryableError`."""
        for name in self._receipt.result_names if self._receipt else ():
            try:
                await api.call("DELETE", self._result_path(name))
            except ApiError as error:
                if error.status in (0, 429):
                    raise RetryableError(str(error)) from error
                if error.status != 404:
                    logger.warning("deleting WorkflowTaskResult %s/%s: %s", self._namespace, name, error)

    def _result_path(self, name: str) -> str:
        return path_of(root_of(names.API_VERSION), "workflowtaskresults", self._namespace, name)
