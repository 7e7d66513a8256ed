"""What the log holds after the recorder has been shown Argo's objects."""

import base64
import json

import cramjam
import pytest

from tests.recorder import argo
from tests.recorder.argo import SAMPLE, node, pod, sample, workflow
from tiphys.controller.kube.status import parse as status_parse
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.recorded import NodesWiped, PodRemoved, PodSeen
from tiphys.controller.model.events.workflow import WorkflowDeleted, WorkflowEdited
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.status.workflow import NodeStatus, Status, status_of
from tiphys.controller.recorder import cache, diff, recorder


def ours(shown, shape):
    return {key: value for key, value in shown.items() if key in shape.__struct_encode_fields__ and value}


def comparable(status):
    nodes = {id: ours(each, NodeStatus) for id, each in status["nodes"].items()}
    for each in (whole := ours(status, Status) | {"nodes": nodes}, *nodes.values()):
        for unrecorded in ("resourcesDuration", "taskResultSynced"):
            each.pop(unrecorded, None)
    return whole


async def replayed(watcher, at=None):
    return to_plain(status_of((await watcher.history()).state(at)))


def of_kind(events, kind):
    return [event for event in events if isinstance(event, kind)]


async def test_replay_gives_argos_status_before_and_after_a_retry_that_was_missed(watcher):
    await watcher.sees(sample("failed"))
    before = (await watcher.state()).version
    await watcher.lists(sample("retried"))
    assert await replayed(watcher) == comparable(SAMPLE["retried"])
    assert await replayed(watcher, before) == comparable(SAMPLE["failed"])
    [wiped] = of_kind(await watcher.events(), NodesWiped)
    assert set(wiped.nodes) == {"w.a(0:x)", "w.a(1:y1.z)", "w.b(0)", "w.b(1)", "w.c", "w.onExit"}


async def test_what_contains_what_is_read_from_names(watcher):
    await watcher.sees(sample("retried"))
    nodes = (await watcher.state()).nodes
    assert {name: each.position.parent for name, each in nodes.items() if each.position.parent != "w"} == {
        "w": "",
        "w.a(0:x)": "w.a",
        "w.a(1:y1.z)": "w.a",
        "w.b(0)": "w.b",
        "w.onExit": "",
    }
    hooks = {name: each.position.hook_of for name, each in nodes.items() if each.position.hook}
    assert hooks == {"w.b.onExit": "w.b", "w.onExit": "w"}


async def test_a_step_may_be_called_like_a_hook(watcher):
    group = node("w[0]", "StepGroup", children=["w[0].onExit"], within="w")
    await watcher.sees(workflow(node("w", "Steps", children=["w[0]"]), group, node("w[0].onExit", within="w")))
    position = (await watcher.state()).nodes["w[0].onExit"].position
    assert (position.parent, position.hook, position.step) == ("w[0]", "", "onExit")


async def test_seeing_the_same_again_adds_nothing_even_after_a_restart(log):
    for _ in range(2):
        async with argo.recorder(log) as watcher:
            await watcher.lists(sample("failed"), pod("w.b(1)", 3))
            if watcher.failures:
                await watcher.reads_output("disk full")
                events = await watcher.events()
            await watcher.sees(sample("failed"), pod("w.b(1)", 3))
            assert await watcher.events() == events


def chain(done):
    """Argo rewrites the progress of every group at every step."""
    nodes = [node("w", "Steps", children=["w[0]"], progress=f"{done}/{done + 1}")]
    for i in range(done + 1):
        phase, following = ("Succeeded", [f"w[{i + 1}]"]) if i < done else ("Running", [])
        progress = f"{done - i}/{done - i + 1}"
        nodes.append(node(f"w[{i}]", "StepGroup", phase, [f"w[{i}].s"], "w", i, progress=progress))
        nodes.append(node(f"w[{i}].s", "Pod", phase, following, "w", i, progress=f"{int(i < done)}/1"))
    return workflow(*nodes)


def fan(width):
    tasks = [f"w.t{i}" for i in range(width + 1)]
    root = node("w", "DAG", children=tasks, progress=f"0/{len(tasks)}")
    return workflow(root, *(node(task, within="w", progress="0/1") for task in tasks))


