"""The program that checks a pod's access to the API server, against a server of the test's own."""

import http.server
import socket
import ssl
import threading

import pytest

from tiphys.controller.executor import api_probe
from tiphys.controller.manager.tls import self_signed


class Forbidding(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403)


@pytest.fixture
def serve():
    servers = []

    def start():
        """The port and the certificate of a new server."""
        servers.append(server := http.server.HTTPServer(("127.0.0.1", 0), Forbidding))
        server.socket = self_signed().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server.server_port, ssl.get_server_certificate(server.server_address)

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def probe(tmp_path, monkeypatch):
    def run(port, certificate):
        """Its exit code and its message."""
        monkeypatch.setattr(
            "os.environ", {"KUBERNETES_SERVICE_HOST": "localhost", "KUBERNETES_SERVICE_PORT": str(port)}
        )
        (ca := tmp_path / "ca.crt").write_text(certificate)
        (message := tmp_path / "message").write_text("")
        return api_probe.main(str(ca), str(message), "1"), message.read_text()

    return run


def test_any_answer_of_the_api_server_will_do(serve, probe):
    assert probe(*serve()) == (0, "")


def test_another_server_at_its_address_will_not(serve, probe):
    code, message = probe(serve()[0], serve()[1])
    assert code == api_probe.EXIT_UNREACHABLE and "certificate verify failed" in message


def test_nor_will_a_proxy_that_accepts_the_connection_and_passes_nothing_on(serve, probe):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        code, message = probe(silent.getsockname()[1], serve()[1])
    assert code == api_probe.EXIT_UNREACHABLE and "timed out" in message
