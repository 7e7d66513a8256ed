from tests.simulation.scenes import spec_of
from tiphys.controller.model import names
from tiphys.controller.model.events.values import Settings
from tiphys.controller.service.cron.admission import definition_of


def test_a_workflow_spec_may_read_the_labels_and_annotations_that_its_runs_get():
    read = ["labels.team", f"labels.{names.CRON_LABEL}", f"annotations.{names.SCHEDULED_TIME_ANNOTATION}"]
    echo = {"name": "echo", "container": {"image": "i", "args": ["{{workflow." + name + "}}" for name in read]}}
    spec = {"schedules": ["@daily"], "workflowMetadata": {"labels": {"team": "a"}}, "workflowSpec": spec_of(echo)}
    metadata = {"name": "job", "namespace": "default", "uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z"}
    assert definition_of(metadata, spec, Settings(), {}, {}).errors == ()
