"""`tiphys controller`."""

import gc
import logging
import signal
from pathlib import Path

import anyio
import click
import re2

from controller.cli.failures import in_one_line
from controller.cli.options import log_option
from controller.cli.terminal import printable
from controller.kube.options import Options
from controller.model.events import Settings


class _PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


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
def command(
    log: Path,
    configmap: str,
    executor_image: str,
    finalizer: bool,
    always_wrap: bool,
    default_retries: str,
    transient_error_pattern: str,
) -> None:
    """Run the cluster's Workflows, until SIGTERM."""
    from controller.kube.api import NoCluster  # Here, or `tiphys --help` would import the Kubernetes client.

    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    settings = Settings(default_retries=default_retries, transient_error_pattern=transient_error_pattern)
    with in_one_line(NoCluster):
        anyio.run(_until_signalled, Options(log, configmap, executor_image, finalizer, always_wrap, settings))


async def _until_signalled(options: Options) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        from controller.kube.controlling import control

        gc.freeze()  # Or every full collection would walk the client's models again.
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(control, options)
            await anext(signals)
            tasks.cancel_scope.cancel()
    logging.getLogger(__name__).info("stopped")
