"""`tiphys export`: write out one workflow's events."""

import json

import click

from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import redact_option
from tiphys.controller.cli.params.select_workflow import load_with_withheld
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.render.terminal import echo_lines, echo_stderr
from tiphys.controller.cli.sources.interface import Source
from tiphys.store.export import lines_of

_WITHHELD = {
    "lockHolders": "what concerns other namespaces' locks",
    "output": "steps' output",
    "signingKey": "the workflow's private key",
}


@click.command("export")
@click.argument("workflow")
@redact_option
@click.option(
    "-o", "--output", type=click.Choice(["json"]), expose_value=False, help="The output is always JSON Lines."
)
@source_options
def command(workflow: str, redact: bool, source: Source) -> None:
    """Print a workflow's events as JSON Lines. Other commands accept the result as --log.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history, withheld = load_with_withheld(source, workflow, allow_cron=not redact)
    with one_line_errors():
        for _ in history.entries():
            pass  # Decode every event, so that an unreadable one fails here and not for whoever gets the export.
        if redact:
            history = redacted(history)
    header, *events = lines_of(history.run.info, history.records)
    if withheld and not redact:
        header = json.dumps(json.loads(header) | {"withheld": sorted(withheld)}, separators=(",", ":"))
        what = " and ".join(_WITHHELD.get(each, each) for each in sorted(withheld))
        echo_stderr(
            f"The server withheld {what}, so this export has a hash chain of its own, "
            "which no head of the original matches. `tiphys verify --server` checks the original."
        )
    echo_lines([header, *events])
