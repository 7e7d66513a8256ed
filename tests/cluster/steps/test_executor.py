"""What a step sees of Argo's executor, on a real kubelet."""

import asyncio

from tests.cluster.workflows import alone, by_name, eventually, in_turn, shell

NOT_FOUND = "main: Error (exit code 64): failed to find name in PATH: exec: "
WRAPPED = {"name": "WHY", "value": "umask"}


async def test_a_command_that_cannot_start_ends_alike_in_a_plain_pod_and_a_wrapped_one(space):
    await space.create("ConfigMap", "tools", data={"orphan": "#!/no/shell\n"})
    volume = {"name": "tools", "configMap": {"name": "tools", "defaultMode": 0o755}}
    messages = {
        "typo": NOT_FOUND + '"typo": executable file not found in $PATH',
        "/typo": NOT_FOUND + '"/typo": stat /typo: no such file or directory',
        "/etc/hosts": NOT_FOUND + '"/etc/hosts": permission denied',
        "/tools/orphan": "main: Error (exit code 64): failed to start command: "
        "fork/exec /tools/orphan: no such file or directory",
    }
    cases = [(program, env) for program in messages for env in ([], [WRAPPED])]

    async def outcome(index, program, env):
        mounts = [{"name": "tools", "mountPath": "/tools"}]
        container = {"image": "busybox", "command": [program], "env": env, "volumeMounts": mounts}
        status = await space.run(alone({"container": container}, volumes=[volume]), f"w{index}")
        return status["phase"], status["message"], by_name(status)[f"w{index}"]["outputs"]["exitCode"]

    outcomes = await asyncio.gather(*(outcome(index, *case) for index, case in enumerate(cases)))
    assert outcomes == [("Failed", messages[program], "64") for program, _ in cases]


async def test_progress_is_shown_while_the_step_runs_and_when_it_ends_with_no_rights(space):
    initial = {"annotations": {"workflows.argoproj.io/progress": "0/10"}}
    script = "trap 'echo 60/100 > $ARGO_PROGRESS_FILE; exit 1' TERM; echo 25/100 > $ARGO_PROGRESS_FILE; sleep 600"
    unnamed = shell("echo 1/2 > $(env | sed -n 's/^ARGO_PROG.*_FILE=//p')", metadata=initial)
    await space.submit(in_turn(unnamed, shell(script), automountServiceAccountToken=False))

    async def is_shown():
        return (await space.status()).get("progress") == "35/110"

    await eventually(is_shown)
    await space.patch("Workflow", "w", {"spec": {"shutdown": "Stop"}})
    nodes = by_name(await space.outcome())
    assert [nodes[name]["progress"] for name in ("s0", "s1", "w")] == ["10/10", "60/100", "70/110"]


async def test_a_step_runs_unwrapped_if_the_command_of_its_image_cannot_be_looked_up(space, controller):
    controller.start(inside=True)  # There, only the kubelet has a mirror of Docker Hub.
    container = {"image": "unlisted", "args": ["sh", "-c", "umask"]}
    assert (await space.run(alone({"container": container})))["phase"] == "Succeeded"
    assert "initContainers" not in (await space.pod("w"))["spec"]


async def test_a_native_sidecar_is_not_blamed_when_the_pod_is_first_seen_after_its_end(space, controller):
    sidecar = {"name": "side", "image": "busybox", "command": ["sleep", "600"], "restartPolicy": "Always"}
    codes = {"good": 0, "bad": 3}
    for name, code in codes.items():
        await space.submit(alone(shell(f"sleep 3; exit {code}", initContainers=[sidecar])), name)
    await asyncio.gather(*map(space.pod, codes))
    controller.kill()
    for name in codes:
        await space.pod(name, lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed"))
    controller.restart()
    good, bad = await asyncio.gather(*map(space.outcome, codes))
    assert (good["phase"], bad["message"]) == ("Succeeded", "main: Error (exit code 3)")
