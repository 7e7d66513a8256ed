"""`tiphys trace`: send a past run to an OpenTelemetry collector."""

import contextlib
import itertools
import os

import click
from msgspec.structs import replace

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import stream_identity
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import output_option
from tiphys.controller.cli.params.select_workflow import load_history
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, echo_stderr
from tiphys.controller.cli.sources.interface import Source
from tiphys.controller.kube.config.tracing import ENDPOINT_VARIABLE, Tracing, tracing_in
from tiphys.controller.model.trace_ids import trace_id
from tiphys.controller.tracing.executions import replay_executions
from tiphys.controller.tracing.spans import spans_of


@click.command("trace")
@click.argument("workflow")
@click.option("--dry-run", is_flag=True, help="Send nothing, and only print the trace's ID and its number of spans.")
@output_option
@source_options
def command(workflow: str, dry_run: bool, output: str, source: Source) -> None:
    """Send a workflow that has ended to an OpenTelemetry collector, as a trace.

    The standard OTEL_* variables say where, such as OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4317.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    tracing = None if dry_run else _tracing()
    history = load_history(source, workflow)
    count = _send(history, tracing)
    run = history.run
    identifier = f"{trace_id(run.info.stream.key):032x}"
    if not (run.info.closed or run.interrupted):
        echo_stderr(f"{run.full_name} is being retried, and that retry is left out until it ends.")
    if output == "json":
        echo_json(stream_identity(run.info.stream) | {"traceId": identifier, "spans": count, "sent": not dry_run})
    else:
        echo_lines([f"{'Would send' if dry_run else 'Sent'} {count} spans of {run.full_name} as trace {identifier}."])


def _tracing() -> Tracing:
    try:
        tracing = tracing_in(os.environ)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    if not tracing:
        raise click.UsageError(
            f"set {ENDPOINT_VARIABLE} to the collector's URL, "
            "and do not turn traces off with OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER"
        )
    return tracing


def _send(history: History, tracing: Tracing | None) -> int:
    """The sampler is not asked, since the user has chosen this run."""
    from tiphys.controller.tracing.otlp import NotSent, OtlpClient  # Here, or `tiphys --help` would import the SDK.

    run = history.run
    with one_line_errors(NotInLog, NotSent, ValueError):
        executions = replay_executions(replace(run.info, closed=run.info.closed or run.interrupted), history.records)
        if not executions:
            raise NotInLog(f"{run.full_name} has not ended, and a span can be sent only once its end is known")
        spans = itertools.chain.from_iterable(map(spans_of, executions))
        if not tracing:
            return sum(1 for _ in spans)
        count = 0
        with contextlib.closing(OtlpClient(tracing)) as client:
            while batch := list(itertools.islice(spans, tracing.batch_size)):
                client.send(batch)
                count += len(batch)
        return count
