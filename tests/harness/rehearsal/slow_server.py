"""For `GET /NAME/STEP?CUE` it signs the stage's file as a step does, and answers once the cue is there."""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8765


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        stage = Path(sys.argv[1])
        step, _, cue = self.path.strip("/").partition("?")
        with (stage / "starts").open("a") as starts:
            print(step, file=starts)
        while not (stage / cue).exists():
            time.sleep(0.2)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(cue.encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("", PORT), _Handler).serve_forever()
