"""`tiphys record`: log what Argo's controller does. `recorder/run.py` runs it."""

import os

import click

from tiphys.controller.cli.long_running import long_running_options, run_until_signalled
from tiphys.controller.cli.params.source import refuse_server
from tiphys.controller.kube.config.options import CommonOptions
from tiphys.controller.kube.config.tracing import tracing_in


@click.command("record", context_settings={"show_default": True})
@refuse_server
@long_running_options
def command(common: CommonOptions) -> None:
    """Log what Argo's controller does, until SIGTERM. It only reads from the cluster."""
    from tiphys.controller.recorder.run import record  # Here, or `tiphys --help` would import the Kubernetes client.

    try:
        tracing = tracing_in(os.environ)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    run_until_signalled(lambda: record(common, tracing))
