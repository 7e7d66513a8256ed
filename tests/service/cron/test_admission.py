import pytest
import yaml

from tiphys.controller.model.events.values import Settings
from tiphys.controller.service.cron.admission import definition_of

METADATA = {"uid": "u", "namespace": "ns", "name": "tick", "creationTimestamp": "2024-01-01T00:00:00Z"}


def defined(fields="", argument="a", run_fields=""):
    main = f"{{name: main, container: {{image: i, args: ['{argument}']}}}}"
    run = f"{{entrypoint: main, templates: [{main}], {run_fields}}}"
    spec = yaml.safe_load(f"{{schedules: ['@daily'], workflowSpec: {run}, {fields}}}")
    return definition_of(METADATA, spec, Settings(), {}, {})


def test_unknown_fields_are_warnings_and_each_run_gets_its_spec_as_written():
    definition = defined("retries: 1, workflowMetadata: {lables: {}}", run_fields="stray: 1")
    assert definition.errors == ()
    named = [each.partition(":")[0] for each in definition.warnings]
    assert named == ["spec.workflowSpec.stray", "spec.retries", "spec.workflowMetadata.lables"]
    assert (definition.spec.workflow_metadata, definition.spec.workflow_spec["stray"]) == ({}, 1)


def test_argo_3s_schedule_is_honoured():
    run = {"entrypoint": "main", "templates": [{"name": "main", "container": {"image": "i"}}]}
    definition = definition_of(METADATA, {"schedule": "@hourly", "workflowSpec": run}, Settings(), {}, {})
    assert (definition.errors, definition.spec.schedules) == ((), ("@hourly",))


@pytest.mark.parametrize(
    ("fields", "run_fields", "cause"),
    [
        ("schedule: '@hourly'", "", "schedule and schedules cannot both be set"),
        ("concurrencyPolicy: Sometimes", "stray: 1", "not a valid policy"),
    ],
)
def test_what_is_refused(fields, run_fields, cause):
    assert cause in " ".join(defined(fields, run_fields=run_fields).errors)


@pytest.mark.parametrize(
    "variable",
    [
        "=cronworkflow.lastScheduledTime",
        "workflow.labels.team",
        "workflow.labels.workflows.argoproj.io/cron-workflow",
        "workflow.annotations.workflows.argoproj.io/scheduled-time",
    ],
)
def test_a_template_may_read_what_a_run_will_have(variable):
    assert defined("workflowMetadata: {labels: {team: a}}", "{{" + variable + "}}").errors == ()
