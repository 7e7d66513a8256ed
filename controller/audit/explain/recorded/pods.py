"""What was seen of a node's pod, latest first."""

from msgspec.structs import replace

from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.recorded.index import Index, inferred, observed
from tiphys.controller.audit.explain.sentences.pods import last_lines, sighting, troubles, whereabouts
from tiphys.controller.model.events.recorded import PodRemoved, PodSeen
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.pods import MAIN, Pod
from tiphys.controller.model.times import precise

Sight = tuple[Entry, Pod]


def pod_story(index: Index, node: str, uid: str) -> tuple[list[Link], list[Link]]:
    """What bears on the node's outcome, and what came after the pod had ended."""
    entries, pod = index.pods[uid], index.recorded.pods[uid][1]
    sights = [(entry, entry.event.pod) for entry in entries if isinstance(entry.event, PodSeen)]
    alive = [sight for sight in sights if sight[1].deletion_grace is None]
    dying = [sight for sight in sights if sight[1].deletion_grace is not None]
    removal = [_removal(entry, pod.name, sights) for entry in entries if isinstance(entry.event, PodRemoved)]
    output = last_lines(pod.latest) if pod.latest else ()
    if alive and (alive[-1][1].ended or alive[-1][1].exit_of(MAIN)):
        return [_seen(node, pod.name, _first_like_last(alive), output)], removal
    telling = [_first_like_last(each) for each in (dying, alive) if each]
    if dying and telling[0] is not dying[0]:
        telling.insert(1, dying[0])
    return [*removal, *(_seen(node, pod.name, s, output if s is telling[0] else ()) for s in telling)], []


def earlier_pod(index: Index, node: str, uid: str) -> list[Link]:
    """Argo gives the same name to a pod that it creates again."""
    life, afterwards = pod_story(index, node, uid)
    return [replace(link, text=f"An earlier pod of {node}: {link.text}") for link in (*afterwards, *life)]


def missing_pod(index: Index, node: str) -> Link:
    text = "No pod of it was seen, so none was created, or it came and went while nothing was recording."
    return inferred(index.outcome_of(node), node, text)


def _first_like_last(sights: list[Sight]) -> Sight:
    said = [(whereabouts(pod), troubles(pod), pod.disruption) for _, pod in sights]
    return sights[said.index(said[-1])]


def _seen(node: str, name: str, sight: Sight, output: tuple[str, ...]) -> Link:
    return observed(sight[0], node, sighting(name, sight[1]), *output)


def _removal(entry: Entry, name: str, sights: list[Sight]) -> Link:
    assert isinstance(entry.event, PodRemoved)
    last, pod = next(sight for sight in reversed(sights) if sight[0].seq < entry.seq)
    how = "was missing after a gap in the watch" if entry.event.after_gap else "was removed, as the watch reported"
    text = f"Pod {name} {how}. It was last seen {whereabouts(pod)} at {precise(last.time)}."
    return Link(entry.seq, entry.time, entry.event.node, "observed", text)
