"""One workflow's lock requests: made when the log holds the request, and released when the node ends or is a daemon."""

from itertools import takewhile

from tiphys.controller.model.events.locks import HeldLocks, LockRequest, LocksRequested, slots_in
from tiphys.controller.model.events.operations import OperationDone, WriteCache
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import Entry, NodeChanged, NodeDaemoned, WorkflowFinished, WorkflowStarted
from tiphys.controller.model.phases import UNFINISHED, Phase
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.workflow import holder_of
from tiphys.controller.service.lock_manager import LockRequester, LockService, Release
from tiphys.controller.service.runtime import Submit


def locks_held_for(state: State, name: str) -> HeldLocks:
    """The mutexes and semaphores that are held by a node, by those that enclose it, and by the workflow."""
    if not state.lock_requests:
        return ()
    # The workflow asks for its own before any node does.
    requests = list(takewhile(lambda each: each.asked.node == WORKFLOW, state.lock_requests.values()))
    node = state.nodes.get(name)
    while node:
        if node.lock_request and node.lock_request.request in state.lock_requests:
            requests.append(node.lock_request)
        node = node.parent
    granted = (lock_request.asked for lock_request in requests if lock_request.granted)
    return tuple((lock, holder_of(state, each.node)) for each in granted for lock in each.locks if not lock.is_slot)


class LockEffects:
    """Passes a workflow's lock requests to the `LockService`. `follow` must be given each committed entry."""

    def __init__(self, state: State, locks: LockService, submit: Submit) -> None:
        self._state = state
        self._locks = locks
        self._submit = submit
        self._releases: dict[str, list[Release]] = {}  # By node.

    def resume(self) -> None:
        for lock_request in self._state.lock_requests.values():
            self._request(lock_request)
        if self._state.phase is Phase.RUNNING:
            self._count_as_running()

    def follow(self, entry: Entry) -> None:
        match entry.event:
            case LocksRequested() if lock_request := self._state.lock_requests.get(entry.seq):
                self._request(lock_request)
            case WorkflowStarted():
                self._count_as_running()
            case NodeChanged(node, phase) if phase not in UNFINISHED:
                self._release_unless_caching(node)
            case NodeDaemoned(node, frees_locks=True):
                self._release(node)
            case OperationDone(node) if node in self._releases and node in self._state.nodes:
                if self._state.nodes[node].finished:
                    self._release_unless_caching(node)
            case WorkflowFinished():
                self.release_all()

    def release_all(self) -> None:
        for node in list(self._releases):
            self._release(node)

    def _count_as_running(self) -> None:
        """With no limit there is nothing to ask for, but one may be set while it runs."""
        workflow = self._state.workflow
        if not workflow.settings.limits_workflows:
            self._request(LockRequest(0, LocksRequested(WORKFLOW, slots_in(workflow.namespace)), granted=True))

    def _request(self, lock_request: LockRequest) -> None:
        workflow = self._state.workflow
        node = lock_request.asked.node
        requester = LockRequester(workflow.uid, workflow.created, holder_of(self._state, node))
        self._releases.setdefault(node, []).append(self._locks.request(lock_request, requester, self._submit))

    def _release_unless_caching(self, node: str) -> None:
        """The next holder, on whichever replica, must find what this one leaves for `memoize`."""
        operations = self._state.operations.values() if node in self._releases else ()
        if not any(each.node == node and isinstance(each.operation, WriteCache) for each in operations):
            self._release(node)

    def _release(self, node: str) -> None:
        for release in self._releases.pop(node, ()):
            release()
