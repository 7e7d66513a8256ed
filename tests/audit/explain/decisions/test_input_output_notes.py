"""Notes on artifacts, and on the deletion of a Workflow that is kept for the archive."""

import pytest
from msgspec.structs import replace

from tests.audit.explain.helpers import history_of, printed
from tests.engine.simulator import admitted, play
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.audit.redecide import first_difference
from tiphys.controller.engine.decide import Engine
from tiphys.controller.kube.config.schema import Config
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.pods import Container, Exit, Pod
from tiphys.controller.model.spec.workflow import parse
from tiphys.controller.model.state.fold import fold

SUCCEEDED = {"matchLabels": {"audit": "yes", "workflows.argoproj.io/phase": "Succeeded"}}
SPEC = """
ttlStrategy: {secondsAfterCompletion: 5}
workflowMetadata: {labels: {audit: "yes"}}
templates: [{name: main, container: {image: i}}]
"""


@pytest.mark.parametrize(
    ("persistence", "errors", "is_kept"),
    [
        ({"archive": False}, (), False),
        ({"archive": True}, (), True),
        ({"archive": True}, ("invalid",), True),
        ({"archive": True, "archiveLabelSelector": SUCCEEDED}, (), True),
        ({"archive": True, "archiveLabelSelector": {"matchLabels": {"audit": "no"}}}, (), False),
    ],
)
def test_no_deletion_is_promised_before_the_archive(persistence, errors, is_kept):
    workflow = admitted(SPEC)
    settings = parse({"persistence": persistence}, Config).applied_to(workflow.settings)
    log = play(replace(workflow, settings=settings, errors=errors), {}).log
    for text in printed(log), printed(list(redacted(history_of(log)).entries())):
        assert ("once it has been archived" in text, "deletes the Workflow at" in text) == (is_kept, not is_kept)
    assert first_difference(history_of(log)) is None


def test_an_artifact_that_cannot_be_loaded_is_named_with_its_location():
    spec = "{entrypoint: unpack, arguments: {artifacts: [{name: in, http: {url: u}}]}, templates: []}"
    log = play(admitted(spec), {"w": ""}).log
    loader = Container("init", init=True, exit=Exit(64, "Error", "artifact in: 404"))
    engine, seen = Engine(fold(log)), e.PodObserved("w", Pod("uid", "Failed", (loader,)))
    log.append(engine.observe(seen, log[-1].time))
    decisions = []
    list(engine.decide(seen, decisions))
    text = printed(log + decisions)
    assert "the container that loads its input artifacts failed: init: Error (exit code 64): artifact in: 404" in text
    assert "w was given artifact in (http u)." in text
