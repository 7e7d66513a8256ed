"""The registry that stands in for every other inside the cluster's network."""

import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness.images import MANIFEST, Images, digest_of


def registry(images: Images, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            found = re.match(r"/v2/(.+)/(manifests|blobs)/([\w.:-]+)", self.path)
            if not found:
                self._send(b"{}", "application/json")
            elif (data := images.find(found[1], found[3])) is None:
                self.send_error(404)
            else:
                self._send(data, MANIFEST if found[2] == "manifests" else "application/octet-stream")

        def do_HEAD(self) -> None:
            self.do_GET()

        def log_message(self, *_: object) -> None:
            """Every pull would otherwise fill the machine's log."""

        def _send(self, data: bytes, media_type: str) -> None:
            self.send_response(200)
            self.send_header("Content-Type", media_type)
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Docker-Content-Digest", digest_of(data))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(data)

    return ThreadingHTTPServer(("0.0.0.0", port), Handler)
