"""HTTP: artifacts at a URL, and the request of an `http` template."""

import base64
import contextlib
import math
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlsplit

import requests
import urllib3

from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, ConnectionBroke, TransferError
from tiphys.controller.executor.artifacts.http_session import Session
from tiphys.controller.executor.artifacts.secret_refs import Secrets, read_secret, secret_bytes
from tiphys.controller.executor.artifacts.streaming.content import CHUNK_BYTES, Content

_CONNECT_SECONDS = 30
_IDLE_SECONDS = 300
_MAX_REDIRECTS = 10
_BROKEN_CONNECTION = (
    urllib3.exceptions.ProtocolError,
    urllib3.exceptions.ReadTimeoutError,
    urllib3.exceptions.SSLError,
)


@contextlib.contextmanager
def download(location: dict[str, Any], secrets: Secrets) -> Iterator[Content]:
    with _artifact_request("GET", location, secrets) as response:
        if response.status_code == 404:
            raise ArtifactNotFound(_status_of(response))
        _require_success(response)
        yield Content(_chunks(response), response.raw.length_remaining or sys.maxsize)


def upload(location: dict[str, Any], path: Path, secrets: Secrets) -> None:
    if path.is_dir():
        raise TransferError("a directory must be archived to be saved at a URL")
    # requests would send an empty file in chunks, which many servers refuse.
    is_empty = path.stat().st_size == 0
    with path.open("rb") as file, _artifact_request("PUT", location, secrets, b"" if is_empty else file) as reply:
        _require_success(reply)
        if any(hop.status_code not in (307, 308) for hop in reply.history):
            raise TransferError(f"{_status_of(reply.history[0])}, a redirection that drops the content")


def send_request(http: dict[str, Any], secrets: Secrets, limit: int) -> tuple[int, dict[str, list[str]], str]:
    """Sends an `http` template's request. Returns the status, the headers and a body of at most `limit` bytes."""
    seconds = http.get("timeoutSeconds") or None
    deadline = time.monotonic() + (seconds or math.inf)
    source = http.get("bodyFrom")
    sent = base64.b64decode(source.get("bytes", "")) if source else http.get("body", "").encode()
    headers = _headers((each.get("name", ""), _header_value(each, secrets)) for each in http.get("headers", ()))
    method = http.get("method") or "GET"
    options = {"timeout": (seconds or _CONNECT_SECONDS, seconds), "verify": not http.get("insecureSkipVerify")}
    body = bytearray()
    with open_response(method, http.get("url", ""), headers=headers, data=sent, **options) as response:
        for chunk in _chunks(response):
            body += chunk
            if len(body) > limit:
                raise TransferError(f"the response is larger than {limit} bytes")
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
        received = {name.title(): response.raw.headers.getlist(name) for name in response.raw.headers}
        return response.status_code, received, body.decode(errors="replace")


@contextlib.contextmanager
def open_response(method: str, url: str, **options: Any) -> Iterator[requests.Response]:
    """Sends a request and streams its response. Errors name the URL without its credentials."""
    if urlsplit(url).scheme not in ("http", "https"):
        raise TransferError(f"{_redacted(url)!r} is not an http or https URL")
    options.setdefault("timeout", (_CONNECT_SECONDS, _IDLE_SECONDS))
    try:
        with warnings.catch_warnings(), Session() as session:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
            session.max_redirects = _MAX_REDIRECTS
            session.headers["Accept-Encoding"] = "gzip"
            if "Authorization" in options.get("headers", {}):
                session.auth = lambda request: request  # Or ~/.netrc would take its place.
            with session.request(method, url, stream=True, **options) as response:
                yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError, TimeoutError) as error:
        cause = error.args[0] if isinstance(error, requests.ConnectionError) and error.args else error
        failure = ConnectionBroke if isinstance(cause, _BROKEN_CONNECTION) else TransferError
        raise failure(f"{method} {_redacted(url)}: {_root_cause(error)}") from error


