"""`tiphys controller`."""

from pathlib import Path

import click
import re2

from controller.cli.options import log_option
from controller.cli.serving import output_lines_option, run_until_signalled
from controller.kube.options import Options
from controller.model.events import Settings


def _checked_pattern(_: click.Context, __: click.Parameter, pattern: str) -> str:
    try:
        re2.compile(pattern)
    except re2.error as error:
        raise click.BadParameter(f"{pattern!r} is not an RE2 pattern") from error
    return pattern


@click.command(context_settings={"show_default": True})
@log_option
@click.option("--configmap", default="workflow-controller-configmap", help="Argo's settings, in our own namespace.")
@click.option("--executor-image", default="tiphys:0.1.0", help="The image of the helpers that some pods need.")
@click.option("--finalizer/--no-finalizer", default=True, help="Hold each pod until its outcome is recorded.")
@click.option("--always-wrap", is_flag=True, help="Wrap every command, in place of sharing the process namespace.")
@click.option(
    "--default-retries",
    type=click.Choice(["all", "pods"]),
    default="all",
    help="The templates that an inherited retryStrategy covers.",
)
@click.option(
    "--transient-error-pattern",
    default="",
    envvar="TRANSIENT_ERROR_PATTERN",
    show_envvar=True,
    callback=_checked_pattern,
    help="More messages that OnTransientError retries.",
)
@output_lines_option
def command(
    log: Path,
    configmap: str,
    executor_image: str,
    finalizer: bool,
    always_wrap: bool,
    default_retries: str,
    transient_error_pattern: str,
    output_lines: int,
) -> None:
    """Run the cluster's Workflows, until SIGTERM."""
    from controller.kube.controlling import control

    settings = Settings(default_retries=default_retries, transient_error_pattern=transient_error_pattern)
    options = Options(log, configmap, executor_image, finalizer, always_wrap, output_lines, settings)
    run_until_signalled(lambda: control(options))
