"""A relay on the loopback address that acts once a number of bytes have passed through it."""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator

from tests.executor.artifacts.servers import Server


@contextlib.contextmanager
def cutting(server: Server, after: list[int], on_cut: Callable[[], object] = lambda: None) -> Iterator[Server]:
    """It drops a connection at each count in `after`, which is of both directions, and which it then removes."""
    lock = threading.Lock()
    passed = 0

    def allowed(size: int) -> int:
        nonlocal passed
        with lock:
            if after and passed + size > after[0]:
                size = max(after.pop(0) - passed, 0)
            passed += size
            return size

    def forward(source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data[: (size := allowed(len(data)))])
                if size < len(data):
                    on_cut()
                    break
        for each in (source, target):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", server.port)) as upstream:
                (back := threading.Thread(target=forward, args=(upstream, self.request))).start()
                forward(self.request, upstream)
                back.join()

    class Listener(socketserver.ThreadingTCPServer):
        request_queue_size = 128
        daemon_threads = True

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.005,)).start()
        try:
            yield Server("http", listener.server_address[1])
        finally:
            listener.shutdown()
