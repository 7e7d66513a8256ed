"""One workflow's claims: made when the log holds the request, and ended when it holds the node's end."""

from itertools import takewhile

from tiphys.controller.model.events.locks import HeldLocks, LockRequest, LocksRequested, slots_in
from tiphys.controller.model.events.operations import OperationDone, WriteCache
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import Entry, NodeChanged, WorkflowFinished, WorkflowStarted
from tiphys.controller.model.phases import UNFINISHED, Phase
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.workflow import holder_of
from tiphys.controller.service.lock_manager import LockRequester, LockService, Release
from tiphys.controller.service.runtime import Submit


def held_over(state: State, name: str) -> HeldLocks:
    """The mutexes and semaphores that are held by a node, by those that enclose it, and by the workflow."""
    if not state.lock_requests:
        return ()
    # The workflow asks for its own before any node does.
    claims = list(takewhile(lambda claim: claim.asked.node == WORKFLOW, state.lock_requests.values()))
    node = state.nodes.get(name)
    while node:
        claims += [node.lock_request] if node.lock_request else []
        node = node.parent
    granted = (claim.asked for claim in claims if claim.granted)
    return tuple((lock, holder_of(state, each.node)) for each in granted for lock in each.locks if not lock.is_slot)


class LockEffects:
    def __init__(self, state: State, locks: LockService, submit: Submit) -> None:
        self._state, self._locks, self._submit = state, locks, submit
        self._releases: dict[str, list[Release]] = {}  # By node.

    def resume(self) -> None:
        for claim in self._state.lock_requests.values():
            self._make(claim)
        if self._state.phase is Phase.RUNNING:
            self._count_as_running()

    def follow(self, entry: Entry) -> None:
        match entry.event:
            case LocksRequested() if claim := self._state.lock_requests.get(entry.seq):
                self._make(claim)
            case WorkflowStarted():
                self._count_as_running()
            case NodeChanged(node, phase) if phase not in UNFINISHED:
                self._end_unless_caching(node)
            case OperationDone(node) if node in self._releases and node in self._state.nodes:
                if self._state.nodes[node].finished:
                    self._end_unless_caching(node)
            case WorkflowFinished():
                self.end_all()

    def end_all(self) -> None:
        for node in list(self._releases):
            self._end(node)

    def _count_as_running(self) -> None:
        """With no limit there is nothing to ask for, but one may be set while it runs."""
        workflow = self._state.workflow
        if not workflow.settings.limits_workflows:
            self._make(LockRequest(0, LocksRequested(WORKFLOW, slots_in(workflow.namespace)), granted=True))

    def _make(self, claim: LockRequest) -> None:
        workflow, node = self._state.workflow, claim.asked.node
        requester = LockRequester(workflow.uid, workflow.created, holder_of(self._state, node))
        self._releases.setdefault(node, []).append(self._locks.request(claim, requester, self._submit))

    def _end_unless_caching(self, node: str) -> None:
        """The next holder, on whichever replica, must find what this one leaves for `memoize`."""
        operations = self._state.operations.values() if node in self._releases else ()
        if not any(each.node == node and isinstance(each.operation, WriteCache) for each in operations):
            self._end(node)

    def _end(self, node: str) -> None:
        for release in self._releases.pop(node, ()):
            release()
