"""The wrapper in real pods, and the harness's own promises. No controller runs here."""

import asyncio
import json
import subprocess
import sys

import pytest

from tests.harness.api import ARGO, path
from tests.harness.cluster import REPOSITORY
from tiphys.controller.executor import encryption, protocol
from tiphys.controller.executor.paths import TERMINATION_LOG
from tiphys.controller.model.pods import (
    INIT,
    MAIN,
    MAX_OUTPUT_BYTES,
    MAX_RESULT_BYTES,
    WAIT,
    CollectedOutputs,
    PodRequest,
)
from tiphys.controller.version import IMAGE

# Only ends a test that would otherwise hang.
PATIENCE = 180
ROUTE = {"message": TERMINATION_LOG, "sure_bytes": 4096, "credentials": [], "result_metadata": {}}
NOT_SAVED = "the container ended before its outputs were saved"
MOUNTS = {"shared": protocol.SHARED_DIR, "script": protocol.SCRIPT_DIR, "work": "/work"}


def container(name, image, command, user, **fields):
    """Each container is a different user, with no privileges and a read-only root."""
    security = {
        "runAsUser": user,
        "runAsNonRoot": True,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    mounts = [{"name": volume, "mountPath": place} for volume, place in MOUNTS.items()]
    basics = {"name": name, "image": image, "command": command}
    return basics | {"securityContext": security, "volumeMounts": mounts} | fields


class Step:
    def __init__(self, api, namespace):
        self._api, self._namespace = api, namespace
        self._url = path("v1", "Pod", namespace, "step")

    async def start(self, command, *, image="busybox", script=None, paths=(), **main):
        pod_request = PodRequest({}, {}, {}, script, capture_result=True, output_paths=tuple(paths))
        files = {} if script is None else {protocol.SCRIPT_PATH: script}
        spec = {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "volumes": [{"name": volume, "emptyDir": {}} for volume in MOUNTS],
            "initContainers": [container(INIT, IMAGE, protocol.install_command([MAIN], files), 1001)],
            "containers": [
                container(WAIT, IMAGE, protocol.report_command(pod_request, (), ROUTE), None),
                container(MAIN, image, protocol.run_command(pod_request, MAIN) + command, 1003, **main),
            ],
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "step"}, "spec": spec}
        await self._api.ensure(pod, self._namespace)

    async def state(self, name, wanted="terminated"):
        async with asyncio.timeout(PATIENCE):
            while True:
                for status in (await self._api.call("GET", self._url))["status"].get("containerStatuses", []):
                    if status["name"] == name and wanted in status["state"]:
                        return status["state"][wanted]
                await asyncio.sleep(0.2)

    async def log(self, name):
        return (await self._api.raw("GET", f"{self._url}/log?container={name}")).decode()

    async def first_output(self):
        await self.state(MAIN, "running")
        async with asyncio.timeout(PATIENCE):
            while not await self.log(MAIN):
                await asyncio.sleep(0.2)

    async def stop(self):
        await self._api.raw("PATCH", self._url, {"spec": {"activeDeadlineSeconds": 1}})

    async def inline_report(self):
        ended = await self.state(WAIT)
        assert ended["exitCode"] == 0
        return protocol.parse_report(ended.get("message", ""))

    async def logged_report(self):
        receipt = encryption.find_receipt((await self.state(WAIT))["message"])
        sealed = encryption.ciphertext_in_log(receipt, (await self.log(WAIT)).encode())
        return protocol.parse_report(encryption.decrypt(receipt, sealed))


@pytest.fixture
def step(api, namespace):
    return Step(api, namespace)


async def test_an_image_with_no_shell_gives_its_result(step):
    await step.start(["/echo", "hello"], image="distroless", paths=["/absent"])
    assert await step.inline_report() == CollectedOutputs("hello\n", {}, {"/absent": "no such file or directory"})
    assert (await step.state(MAIN))["exitCode"] == 0
    assert await step.log(MAIN) == "hello\n"


async def test_a_script_and_its_paths_pass_the_kubelet_unchanged(step):
    script = (
        "#!/bin/sh\n" + "# $(NAME) $$ $$(NAME) %24 \u00e9\n" * 5000 + "umask 077; cat $0 >'/work/$(NAME)$$'; exit 3"
    )
    env = [{"name": "NAME", "value": "expanded"}]
    await step.start([protocol.SCRIPT_PATH], script=script, paths=["/work/$(NAME)$$"], env=env)
    assert (await step.state(MAIN))["exitCode"] == 3
    assert await step.logged_report() == CollectedOutputs("", {"/work/$(NAME)$$": script})


