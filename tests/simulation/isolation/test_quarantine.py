"""A workflow that Tiphys itself fails on ends in Error, gives up all that it holds, and stops nothing else."""

import contextlib
import sqlite3

import pytest

from tests.simulation.api_server import has_ended
from tests.simulation.scenes import play, spec_of
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.model.events import codec
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import COMPLETED_LABEL
from tiphys.controller.model.state import fold
from tiphys.controller.model.status import workflow as statuses

LOCKED = spec_of(synchronization={"mutexes": [{"name": "m"}]})


def in_log(scene, statement):
    with contextlib.closing(sqlite3.connect(scene.hosts[0].log)) as log, log:
        return log.execute(statement).fetchall()


def break_on_bad(monkeypatch, part, fault):
    """`part` raises for any node or pod of the workflow named bad."""

    def broken(real, subject):
        def call(*arguments):
            if subject(*arguments) == "bad":
                raise fault("unforeseen")
            return real(*arguments)

        return call

    def node_of(*arguments):
        return getattr(arguments[-1], "node", "")

    match part:
        case "rule":
            monkeypatch.setattr(pods, "on_observed", broken(pods.on_observed, lambda turn, node, *_: node.name))
        case "fold of an observation" | "fold of a decision":
            kind = e.PodObserved if "observation" in part else e.NodeChanged
            monkeypatch.setitem(fold._EVOLVE, kind, broken(fold._EVOLVE[kind], node_of))
        case "encoding":
            monkeypatch.setattr(codec, "encode", broken(codec.encode, node_of))
        case "status":
            monkeypatch.setattr(
                statuses, "progress", broken(statuses.progress, lambda state: next(iter(state.nodes), ""))
            )


async def begin(scene):
    scene.lets_pods_end = False
    scene.submit("bad", LOCKED)
    pod = await scene.running_pod()
    scene.submit("next", LOCKED)
    await scene.until(lambda: "Waiting for" in scene.status("next").get("message", ""))
    return pod["metadata"]["name"]


async def is_set_aside(scene, pod, why, lives):
    status = await scene.ended("bad")
    assert status["phase"] == "Error" and why in status["message"]
    await scene.until(lambda: has_ended(scene.server.get("pods", pod)))
    await scene.until(lambda: scene.server.get("pods", pod)["metadata"]["labels"][COMPLETED_LABEL] == "true")
    assert not scene.server.get("pods", pod)["metadata"]["finalizers"]
    scene.lets_pods_end = True
    assert (await scene.ended("next"))["phase"] == "Succeeded"
    await scene.until(lambda: not scene.leader.process.workers.running)
    [(closed, events)] = in_log(scene, "SELECT closed, version FROM streams WHERE name = 'bad'")
    assert closed and events > 5
    assert len(scene.lives - {None}) == lives


@pytest.mark.parametrize("on_resume", [False, True])
@pytest.mark.parametrize(
    ("part", "fault"),
    [
        ("rule", RecursionError),
        ("fold of an observation", MemoryError),
        ("fold of a decision", KeyError),
        ("encoding", UnicodeError),
        ("status", RecursionError),
    ],
)
def test_a_fault_in_tiphys(monkeypatch, part, fault, on_resume):
    async def script(scene):
        pod = await begin(scene)

        def strike():
            break_on_bad(monkeypatch, part, fault)
            scene.lets_pods_end = part == "fold of a decision"
            scene.server.patch("pods", pod, {"status": {"message": "news"}})

        await scene.restart(strike) if on_resume else strike()
        await is_set_aside(scene, pod, fault.__name__, 1 + on_resume)

    play(script)


def test_a_stream_that_this_release_cannot_read_even_if_it_is_retried(monkeypatch):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("bad", LOCKED)
        await scene.running_pod()
        await scene.restart(lambda: monkeypatch.delitem(codec._decoders, "PodRequested"))
        assert "from a newer release" in (await scene.ended("bad"))["message"]
        await scene.until(lambda: not scene.leader.process.workers.running)
        scene.people.retry()
        await scene.until(lambda: "leaves it alone: its log cannot be" in scene.status("bad").get("message", ""))
        assert len(scene.lives - {None}) == 2

    play(script)


def test_its_lock_passes_on_only_once_its_pod_has_stopped(monkeypatch):
    async def script(scene):
        pod, end, scene.kubelet.end = await begin(scene), scene.kubelet.end, lambda *_: None
        break_on_bad(monkeypatch, "fold of an observation", KeyError)
        scene.server.patch("pods", pod, {"status": {"message": "news"}})
        await scene.until(lambda: "deletionTimestamp" in scene.server.get("pods", pod)["metadata"])
        assert scene.status("bad")["phase"] == "Running" and not scene.server.find("pods", "next")
        scene.kubelet.end, scene.lets_pods_end = end, True
        end(scene.server.get("pods", pod), 143)
        assert [(await scene.ended(name))["phase"] for name in ("bad", "next")] == ["Error", "Succeeded"]

    play(script)
