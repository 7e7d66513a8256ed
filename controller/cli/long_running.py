"""What the commands that run until they are told to stop have in common."""

import functools
import gc
import logging
import re
import signal
import sys
from collections.abc import Callable, Coroutine
from dataclasses import fields
from typing import Any

import anyio
import click

from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.log_format import FORMATS, LEVELS, start_logging
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.params.retention import retention_options
from tiphys.controller.kube.config.options import CommonOptions
from tiphys.controller.model.pods import LAST_LINES

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")

logger = logging.getLogger(__name__)

output_lines_option = click.option(
    "--output-lines",
    type=click.IntRange(0, 1000),
    default=LAST_LINES,
    show_default=True,
    help="How many of a failed step's last lines to keep in the log, within 4 KiB. With 0, none.",
)


def _checked_namespace(_: click.Context, __: click.Parameter, name: str) -> str:
    if name and not _NAMESPACE.fullmatch(name):
        raise click.BadParameter(f"{name!r} is not a namespace's name")
    return name


def serving_options(command: Callable[..., None]) -> Callable[..., None]:
    """It starts the logging, and hands the command the rest of these as a `Serving`."""

    @log_option
    @click.option(
        "--namespaced", is_flag=True, envvar="ARGO_NAMESPACED", help="Watch one namespace, and need rights only there."
    )
    @click.option(
        "--managed-namespace",
        default="",
        metavar="NAME",
        envvar="ARGO_MANAGED_NAMESPACE",
        callback=_checked_namespace,
        help="That namespace, if it is not our own.",
    )
    @output_lines_option
    @click.option(
        "--health-port",
        type=click.IntRange(0, 65535),
        default=6060,
        help="For /startupz, /readyz and /healthz. With 0, none.",
    )
    @click.option(
        "--loglevel",
        type=click.Choice(list(LEVELS), case_sensitive=False),
        default="info",
        help="The least that is worth a line on standard error.",
    )
    @click.option("--log-format", type=click.Choice(list(FORMATS)), default="text", help="Of those lines.")
    @retention_options
    @functools.wraps(command)
    def with_serving(loglevel: str, log_format: str, **flags: Any) -> None:
        start_logging(loglevel, log_format)
        serving = CommonOptions(**{field.name: flags.pop(field.name) for field in fields(CommonOptions)})
        if serving.managed_namespace and not serving.namespaced:
            logger.warning("as in Argo, --managed-namespace has no effect without --namespaced")
        command(serving, **flags)

    return with_serving


def run_until_signalled(serve: Callable[[], Coroutine[None, None, object]]) -> None:
    """`serve` is cancelled by SIGTERM or SIGINT."""
    from tiphys.controller.kube.client.errors import NoCluster

    sys.setrecursionlimit(11_000)  # The API server accepts JSON that is 10,000 deep, and a watch must pass over it.
    gc.freeze()  # Or every full collection would walk what the imports made.
    gc.set_threshold(10_000, 5, 5)  # Most of what a request makes has then gone before anything looks at it.
    gc.enable()
    with in_one_line(NoCluster):
        anyio.run(_until_signalled, serve, backend_options={"use_uvloop": True})


async def _until_signalled(serve: Callable[[], Coroutine[None, None, object]]) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(serve)
            await anext(signals)
            tasks.cancel_scope.cancel()
    logger.info("stopped")
