"""The spans that a stream's events come to."""

import pytest
import yaml
from msgspec.structs import replace

from tests.audit.explain.helpers import history_of
from tests.engine.nodes.test_adoption import given, retried
from tests.engine.simulator import START, admitted, play, simulate
from tests.formats.recording import STORIES
from tests.formats.stories import play_story
from tiphys.controller.model import names
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.trace_ids import pod_span_id, trace_id
from tiphys.controller.tracing.executions import replay_executions
from tiphys.controller.tracing.spans import spans_of
from tiphys.store.records import Stream, StreamInfo

TWO_STEPS = """
templates:
  - name: main
    steps: [[{name: build, template: work}], [{name: test, template: flaky}]]
  - {name: flaky, retryStrategy: {limit: 1, backoff: {duration: 10s}}, container: {image: i}}
"""


def spans_in(log, origin=names.CONTROLLER_ORIGIN):
    workflow = log[0].event
    info = StreamInfo(Stream(workflow.uid, origin, workflow.namespace, workflow.name), len(log), b"", True, "")
    return [span for each in replay_executions(info, history_of(log).records) for span in spans_of(each)]


def nodes_in(spans, task):
    return [span for span in spans if span.attributes.get("cicd.pipeline.task.name") == task]


def periods_in(spans, parent):
    found = (span for span in spans if span.parent_id == parent.span_id and span.name != "node")
    return [(span.name, (span.start - START) / 1000, (span.end - START) / 1000) for span in found]


def check_whole(spans, log):
    by_id = {span.span_id: span for span in spans}
    uid = log[0].event.uid
    assert len(by_id) == len(spans)
    assert {span.trace_id for span in spans} == {trace_id(uid)}
    assert spans[-1].name == "workflow"
    for span in spans:
        assert span.start <= span.end
        assert (span.name == "workflow") if not span.parent_id else span.parent_id in by_id
    requests = [each.seq for each in log if isinstance(each.event, e.PodRequested) and not each.event.adopted]
    assert {pod_span_id(uid, seq) for seq in requests} == {s.span_id for s in spans if s.name == "createWorkflowPod"}


def test_a_run_is_a_tree_with_argos_names_and_the_cicd_attributes():
    world = {"*build": "wait 2; place; wait 3; run; wait 7; exit 0", "*(0)": "run; wait 1; exit 3"}
    labels = {names.WORKFLOW_TEMPLATE_LABEL: "nightly"}
    run = simulate(TWO_STEPS, world, labels=labels)
    check_whole(spans := spans_in(run.log), run.log)

    root = spans[-1]
    assert (root.start, root.end, root.is_ok) == (START, run.state.finished_at, True)
    assert root.attributes.items() >= {"name": "w", "namespace": "ns", "cicd.pipeline.name": "nightly"}.items()
    assert root.attributes["cicd.pipeline.result"] == "success"
    assert {s.attributes["node_id"] for s in spans if s.name == "node"} == {n.id for n in run.state.nodes.values()}
    [build] = nodes_in(spans, "build")
    assert periods_in(spans, build) == [
        ("nodePhase", 0, 5),
        ("nodePhase", 5, 12),
        ("createWorkflowPod", 0, 2),
        ("schedulePod", 0, 2),
        ("pullImage", 2, 5),
        ("runMainContainer", 5, 12),
    ]
    retry, first, second = nodes_in(spans, "test")
    assert periods_in(spans, retry) == [("retryBackoff", 13, 23)]
    assert first.parent_id == second.parent_id == retry.span_id
    of_failure = {"error.type": "exit-code", "process.exit.code": 3, "cicd.pipeline.task.run.result": "failure"}
    assert first.attributes.items() >= of_failure.items()
    assert "3" in first.error
    assert (second.error, second.is_ok, second.attributes["tiphys.attempt"]) == (None, True, 1)


