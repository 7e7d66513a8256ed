"""Sentences about a pod's status, from its watch events."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.engine.causes.hosts import describe_host
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.pods import MAIN, Container, Pod
from tiphys.controller.model.wording import clipped, format_duration, joined, sentence


def status_sentence(name: str, pod: Pod) -> str:
    being_deleted = "" if pod.deletion_grace is None else f", being deleted {_grace(pod)}"
    seen = f"Pod {name} was seen {phase_and_host(pod)}{being_deleted}"
    return sentence(joined(": ", seen, problems(pod)), disruption(pod), describe_host(pod).replace("its", "Its", 1))


def phase_and_host(pod: Pod) -> str:
    """The kubelet reports a container's exit before it changes the pod's phase."""
    if pod.ended and pod.phase in ("Pending", "Running"):
        return f"{joined(' on node ', 'finished', pod.host)} (its phase still {pod.phase})"
    return joined(" on node ", pod.phase, pod.host)


def problems(pod: Pod) -> str:
    """What the pod's status and its containers report, except for what is routine."""
    status = clipped(joined(": ", pod.reason, pod.message, pod.unschedulable and f"unschedulable: {pod.unschedulable}"))
    return joined("; ", status.rstrip(". "), *map(_container, pod.containers), pod.ip and f"ready at {pod.ip}")


def _container(container: Container) -> str:
    if exit := container.exit:
        reason = "" if exit.reason in ("", "Error", "Completed") else f"({exit.reason})"
        is_routine = exit.code == 0 and container.name != MAIN
        is_killed = container.memory_limit and (exit.code == 137 or exit.reason == "OOMKilled")
        limit = f"under a memory limit of {container.memory_limit}" if is_killed else ""
        return "" if is_routine else joined(" ", f"{container.name} exited with code {exit.code}", reason, limit)
    if container.waiting and container.waiting != "PodInitializing":
        return f"{container.name} is waiting ({clipped(joined(': ', container.waiting, container.waiting_message))})"
    return ""


def disruption(pod: Pod) -> str:
    return pod.disruption and f"Kubernetes gave the disruption reason {clipped(pod.disruption)}"


def last_lines(pod: Pod) -> tuple[str, ...]:
    output = pod.last_output.rstrip()
    return tuple(f"| {line}".rstrip() for line in output.split("\n")) if output else ()


def warning_links(entries: Sequence[e.Entry]) -> Iterator[Link]:
    """The latest of each warning that was repeated."""
    warnings = ((entry, entry.event) for entry in entries if isinstance(entry.event, e.WarningObserved))
    for entry, warning in {(each.reason, each.message): (entry, each) for entry, each in warnings}.values():
        about = f"the claim {warning.claim}" if warning.claim else "the pod"
        times = f", {warning.count} times" if warning.count > 1 else ""
        yield _link(
            entry, sentence(f"Kubernetes warned about {about}{times}: {warning.reason}: {clipped(warning.message)}")
        )


def _grace(pod: Pod) -> str:
    return f"with {pod.deletion_grace}s of grace" if pod.deletion_grace else "with no grace left"


def links_of(name: str, observations: Sequence[e.Entry]) -> list[Link]:
    """Describes a pod's last observation. If it was deleted or missing by then, also how that came about."""
    last = observations[-1]
    seen = [(entry, entry.event.pod) for entry in observations if isinstance(entry.event, e.PodObserved)]
    alive = [(entry, pod) for entry, pod in seen if pod.deletion_grace is None]
    if alive and alive[-1][0] is last:
        _, pod = alive[-1]
        text = status_sentence(name, pod)
        if _after_gap(last):
            text = sentence(text, "It came from a list after a gap in the watch, so it may have been so for a while")
        return [_link(last, text, last_lines(pod))]
    terminating = seen[len(alive) :]
    links = []
    if isinstance(last.event, e.PodGone):
        never_seen = "" if seen else "It had been asked for, and was never seen"
        links.append(_link(last, sentence(f"A direct read found that pod {name} no longer exists", never_seen)))
    for entry, pod in terminating[-1:] + terminating[:-1][:1]:  # The last, and then the first if that is another.
        links.append(_link(entry, status_sentence(name, replace(pod, disruption="")), last_lines(pod)))
    if seen:
        reason = next((disruption(pod) for _, pod in reversed(seen) if pod.disruption), "No disruption reason was seen")
        links[0] = replace(links[0], text=sentence(links[0].text, reason))
    if alive:
        entry, pod = alive[-1]
        links.append(_last_alive(entry, pod, loss=terminating[0][0] if terminating else last))
    return links


def _last_alive(entry: e.Entry, pod: Pod, loss: e.Entry) -> Link:
    seen = f"{format_duration(loss.time - entry.time)} earlier it was last seen {phase_and_host(pod)}"
    return _link(entry, sentence(joined(": ", seen, problems(pod)), _gap(loss)), last_lines(pod))


def _after_gap(entry: e.Entry) -> bool:
    return isinstance(entry.event, e.PodObserved | e.PodGone) and entry.event.after_gap


def _gap(loss: e.Entry) -> str:
    if _after_gap(loss):
        return "A gap in the watch lay between, so it may have been deleted at any time since"
    return "No gap in the watch lay between"


def _link(entry: e.Entry, text: str, details: tuple[str, ...] = ()) -> Link:
    return Link(entry.seq, entry.time, getattr(entry.event, "node", WORKFLOW), "observed", text, details)
