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
from tiphys.controller.service.runtime import Order

HANG = object()  # A fault: the call never returns, so that a controller can be stopped in the middle of it.


@dataclass(frozen=True)
class Call:
    verb: str  # create, stop, release, act or publish.
    subject: str  # The node; for `publish`, the workflow.
    workflow: e.WorkflowAdmitted
    detail: Order | Status


class FakeRuntime:
    """Nodes are known by name alone, so workflows need different names."""

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}  # By node.
        self.exit_code: int | None = 0  # With which a new pod ends at once. With None, it runs until `end`.
        self.calls: list[Call] = []  # Every one begun, whatever came of it.
        self.published: dict[str, list[Status]] = defaultdict(list)  # By workflow.
        self.answers: dict[str, object] = {}  # By the kind of chore.
        self.deletions: dict[str, int] = {}
        self.limits: dict[str, int | Exception] = {}  # By lock.
        self.busy = False
        self.stops_at_once = True  # Otherwise a stopped pod runs until `end`.
        self.witness: Callable[[Call], None] = lambda call: None  # Sees each call before it has any effect.
        self._faults: dict[tuple[str, str], deque] = defaultdict(deque)
        self._followed: dict[str, Order] = {}

    def fail(self, verb: str, subject: str, *faults: Exception | object) -> None:
        """The next such calls each meet one of these, and have no effect."""
        self._faults[verb, subject] += faults

    def asked(self, verb: str) -> list[str]:
        return [call.subject for call in self.calls if call.verb == verb]

    def end(self, node: str, code: int = 0) -> None:
        self._show(node, "Failed" if code else "Succeeded", Exit(code))

    def disconnect(self) -> None:
        """The controller is gone, and hears nothing more."""
        self._followed.clear()

    def expect_pod(self, order, uid):
        self._followed[order.node] = order
        if pod := self.pods.get(order.node):
            order.tell(e.PodObserved(order.node, pod))
        elif uid:
            order.tell(e.PodGone(order.node, after_gap=True))

    async def create_pod(self, order, job):
        await self._begin(Call("create", order.node, order.workflow, order))
        self._followed[order.node] = order
        if order.node not in self.pods:
            self._show(order.node, "Running")
            if self.exit_code is not None:
                self.end(order.node, self.exit_code)

    async def stop_pod(self, order, delete):
        await self._begin(Call("stop", order.node, order.workflow, order))
        if not (pod := self.pods.get(order.node)):
            order.tell(e.PodGone(order.node))
        elif not pod.ended and self.stops_at_once:
            self.end(order.node, 143)

    async def may_be_running(self, order):
        return order.node in self.pods and not self.pods[order.node].ended

    async def do_chore(self, order, chore):
        await self._begin(Call("chore", type(chore).__name__, order.workflow, order))
        return self.answers.get(type(chore).__name__)

    async def release_pod(self, order, delete_at):
        if delete_at is not None:
            self.deletions[order.node] = delete_at
        await self._begin(Call("release", order.node, order.workflow, order))
        self._followed.pop(order.node, None)

    async def run_errand(self, order, errand, logged):
        if errand.targets is None:
            order.tell(e.ResourceLocated(order.node, (Target("v1", "Thing", "things", "it", "ns"),)))
            await logged.wait()
        if errand.uid is None:
            await self._begin(Call("act", order.node, order.workflow, order))
            order.tell(e.ResourceActed(order.node, "uid-of-it"))

    async def limit_of(self, lock):
        if isinstance(limit := self.limits[str(lock)], Exception):
            raise limit
        return limit

    def is_busy(self, namespace):
        return self.busy

    async def publish(self, workflow, publication):
        status = publication.status
        await self._begin(Call("publish", workflow.name, workflow, status))
        self.published[workflow.name].append(status)
        if publication.clean_up:
            self.deletions[workflow.name] = publication.clean_up.workflow_at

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
        if order := self._followed.get(node):
            order.tell(e.PodObserved(node, pod))
