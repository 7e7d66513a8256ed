"""What an ended pod has to say beyond its status: its outputs."""

import msgspec
from msgspec import Struct

from controller.executor.protocol import parse_report
from controller.kube.api import Api, ApiError, path_of, root_of
from controller.kube.manifests import STAMP_ANNOTATION
from controller.kube.pod_reading import ApiPod, facts_of
from controller.model import names
from controller.model.artifacts import kind_of
from controller.model.facts import Outputs
from controller.model.pods import WAIT, Collected
from controller.service.backoff import Backoff

_TRIES = 8
_LONGEST_REPORT = 8 << 20


class _TaskResult(Struct):
    outputs: Outputs = msgspec.field(default_factory=Outputs)


def has_report(pod: ApiPod) -> bool:
    if _is_argos(pod):
        return facts_of(pod).ended or pod.ending_of(WAIT) is not None
    return (helper := pod.ending_of(pod.reporter)) is not None and not helper.exit_code


def inline_report(pod: ApiPod) -> Collected | None:
    """None if it was too large for a termination message, or if Argo's executor made it."""
    return None if _is_argos(pod) or not (helper := pod.ending_of(pod.reporter)) else parse_report(helper.message)


async def fetch_report(api: Api, pod: ApiPod) -> Collected:
    backoff = Backoff()
    for _ in range(_TRIES):
        try:
            if report := await (_task_result if _is_argos(pod) else _report_in_log)(api, pod):
                return report
            problem = "its report is incomplete"
        except msgspec.DecodeError as error:
            problem = str(error)
            break
        except ApiError as error:
            problem = str(error)
            if error.status in (403, 404):
                break
        await backoff.wait()
    source = "its WorkflowTaskResult" if _is_argos(pod) else f"the log of container {pod.reporter}"
    return Collected(lost=f"cannot read the outputs from {source}: {problem}")


def _is_argos(pod: ApiPod) -> bool:
    return STAMP_ANNOTATION not in pod.metadata.annotations


async def _report_in_log(api: Api, pod: ApiPod) -> Collected | None:
    path = path_of("/api/v1", "pods", pod.metadata.namespace, pod.metadata.name) + "/log"
    text = await api.call("GET", path, query={"container": pod.reporter, "limitBytes": str(_LONGEST_REPORT)})
    return parse_report(text.decode(errors="replace"))


async def _task_result(api: Api, pod: ApiPod) -> Collected:
    name = pod.metadata.annotations.get(names.NODE_ID_ANNOTATION, pod.metadata.name)
    raw = await api.find(path_of(root_of(names.API_VERSION), "workflowtaskresults", pod.metadata.namespace, name))
    outputs = msgspec.json.decode(raw or b"{}", type=_TaskResult).outputs
    return Collected(
        stdout=None if outputs.result is None else f"{outputs.result}\n",  # Argo has trimmed it already.
        parameters={each.name: each.value for each in outputs.parameters if each.value is not None},
        artifacts=tuple(each for each in outputs.artifacts if kind_of(each)),
    )
