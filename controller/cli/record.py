"""`tiphys record`."""

import functools
import re
from pathlib import Path

import click

from controller.cli.options import log_option
from controller.cli.serving import output_lines_option, run_until_signalled

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


@click.command("record")
@log_option
@click.option("--namespaced", is_flag=True, help="Watch one namespace, and need rights only there.")
@click.option("--managed-namespace", default="", metavar="NAME", help="That namespace, if it is not our own.")
@output_lines_option
def command(log: Path, namespaced: bool, managed_namespace: str, output_lines: int) -> None:
    """Log what an Argo controller does, until SIGTERM. It only reads from the cluster."""
    from controller.kube.recording.running import record  # Here, or `tiphys --help` would import the Kubernetes client.

    if managed_namespace and not namespaced:
        click.echo("warning: as in Argo, --managed-namespace has no effect without --namespaced", err=True)
    if managed_namespace and not _NAMESPACE.fullmatch(managed_namespace):
        raise click.BadParameter(f"{managed_namespace!r} is not a namespace's name", param_hint="--managed-namespace")
    run_until_signalled(functools.partial(record, log, namespaced, managed_namespace, output_lines))
