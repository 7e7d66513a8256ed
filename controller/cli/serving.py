"""What the commands that run until they are told to stop have in common."""

import gc
import logging
import signal
import sys
from collections.abc import Callable, Coroutine

import anyio
import click

from controller.cli.failures import in_one_line
from controller.cli.terminal import printable
from controller.model.pods import LAST_LINES

output_lines_option = click.option(
    "--output-lines",
    type=click.IntRange(0, 1000),
    default=LAST_LINES,
    show_default=True,
    help="How many of a failed step's last lines to keep in the log, within 4 KiB. With 0, none.",
)


class _PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def run_until_signalled(serve: Callable[[], Coroutine[None, None, object]]) -> None:
    """`serve` is cancelled by SIGTERM or SIGINT."""
    from controller.kube.api import NoCluster  # Here, or `tiphys --help` would import the Kubernetes client.

    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    sys.setrecursionlimit(11_000)  # The API server accepts JSON that is 10,000 deep, and a watch must pass over it.
    gc.freeze()  # Or every full collection would walk the client's models again.
    with in_one_line(NoCluster):
        anyio.run(_until_signalled, serve)


async def _until_signalled(serve: Callable[[], Coroutine[None, None, object]]) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(serve)
            await anext(signals)
            tasks.cancel_scope.cancel()
    logging.getLogger(__name__).info("stopped")
