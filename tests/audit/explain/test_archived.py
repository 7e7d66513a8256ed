"""What `explain` says of the deletion of a Workflow that is kept for the archive."""

import pytest
from msgspec.structs import replace

from tests.audit.explain.helpers import history_of, printed
from tests.engine.simulator import admitted, play
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.audit.redecide import first_difference
from tiphys.controller.kube.config.schema import Config
from tiphys.controller.model.spec.workflow import parse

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
