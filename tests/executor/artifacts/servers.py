"""Servers on the loopback address."""

import contextlib
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass
class Server:
    scheme: str
    port: int = 0
    requests: list[Request] = field(default_factory=list)

    @property
    def url(self) -> str:
        return f"{self.scheme}://127.0.0.1:{self.port}"


@contextlib.contextmanager
def serving(
    answer: Callable[[Request], tuple[int, dict, bytes]], tls: ssl.SSLContext | None = None
) -> Iterator[Server]:
    server = Server("https" if tls else "http")

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            if self.headers["Expect"]:  # Or the client would wait a second.
                self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if len(body) < int(self.headers.get("Content-Length", 0)):
                return
            server.requests.append(request := Request(self.command, self.path, self.headers, body))
            code, headers, content = answer(request)
            self.send_response(code)
            for name, values in ({"Content-Length": str(len(content))} | headers).items():
                for value in values if isinstance(values, list) else [values]:
                    self.send_header(name, value)
            with contextlib.suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

        def log_message(self, *_):
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 128  # Or transfers that connect at once would wait to try again.

    with Listener(("127.0.0.1", 0), Handler) as listener:
        if tls:
            listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        server.port = listener.server_port
        threading.Thread(target=listener.serve_forever, args=(0.005,)).start()
        try:
            yield server
        finally:
            listener.shutdown()


def certified(folder: Path) -> tuple[ssl.SSLContext, Path, Path]:
    """A server's context, and the certificate and key that it has and also trusts."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:false"]
    subprocess.run(
        [*request.split(), *extensions, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    return context, certificate, key
