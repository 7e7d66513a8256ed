"""A small OTLP receiver for traces, on loopback, in either protocol."""

import gzip
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

PROTOCOLS = ("grpc", "http/protobuf")
_CODES = {400: grpc.StatusCode.INVALID_ARGUMENT, 503: grpc.StatusCode.UNAVAILABLE}


class Tls(NamedTuple):
    """One self-signed certificate serves as the server's, the client's and their authority."""

    certificate: Path
    key: Path


@dataclass
class ReceivedSpan:
    trace_id: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    attributes: dict
    resource: dict
    status: tuple[int, str]
    links: list[str]


class Receiver:
    """While `is_down` it answers `down_status`. It answers 400 to a request with a span that `rejects` holds for."""

    def __init__(self, protocol="grpc", tls: Tls | None = None):
        self.protocol, self.tls = protocol, tls
        self.spans: list[ReceivedSpan] = []
        self.sizes: list[int] = []  # Of the requests that it accepted.
        self.headers: dict[str, str] = {}
        self.is_down, self.down_status = False, 503
        self.rejects = lambda span: False
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()

    @property
    def variables(self):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http{'s' if self.tls else ''}://127.0.0.1:{self.port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": self.protocol,
        }

    def start(self):
        """Always on the same port."""
        self.close = self._serve_grpc() if self.protocol == "grpc" else self._serve_http()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def _take(self, request, headers):
        spans = [
            _received(span, _plain(group.resource.attributes))
            for group in request.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        if self.is_down or any(map(self.rejects, spans)):
            return self.down_status if self.is_down else 400
        self.headers = {name.lower(): value for name, value in headers}
        self.sizes.append(len(spans))
        self.spans += spans
        return 200

    def _serve_grpc(self):
        take = self._take

        class Servicer(service.TraceServiceServicer):
            def Export(self, request, context):
                if (status := take(request, context.invocation_metadata())) != 200:
                    context.abort(_CODES[status], "the test refuses it")
                return messages.ExportTraceServiceResponse()

        server = grpc.server(ThreadPoolExecutor(1))
        service.add_TraceServiceServicer_to_server(Servicer(), server)
        if self.tls:
            certificate, key = (path.read_bytes() for path in self.tls)
            credentials = grpc.ssl_server_credentials([(key, certificate)], certificate, require_client_auth=True)
            server.add_secure_port(f"127.0.0.1:{self.port}", credentials)
        else:
            server.add_insecure_port(f"127.0.0.1:{self.port}")
        server.start()
        return lambda: server.stop(0).wait()

    def _serve_http(self):
        take = self._take

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                request = messages.ExportTraceServiceRequest.FromString(body)
                self.send_response(take(request, self.headers.items()) if self.path == "/v1/traces" else 404)
                self.send_header("Location", "/login")
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                """It would print each request."""

        server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self.tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.tls.certificate)
            context.load_cert_chain(*self.tls)
            context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return lambda: (server.shutdown(), server.server_close())


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


def _received(span, resource):
    ids = (each.hex() for each in (span.trace_id, span.span_id, span.parent_span_id))
    times = span.start_time_unix_nano, span.end_time_unix_nano
    status, links = (span.status.code, span.status.message), [link.span_id.hex() for link in span.links]
    return ReceivedSpan(*ids, span.name, *times, _plain(span.attributes), resource, status, links)
