"""A `Runtime` whose pods exist only in memory. Like a cluster, it outlives the controllers that use it."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

import anyio
import anyio.lowlevel

from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.pods import MAIN, Container, Exit, Pod
from tiphys.controller.model.resources import Target
from tiphys.controller.model.status.workflow import Status
from tiphys.controller.service.runtime import EffectRequest

HANG = object()  # A fault: the call never returns, so that a controller can be stopped in the middle of it.


@dataclass(frozen=True)
class Call:
    verb: str  # create, stop, release, act or publish.
    subject: str  # The node; for `publish`, the workflow.
    workflow: e.WorkflowAdmitted
    detail: EffectRequest | Status


class FakeRuntime:
    """Nodes are known by name alone, so workflows need different names."""

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}  # By node.
        self.exit_code: int | None = 0  # With which a new pod ends at once. With None, it runs until `end`.
        self.calls: list[Call] = []  # Every one begun, whatever came of it.
        self.published: dict[str, list[Status]] = defaultdict(list)  # By workflow.
        self.answers: dict[str, object] = {}  # By the kind of operation.
        self.deletions: dict[str, int] = {}
        self.limits: dict[str, int | Exception] = {}  # By lock.
        self.busy = False
        self.stops_at_once = True  # Otherwise a stopped pod runs until `end`.
        self.witness: Callable[[Call], None] = lambda call: None  # Sees each call before it has any effect.
        self._faults: dict[tuple[str, str], deque] = defaultdict(deque)
        self._followed: dict[str, EffectRequest] = {}

    def fail(self, verb: str, subject: str, *faults: Exception | object) -> None:
        """The next such calls each meet one of these, and have no effect."""
        self._faults[verb, subject] += faults

    def asked(self, verb: str) -> list[str]:
        return [call.subject for call in self.calls if call.verb == verb]

    def end(self, node: str, code: int = 0) -> None:
        self._show(node, "Failed" if code else "Succeeded", Exit(code))

    def disconnect(self) -> None:
        """The controller is gone, and receives nothing more."""
        self._followed.clear()

    def expect_pod(self, effect_request, uid):
        self._followed[effect_request.node] = effect_request
        if pod := self.pods.get(effect_request.node):
            effect_request.submit(e.PodObserved(effect_request.node, pod))
        elif uid:
            effect_request.submit(e.PodGone(effect_request.node, after_gap=True))

    async def create_pod(self, effect_request, pod_request):
        await self._begin(Call("create", effect_request.node, effect_request.workflow, effect_request))
        self._followed[effect_request.node] = effect_request
        if effect_request.node not in self.pods:
            self._show(effect_request.node, "Running")
            if self.exit_code is not None:
                self.end(effect_request.node, self.exit_code)

    async def stop_pod(self, effect_request, delete):
        await self._begin(Call("stop", effect_request.node, effect_request.workflow, effect_request))
        if not (pod := self.pods.get(effect_request.node)):
            effect_request.submit(e.PodGone(effect_request.node))
        elif not pod.ended and self.stops_at_once:
            self.end(effect_request.node, 143)

    async def may_be_running(self, effect_request):
        return effect_request.node in self.pods and not self.pods[effect_request.node].ended

    async def do_operation(self, effect_request, operation):
        await self._begin(Call("operation", type(operation).__name__, effect_request.workflow, effect_request))
        return self.answers.get(type(operation).__name__)

    async def release_pod(self, effect_request, delete_at):
        if delete_at is not None:
            self.deletions[effect_request.node] = delete_at
        await self._begin(Call("release", effect_request.node, effect_request.workflow, effect_request))
        self._followed.pop(effect_request.node, None)

    async def run_resource_action(self, effect_request, resource_action, logged):
        if resource_action.targets is None:
            effect_request.submit(
                e.ResourceLocated(effect_request.node, (Target("v1", "Thing", "things", "it", "ns"),))
            )
            await logged.wait()
        if resource_action.uid is None:
            await self._begin(Call("act", effect_request.node, effect_request.workflow, effect_request))
            effect_request.submit(e.ResourceActed(effect_request.node, "uid-of-it"))

    async def limit_of(self, lock):
        if isinstance(limit := self.limits[str(lock)], Exception):
            raise limit
        return limit

    def is_busy(self, namespace):
        return self.busy

    async def publish(self, workflow, status_update):
        status = status_update.status
        await self._begin(Call("publish", workflow.name, workflow, status))
        self.published[workflow.name].append(status)
        if status_update.clean_up:
            self.deletions[workflow.name] = status_update.clean_up.workflow_at

    async def _begin(self, call: Call) -> None:
        self.calls.append(call)
        self.witness(call)
        if faults := self._faults[call.verb, call.subject]:
            if (fault := faults.popleft()) is HANG:
                await anyio.sleep_forever()
            raise fault
        await anyio.lowlevel.checkpoint()

    def _show(self, node: str, phase: str, exit: Exit | None = None) -> None:
        self.pods[node] = pod = Pod(f"uid-of-{node}", phase, (Container(MAIN, exit=exit),))
        if effect_request := self._followed.get(node):
            effect_request.submit(e.PodObserved(node, pod))