@pytest.mark.parametrize("shape", [chain, fan])
async def test_the_log_grows_with_change_and_not_with_size(watcher, shape):
    sizes = []
    for step in range(60):
        await watcher.sees(last := shape(step))
        if step % 20 == 19:
            sizes.append(sum(len(record.body) for record in (await watcher.history()).records))
    assert sizes[2] - sizes[1] < 1.05 * (sizes[1] - sizes[0])
    progress = {id: each["progress"] for id, each in (await replayed(watcher))["nodes"].items()}
    assert progress == {id: each["progress"] for id, each in last["status"]["nodes"].items()}


async def test_features_that_tiphys_does_not_run(watcher):
    members = (
        node("w.set", children=["w.set.a"], within="w", progress="25/100", outputs={"artifacts": [{"name": "x"}]}),
        node("w.set.a", "Container", "Succeeded", within="w.set", progress="1/1"),
        node("w.call", "Plugin", within="w", progress="0/1", templateRef={"name": "shared", "template": "t"}),
    )
    await watcher.sees(workflow(node("w", "DAG", children=["w.set", "w.call"]), *members))
    nodes = (await watcher.state()).nodes
    assert (nodes["w.set.a"].type, nodes["w.set.a"].parent.name) == (NodeType.CONTAINER, "w.set")
    assert nodes["w.call"].template == "shared/t"
    assert (await replayed(watcher))["nodes"]["w"]["progress"] == "26/102"


def compressed(algorithm, data):
    return base64.b64encode(bytes(getattr(cramjam, algorithm).compress(data))).decode()


@pytest.mark.parametrize("algorithm", ["gzip", "zstd", "brotli"])
async def test_compressed_nodes(watcher, monkeypatch, algorithm):
    text = json.dumps(SAMPLE["failed"]["nodes"]).encode()
    packed = sample("failed") | {"status": SAMPLE["failed"] | {"nodes": None}}
    packed["status"]["compressedNodes"] = compressed(algorithm, text)
    await watcher.sees(packed)
    assert await replayed(watcher) == comparable(SAMPLE["failed"])
    monkeypatch.setattr(status_parse, "MAX_NODES_BYTES", len(text) - 1)
    await watcher.sees(packed)
    assert "larger than" in (await watcher.state()).workflow.warnings[0]


@pytest.mark.parametrize(
    ("status", "said"),
    [
        ({"nodes": None, "offloadNodeStatusVersion": "fnv:1"}, "offloaded"),
        ({"nodes": None, "compressedNodes": "bm9wZQ=="}, "compressed nodes are damaged"),
        ({"nodes": None, "compressedNodes": "é"}, "compressed nodes are damaged"),
        ({"storedWorkflowTemplateSpec": {"x": json.loads("[" * 200 + "]" * 200)}}, "nested more than 100 deep"),
        ({"nodes": []}, "`$.nodes`"),
        ({"phase": "Odd"}, "'Odd'"),
        ({"startedAt": "noon"}, "`$.startedAt`"),
        ({"nodes": {"w": node("w", "Hologram")}}, "'Hologram'"),
        ({"nodes": {"w": node("w") | {"name": "v"}}}, "its name"),
        ({"nodes": {"w": node("w"), "twin": node("w")}}, "twin"),
    ],
)
async def test_what_cannot_be_seen_is_said_and_loses_nothing(watcher, status, said):
    await watcher.sees(workflow(node("w")), workflow(**status), workflow(node("other"), name="other"))
    shown = await replayed(watcher)
    assert list(shown["nodes"]) == ["w"]
    assert said in shown["conditions"][0]["message"]
    assert list((await watcher.state("other")).nodes) == ["other"]
    await watcher.sees(workflow(node("w")))
    assert "conditions" not in await replayed(watcher)


async def test_edges_may_loop_or_lead_nowhere(watcher):
    tangled = node("w", "DAG", children=["w.a", "w.lost"], within="w.a"), node("w.a", children=["w", "w"], within="w")
    await watcher.sees(workflow(*tangled, spec="not a spec"))
    assert (await replayed(watcher))["nodes"]["w"]["children"] == [tangled[1]["id"]]
    await watcher.sees(workflow(tangled[1]))
    assert [each["name"] for each in (await replayed(watcher))["nodes"].values()] == ["w.a"]


