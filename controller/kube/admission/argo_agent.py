"""The `http` templates that Argo's agent is sending as their workflow is adopted. None may be sent twice."""

import contextlib
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of, pod_path, root_of
from tiphys.controller.kube.pods.parse import ApiPod
from tiphys.controller.kube.status.parse import ParsedStatus, parse_node_status
from tiphys.controller.model import names
from tiphys.controller.model.events.values import PriorNode
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import UNFINISHED, NodeType
from tiphys.controller.service.workers.pool import wall_clock

_COMPONENT_LABEL = f"{names.ARGO}component"


class _Part(Struct):
    tasks: dict[str, Any] | None = None
    nodes: dict[str, Raw] | None = None


class _TaskSet(Struct):
    spec: _Part = msgspec.field(default_factory=_Part)
    status: _Part = msgspec.field(default_factory=_Part)


async def answered_by_agent(
    api: Api, workflow: WorkflowAdmitted, status: ParsedStatus, pods: list[ApiPod]
) -> dict[str, PriorNode]:
    """The nodes that it has answered, by name. It is then deleted, since it would run on for ever.

    Raises a transient `ApiError` while it has a request under way, or `PARSE_ERRORS`.
    """
    own = (pod for pod in pods if pod.workflow_uid == workflow.uid)
    agents = [pod for pod in own if pod.metadata.labels.get(_COMPONENT_LABEL) == "agent"]
    nodes = {id: parse_node_status(raw) for id, raw in status.raw_nodes().items() if b'"HTTP"' in bytes(raw)}
    waiting = {id: node for id, node in nodes.items() if node.type == NodeType.HTTP and node.phase in UNFINISHED}
    task_set = await _task_set_of(api, workflow) if waiting else _TaskSet()
    answered = {}
    for id, node in waiting.items():
        answer = parse_node_status((task_set.status.nodes or {}).get(id, b"{}"))
        if answer.phase not in UNFINISHED:
            ended = replace(node, phase=answer.phase, message=answer.message, outputs=answer.outputs)
            answered[node.name] = replace(ended.prior_node(now := wall_clock()), finished=now)
        elif id in (task_set.spec.tasks or {}) and any(pod.status.phase == "Running" for pod in agents):
            raise ApiError(429, f"it waits for Argo's agent to get the answer to {node.name}")
    for agent in agents:
        with _unless_refused():
            await api.call("DELETE", pod_path(workflow.namespace, agent.metadata.name))
    return answered


async def _task_set_of(api: Api, workflow: WorkflowAdmitted) -> _TaskSet:
    with _unless_refused():
        path = path_of(root_of(names.API_VERSION), "workflowtasksets", workflow.namespace, workflow.name)
        return msgspec.json.decode(await api.get(path), type=_TaskSet)
    return _TaskSet()


@contextlib.contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.transient:
            raise
