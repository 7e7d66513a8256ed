"""The pipeline of a run."""

import pytest

from tests.audit.runs.logs import ONE_STEP
from tests.engine.simulator import admitted
from tiphys.controller.model import names
from tiphys.controller.service.index.identity import pipeline_in, pipeline_of

CRON = {names.CRON_LABEL: "nightly"}


@pytest.mark.parametrize(
    ("name", "metadata", "pipeline"),
    [
        ("w", {"written": {"workflowTemplateRef": {"name": "t"}}, "labels": CRON}, "WorkflowTemplate/t"),
        ("w", {"written": {"workflowTemplateRef": {"name": "t", "clusterScope": True}}}, "ClusterWorkflowTemplate/t"),
        ("w", {"labels": CRON | {names.WORKFLOW_TEMPLATE_LABEL: "t"}}, "WorkflowTemplate/t"),
        ("w", {"labels": CRON, "generate_name": "g-"}, "CronWorkflow/nightly"),
        ("gx7k2p", {"generate_name": "g"}, "generateName/g"),
        ("my-job-x7k2p", {}, "generateName/my-job-"),
        ("my-job-daily", {}, "name/my-job-daily"),
        ("w", {"written": {"workflowTemplateRef": {"name": ["t"]}}}, "name/w"),
        ("w", {"written": "cannot be read"}, "name/w"),
        (
            "w",
            {"written": {"workflowTemplateRef": {"name": "a/\0" * 999}}},
            "WorkflowTemplate/" + "a/\ufffd" * 84 + "a",
        ),
    ],
)
def test_the_pipeline_of_a_run(name, metadata, pipeline):
    workflow = admitted(ONE_STEP, name, **metadata)
    found = pipeline_of(workflow, workflow.labels)
    assert (str(found), pipeline_in(pipeline)) == (pipeline, found)
