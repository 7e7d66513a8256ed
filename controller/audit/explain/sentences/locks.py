"""Sentences about locks: who waits for which, and who holds it."""

from collections import defaultdict
from collections.abc import Iterator

from tiphys.controller.audit.explain.decisions.index import Chronicle
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences.wording import MOST_NAMED, clipped, joined, lasting, listed, sentence
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import (
    Lock,
    LockKind,
    LocksAwaited,
    LocksGranted,
    LocksRefused,
    LocksRequested,
)

News = LocksAwaited | LocksGranted | LocksRefused


def named(lock: Lock) -> str:
    return {
        LockKind.MUTEX: f"the mutex {lock.namespace}/{lock.name}",
        LockKind.SEMAPHORE: f"the semaphore {lock.namespace}/{lock.name}/{lock.key}",
        LockKind.CONTROLLER: "a place under the controller's parallelism",
        LockKind.NAMESPACE: f"a place under the namespaceParallelism of {lock.namespace}",
    }[lock.kind]


def all_named(request: e.Event) -> str:
    assert isinstance(request, LocksRequested)
    return listed([named(lock) for lock in request.locks])


def obstacle(chronicle: Chronicle, wait: LocksAwaited) -> str:
    """The lock, and why it could not be had."""
    limit = "" if wait.lock.kind is LockKind.MUTEX else f"(limit {wait.limit})"
    holders = [_holder(chronicle, holder) for holder in wait.holders[:MOST_NAMED]]
    more = [f"{wait.taken - len(holders)} more"] if wait.taken > len(holders) else []
    held = f"held by {listed(holders + more)}" if holders else "held by nobody"
    kept = "and kept for others ahead in its line" if wait.taken < wait.limit else ""
    return f"{joined(' ', named(wait.lock), limit)}, {joined(' ', held, kept)}"


def _holder(chronicle: Chronicle, holder: str) -> str:
    own = chronicle.state.workflow
    workflow, node = "/".join(holder.split("/")[:2]), "".join(holder.split("/")[2:])
    if workflow != f"{own.namespace}/{own.name}":
        return joined(" of ", node and f"node {node}", f"workflow {workflow}")
    return f"{chronicle.label(chronicle.names_by_id.get(node, node))} of this workflow" if node else "this workflow"


def heard(chronicle: Chronicle, entry: e.Entry, news: News) -> Link:
    subject, asked = _subject(chronicle, news.node), all_named(chronicle.at(news.request).event)
    match news:
        case LocksAwaited():
            text = f"{subject} had to wait for {obstacle(chronicle, news)}"
        case LocksGranted():
            text = f"{subject} was granted {asked}"
        case LocksRefused():
            text = f"The request for {asked} was answered: {clipped(news.message)}"
    return Link(entry.seq, entry.time, news.node, "observed", sentence(text))


def waiting(chronicle: Chronicle, name: str) -> Link | None:
    """If the node, or the workflow, is still without its locks."""
    last = chronicle.latest(name, LocksRequested, LocksAwaited, LocksGranted)
    if last is None or chronicle.outcome(name) or not isinstance(last.event, LocksAwaited):
        return None
    text = f"{_subject(chronicle, name)} is waiting for {obstacle(chronicle, last.event)}"
    return Link(last.seq, last.time, name, "observed", sentence(text))


def past_waits(chronicle: Chronicle, name: str) -> Iterator[Link]:
    """Each wait that is over, with what stood in the way at its start and at its end."""
    waits, grants = defaultdict[int, list[tuple[e.Entry, LocksAwaited]]](list), dict[int, e.Entry]()
    for entry in chronicle.about(name):
        if isinstance(entry.event, LocksAwaited):
            waits[entry.event.request].append((entry, entry.event))
        elif isinstance(entry.event, LocksGranted):
            grants[entry.event.request] = entry
    for request, ((entry, first), *later) in waits.items():
        if end := grants.get(request) or chronicle.outcome(name):
            waited = lasting(end.time - chronicle.at(request).time) + ("" if request in grants else " in vain")
            text = f"{_subject(chronicle, name)} waited {waited} for {obstacle(chronicle, first)}"
            then = (f"From event {each.seq}: {obstacle(chronicle, last)}" for each, last in later[-1:])
            yield Link(entry.seq, entry.time, name, "observed", sentence(text), tuple(then))


def _subject(chronicle: Chronicle, name: str) -> str:
    return chronicle.label(name) or "The workflow"
