"""Finding the steps of a replayed workflow that Argo could not finish by itself."""

from dataclasses import dataclass

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.pod_spec.manifest import STAMP_ANNOTATION
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod
from tiphys.controller.kube.pods.watcher import TrackedPod
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.service.runtime import EffectRequest
from tiphys.controller.switch.hand_back.rules import UnloggedRules


@dataclass(eq=False)
class OpenStep:
    """An open node that has a pod of ours, or an action that may have been taken."""

    node: Node
    request: EffectRequest
    pod: ApiPod | None = None
    action: ResourceAction | None = None

    @property
    def was_stopped(self) -> bool:
        return bool(self.node.pod and self.node.pod.stop_requested)

    @property
    def is_stopping(self) -> bool:
        return self.was_stopped and not self.node.finished

    @property
    def is_replaced(self) -> bool:
        """Its pod never started, and the rules would make another."""
        return bool(self.pod and self.node.pod and self.node.pod.request != self.request.request)

    @property
    def is_over(self) -> bool:
        return self.node.finished or self.is_replaced


async def step_with_pod(api: Api, rules: UnloggedRules, node: Node) -> OpenStep | None:
    """A pod that Argo made has Argo's executor, and needs nothing from us. Raises `ApiError`."""
    workflow = rules.state.workflow
    if not ((made := node.pod) and (raw := await api.find(pod_path(workflow.namespace, made.name)))):
        return None
    request = EffectRequest(workflow, node.name, made.name, made.request, rules.submit, made.adopted)
    pod = decode_pod(raw)
    known = made.adopted or (made.latest.uid if made.latest else "")
    is_its_own = pod.metadata.uid == known if known else TrackedPod(request, may_be_inherited=True).is_as_requested(pod)
    return OpenStep(node, request, pod) if is_its_own and STAMP_ANNOTATION in pod.metadata.annotations else None


def step_with_action(rules: UnloggedRules, node: Node) -> OpenStep | None:
    """None if the resource template is sure not to have acted yet."""
    if not ((action := node.resource_action) and (action.targets is not None or action.action.in_doubt)):
        return None
    return OpenStep(
        node, EffectRequest(rules.state.workflow, node.name, "", action.request, rules.submit), None, action
    )
