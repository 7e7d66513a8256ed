"""What `tiphys controller` and `tiphys record` share: their common options, and running until a signal."""

import functools
import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Coroutine
from dataclasses import fields
from typing import Any

import anyio
import click

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.log_format import FORMATS, LEVELS, start_logging
from tiphys.controller.cli.params.common import log_option, output_lines_option
from tiphys.controller.cli.params.retention import retention_options
from tiphys.controller.kube.config.options import CommonOptions
from tiphys.controller.kube.config.tracing import NO_METRICS, metrics_variable_in

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")

logger = logging.getLogger(__name__)


def _checked_namespace(_: click.Context, __: click.Parameter, name: str) -> str:
    if name and not _NAMESPACE.fullmatch(name):
        raise click.BadParameter(f"{name!r} is not a namespace's name")
    return name


def long_running_options(command: Callable[..., None]) -> Callable[..., None]:
    """Starts logging, and gives the command the other options as a `CommonOptions`, in its first argument."""

    @log_option
    @click.option(
        "--namespaced",
        is_flag=True,
        envvar="ARGO_NAMESPACED",
        help="Watch only the namespace that this process runs in. Roles are then enough for RBAC.",
    )
    @click.option(
        "--managed-namespace",
        default="",
        metavar="NAME",
        envvar="ARGO_MANAGED_NAMESPACE",
        callback=_checked_namespace,
        help="With --namespaced, watch this namespace instead.",
    )
    @output_lines_option
    @click.option(
        "--health-port",
        type=click.IntRange(0, 65535),
        default=6060,
        help="The port for the probes /startupz, /readyz and /healthz. 0 turns them off.",
    )
    @click.option(
        "--loglevel",
        type=click.Choice(list(LEVELS), case_sensitive=False),
        default="info",
        envvar="ARGO_LOGLEVEL",
        help="The lowest level of message to print on standard error.",
    )
    @click.option(
        "--log-format",
        type=click.Choice(list(FORMATS)),
        default="text",
        envvar="ARGO_LOG_FORMAT",
        help="The format of those messages.",
    )
    @retention_options
    @functools.wraps(command)
    def with_common_options(loglevel: str, log_format: str, **flags: Any) -> None:
        start_logging(loglevel, log_format)
        common = CommonOptions(**{field.name: flags.pop(field.name) for field in fields(CommonOptions)})
        if common.managed_namespace and not common.namespaced:
            logger.warning("as in Argo, --managed-namespace has no effect without --namespaced")
        command(common, **flags)

    return with_common_options


def warn_of_otlp_metrics() -> None:
    if name := metrics_variable_in(os.environ):
        logger.warning("%s gets no metrics. %s, and set OTEL_METRICS_EXPORTER=none", name, NO_METRICS)


def run_until_signalled(serve: Callable[[], Coroutine[None, None, object]]) -> None:
    """Run `serve` until SIGTERM or SIGINT cancels it."""
    from tiphys.controller.kube.client.errors import NoCluster

    sys.setrecursionlimit(
        11_000
    )  # The API server accepts JSON that is 10,000 deep, and a watch must be able to parse it.
    gc.freeze()  # Or every full collection would walk what the imports made.
    gc.set_threshold(10_000, 5, 5)  # Most of a request's objects are then freed before a collection sees them.
    gc.enable()
    with one_line_errors(NoCluster):
        anyio.run(_until_signalled, serve, backend_options={"use_uvloop": True})


async def _until_signalled(serve: Callable[[], Coroutine[None, None, object]]) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(serve)
            await anext(signals)
            tasks.cancel_scope.cancel()
    logger.info("stopped")
