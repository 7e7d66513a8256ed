"""What the log says of a workflow that a guard has ended."""

import pytest
from msgspec.structs import replace

from tests.audit.explain.helpers import history_of, printed
from tests.audit.explain.sentences.test_rules import check_everything_is_explained
from tests.engine.simulator import admitted, play
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.audit.redecide import first_difference
from tiphys.controller.audit.report.data import report_of
from tiphys.controller.kube.guards.workflow_restrictions import CHANGED


@pytest.mark.parametrize("is_running", [False, True])
def test_a_forbidden_workflow_is_explained_redacted_and_decided_again(is_running):
    workflow, message = admitted("templates: [{name: main, container: {image: i}}]"), f"{CHANGED}: private"
    if is_running:
        log = play(workflow, {"workflow": f"wait 1; forbid {message}", "*": "run"}).log
    else:
        log = play(replace(workflow, errors=(message,), forbidden=True), {}).log
    assert "workflowRestrictions forbid it" in printed(log)
    check_everything_is_explained(log)
    assert first_difference(history_of(log)) is None
    shared = repr(report_of(redacted(history_of(log))))
    assert "may not change" in shared and "private" not in shared
