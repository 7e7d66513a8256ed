"""Sentences about locks: who waits for which, and who holds it."""

from collections import defaultdict
from collections.abc import Iterator

from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.run_index import RunIndex
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import (
    Lock,
    LockKind,
    LocksAwaited,
    LocksGranted,
    LocksRefused,
    LocksRequested,
)
from tiphys.controller.model.wording import MAX_NAMED, clipped, format_duration, joined, listed, sentence

LockResult = LocksAwaited | LocksGranted | LocksRefused


def describe_lock(lock: Lock) -> str:
    return {
        LockKind.MUTEX: f"the mutex {lock.namespace}/{lock.name}",
        LockKind.SEMAPHORE: f"the semaphore {lock.namespace}/{lock.name}/{lock.key}",
        LockKind.DATABASE_MUTEX: f"the database mutex {lock.namespace}/{lock.name}",
        LockKind.DATABASE_SEMAPHORE: f"the database semaphore {lock.namespace}/{lock.name}",
        LockKind.CONTROLLER: "a place under the controller's parallelism",
        LockKind.NAMESPACE: f"a place under the namespaceParallelism of {lock.namespace}",
    }[lock.kind]


def describe_request(request: e.Event) -> str:
    assert isinstance(request, LocksRequested)
    return listed([describe_lock(lock) for lock in request.locks])


def describe_wait(index: RunIndex, wait: LocksAwaited) -> str:
    """The lock that was awaited, its limit and its holders."""
    if wait.is_unreachable:
        return f"{describe_lock(wait.lock)}, whose database the controller could not use"
    is_withheld = not wait.limit and not wait.taken and wait.holders  # The server hides another namespace's numbers.
    limit = "" if wait.lock.is_mutex or is_withheld else f"(limit {wait.limit})"
    holders = [_holder(index, holder) for holder in wait.holders[:MAX_NAMED]]
    more = [f"{wait.taken - len(holders)} more"] if wait.taken > len(holders) else []
    held = f"held by {listed(holders + more)}" if holders else "held by nobody"
    kept = "and kept for others ahead in its line" if wait.taken < wait.limit else ""
    return f"{joined(' ', describe_lock(wait.lock), limit)}, {joined(' ', held, kept)}"


def _holder(index: RunIndex, holder: str) -> str:
    own = index.state.workflow
    parts = holder.split("/")  # namespace/workflow, and then a node's ID unless the workflow itself holds the lock.
    workflow = "/".join(parts[:2])
    node = "".join(parts[2:])
    if workflow != f"{own.namespace}/{own.name}":
        return joined(" of ", node and f"node {node}", f"workflow {workflow}")
    return f"{index.label(index.names_by_id.get(node, node))} of this workflow" if node else "this workflow"


def result_link(index: RunIndex, entry: e.Entry, event: LockResult) -> Link:
    subject = _subject(index, event.node)
    requested = describe_request(index.entry_at(event.request).event)
    match event:
        case LocksAwaited():
            text = f"{subject} had to wait for {describe_wait(index, event)}"
        case LocksGranted():
            text = f"{subject} was granted {requested}"
        case LocksRefused():
            text = f"The request for {requested} was answered: {clipped(event.message)}"
    return Link(entry.seq, entry.time, event.node, "observed", sentence(text))


def waiting(index: RunIndex, name: str) -> Link | None:
    """If the node, or the workflow, is still without its locks."""
    last = index.latest(name, LocksRequested, LocksAwaited, LocksGranted)
    if last is None or index.outcome_of(name) or not isinstance(last.event, LocksAwaited):
        return None
    text = f"{_subject(index, name)} is waiting for {describe_wait(index, last.event)}"
    return Link(last.seq, last.time, name, "observed", sentence(text))


def past_waits(index: RunIndex, name: str) -> Iterator[Link]:
    """Each wait that is over, with the lock's holders at its start and at its end."""
    waits: dict[int, list[tuple[e.Entry, LocksAwaited]]] = defaultdict(list)
    grants: dict[int, e.Entry] = {}
    for entry in index.entries_about(name):
        if isinstance(entry.event, LocksAwaited):
            waits[entry.event.request].append((entry, entry.event))
        elif isinstance(entry.event, LocksGranted):
            grants[entry.event.request] = entry
    for request, ((entry, first), *later) in waits.items():
        if end := grants.get(request) or index.outcome_of(name):
            waited = format_duration(end.time - index.entry_at(request).time)
            if request not in grants:
                waited += " in vain"
            text = f"{_subject(index, name)} waited {waited} for {describe_wait(index, first)}"
            then = (f"From event {each.seq}: {describe_wait(index, last)}" for each, last in later[-1:])
            yield Link(entry.seq, entry.time, name, "observed", sentence(text), tuple(then))


def _subject(index: RunIndex, name: str) -> str:
    return index.label(name) or "The workflow"