@pytest.mark.parametrize(
    ("more", "world", "result"),
    [
        ("", {"*build": "run; exit 1"}, "failure"),
        ("", {"*build": "refuse no"}, "error"),
        ("activeDeadlineSeconds: 5", {"*build": "run"}, "timeout"),
        ("", {"*build": "run", "workflow": 'wait 5; edit shutdown "Terminate"'}, "cancellation"),
    ],
)
def test_the_result_says_how_a_step_ended(more, world, result):
    run = simulate(TWO_STEPS + more, world)
    spans = spans_in(run.log)
    [build] = nodes_in(spans, "build")
    assert build.attributes["cicd.pipeline.task.run.result"] == result
    if result != "error":  # Steps make a failure of it.
        assert spans[-1].attributes["cicd.pipeline.result"] == result
    assert spans[-1].attributes["error.type"] == build.attributes["error.type"]
    assert "build" in spans[-1].error


@pytest.mark.parametrize(("script", "runs"), [("place; wait 2; exit 0", [2]), ("place; wait 2; abandon", [])])
def test_a_step_that_was_never_seen_running_has_a_span_for_its_run_if_it_had_one(script, runs):
    log = simulate(TWO_STEPS, {"*build": script}).log
    for entry in log:
        if isinstance(seen := entry.event, e.PodObserved) and seen.node.endswith("build"):
            containers = (replace(each, started=entry.time, finished=entry.time) for each in seen.pod.containers)
            seen.pod = replace(seen.pod, containers=tuple(containers))
    spans = spans_in(log)
    [build] = nodes_in(spans, "build")
    assert [start for name, start, _ in periods_in(spans, build) if name == "runMainContainer"] == runs


def test_a_manual_retry_adds_a_root_with_only_what_ran_again_and_changes_no_earlier_span():
    first = simulate(TWO_STEPS, {"*test*": "run; exit 1"})
    second = retried(first, {}, wiped=lambda node: node.failed)
    before, after = spans_in(first.log), spans_in(second.log)
    check_whole(after, second.log)
    assert after[: len(before)] == before
    assert not nodes_in(after[len(before) :], "build")
    assert (after[-1].linked_id, after[-1].is_ok, before[-1].is_ok) == (before[-1].span_id, True, False)


def test_no_parameter_item_or_output_is_in_any_span():
    spec = """
    arguments: {parameters: [{name: image, value: SECRET-image}, {name: lock, value: SECRET-lock}]}
    templates:
      - name: main
        dag:
          failFast: false
          tasks:
            - {name: say, template: echo, arguments: {parameters: [{name: text, value: SECRET-input}]}}
            - {name: check, template: work, depends: say, when: "{{tasks.say.outputs.result}} > ((("}
            - {name: loop, template: pull, withItems: ["SECRET (item)", {key: SECRET-in-map}]}
      - name: pull
        timeout: 20s
        synchronization: {mutexes: [{name: "{{workflow.parameters.lock}}"}]}
        container: {image: "{{workflow.parameters.image}}"}
    """
    world = {"*say": "run; print SECRET-output; exit 0", "*loop*": "place; stuck ErrImagePull no SECRET-image here"}
    spans = spans_in(simulate(spec, world).log)
    assert [span.attributes["tiphys.item"] for span in nodes_in(spans, "loop")[1:]] == [0, 1]
    assert any("no … here" in span.error for span in spans if span.error)
    texts = [str(text) for span in spans for text in (span.error, *span.attributes.values())]
    assert not [text for text in texts if "SECRET" in text and not text.startswith("uid-of-")]  # The simulator's UIDs.


def test_a_wait_for_a_lock_names_it():
    story = play_story("wide", {"contended": True})
    waits = [span for span in spans_in(story.log) if span.name == "tryAcquireLock"]
    awaited = {str(entry.event.lock) for entry in story.log if entry.event.KIND == "LocksAwaited"}
    assert waits
    assert {span.attributes["lock_name"] for span in waits} <= awaited
    assert all(span.attributes["acquired"] for span in waits)


@pytest.mark.parametrize("name", yaml.safe_load(STORIES.read_text()))
def test_every_kind_of_event_gives_a_whole_trace(name):
    story = play_story(name, yaml.safe_load(STORIES.read_text())[name])
    check_whole(spans_in(story.log, story.origin), story.log)


@pytest.mark.parametrize("seed", range(60))
def test_a_generated_workflow_and_its_retry_give_a_whole_trace(seed):
    spec, world = given(seed)
    run = play(admitted(spec), world)
    if run.state.failed_nodes:
        run = retried(run, world, wiped=lambda node: node.failed)
    check_whole(spans_in(run.log), run.log)
