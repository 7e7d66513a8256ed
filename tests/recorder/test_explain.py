"""What `explain` and the other commands say of a workflow that Argo ran."""

import asyncio

import pytest
from click.testing import CliRunner

from tests.recorder.argo import node, pod, sample, workflow
from tiphys.controller.audit.explain.recorded import RecordedExplainer
from tiphys.controller.cli.main import main


async def told(watcher, name=""):
    explanation = RecordedExplainer(await watcher.history()).explain(name)
    links = (*explanation.chain, *explanation.notes)
    marked = ((f"{'~ ' * (link.basis == 'inferred')}{link.text}", *link.details) for link in links)
    return "\n".join(line for lines in marked for line in lines)


async def test_from_the_outcome_to_the_pod(watcher):
    await watcher.sees(pod("w.b(1)", 3), sample("failed"))
    await watcher.reads_output("disk full")
    await watcher.sees(pod("w.b(1)", 3, grace=0), removed=True)
    assert RecordedExplainer(await watcher.history()).root_cause() == "w.b(1)"
    assert (await told(watcher)).splitlines()[:10] == [
        "Argo shows the workflow as Failed.",
        "Argo shows w as Failed.",
        "~ w failed because w.b failed.",
        "Argo shows w.b as Failed: No more retries left.",
        "~ w.b(1) was not retried because it was the last attempt that the limit allows.",
        "policy OnFailure (the default) retries Failed, but not Error",
        "limit 1; this was attempt 2, and is Failed",
        "Argo shows w.b(1) as Failed: main: Error (exit code 3).",
        "Pod pod-w-1533457568 was seen Failed on node host-1: main exited with code 3.",
        "| disk full",
    ]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("w.b(0)", "~ The retryStrategy allowed another attempt, as Argo started w.b(1)."),
        ("w.b(0)", "~ No pod of it was seen"),
        ("w.b", '~ The exit hook of w.b has not run: `tasks.b.status == "Succeeded"` was not true'),
        ("w.c", "~ Its dependencies, `b`, were not met.\n`b` is false: b is Failed"),
        ("w.d", "~ Its condition in the spec is `{{workflow.parameters.code}} == 7`"),
        ("w.d", "\n`3 == 7` is false"),
        ("w.onExit", "~ It is the exit hook of w, and ran because w finished."),
    ],
)
async def test_each_node(watcher, name, said):
    await watcher.sees(sample("failed"))
    assert said in await told(watcher, name)


async def test_wiped_attempts(watcher):
    await watcher.sees(sample("failed"), pod("w.b(1)", 3), sample("retried"))
    assert "An earlier run of w.b(0) left the status. It was Failed" in await told(watcher, "w.b(0)")
    assert "main exited with code 3" in await told(watcher, "w.b(1)")


async def test_a_retry_expression_clause_by_clause(watcher):
    expression = "asInt(lastRetry.exitCode) == 2 && retries == '0' && workflow.name == 'w'"
    spec = {"templateDefaults": {"retryStrategy": {"expression": expression}}, "templates": [{"name": "t"}]}
    message = "retryStrategy.expression evaluated to false"
    retry = node("w", "Retry", "Failed", ["w(0)"], templateName="t", message=message)
    await watcher.sees(workflow(retry, node("w(0)", "Steps", "Failed"), phase="Failed", spec=spec))
    assert (await told(watcher)).splitlines()[6:11] == [
        'retries = "0"',
        'lastRetry.exitCode = "-1"',
        "`asInt(lastRetry.exitCode) == 2` is false",
        "`retries == '0'` is true",
        "`workflow.name == 'w'` is not known",
    ]


async def test_a_drained_pod(watcher):
    drain = [{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI", "message": "drain"}]
    await watcher.lists(workflow(node("w")))
    await watcher.sees(pod("w"), pod("w", grace=30, conditions=drain))
    await watcher.lists(workflow(node("w", phase="Error", message="pod deleted"), phase="Error"))
    text = await told(watcher)
    assert "pod deleted. (Seen after a gap" in text
    assert "missing after a gap in the watch. It was last seen Running on node host-1 at 2027-01-15T08:00:02" in text
    assert "EvictionByEvictionAPI: drain" in text


async def test_a_pod_that_argo_created_again(watcher):
    await watcher.sees(workflow(node("w")), pod("w"))
    await watcher.sees(pod("w", grace=0), removed=True)
    await watcher.sees(pod("w", uid="second"))
    assert "An earlier pod of w: Pod pod-w was removed" in await told(watcher)


async def test_a_forgiven_failure_is_not_the_root_cause(watcher):
    tasks = node("w.a", phase="Failed", children=["w.b"], within="w"), node("w.b", phase="Failed", within="w", at=5)
    await watcher.sees(workflow(node("w", "DAG", "Failed", ["w.a"]), *tasks, phase="Failed"))
    assert RecordedExplainer(await watcher.history()).root_cause() == "w.b"


async def test_a_failed_exit_handler_is_the_root_cause(watcher):
    await watcher.sees(workflow(node("w", phase="Succeeded"), node("w.onExit", phase="Failed"), phase="Failed"))
    assert RecordedExplainer(await watcher.history()).root_cause() == "w.onExit"


async def test_waiting_for_a_lock(watcher):
    held = node("w.a", phase="Pending", within="w", synchronizationStatus={"waiting": "ns/Mutex/m"})
    await watcher.sees(workflow(node("w", "DAG", children=["w.a"]), held))
    assert (await told(watcher)).endswith("Argo shows it waiting for the lock ns/Mutex/m.")


async def test_offloaded_nodes_leave_the_pods_to_go_on(watcher):
    await watcher.sees(workflow(phase="Failed", offloadNodeStatusVersion="fnv:1"), pod("w.a", 137))
    text = await told(watcher)
    assert "cannot be seen" in text
    assert "main exited with code 137" in text


async def test_the_commands(watcher, log, tmp_path):
    await watcher.sees(sample("failed"), pod("w.b(1)", 3), sample("retried"))
    for arguments, said in (
        (["list"], "Succeeded"),
        (["events", "w"], "NodesWiped"),
        (["replay", "w"], "b.onExit"),
        (["explain", "w", "b(1)"], "main exited with code 3"),
        (["report", "w", "-o", str(tmp_path / "w.html")], ""),
        (["verify"], ""),
    ):
        result = await asyncio.to_thread(CliRunner().invoke, main, [*arguments, "--log", str(log)])
        assert (result.exit_code, said in result.output) == (0, True), (arguments, result.output, result.exception)
    assert "Argo shows" in (tmp_path / "w.html").read_text()