async def test_a_fault_with_one_workflow_stops_no_other_and_heals(watcher, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(diff, "position_of", lambda *_: 1 / 0)
        await watcher.sees(workflow(node("w")), workflow(name="other"))
    assert "uid-w cannot be recorded" in caplog.text
    assert (await watcher.state("other")).phase is Phase.RUNNING
    await watcher.sees(workflow(node("w")))
    assert list((await watcher.state()).nodes) == ["w"]


async def test_a_pod_may_come_and_go_before_its_workflow_or_node_is_seen(watcher):
    await watcher.sees(pod("w"), pod("w", 3))
    await watcher.sees(pod("w", 3, grace=0), removed=True)
    await watcher.sees(workflow())
    await watcher.sees(workflow(node("w", phase="Failed"), phase="Failed"))
    seen = (await watcher.state()).nodes["w"].pod
    assert (seen.gone, seen.before_deletion.exit_of("main").code) == (True, 3)


async def test_last_lines_are_asked_for_once_and_logged_once(watcher):
    await watcher.sees(workflow(node("w")), pod("w"), pod("w", 3, phase="Running"), pod("w", 3))
    assert len(watcher.failures) == 1
    await watcher.reads_output("disk full")
    await watcher.sees(pod("w", 3, grace=0))
    assert [seen.pod.last_output for seen in of_kind(await watcher.events(), PodSeen)].count("disk full") == 1
    assert (await watcher.state()).nodes["w"].pod.latest.last_output == "disk full"


@pytest.mark.parametrize("new_pod_comes_first", [False, True])
async def test_after_a_retry_a_node_has_its_new_pod(watcher, new_pod_comes_first):
    await watcher.sees(workflow(node("w", phase="Failed"), phase="Failed"), pod("w", 3))
    race = [workflow(phase="Pending"), pod("w", uid="second")]
    await watcher.sees(*(race[::-1] if new_pod_comes_first else race), workflow(node("w", at=9)))
    await watcher.sees(pod("w", 3, grace=0), removed=True)
    history = await watcher.history()
    assert (history.state().nodes["w"].pod.latest.uid, history.run.info.closed) == ("second", False)


async def test_what_went_while_the_recorder_was_down(log):
    async with argo.recorder(log) as watcher:
        await watcher.sees(workflow(node("w")), pod("w"), workflow(node("lost"), name="lost"))
    async with argo.recorder(log, namespace="elsewhere") as watcher:
        await watcher.lists()
        assert not (await watcher.state("lost")).deleted
    async with argo.recorder(log) as watcher:
        await watcher.lists(workflow(node("w", phase="Succeeded"), phase="Succeeded"))
        assert [gone.after_gap for gone in of_kind(await watcher.events(), PodRemoved)] == [True]
        lost = await watcher.history("lost")
        assert (lost.run.message, lost.run.info.closed) == ("deleted before it finished", True)


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
async def test_a_later_gap_in_the_watch(watcher, monkeypatch, phase):
    monkeypatch.setattr(cache, "FINISHED_KEPT", 0)
    await watcher.lists(workflow(node("w")), pod("w"))
    await watcher.lists(workflow(node("w")), pod("w"))
    assert not (await watcher.state()).nodes["w"].pod.gone
    await watcher.lists(workflow(node("w"), phase=phase))
    assert (await watcher.state()).nodes["w"].pod.gone


async def test_edits_and_deletion(watcher):
    await watcher.sees(workflow(), stopped := workflow(spec={"shutdown": "Stop"}))
    await watcher.sees(stopped, removed=True)
    *_, edit, deletion = await watcher.events()
    assert (type(edit), edit.controls.shutdown, deletion) == (WorkflowEdited, "Stop", WorkflowDeleted())


async def test_finished_workflows_and_orphans_leave_memory(watcher, monkeypatch):
    monkeypatch.setattr(cache, "FINISHED_KEPT", 2)
    monkeypatch.setattr(recorder, "MAX_EARLY_POD_EVENTS", 2)
    for name in "abcdef":
        await watcher.sees(workflow(node(name), phase="Succeeded", name=name), pod("x", owner=f"gone-{name}"))
    assert (len(watcher.recordings.open), len(watcher.recordings._finished), len(watcher.recorder._early)) == (0, 2, 2)
    await watcher.sees(pod("a", 0, owner="a"))
    assert (await watcher.state("a")).nodes["a"].pod.latest.phase == "Succeeded"
