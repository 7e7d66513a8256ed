"""Two runs side by side."""

from tiphys.controller.audit.diff.as_json import diff_as_json
from tiphys.controller.audit.diff.compare import compare_runs
from tiphys.controller.audit.diff.run_facts import RunFacts
from tiphys.controller.audit.history import History
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.model.events.codec import to_json


def diff_json(*runs: tuple[History, int | None]) -> bytes:
    """Each of the two comes with the time until which it lasts, if it is unfinished."""
    # If only one run were redacted, each of its values would seem to have changed.
    is_redacted = any(history.run.info.redacted for history, _ in runs)
    before, after = (
        RunFacts(redacted(history) if is_redacted and not history.run.info.redacted else history, now)
        for history, now in runs
    )
    return to_json(diff_as_json(compare_runs(before, after)))
