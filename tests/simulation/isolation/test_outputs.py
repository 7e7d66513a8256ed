"""Outputs that do not fit a termination message arrive, however long their place cannot be read."""

import asyncio
import functools

import pytest

from tests.simulation import network
from tests.simulation.scenes import WORK, play, spec_of
from tiphys.controller.executor import encryption
from tiphys.controller.kube.pods import watcher

SAVES = WORK | {"name": "saves", "outputs": {"parameters": [{"name": "out", "valueFrom": {"path": "/out"}}]}}
FOR_EVER = 1e9


def as_printed_before_sealing(scene, pod, report, unreadable_for):
    scene.kubelet.keep_log(pod, b"stray\n" + report.encode().replace(b"\n", b"\nstray\n"), unreadable_for)
    return ""


def sealed(scene, pod, report, unreadable_for):
    return scene.kubelet.in_log(pod, report, unreadable_for)


def submit(scene, way, unreadable_for):
    scene.kubelet.hand_over = functools.partial(way, scene, unreadable_for=unreadable_for)
    scene.submit("w", spec_of(SAVES))


def node(scene, name="w"):
    return scene.status(name).get("nodes", {}).get(name, {})


async def waiting(scene):
    await scene.until(lambda: "tls: internal error" in node(scene).get("message", ""))
    return node(scene)


async def has_its_output(scene, name="w"):
    assert (await scene.ended(name))["phase"] == "Succeeded"
    return [(each["name"], each["value"]) for each in node(scene, name)["outputs"]["parameters"]] == [("out", name)]


@pytest.mark.parametrize(
    ("message", "log", "cause"),
    [("~cut", "", "the kubelet cut the termination message"), ("", encryption.NO_RECEIPT, "could not write its term")],
)
def test_outputs_whose_key_did_not_arrive_are_an_error_that_says_why(message, log, cause):
    async def script(scene):
        scene.kubelet.hand_over = lambda pod, _: scene.kubelet.keep_log(pod, log.encode()) or message
        scene.submit("w", spec_of(SAVES))
        status = await scene.ended("w")
        assert status["phase"] == "Error" and cause in status["message"]

    assert play(script).errors == []


@pytest.mark.parametrize("way", [sealed, as_printed_before_sealing])
@pytest.mark.parametrize("meanwhile", ["", "restart", "lose_log"])
def test_a_log_that_cannot_be_read_is_waited_for(way, meanwhile):
    async def script(scene):
        submit(scene, way, 200)
        shown = await waiting(scene)
        assert shown["phase"] == "Running"
        assert shown["message"].startswith("waiting for the outputs in the log of container wait: ")
        if meanwhile:
            await getattr(scene, meanwhile)()
        assert await has_its_output(scene)
        assert "message" not in node(scene)

    scene = play(script)
    assert (scene.errors, [*scene.kubelet.runs.values()]) == ([], [1])


@pytest.mark.parametrize("how", ["deleted", "gone"])
def test_the_wait_ends_with_the_pod_and_no_default_stands_in(how):
    def remove(scene):
        scene.server.patch("pods", "w", {"metadata": {"finalizers": []}})
        scene.server.delete("pods", "w")

    async def script(scene):
        scene.kubelet.hand_over = functools.partial(scene.kubelet.in_log, unreadable_for=FOR_EVER)
        output = {"name": "out", "valueFrom": {"path": "/out", "default": "wrong"}}
        scene.submit("w", spec_of(SAVES | {"outputs": {"parameters": [output]}}))
        await waiting(scene)
        if how == "deleted":
            scene.server.delete("pods", "w")
        else:
            await scene.restart(lambda: remove(scene))
        status = await scene.ended("w")
        assert status["phase"] == "Error" and "cannot read the outputs from the log" in status["message"]
        await scene.until(lambda: not scene.server.all("pods"))

    assert play(script).errors == []


