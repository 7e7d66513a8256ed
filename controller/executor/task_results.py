"""Creating WorkflowTaskResults from inside a pod, which needs no RBAC permission but `create`.

It uses only the standard library, since `wait` may have little memory.
"""

import contextlib
import http.client
import json
import os
import ssl
import time
from pathlib import Path
from typing import Any

from tiphys.controller.model.names import API_VERSION

# The log is a safe place too, so an API server that cannot be reached must not hold a step up for long.
TIMEOUT_SECONDS = 7.0
_CONNECT_SECONDS = 2.0
_PAUSE_SECONDS = 0.5


class NotCreated(Exception):
    """With `may_exist`, a request may have got through all the same, so the controller must clean up after it."""

    def __init__(self, reason: str, may_exist: bool = False) -> None:
        super().__init__(reason)
        self.may_exist = may_exist


class TaskResults:
    """A client that creates WorkflowTaskResults with the given metadata, and retries for a few seconds."""

    def __init__(self, credentials: list[str], metadata: dict[str, Any]) -> None:
        """The first of the folders of `credentials` that has a token is used. Raises `NotCreated`."""
        try:
            folder = next((each for each in map(Path, credentials) if (each / "token").exists()), None)
            if folder is None:
                raise NotCreated("no service account token is mounted")
            self._token = (folder / "token").read_text().strip()
            self._tls = ssl.create_default_context(cafile=folder / "ca.crt")
            self._address = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        except (OSError, KeyError, ValueError) as error:
            raise NotCreated(f"cannot find the API server or the credentials for it: {error}") from error
        self._metadata = metadata

    def create(self, name: str, text: str) -> None:
        """Raises `NotCreated`."""
        kind = {"apiVersion": API_VERSION, "kind": "WorkflowTaskResult"}
        body = json.dumps(kind | {"metadata": self._metadata | {"name": name}, "outputs": {"result": text}}).encode()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        may_exist = False
        while True:
            status, response = self._post(body, max(deadline - time.monotonic(), _CONNECT_SECONDS), may_exist)
            if status == 409 and may_exist and b'"AlreadyExists"' in response:  # The answer to an earlier try was lost.
                return
            if 200 <= status < 300:
                if text.encode() not in response:
                    raise NotCreated("the API server did not keep the outputs as they were sent", may_exist=True)
                return
            may_exist |= status == 0 or status >= 500
            retryable = status in (0, 408, 409, 429) or status >= 500
            if not retryable or time.monotonic() + _PAUSE_SECONDS > deadline:
                raise NotCreated(f"the API server answered {status}" if status else "no answer came", may_exist)
            time.sleep(_PAUSE_SECONDS)

    def _post(self, body: bytes, seconds: float, may_exist: bool) -> tuple[int, bytes]:
        """The status is 0 if there was no answer."""
        path = f"/apis/{API_VERSION}/namespaces/{self._metadata['namespace']}/workflowtaskresults"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json", "User-Agent": "tiphys"}
        connection = http.client.HTTPSConnection(*self._address, timeout=_CONNECT_SECONDS, context=self._tls)
        try:
            connection.connect()
        except OSError as error:  # Most likely a NetworkPolicy, so a retry would not help.
            raise NotCreated(f"cannot reach the API server: {error}", may_exist) from error
        try:
            connection.sock.settimeout(seconds)
            with contextlib.suppress(ConnectionError, ssl.SSLError):  # A refusal does not wait for the body.
                connection.request("POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()
        except (OSError, ValueError, http.client.HTTPException):
            return 0, b""
        finally:
            connection.close()
