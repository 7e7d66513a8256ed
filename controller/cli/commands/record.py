"""`tiphys record`."""

import click

from tiphys.controller.cli.long_running import run_until_signalled, serving_options
from tiphys.controller.kube.config.options import CommonOptions


@click.command("record", context_settings={"show_default": True})
@serving_options
def command(serving: CommonOptions) -> None:
    """Log what an Argo controller does, until SIGTERM. It only reads from the cluster."""
    from tiphys.controller.recorder.run import record  # Here, or `tiphys --help` would import the Kubernetes client.

    run_until_signalled(lambda: record(serving))
