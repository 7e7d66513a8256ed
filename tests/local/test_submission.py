import re

import pytest

from tests.local.workflows import shell, workflow
from tiphys.controller.local.submission import SubmissionError, submitted

DOCUMENT = workflow(shell("true"))


def test_metadata_is_supplied_as_by_an_api_server():
    document = DOCUMENT | {"metadata": {"generateName": "nightly-", "uid": "copied"}}
    first, second = (submitted(document, {}, 1000)["metadata"] for _ in range(2))
    assert re.fullmatch("nightly-[a-z0-9]{5}", first["name"])
    assert (first["namespace"], first["creationTimestamp"]) == ("default", "1970-01-01T00:00:01Z")
    assert len({first["uid"], second["uid"], "copied"}) == 3


def test_parameters_are_set_or_added():
    declared = [{"name": "a", "valueFrom": {"configMapKeyRef": {}}, "description": "kept"}, {"name": "b", "value": "b"}]
    spec = submitted(workflow(shell("true"), arguments={"parameters": declared}), {"a": "1", "c": ""}, 0)["spec"]
    assert spec["arguments"]["parameters"] == [
        {"name": "a", "value": "1", "description": "kept"},
        {"name": "b", "value": "b"},
        {"name": "c", "value": ""},
    ]


@pytest.mark.parametrize("spec", [None, [1], {"arguments": "a"}, {"arguments": {"parameters": "a"}}])
def test_a_malformed_spec_is_left_for_admission(spec):
    assert submitted(DOCUMENT | {"spec": spec}, {"a": "1"}, 0)["spec"] == spec


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"kind": "CronWorkflow"}, "CronWorkflow test is not a Workflow"),
        ({"kind": None, "metadata": 1}, "a document with no kind is not a Workflow"),
        ({"apiVersion": "v1"}, "apiVersion must be"),
        ({"metadata": None}, "metadata.name or metadata.generateName is required"),
        ({"metadata": {"name": "a/b"}}, "metadata.name: 'a/b' is not a Kubernetes name"),
        ({"metadata": {"generateName": "Job-"}}, "metadata.generateName: 'Job-' is not a Kubernetes name"),
        ({"metadata": {"name": "a", "namespace": "A"}}, "metadata.namespace"),
        ({"metadata": {"name": "a", "labels": {"n": 1}}}, "metadata.labels"),
    ],
)
def test_what_an_api_server_would_refuse_is_refused(change, complaint):
    with pytest.raises(SubmissionError, match=complaint):
        submitted(DOCUMENT | change, {}, 0)


def test_a_parameter_must_be_text():
    with pytest.raises(SubmissionError, match="not valid UTF-8"):
        submitted(DOCUMENT, {"a": "\udcff"}, 0)