async def test_the_largest_report_arrives_through_the_log(step):
    fill = f"for name in a b c d; do yes $name | head -c {MAX_OUTPUT_BYTES} >$name; done; yes | head -c 300000"
    await step.start(["sh", "-c", fill], paths="abcd", workingDir="/work")
    assert await step.inline_report() is None
    files = {name: f"{name}\n" * (MAX_OUTPUT_BYTES // 2) for name in "abcd"}
    assert await step.logged_report() == CollectedOutputs("\n" + "y\n" * (MAX_RESULT_BYTES // 2), files)


async def test_a_command_that_cannot_start_is_explained(step):
    await step.start(["sh"], image="distroless")
    ended = await step.state(MAIN)
    assert ended["exitCode"] == 64 and ended["message"].endswith('"sh": executable file not found in $PATH')
    assert await step.inline_report() == CollectedOutputs()


async def test_a_stopped_step_keeps_its_outputs(step):
    script = "trap 'sleep 1; echo late >/work/out; exit 9' TERM; echo ready; sleep 999 & wait"
    await step.start(["sh", "-c", script], paths=["/work/out"])
    await step.first_output()
    await step.stop()
    assert await step.inline_report() == CollectedOutputs("ready\n", {"/work/out": "late\n"})
    assert (await step.state(MAIN))["exitCode"] == 9


async def test_a_stop_ends_the_wait_for_an_image_that_never_came(step):
    await step.start(["true"], image="missing")
    await step.state(WAIT, "running")
    await step.stop()
    assert await step.inline_report() == CollectedOutputs()


async def test_running_out_of_memory_still_gives_a_report(step):
    limits = {"limits": {"memory": "32Mi"}}
    await step.start(["dd", "if=/dev/zero", "of=/dev/null", "bs=512M", "count=1"], paths=["/out"], resources=limits)
    assert (await step.state(MAIN))["exitCode"] == 137
    # Under cgroup v2 the kernel kills the wrapper along with the command.
    assert (await step.inline_report()).unreadable["/out"] in ("no such file or directory", NOT_SAVED)


async def test_a_killed_wrapper_still_gives_a_report(step, cluster, api, namespace):
    await step.start(["sh", "-c", "echo ready; sleep 999"], paths=["/out"])
    await step.first_output()
    statuses = (await api.call("GET", path("v1", "Pod", namespace, "step")))["status"]["containerStatuses"]
    cluster.kill_container(next(status["containerID"] for status in statuses if status["name"] == MAIN))
    assert (await step.state(MAIN))["exitCode"] == 137
    assert await step.inline_report() == CollectedOutputs(unreadable={"/out": NOT_SAVED})


async def test_the_image_has_what_helpers_need_for_any_user_on_a_read_only_root(step):
    trusts = "import ssl, sys; sys.exit(not ssl.create_default_context().get_ca_certs())"
    script = f"git init -q /work/repository && ssh -TG host >/dev/null && python3 -c '{trusts}' && tiphys --version"
    await step.start(["sh", "-c", script], image=IMAGE)
    assert (await step.state(MAIN))["exitCode"] == 0, await step.log(MAIN)


async def test_a_workflows_status_is_written_with_the_rest_of_it(api, namespace, cluster):
    workflow = {"apiVersion": ARGO, "kind": "Workflow", "metadata": {"name": "w"}, "spec": {"anything": [1]}}
    await api.ensure(workflow, namespace)
    patched = await api.call("PATCH", path(ARGO, "Workflow", namespace, "w"), {"status": {"phase": "Running"}})
    assert (patched["spec"], patched["status"]) == ({"anything": [1]}, {"phase": "Running"})
    table = cluster.kubectl("get", "wf,wftmpl,cwft,cronwf", "--namespace", namespace)
    assert "Running" in table.split()


def test_the_benchmark_counts_its_pods(cluster):
    command = [sys.executable, "-m", "tests.benchmarks.throughput", "bare", "2"]
    figures = json.loads(subprocess.check_output(command, cwd=REPOSITORY, timeout=PATIENCE))
    assert (figures["size"], figures["kubelet"]) == (2, "real")


def test_a_killed_daemon_comes_back(cluster):
    before = cluster.daemon_pid("apiserver")
    cluster.kill_daemon("apiserver")
    cluster.wait_for("get", "--raw", "/readyz")
    assert cluster.daemon_pid("apiserver") not in (None, before)
