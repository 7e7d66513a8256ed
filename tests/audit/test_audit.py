from pathlib import Path

import pytest

from tests.audit.logs import record, story
from tests.store.logs import open_reader, tamper
from tiphys.controller.audit.describe import events
from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.errors import AmbiguousWorkflow, NotInLog
from tiphys.controller.audit.history import history_of
from tiphys.controller.audit.list_runs import all_runs, run_of
from tiphys.controller.audit.lookup import find_streams
from tiphys.controller.audit.redact import events as redact_events
from tiphys.controller.model.events import codec, locks, metrics, recorded
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import Call, NodePosition, PriorNode, Timer
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import Container, Exit, Pod
from tiphys.controller.model.resources import ClauseResult, ResourceRequest, Target
from tiphys.controller.model.spec.base import Controls
from tiphys.store.errors import LogCorrupt

MUTEX = locks.Lock(locks.LockKind.MUTEX, "ns", "m")
KEPT = PriorNode("Pod", Phase.SUCCEEDED, 1)


@pytest.fixture
async def reader(tmp_path):
    log = tmp_path / "log.db"
    await record(
        log, story("1"), story("2"), story("3", "shared"), story("4", "shared", "team"), story("5", "job-x7k2p")
    )
    async with open_reader(log) as reader:
        yield reader


@pytest.mark.parametrize(
    ("reference", "uids"),
    [("job", ["1", "2"]), ("default/job", ["1", "2"]), ("1", ["1"]), ("team/shared", ["4"]), ("@latest", ["5"])],
)
async def test_a_reference_finds_its_runs(reader, reference, uids):
    assert [info.stream.key for info in await find_streams(reader, reference)] == uids


async def test_a_name_in_two_namespaces_is_ambiguous(reader):
    with pytest.raises(AmbiguousWorkflow) as ambiguity:
        await find_streams(reader, "shared")
    assert [info.stream.key for info in ambiguity.value.candidates] == ["3", "4"]


@pytest.mark.parametrize(
    ("reference", "ending"),
    [
        ("job-", "did you mean default/job-x7k2p?"),
        ("team/job", "did you mean default/job?"),
        ("sharde", "did you mean team/shared?"),
        ("%", "log.db"),
        ("\udcff", "log.db"),
    ],
)
async def test_an_unknown_reference_gets_a_hint_if_there_is_one(reader, reference, ending):
    with pytest.raises(NotInLog) as refusal:
        await find_streams(reader, reference)
    assert str(refusal.value).endswith(ending)


async def test_state_can_be_had_as_of_any_event(reader):
    history = await history_of(reader, await reader.stream("1"))
    phases = [(state.phase, state.root and state.root.phase) for state in map(history.state, (1, 3, 4, None))]
    assert phases == [("Pending", None), ("Running", "Pending"), ("Running", "Failed"), ("Failed", "Failed")]
    for beyond in (0, -1, 6):
        with pytest.raises(NotInLog, match="has events 1 to 5"):
            history.state(beyond)


async def test_only_an_unattended_local_run_is_interrupted(reader):
    await record(reader.address, story("6")[:3])
    await record(reader.address, story("7")[:3], story("8"), origin="local")
    assert [run.phase for run in await all_runs(reader)][5:] == ["Running", "Interrupted", "Failed"]


async def test_a_run_that_moved_on_while_being_listed_is_not_interrupted(reader):
    await record(reader.address, story("6")[:3], origin="local")
    earlier = await reader.stream("6")
    tamper(reader.address, "UPDATE streams SET closed = 1")
    assert (await run_of(reader, earlier)).phase == "Running"


async def test_a_damaged_summary_is_reported(reader):
    tamper(reader.address, "UPDATE streams SET summary = '{'")
    with pytest.raises(LogCorrupt, match="summary of default/job"):
        await all_runs(reader)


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
def test_events_are_put_into_words(event, words):
    assert describe(event) == words


@pytest.mark.parametrize("table", [events._DESCRIBERS, redact_events._ALLOWED], ids=["describing.py", "redacting.py"])
def test_every_kind_of_event_has_words_and_a_redaction_entry(table):
    assert [name for name, kind in codec.KINDS.items() if kind not in table] == []


async def test_a_sound_stream_is_read_in_one_pass(reader, monkeypatch):
    """The quick check has its own copy of the hash's layout. If that drifted, reading would only get slower."""
    info = await reader.stream("1")
    expected = [each for each, _ in await reader.hashed_records("1")]
    monkeypatch.delattr(type(reader), "hashed_records")
    assert await reader.read(info) == expected


def test_the_manual_lists_every_kind_of_event():
    manual = (Path(__file__).parents[2] / "docs/reference/events.md").read_text("utf-8")
    assert [name for name in codec.KINDS if f"`{name}`" not in manual] == []