@contextlib.contextmanager
def as_file(text: str) -> Iterator[str]:
    """For a library that takes keys and certificates only by their paths."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(secret_bytes(text))
        file.flush()
        yield file.name


@contextlib.contextmanager
def _artifact_request(
    method: str, location: dict[str, Any], secrets: Secrets, content: Any = None
) -> Iterator[requests.Response]:
    auth = location.get("auth") or {}
    headers = _headers((each.get("name", ""), each.get("value", "")) for each in location.get("headers", ()))
    basic = [read_secret(auth.get("basicAuth") or {}, field, secrets) for field in ("usernameSecret", "passwordSecret")]
    client_cert = auth.get("clientCert") or {}
    pem = [read_secret(client_cert, field, secrets) for field in ("clientCertSecret", "clientKeySecret")]
    with contextlib.ExitStack() as stack:
        certificate = stack.enter_context(as_file("\n".join(pem))) if any(pem) else None
        if auth.get("oauth2"):
            headers |= _headers([("Authorization", f"Bearer {_oauth2_token(auth['oauth2'], secrets, certificate)}")])
        elif any(basic):
            headers["Authorization"] = b"Basic " + base64.b64encode(secret_bytes(":".join(basic)))
        url = location.get("url", "")
        with open_response(method, url, headers=headers, data=content, cert=certificate) as response:
            yield response


def _oauth2_token(oauth: dict[str, Any], secrets: Secrets, certificate: str | None) -> str:
    """The client credentials grant. RFC 6749 lets a server want the credentials in a header or in the form."""
    client = read_secret(oauth, "clientIDSecret", secrets)
    password = read_secret(oauth, "clientSecretSecret", secrets)
    url = read_secret(oauth, "tokenURLSecret", secrets)
    if not url:
        raise TransferError("auth.oauth2 needs a tokenURLSecret")
    extra = [(each.get("key", ""), each.get("value", "")) for each in oauth.get("endpointParams", ())]
    usual = {"grant_type": "client_credentials", "scope": " ".join(oauth.get("scopes", ()))}
    form = [(key, value) for key, value in usual.items() if value and key not in dict(extra)] + extra
    in_header = {"data": form, "auth": (quote_plus(client), quote_plus(password))}
    in_form = {"data": [*form, ("client_id", client), ("client_secret", password)]}
    headers = {"Accept": "application/json"}
    for options in (in_header, in_form):
        with open_response("POST", url.strip(), headers=headers, cert=certificate, **options) as reply:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                if reply.ok:
                    return str(reply.json()["access_token"])
            status = _status_of(reply)
    raise TransferError(f"oauth2: no access token: {status}")


def _header_value(header: dict[str, Any], secrets: Secrets) -> str:
    value: str = read_secret(header.get("valueFrom") or {}, "secretKeyRef", secrets) or header.get("value", "")
    return value


def _headers(pairs: Iterable[tuple[str, str]]) -> dict[str, bytes]:
    headers: dict[str, bytes] = {}
    for name, text in pairs:
        if any(character in text for character in "\r\n\0"):  # Checked here, as requests would show the value.
            raise TransferError(f"the value of the header {name!r} holds a line break")
        name = name.title()
        value = secret_bytes(text.strip())
        separator = b"; " if name == "Cookie" else b", "
        headers[name] = headers[name] + separator + value if name in headers else value
    return headers


def _chunks(response: requests.Response) -> Iterator[bytes]:
    """Each as soon as it comes. An encoding that the author asked for is left on."""
    decode = response.request.headers.get("Accept-Encoding") == "gzip"  # An author's header would be bytes.
    while chunk := response.raw.read1(CHUNK_BYTES, decode_content=decode):
        yield chunk


def _require_success(response: requests.Response) -> None:
    if not 200 <= response.status_code < 300:
        raise TransferError(_status_of(response))


def _status_of(response: requests.Response) -> str:
    return f"{response.request.method} {_redacted(response.url)}: {response.status_code} {response.reason}"


def _redacted(url: str) -> str:
    """Without a password or a signature."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(getattr(error, "strerror", None) or error)
