"""The one-line description of each kind of event."""

from pathlib import Path

import pytest

from tests.audit.logs import story
from tiphys.controller.audit.describe import events
from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.redact import events as redact_events
from tiphys.controller.model.events import codec, locks, metrics, recorded
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import Call, NodePosition, PriorNode, Timer
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import Container, Exit, Pod
from tiphys.controller.model.resources import ClauseResult, ResourceRequest, Target
from tiphys.controller.model.spec.base import Controls

MUTEX = locks.Lock(locks.LockKind.MUTEX, "ns", "m")
KEPT = PriorNode("Pod", Phase.SUCCEEDED, 1)


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (
            e.WorkflowEdited(Controls(shutdown="Stop"), ("onExit",)),
            'controls are now {"shutdown":"Stop"}; not applied: onExit',
        ),
        (e.NodeEdited("n", Phase.SUCCEEDED, supplied={"go": "yes"}), 'n: Succeeded go="yes"'),
        (
            e.PodObserved("n", Pod("u", "Failed", (Container("main", exit=Exit(137)),), "h", "", "Evicted", "no disk")),
            "n: Failed on h, main exited 137, Evicted: no disk",
        ),
        (e.WorkflowAdopted(1, {"a": KEPT, "b": KEPT}), "it came with 2 nodes (2 Succeeded)"),
        (e.WorkflowRetried(story("1")[0], {"a": KEPT}), "retried by hand, keeping 1 node (1 Succeeded)"),
        (recorded.WorkflowSeen(Phase.FAILED, "oh", after_gap=True), "Failed (oh), seen after a gap in the watch"),
        (recorded.NodeSeen("n", "id", NodeType.POD, Phase.RUNNING, host="h"), "n: Pod Running on h"),
        (recorded.NodeSeen("n", children=("id",), children_kept=1), "n: a change of children"),
        (recorded.NodesWiped(("a", "b")), '2 nodes left the status: ["a","b"]'),
        (recorded.PodSeen("n", "p", Pod("u", "Running", host="h")), "n: pod p Running on h"),
        (recorded.PodRemoved("n", "p", "u", "h"), "n: pod p is gone from h"),
        (e.PodGone("n", after_gap=True), "n: found missing after a gap in the watch"),
        (e.PodRefused("n", "exceeded quota", transient=True), "n: exceeded quota (for now)"),
        (e.ResourceRequested("n", ResourceRequest("delete", "robot", words=("job/x",))), "n: delete job/x as robot"),
        (e.ResourceLocated("n", (Target("batch/v1", "Job", "jobs", "x", "team"),)), "n: Job team/x"),
        (e.ResourceObserved("n", {"status.failed": 1}, {"id": "x"}), 'n: status.failed=1, output id="x"'),
        (e.ResourceRefused("n", "timed out", uncertain=True), "n: timed out (outcome unknown)"),
        (
            e.ResourceJudged("n", "waiting", "", (ClauseResult("failure", "status.failed > 3", {}, False),)),
            "n: waiting, failure `status.failed > 3` is false",
        ),
        (e.CallQueued(Call("n", NodePosition())), "n: held back by the workflow"),
        (
            e.ConditionEvaluated("n", "when", "{{a}} == b", "a == b", {"a": "a"}, False),
            'n: when `{{a}} == b` is false, read as `a == b`, with a="a"',
        ),
        (e.ConditionEvaluated("n", "retry", "1 +", error="no operand"), "n: retry `1 +` failed: no operand"),
        (e.TimerSet("", Timer.DEADLINE, 1500), "deadline at 1970-01-01T00:00:01.500Z"),
        (locks.LocksRequested("n", (MUTEX,), 5), "n: ns/Mutex/m, priority 5"),
        (locks.LocksAwaited("", 2, MUTEX, 1, 1, ("ns/other",)), "ns/Mutex/m has 1 of 1 taken by ns/other"),
        (metrics.MetricEmitted("", "size", "", "gauge", {"a": "b"}, 2.5, "Add"), 'gauge size{"a":"b"} Add 2.5'),
        (e.WorkflowLabelled({"a": "b"}), 'labels {"a":"b"}'),
        (e.GlobalOutputSet("big", "x" * 500), f'big="{"x" * 119}…'),
    ],
)
def test_events_are_described(event, words):
    assert describe(event) == words


@pytest.mark.parametrize("table", [events._DESCRIBERS, redact_events._ALLOWED], ids=["describe", "redact"])
def test_every_kind_of_event_has_a_description_and_a_redaction_entry(table):
    assert [name for name, kind in codec.KINDS.items() if kind not in table] == []


def test_the_manual_lists_every_kind_of_event():
    manual = (Path(__file__).parents[3] / "docs/reference/events.md").read_text("utf-8")
    assert [name for name in codec.KINDS if f"`{name}`" not in manual] == []
