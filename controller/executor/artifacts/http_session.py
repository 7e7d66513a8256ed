"""A `requests` session that chooses proxies and certificate authorities as Argo's executor does."""

import functools
import os
import ssl
import tempfile
from pathlib import Path
from typing import IO, Any

import requests

from tiphys.controller.executor.protocol import AGENT_CA_DIR
from tiphys.controller.proxies import proxies_for


class Session(requests.Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Each redirection comes through here too."""
        if options.get("verify", True) is True:
            folders = (*os.environ.get("SSL_CERT_DIR", "").split(":"), AGENT_CA_DIR)
            system = ssl.get_default_verify_paths().cafile or requests.utils.DEFAULT_CA_BUNDLE_PATH
            options["verify"] = _bundle(system, folders).name
        return super().send(request, **options | {"proxies": proxies_for(request.url or "")})

    def rebuild_proxies(self, prepared_request: requests.PreparedRequest, proxies: Any) -> dict[str, str]:
        """By its own reading of NO_PROXY, `requests` might send the proxy's password to a server."""
        return {}


@functools.cache
def _bundle(system: str, folders: tuple[str, ...]) -> IO[bytes]:
    """Go reads every file in a folder of authorities, whereas OpenSSL reads only those with hashed names."""
    files = [each for folder in filter(None, folders) for each in sorted(Path(folder).glob("*")) if each.is_file()]
    bundle = tempfile.NamedTemporaryFile()  # noqa: SIM115 - It lasts as long as the process.
    bundle.write(b"\n".join(each.read_bytes() for each in (Path(system), *files)))
    bundle.flush()
    return bundle
