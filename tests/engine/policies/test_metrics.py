"""The metrics that templates declare, and `workflowMetadata`."""

import pytest

from tests.engine.simulator import START, simulate
from tiphys.controller.model.events.metrics import MetricEmitted
from tiphys.controller.model.events.workflow import WorkflowLabelled
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.status.workflow import status_of


def test_metrics_come_at_the_end_and_real_time_gauges_at_the_start_too():
    run = simulate(
        """
        metrics:
          prometheus:
          - {name: age, help: h, gauge: {value: "{{workflow.duration}}", realtime: true}}
          - {name: ends, help: h, labels: [{key: phase, value: "{{workflow.status}}"}], counter: {value: "1"}}
        templates:
        - name: main
          container: {image: i}
          retryStrategy: {limit: 1}
          metrics:
            prometheus:
            - {name: failures, help: h, when: "{{status}} == Failed", counter: {value: "1"}}
            - name: took
              help: h
              labels: [{key: tries, value: "{{retries}}"}, {key: code, value: "{{exitCode}}"}]
              histogram: {value: "{{duration}}", buckets: [5, 0.5]}
        """,
        {"w(0)": "run; wait 2; exit 1"},
    )
    assert [(m.name, m.labels, m.value, m.buckets, m.since) for m in run.events(MetricEmitted)] == [
        ("age", {}, 0, (), START),
        ("failures", {}, 1, (), None),
        ("took", {"tries": "0", "code": "1"}, 2, (0.5, 5), None),
        ("took", {"tries": "1", "code": "0"}, 3, (0.5, 5), None),
        ("age", {}, 3, (), None),
        ("ends", {"phase": "Succeeded"}, 1, (), None),
    ]


def test_a_metric_that_is_no_number_is_a_condition_and_changes_no_outcome():
    metrics = {"prometheus": [{"name": "m", "help": "h", "gauge": {"value": "{{status}}"}}]}
    status = status_of(
        simulate({"templates": [{"name": "main", "container": {"image": "i"}, "metrics": metrics}]}).state
    )
    assert status.phase is Phase.SUCCEEDED
    assert {
        "type": "MetricsError",
        "status": "True",
        "message": "metric 'm': 'Succeeded' is not a number",
    } in status.conditions


LABELLED = """
    arguments: {parameters: [{name: p, value: "%s"}]}
    workflowMetadata: {labels: {a: b}, labelsFrom: {c: {expression: workflow.labels.a + workflow.parameters.p}}}
    templates: [{name: main, container: {image: i, args: ["{{workflow.labels.c}}"]}}]
"""


def test_a_workflow_labels_itself_before_anything_reads_its_labels():
    run = simulate(LABELLED % "x")
    assert run.events(WorkflowLabelled)[0].labels == {"a": "b", "c": "bx"}
    assert run.pod_requests["w"].spec["containers"][0]["args"] == ["bx"]


def test_a_label_that_kubernetes_would_refuse_ends_the_workflow():
    run = simulate(LABELLED % " y")
    assert (run.state.phase, run.state.message) == (
        Phase.ERROR,
        "workflowMetadata: invalid label value 'b y' for label 'c'",
    )


def with_metric(**body):
    metrics = {"prometheus": [{"name": "m", "help": "h", **body}]}
    return simulate({"templates": [{"name": "main", "container": {"image": "i"}, "metrics": metrics}]})


def test_a_gauge_keeps_its_operation():
    (emitted,) = with_metric(gauge={"value": "2", "operation": "Sub"}).events(MetricEmitted)
    assert (emitted.operation, emitted.value) == ("Sub", 2)


@pytest.mark.parametrize(
    ("value", "problem"), [("-1", "cannot go down"), ("inf", "is not a number"), ("{{unknown}}", "failed to resolve")]
)
def test_a_value_that_a_counter_cannot_take_is_not_emitted(value, problem):
    run = with_metric(counter={"value": value})
    assert problem in run.state.metrics_error and not run.events(MetricEmitted)