@pytest.mark.parametrize("sends_for", [60, FOR_EVER])
def test_a_failed_step_is_given_time_to_send_its_outputs(sends_for):
    async def script(scene):
        scene.lets_pods_end, scene.kubelet.hand_over = False, scene.kubelet.in_results
        scene.submit("w", spec_of(SAVES))
        pod = await scene.running_pod()
        states = {"main": {"terminated": {"exitCode": 1, "reason": "Error"}}, "wait": {"running": {}}}
        statuses = [{"name": name, "state": state} for name, state in states.items()]
        scene.server.patch("pods", "w", {"status": {"containerStatuses": statuses}})
        scene.kubelet._later(sends_for, scene._end, "pods", pod, 1)
        assert (await scene.ended("w"))["phase"] == "Failed"
        assert ("parameters" in node(scene)["outputs"]) == (sends_for == 60)

    assert play(script).errors == []


@pytest.mark.parametrize("unreadable_for", [20, FOR_EVER])
def test_a_stopped_step_waits_a_while_for_its_outputs(unreadable_for):
    async def script(scene):
        scene.lets_pods_end = False
        submit(scene, sealed, unreadable_for)
        await scene.running_pod()
        scene.server.patch("workflows", "w", {"spec": {"shutdown": "Stop"}})
        assert (await scene.ended("w"))["phase"] == "Failed"
        assert ("parameters" in node(scene).get("outputs", {})) == (unreadable_for == 20)

    assert play(script).errors == []


def test_terminate_ends_the_wait():
    async def script(scene):
        submit(scene, sealed, FOR_EVER)
        await waiting(scene)
        scene.server.patch("workflows", "w", {"spec": {"shutdown": "Terminate"}})
        assert (await scene.ended("w"))["phase"] == "Failed"

    assert play(script).errors == []


def test_a_task_result_is_read_after_a_restart_and_then_deleted():
    async def script(scene):
        scene.lets_pods_end, scene.kubelet.hand_over = False, scene.kubelet.in_results
        scene.submit("w", spec_of(SAVES))
        pod = await scene.running_pod()
        await scene.restart(lambda: scene._end(pod, 0))
        assert await has_its_output(scene)
        await scene.until(lambda: not scene.server.all("workflowtaskresults"))

    assert play(script).errors == []


@pytest.mark.parametrize("harm", ["altered", "deleted"])
def test_a_task_result_that_someone_else_has_touched_is_not_believed(harm):
    async def script(scene):
        def hand_over(pod, report):
            name = encryption.find_receipt(message := scene.kubelet.in_results(pod, report)).result_name(0)
            if harm == "deleted":
                scene.server.delete("workflowtaskresults", name)
            else:
                forged = encryption.encrypt(report.encode())[1].decode()
                scene.server.patch("workflowtaskresults", name, {"outputs": {"result": forged}})
            return message

        scene.kubelet.hand_over = hand_over
        scene.submit("w", spec_of(SAVES))
        status = await scene.ended("w")
        assert status["phase"] == "Error" and f"has been {harm}" in status["message"]

    assert play(script).errors == []


def test_logs_that_never_answer_hold_up_no_other_read(monkeypatch):
    """The simulator has one namespace; tests/cluster/steps/test_outputs.py has two."""
    request, hanging = network.Network.request, []

    async def hang_on_logs(self, method, url, **options):
        if url.path.endswith("/log"):
            hanging.append(url)
            await asyncio.sleep(FOR_EVER)
        return await request(self, method, url, **options)

    async def script(scene):
        scene.kubelet.hand_over = scene.kubelet.in_log
        for index in range(40):
            scene.submit(f"slow-{index}", spec_of(SAVES))
        await scene.until(lambda: all("waiting" in node(scene, f"slow-{i}").get("message", "") for i in range(40)))
        scene.kubelet.hand_over = scene.kubelet.in_results
        scene.submit("w", spec_of(SAVES))
        assert await has_its_output(scene)
        assert len(hanging) == watcher.READS_AT_ONCE  # None of them had timed out by then.

    monkeypatch.setattr(network.Network, "request", hang_on_logs)
    assert play(script).errors == []
