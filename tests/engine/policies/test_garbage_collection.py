"""Expiry, artifactGC and cache writes, where a transcript does not show enough."""

import pytest
from msgspec.structs import replace

from tests.engine.simulator import START, admitted, play, simulate
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.operations import OperationRequested
from tiphys.controller.model.events.values import Outputs, PriorNode
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.status.workflow import status_of

REPOSITORY = {"s3": {"endpoint": "e", "bucket": "b"}}
MEMOIZED = "templates: [{name: main, container: {image: i}, memoize: {key: k, cache: {configMap: {name: c}}}}]"


@pytest.mark.parametrize(
    ("spec", "due"),
    [
        ({"templates": 7, "ttlStrategy": {"secondsAfterFailure": 5}}, START + 5000),
        ({"ttlStrategy": {"secondsAfterFailure": "soon"}}, None),
        ({"ttlStrategy": []}, None),
        ("no spec", None),
    ],
)
def test_an_invalid_workflow_expires_if_its_strategy_can_be_read(spec, due):
    state = play(replace(admitted("templates: []"), spec=spec, errors=("bad",)), {}).state
    assert (state.message, state.clean_up and state.clean_up.workflow_at) == ("invalid spec: bad", due)


def test_an_abandoned_workflow_expires(monkeypatch):
    monkeypatch.setattr("tiphys.controller.engine.lifecycle.launch.launch", None)
    state = play(admitted("{entrypoint: work, ttlStrategy: {secondsAfterCompletion: 5}, templates: []}"), {}).state
    assert (state.phase, state.clean_up.workflow_at) == (Phase.ERROR, START + 5000)


@pytest.mark.parametrize("cached", [False, True])
def test_the_artifacts_of_a_kept_node_are_collected_unless_it_was_cached(cached):
    workflow = admitted(MEMOIZED + "\nartifactGC: {strategy: OnWorkflowCompletion}", repository=REPOSITORY)
    outputs = Outputs(artifacts=({"name": "o", "s3": {"key": "o"}},))
    adoption = e.WorkflowAdopted(START, {"w": PriorNode("Pod", Phase.SUCCEEDED, START, outputs=outputs, cached=cached)})
    run = play(workflow, {}, [e.Entry(1, START, workflow), e.Entry(2, START, adoption)])
    assert (run.state.phase, run.state.deleted_artifacts) == (Phase.SUCCEEDED, set() if cached else {"o"})
    assert len(run.events(OperationRequested)) == (not cached)
    assert (status_of(run.state).nodes["w"].memoization_status or {}).get("hit", False) is cached


def test_a_refused_cache_write_is_a_condition():
    conditions = status_of(simulate(MEMOIZED, {"WriteCache c": "!too large"}).state).conditions
    message = "the key k was not written to the cache c: too large"
    assert {"type": "MemoizationError", "status": "True", "message": message} in conditions


def test_an_optional_argument_makes_its_input_optional():
    step = "{name: a, template: unpack, arguments: {artifacts: [{name: in, optional: true, s3: {key: k}}]}}"
    run = simulate(f"templates: [{{name: main, steps: [[{step}]]}}]", repository=REPOSITORY)
    assert run.pod_requests["w[0].a"].inputs[0]["optional"]


@pytest.mark.parametrize(
    ("term", "is_selected"),
    [
        ({"key": "tier", "operator": "In", "values": ["batch"]}, True),
        ({"key": "tier", "operator": "NotIn", "values": ["batch"]}, False),
        ({"key": "other", "operator": "NotIn", "values": ["batch"]}, True),
        ({"key": "tier", "operator": "Exists"}, True),
        ({"key": "tier", "operator": "DoesNotExist"}, False),
    ],
)
def test_pod_gc_covers_the_pods_that_its_selector_matches(term, is_selected):
    gc = {"strategy": "OnPodSuccess", "deleteDelayDuration": "1m", "labelSelector": {"matchExpressions": [term]}}
    main = {"name": "main", "metadata": {"labels": {"tier": "batch"}}, "container": {"image": "i"}}
    plan = simulate({"podGC": gc, "templates": [main]}).pod_requests["w"].pod_gc
    assert (plan and plan.delay) == (60_000 if is_selected else None)


def saving(own):
    return (
        f"templates: [{{name: main, container: {{image: i}}, outputs: {{artifacts: [{{name: o, path: /o, {own}}}]}}}}]"
    )


def test_an_artifacts_pod_metadata_adds_to_the_workflows():
    default = "artifactGC: {strategy: Never, podMetadata: {labels: {a: '1'}, annotations: {role: r}}}\n"
    run = simulate(default + saving("artifactGC: {podMetadata: {labels: {b: '2'}}}"), repository=REPOSITORY)
    assert run.pod_requests["w"].artifacts[0]["artifactGC"] == {
        "strategy": "Never",
        "podMetadata": {"labels": {"a": "1", "b": "2"}, "annotations": {"role": "r"}},
    }


@pytest.mark.parametrize(("word", "deleted"), [("OnWorkflowCompletion", {"o", "w/w/main.log"}), ("Never", set())])
def test_a_strategy_may_be_a_variable_and_covers_the_logs(word, deleted):
    policy = "archiveLogs: true\nartifactGC: {strategy: '{{workflow.parameters.gc}}'}\n"
    given = f"arguments: {{parameters: [{{name: gc, value: {word}}}]}}\n"
    run = simulate(policy + given + saving("s3: {key: o}"), repository=REPOSITORY)
    assert run.state.deleted_artifacts == deleted
    assert run.pod_requests["w"].logs["main"]["artifactGC"] == {"strategy": word}
