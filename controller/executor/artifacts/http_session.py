"""A `requests` session that chooses proxies and certificate authorities as Argo's executor does."""

from typing import Any

import requests

from tiphys.controller.executor.artifacts.authorities import authorities_file
from tiphys.controller.proxies import proxies_for


class Session(requests.Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Each redirection comes through here too."""
        if options.get("verify", True) is True:
            options["verify"] = authorities_file()
        return super().send(request, **options | {"proxies": proxies_for(request.url or "")})

    def rebuild_proxies(self, prepared_request: requests.PreparedRequest, proxies: Any) -> dict[str, str]:
        """By its own reading of NO_PROXY, `requests` might send the proxy's password to a server."""
        return {}
