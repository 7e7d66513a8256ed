"""Sentences about a pod, from its sightings."""

from collections.abc import Sequence

from msgspec.structs import replace

from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences.wording import clipped, joined, lasting, sentence
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.pods import MAIN, Container, Pod


def sighting(name: str, pod: Pod) -> str:
    being_deleted = "" if pod.deletion_grace is None else f", being deleted {_grace(pod)}"
    return sentence(
        joined(": ", f"Pod {name} was seen {whereabouts(pod)}{being_deleted}", troubles(pod)), disruption(pod)
    )


def whereabouts(pod: Pod) -> str:
    """The kubelet reports a container's exit before it changes the pod's phase."""
    lags = pod.ended and pod.phase in ("Pending", "Running")
    return joined(" on node ", "finished" if lags else pod.phase, pod.host) + f" (its phase still {pod.phase})" * lags


def troubles(pod: Pod) -> str:
    """What its status and its containers say, bar what is routine."""
    status = clipped(joined(": ", pod.reason, pod.message, pod.unschedulable and f"unschedulable: {pod.unschedulable}"))
    return joined("; ", status.rstrip(". "), *map(_container, pod.containers), pod.ip and f"ready at {pod.ip}")


def _container(container: Container) -> str:
    if exit := container.exit:
        reason = "" if exit.reason in ("", "Error", "Completed") else f"({exit.reason})"
        is_routine = exit.code == 0 and container.name != MAIN
        return "" if is_routine else joined(" ", f"{container.name} exited with code {exit.code}", reason)
    if container.waiting and container.waiting != "PodInitializing":
        return f"{container.name} is waiting ({clipped(joined(': ', container.waiting, container.waiting_message))})"
    return ""


def disruption(pod: Pod) -> str:
    return pod.disruption and f"Kubernetes gave the disruption reason {clipped(pod.disruption)}"


def last_lines(pod: Pod) -> tuple[str, ...]:
    output = pod.last_output.rstrip()
    return tuple(f"| {line}".rstrip() for line in output.split("\n")) if output else ()


def _grace(pod: Pod) -> str:
    return f"with {pod.deletion_grace}s of grace" if pod.deletion_grace else "with no grace left"


def links_of(name: str, sightings: Sequence[e.Entry]) -> list[Link]:
    """The last of a pod's sightings. If it was deleted or missing by then, also how that came about."""
    last = sightings[-1]
    seen = [(entry, entry.event.pod) for entry in sightings if isinstance(entry.event, e.PodObserved)]
    alive = [(entry, pod) for entry, pod in seen if pod.deletion_grace is None]
    if alive and alive[-1][0] is last:
        gap = "It came from a list after a gap in the watch, so it may have been so for a while" * _after_gap(last)
        return [_link(last, sentence(sighting(name, alive[-1][1]), gap), last_lines(alive[-1][1]))]
    dying, links = seen[len(alive) :], []
    if isinstance(last.event, e.PodGone):
        never_seen = "" if seen else "It had been asked for, and was never seen"
        links.append(_link(last, sentence(f"A direct read found that pod {name} no longer exists", never_seen)))
    for entry, pod in dying[-1:] + dying[:-1][:1]:
        links.append(_link(entry, sighting(name, replace(pod, disruption="")), last_lines(pod)))
    if seen:
        reason = next((disruption(pod) for _, pod in reversed(seen) if pod.disruption), "No disruption reason was seen")
        links[0] = replace(links[0], text=sentence(links[0].text, reason))
    return [*links, _last_alive(*alive[-1], loss=dying[0][0] if dying else last)] if alive else links


def _last_alive(entry: e.Entry, pod: Pod, loss: e.Entry) -> Link:
    seen = f"{lasting(loss.time - entry.time)} earlier it was last seen {whereabouts(pod)}"
    return _link(entry, sentence(joined(": ", seen, troubles(pod)), _gap(loss)), last_lines(pod))


def _after_gap(entry: e.Entry) -> bool:
    return isinstance(entry.event, e.PodObserved | e.PodGone) and entry.event.after_gap


def _gap(loss: e.Entry) -> str:
    if _after_gap(loss):
        return "A gap in the watch lay between, so it may have been deleted at any time since"
    return "No gap in the watch lay between"


def _link(entry: e.Entry, text: str, details: tuple[str, ...] = ()) -> Link:
    return Link(entry.seq, entry.time, getattr(entry.event, "node", WORKFLOW), "observed", text, details)
