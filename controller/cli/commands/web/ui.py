"""`tiphys ui`: the web app on a local log or an export, for one person."""

import secrets
import socket
import tempfile
import webbrowser
from pathlib import Path

import click

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option
from tiphys.store.interface import Backend


@click.command("ui")
@log_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port. By default, any that is free.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def command(log: Backend, port: int, no_browser: bool) -> None:
    """Open the web app on a local log or an export.

    It listens only on the loopback address, and answers only to the key in the link that it prints.
    """
    import uvloop  # Here, or `tiphys --help` would wait for these.

    from tiphys.controller.server.run import LOOPBACK, serve_locally

    key = secrets.token_urlsafe(32)
    with (
        one_line_errors(OSError),
        socket.create_server((LOOPBACK, port)) as listener,
        tempfile.TemporaryDirectory(prefix="tiphys-") as folder,
    ):
        link = f"http://{LOOPBACK}:{listener.getsockname()[1]}/#key={key}"

        def announce() -> None:
            click.echo(f"{link}\nPress Ctrl-C to stop.")
            if not no_browser:  # Through a private file, since other users can read a browser's arguments.
                page = Path(folder, "open.html")
                page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={link}">')
                webbrowser.open(page.as_uri())

        try:
            uvloop.run(serve_locally(log, listener, key, announce))
        except KeyboardInterrupt:
            click.echo()
