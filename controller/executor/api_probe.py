"""A program that checks whether a pod can reach the API server.

`python3 -m tiphys.controller.executor.api_probe CA_FILE MESSAGE_FILE SECONDS` exits with 0 if it can. It sends no
credentials. The certificate shows who answered, whatever proxy an author has set.
"""

import http.client
import os
import ssl
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from tiphys.controller.proxies import proxies_for

EXIT_UNREACHABLE = 69
_TRY_SECONDS = 5.0
_PAUSE_SECONDS = 0.5


def problem_reaching(url: str, ca_file: str, seconds: float) -> str:
    """Empty if there is none. It retries, since a new pod's NetworkPolicy or mesh proxy may come late."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # The default context refuses certificates that kubectl accepts.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    tls.load_verify_locations(ca_file)
    deadline = time.monotonic() + seconds
    while True:
        if not (problem := _get_version(url, tls, min(seconds, _TRY_SECONDS))):
            return ""
        if time.monotonic() + _PAUSE_SECONDS > deadline:
            return f"{url}: {problem}"
        time.sleep(_PAUSE_SECONDS)


def _get_version(url: str, tls: ssl.SSLContext, seconds: float) -> str:
    opener = urllib.request.OpenerDirector()  # With these handlers alone, any status is an answer, even a redirect.
    opener.add_handler(urllib.request.ProxyHandler(proxies_for(url)))
    opener.add_handler(urllib.request.HTTPSHandler(context=tls))
    try:
        opener.open(f"{url}/version", timeout=seconds).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        return str(error.reason if isinstance(error, urllib.error.URLError) else error) or type(error).__name__
    return ""


def main(ca_file: str, message_file: str, seconds: str) -> int:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    url = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    if problem := problem_reaching(url, ca_file, float(seconds)):
        Path(message_file).write_text(problem, errors="replace")
    return EXIT_UNREACHABLE if problem else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
