"""Every check of a workflow, for admission and for `tiphys lint` alike."""

from typing import Any

import msgspec

from controller.lint.findings import Finding
from controller.model.events import Settings
from controller.model.spec import Spec, parse


def check_workflow(workflow: dict[str, Any], settings: Settings) -> list[Finding]:
    try:
        parse(workflow.get("spec"), Spec)
    except msgspec.ValidationError as error:
        return [Finding("wrong-type", ("spec",), str(error))]
    return []
