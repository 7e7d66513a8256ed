"""Steps of more than one process, and daemons."""

import socket
import sys

import pytest

from tests.executor.artifacts.servers import serving
from tests.local.running import is_running
from tests.local.workflows import shell, workflow, writing
from tiphys.controller.model.status.workflow import status_of


def running(name: str, source: str, **fields) -> dict:
    return {"name": name, "image": "busybox", "command": ["sh", "-c", source], **fields}


async def test_an_init_container_goes_first_and_a_sidecar_ends_with_the_step(run, tmp_path):
    shared, volumes = tmp_path / "shared", [{"name": "v", "emptyDir": {}}]
    template = shell(
        f"until [ -s {shared}/pid ]; do sleep 0.01; done; cat {shared}/first {shared}/pid",
        container={"volumeMounts": [{"name": "v", "mountPath": str(shared)}]},
        initContainers=[running("a", f"echo 1 | tee {shared}/first", mirrorVolumeMounts=True)],
        sidecars=[running("b", f"exec sh -c 'echo $$$$ > {shared}/pid; exec sleep 600'", mirrorVolumeMounts=True)],
    )
    outcome = await run(workflow(template, volumes=volumes))
    assert (outcome.verdict, outcome.lines[:2]) == (("Succeeded", ""), ["[a] 1", "1"])
    assert not is_running(outcome.lines[2]) and not shared.exists()


async def test_nothing_follows_an_init_container_that_fails(run):
    outcome = await run(workflow(shell("echo 1", initContainers=[running("a", "exit 3"), running("b", "echo 2")])))
    assert (outcome.verdict, outcome.lines) == (("Failed", "a: Error (exit code 3)"), [])


async def test_a_container_set_keeps_its_order_and_tries_its_members_again(run, tmp_path):
    members = [
        running("main", f"cat tries > {tmp_path}/v/out", dependencies=["flaky"]),
        running("flaky", "printf x >> tries; [ $(cat tries) = xxx ]"),
    ]
    mounts = [{"name": "v", "mountPath": str(tmp_path / "v")}]
    group = {"containers": members, "retryStrategy": {"retries": 5}, "volumeMounts": mounts}
    template = {"name": "work", "containerSet": group, "outputs": writing(tmp_path / "v/out")}
    outcome = await run(workflow(template, volumes=[{"name": "v", "emptyDir": {}}]))
    assert [node.phase for node in outcome.state.nodes.values()] == ["Succeeded"] * 3
    assert outcome.pods[0].outputs.parameters[0].value == "xxx"


async def test_a_member_does_not_follow_one_that_failed(run):
    members = [running("b", "echo b", dependencies=["a"]), running("a", "exit 3"), running("c", "echo c")]
    outcome = await run(workflow({"name": "work", "containerSet": {"containers": members}}))
    assert (outcome.verdict, outcome.lines) == (("Failed", "a: Error (exit code 3)"), ["[c] c"])
    phases = {name: outcome.state.nodes[f"test.{name}"].phase for name in "abc"}
    assert phases == {"a": "Failed", "b": "Error", "c": "Succeeded"}


def served_by(daemon: dict, source: str) -> dict:
    arguments = {"parameters": [{"name": "ip", "value": "{{steps.daemon.ip}}"}]}
    steps = [[{"name": "daemon", "template": "daemon"}], [{"name": "use", "template": "use", "arguments": arguments}]]
    use = shell(f"echo {{{{inputs.parameters.ip}}}}; {source}", "use", inputs={"parameters": [{"name": "ip"}]})
    return workflow({"name": "main", "steps": steps}, daemon | {"daemon": True}, use)


@pytest.mark.parametrize("kind", ["exec", "tcpSocket"])
async def test_the_next_step_waits_until_a_daemon_is_ready(run, tmp_path, kind):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, pid = free.getsockname()[1], tmp_path / "pid"
    source = (
        f"import os, socket, time; time.sleep(0.15); print(os.getpid(), file=open('{pid}', 'w'), flush=True);"
        f"server = socket.create_server(('127.0.0.1', {port})); time.sleep(600)"
    )
    probe = {"command": ["test", "-s", str(pid)]} if kind == "exec" else {"port": "web"}
    fields = {"command": [sys.executable], "ports": [{"name": "web", "containerPort": port}]}
    daemon = shell(source, "daemon", fields | {"readinessProbe": {kind: probe}})
    outcome = await run(served_by(daemon, f"kill -0 $(cat {pid})"), max_processes=1)
    assert (outcome.state.phase, outcome.lines, outcome.notices) == ("Succeeded", ["127.0.0.1"], [])
    assert not is_running(pid.read_text())


async def test_an_http_probe_is_asked_until_it_passes(run):
    codes = iter([503, 200])
    with serving(lambda request: (next(codes), {}, b"")) as server:
        probe = {"httpGet": {"port": server.port, "path": "ready"}}
        outcome = await run(served_by(shell("sleep 600", "daemon", {"readinessProbe": probe}), "true"))
    assert (outcome.state.phase, [request.path for request in server.requests]) == ("Succeeded", ["/ready"] * 2)


async def test_a_step_reports_its_progress_and_gets_a_long_argument_as_a_file(run):
    container = running("main", 'echo 3/8 > $ARGO_PROGRESS_FILE; wc -c < "${0#@}"; exit 1', args=["x" * 200_000])
    outcome = await run(workflow({"name": "work", "container": container}))
    assert (outcome.lines, status_of(outcome.state).progress) == (["200000"], "3/8")
