"""Past a limit on size a workflow ends, and says which. The limits are lowered here."""

import asyncio

import pytest

from tests.engine.simulator import admitted, play, simulate
from tests.simulation import scenes
from tests.simulation.isolation import oversized
from tests.simulation.isolation.oversized import MIB
from tiphys.controller.engine.core import size_limits
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.phases import Phase


@pytest.fixture
def low(monkeypatch):
    for name, limit in {
        "NODES": 300,
        "OBSERVATION_BYTES": MIB,
        "LOG_BYTES": 2 * MIB,
        "GATHERED_BYTES": MIB // 10,
    }.items():
        monkeypatch.setattr(size_limits, f"MAX_{name}", limit)


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        (oversized.nested_loops(50), "at most 300 nodes"),
        (oversized.unforeseen_loops(50), "at most 300 nodes"),
        (oversized.loops_side_by_side(50, 100), "at most 300 nodes"),
        (oversized.handed_to_steps(MIB // 10, 200), "at one time may come to at most 1 MiB"),
        (oversized.handed_to_tasks(MIB // 10, 200), "at one time may come to at most 1 MiB"),
        (oversized.doubling(), "at one time may come to at most 1 MiB"),
        (oversized.with_outputs(MIB // 50, 10), "the outputs of a loop"),
        (oversized.sequence(), "the limit is 100000"),
        (oversized.sequence(100_000, format="x" * 1000 + "%d"), "withSequence may come to at most 16 MiB"),
        (oversized.endless_retries(), "at most 300 nodes"),
    ],
)
def test_a_workflow_past_a_limit_is_refused(low, spec, why):
    run = play(admitted(spec), {"w(*)": "exit 1"})
    assert run.state.phase in (Phase.ERROR, Phase.FAILED) and why in run.state.message
    assert not run.state.open_nodes and len(run.state.nodes) < 310
    assert len(to_json([entry.event for entry in run.log])) < 2 * MIB


@pytest.mark.parametrize(
    "spec",
    [
        oversized.unforeseen_loops(100),
        oversized.hidden_loops(100),
        oversized.hidden_loops(40),
        oversized.hidden_loops(100, {"failFast": True, "parallelism": 90}),
        oversized.hidden_loops(100, parallelism=100_000),
        oversized.hidden_tasks(100),
        oversized.inline_loops(100),
        oversized.just_too_many(145),
        oversized.recursion(),
        oversized.recursion(loop=False),
        oversized.recursion(2, loop=False),
    ],
)
def test_too_many_nodes_are_refused_long_before_they_are_made(monkeypatch, spec):
    monkeypatch.setattr(size_limits, "MAX_NODES", 20_000)
    monkeypatch.setattr(size_limits, "LARGE_FAN_OUT_NODES", 100, raising=False)
    run = play(admitted(spec), {})
    message, made = run.state.message, len(run.state.nodes)  # pytest would take minutes to print a state.
    assert message == "a workflow may have at most 20000 nodes" and made < 1500


@pytest.mark.parametrize(
    "spec",
    [
        oversized.unforeseen_loops(4),
        oversized.hidden_loops(4, {"parallelism": 2}),
        oversized.hidden_loops(4, parallelism=30),
        oversized.hidden_tasks(4),
        oversized.recursion(3, 3),
        oversized.recursion(2, 5, loop=False),
    ],
)
def test_a_large_workflow_that_just_fits_makes_the_same_nodes_in_another_order(monkeypatch, spec):
    depth_first = simulate(spec).state
    monkeypatch.setattr(size_limits, "LARGE_FAN_OUT_NODES", 5)
    monkeypatch.setattr(size_limits, "MAX_NODES", len(depth_first.nodes))
    breadth_first = simulate(spec).state
    assert breadth_first.phase is Phase.SUCCEEDED and [*breadth_first.nodes] != [*depth_first.nodes]
    assert {node.name: node.phase for node in breadth_first.nodes.values()} == {
        node.name: node.phase for node in depth_first.nodes.values()
    }


@pytest.mark.parametrize(
    ("limit", "spec", "why"),
    [
        ("MAX_OBSERVATION_BYTES", oversized.wide_characters(MIB // 50, 8), "at one time may come to at most 1 MiB"),
        ("MAX_OBSERVATION_MEMORY", oversized.tiny_objects(1000, 10), "the memory of the steps that start at one time"),
        ("MAX_DECODED_BYTES", oversized.tiny_outputs(MIB // 100, 5), "may take, as JSON, at most 1 MiB"),
    ],
)
def test_what_counts_is_the_memory_and_not_the_text(monkeypatch, limit, spec, why):
    monkeypatch.setattr(size_limits, limit, MIB, raising=False)
    assert why in play(admitted(spec), {}).state.message


def test_the_expressions_of_one_node_have_a_limit_together(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_STEPS_AT_ONCE", 10_000, raising=False)
    few, many = (play(admitted(oversized.costly_expressions(100, count)), {}).state.message for count in (5, 50))
    assert (few, many) == ("", "the expressions of one node may take at most 10000 steps")


@pytest.mark.parametrize(("pause", "attempts"), [("1s", 20), ("10s", 31)])
def test_only_quick_attempts_have_a_limit_of_their_own(monkeypatch, pause, attempts):
    monkeypatch.setattr(size_limits, "MAX_QUICK_ATTEMPTS", 20, raising=False)
    spec = oversized.endless_retries()
    spec["templates"][0]["retryStrategy"] = {"limit": 30, "backoff": {"duration": pause}}
    run = play(admitted(spec), {"w(*)": "exit 1"})
    assert len(run.pod_requests) == attempts and ("at most 20 attempts" in run.state.message) == (attempts == 20)


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        (oversized.many_defaults(3000, 100), "may take at most 32 MiB"),
        (oversized.aliases(1), "aliases expand to more than"),
    ],
)
def test_a_spec_that_expands_is_refused_at_admission(spec, why):
    [finding] = check_workflow({"metadata": {"name": "w"}, "spec": spec | {"entrypoint": "main"}}, Settings())
    assert why in finding.message


def test_a_refused_workflow_keeps_its_time_to_live(low):
    run = play(admitted(oversized.nested_loops(50) | {"ttlStrategy": {"secondsAfterCompletion": 5}}), {})
    assert [plan.workflow_at for plan in run.events(e.CleanUpPlanned)] == [run.state.finished_at + 5000]


def test_parameters_of_256_kib_are_within_the_limits():
    assert simulate(oversized.handed_to_steps(256 << 10, 5)).state.phase is Phase.SUCCEEDED


def test_loops_of_known_length_are_refused_before_they_start():
    def findings(spec):
        spec = scenes.spec_of(*spec["templates"], arguments=spec["arguments"])
        return [each.message for each in check_workflow({"metadata": {"name": "w"}, "spec": spec}, Settings())]

    [message] = findings(spec := oversized.nested_loops(1000))
    assert "1001001001 nodes" in message
    spec["templates"][0]["steps"][0][0]["when"] = "{{item}} > 2000"
    assert findings(spec) == findings(oversized.nested_loops(50)) == []


def test_a_pod_that_flaps_for_ever_fills_only_so_much_of_the_log_whatever_the_restarts(low):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("w", scenes.spec_of())
        name = (await scene.running_pod())["metadata"]["name"]
        for flap in range(22):
            assert flap > 18 or scene.status("w")["phase"] == "Running"
            scene.server.patch("pods", name, {"status": {"message": f"{flap}".ljust(MIB // 10)}})
            await (scene.restart() if flap == 12 else asyncio.sleep(1))
        assert (await scene.ended("w"))["message"] == "a workflow may log at most 2 MiB"

    assert scenes.play(script).errors == []
