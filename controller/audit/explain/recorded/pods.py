"""Describing what was recorded of a node's pod, latest first."""

from msgspec.structs import replace

from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.recorded.index import RecordedIndex, inferred_link, observed_link
from tiphys.controller.audit.explain.sentences.pods import last_lines, phase_and_host, problems, status_sentence
from tiphys.controller.model.events.recorded import PodRemoved, PodSeen
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.pods import MAIN, Pod
from tiphys.controller.model.times import precise

_PodSnapshot = tuple[Entry, Pod]


def pod_links(index: RecordedIndex, node: str, uid: str) -> tuple[list[Link], list[Link]]:
    """The links that explain the node's outcome, and the notes on what came after the pod had ended."""
    entries = index.pods[uid]
    _, pod = index.recorded.pods[uid]
    snapshots = [(entry, entry.event.pod) for entry in entries if isinstance(entry.event, PodSeen)]
    alive = [snapshot for snapshot in snapshots if snapshot[1].deletion_grace is None]
    terminating = [snapshot for snapshot in snapshots if snapshot[1].deletion_grace is not None]
    removal = [_removal(entry, pod.name, snapshots) for entry in entries if isinstance(entry.event, PodRemoved)]
    output = last_lines(pod.latest) if pod.latest else ()
    if alive and (alive[-1][1].ended or alive[-1][1].exit_of(MAIN)):
        return [_seen(node, pod.name, _first_like_last(alive), output)], removal
    relevant = [_first_like_last(each) for each in (terminating, alive) if each]
    if terminating and relevant[0] is not terminating[0]:
        relevant.insert(1, terminating[0])
    links = [_seen(node, pod.name, snapshot, output if snapshot is relevant[0] else ()) for snapshot in relevant]
    return [*removal, *links], []


def earlier_pod(index: RecordedIndex, node: str, uid: str) -> list[Link]:
    """Argo gives the same name to a pod that it creates again."""
    chain, notes = pod_links(index, node, uid)
    return [replace(link, text=f"An earlier pod of {node}: {link.text}") for link in (*notes, *chain)]


def missing_pod(index: RecordedIndex, node: str) -> Link:
    text = "No pod of it was seen, so none was created, or it came and went while nothing was recording."
    return inferred_link(index.outcome_of(node), node, text)


def _first_like_last(snapshots: list[_PodSnapshot]) -> _PodSnapshot:
    """The observation at which the pod first looked as it last did."""
    summaries = [(phase_and_host(pod), problems(pod), pod.disruption) for _, pod in snapshots]
    return snapshots[summaries.index(summaries[-1])]


def _seen(node: str, name: str, snapshot: _PodSnapshot, output: tuple[str, ...]) -> Link:
    return observed_link(snapshot[0], node, status_sentence(name, snapshot[1]), *output)


def _removal(entry: Entry, name: str, snapshots: list[_PodSnapshot]) -> Link:
    assert isinstance(entry.event, PodRemoved)
    last, pod = next(snapshot for snapshot in reversed(snapshots) if snapshot[0].seq < entry.seq)
    how = "was missing after a gap in the watch" if entry.event.after_gap else "was removed, as the watch reported"
    text = f"Pod {name} {how}. It was last seen {phase_and_host(pod)} at {precise(last.time)}."
    return Link(entry.seq, entry.time, entry.event.node, "observed", text)
