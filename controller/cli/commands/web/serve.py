"""`tiphys serve`: the API and the web app, for a cluster's users."""

import logging
import socket
from pathlib import Path

import click

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.log_format import FORMATS, LEVELS, start_logging
from tiphys.controller.cli.params.common import log_option
from tiphys.store.interface import Backend

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

logger = logging.getLogger(__name__)


@click.command("serve", context_settings={"show_default": True})
@log_option
@click.option("--port", type=click.IntRange(1, 65535), default=8443, help="The port to listen on, at every address.")
@click.option("--no-tls", is_flag=True, help="Serve plain HTTP, as behind a proxy in the same pod.")
@click.option("--tls-cert-file", type=_FILE, help="The certificate, in PEM. By default it makes a self-signed one.")
@click.option("--tls-key-file", type=_FILE, help="The certificate's key. Both files may be replaced while it runs.")
@click.option(
    "--loglevel", type=click.Choice(list(LEVELS)), default="info", help="The lowest level of message to print."
)
@click.option("--log-format", type=click.Choice(list(FORMATS)), default="text", help="The format of those messages.")
def command(
    log: Backend,
    port: int,
    no_tls: bool,
    tls_cert_file: Path | None,
    tls_key_file: Path | None,
    loglevel: str,
    log_format: str,
) -> None:
    """Serve the log, read-only, as an API and a web app.

    Kubernetes decides, by each caller's own token, which runs they see.
    """
    import uvloop  # Here, or `tiphys --help` would wait for these.

    from tiphys.controller.kube.client.errors import NoCluster
    from tiphys.controller.server.run import serve

    certificate = (tls_cert_file, tls_key_file) if tls_cert_file and tls_key_file else None
    if (tls_cert_file or tls_key_file) and (no_tls or not certificate):
        raise click.UsageError("--tls-cert-file and --tls-key-file go together, and not with --no-tls")
    start_logging(loglevel, log_format)
    is_dual = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual else socket.AF_INET
    with (
        one_line_errors(NoCluster, OSError),
        socket.create_server(("", port), family=family, dualstack_ipv6=is_dual) as listener,
    ):
        logger.info("serving %s over %s on port %d", log, "HTTP" if no_tls else "HTTPS", port)
        uvloop.run(serve(log, listener, not no_tls, certificate))
