from tests.lint.specs import workflow
from tiphys.controller.lint.check import check_document
from tiphys.controller.model.events.values import Settings


def test_a_cron_workflow():
    cron = {"spec": {"concurrencyPolicy": "Never", "workflowSpec": workflow(spec="entrypoint: gone")["spec"]}}
    fields = [each.field for each in check_document(cron, "CronWorkflow", Settings())]
    assert fields == ["spec.schedules", "spec.concurrencyPolicy", "spec.workflowSpec.entrypoint"]
