"""HTTP: artifacts at a URL, and the request of an `http` template."""

import base64
import contextlib
import math
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlsplit

import requests
import urllib3

from tiphys.controller.executor.artifacts.errors import Missing, MoveError
from tiphys.controller.executor.artifacts.secret_refs import Secrets, raw, secret

_CONNECT_SECONDS, _SILENT_SECONDS = 30, 300
_CHUNK_BYTES = 1 << 20
_MOST_REDIRECTS = 10
_PAUSES = (0.1, 0.5, 1, 2, 4, 8)  # Seconds before each further try of a download.
_BREAKS = (urllib3.exceptions.ProtocolError, urllib3.exceptions.ReadTimeoutError, urllib3.exceptions.SSLError)


def download(location: dict[str, Any], path: Path, secrets: Secrets) -> None:
    """A body that breaks off is fetched again from its start, since the content may have changed meanwhile."""
    for pause in (*_PAUSES, None):
        with _at_location("GET", location, secrets) as response:
            if response.status_code == 404:
                raise Missing(_status_of(response))
            _require_success(response)
            with contextlib.suppress(*(_BREAKS if pause is not None else ())), path.open("wb") as file:
                file.writelines(_chunks(response))
                return
        time.sleep(pause or 0)


def upload(location: dict[str, Any], path: Path, secrets: Secrets) -> None:
    if path.is_dir():
        raise MoveError("a directory must be archived to be saved at a URL")
    # requests would send an empty file in chunks, which many servers refuse.
    with path.open("rb") as file, _at_location("PUT", location, secrets, file if path.stat().st_size else b"") as reply:
        _require_success(reply)
        if any(hop.status_code not in (307, 308) for hop in reply.history):
            raise MoveError(f"{_status_of(reply.history[0])}, a redirection that drops the content")


def exchange(http: dict[str, Any], secrets: Secrets, limit: int) -> tuple[int, dict[str, list[str]], str]:
    seconds = http.get("timeoutSeconds") or None
    deadline = time.monotonic() + (seconds or math.inf)
    source = http.get("bodyFrom")
    sent = base64.b64decode(source.get("bytes", "")) if source else http.get("body", "").encode()
    headers = _headers(
        (each.get("name", ""), secret(each.get("valueFrom") or {}, "secretKeyRef", secrets) or each.get("value", ""))
        for each in http.get("headers", ())
    )
    options = {"timeout": (seconds or _CONNECT_SECONDS, seconds), "verify": not http.get("insecureSkipVerify")}
    body = bytearray()
    with answer(http.get("method") or "GET", http.get("url", ""), headers=headers, data=sent, **options) as response:
        for chunk in _chunks(response):
            body += chunk
            if len(body) > limit:
                raise MoveError(f"the response is larger than {limit} bytes")
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
        received = {name.title(): response.raw.headers.getlist(name) for name in response.raw.headers}
        return response.status_code, received, body.decode(errors="replace")


@contextlib.contextmanager
def answer(method: str, url: str, **options: Any) -> Iterator[requests.Response]:
    if urlsplit(url).scheme not in ("http", "https"):
        raise MoveError(f"{_shown(url)!r} is not an http or https URL")
    options.setdefault("timeout", (_CONNECT_SECONDS, _SILENT_SECONDS))
    try:
        with warnings.catch_warnings(), requests.Session() as session:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
            session.max_redirects, session.headers["Accept-Encoding"] = _MOST_REDIRECTS, "gzip"
            if "Authorization" in options.get("headers", {}):
                session.auth = lambda request: request  # Or ~/.netrc would take its place.
            with session.request(method, url, stream=True, **options) as response:
                yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError, TimeoutError) as error:
        raise MoveError(f"{method} {_shown(url)}: {_root_cause(error)}") from error


@contextlib.contextmanager
def as_file(text: str) -> Iterator[str]:
    """For a library that takes keys and certificates only by their paths."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(raw(text))
        file.flush()
        yield file.name


@contextlib.contextmanager
def _at_location(
    method: str, location: dict[str, Any], secrets: Secrets, content: Any = None
) -> Iterator[requests.Response]:
    auth = location.get("auth") or {}
    headers = _headers((each.get("name", ""), each.get("value", "")) for each in location.get("headers", ()))
    basic = [secret(auth.get("basicAuth") or {}, field, secrets) for field in ("usernameSecret", "passwordSecret")]
    pem = [secret(auth.get("clientCert") or {}, field, secrets) for field in ("clientCertSecret", "clientKeySecret")]
    with contextlib.ExitStack() as held:
        certificate = held.enter_context(as_file("\n".join(pem))) if any(pem) else None
        if auth.get("oauth2"):
            headers |= _headers([("Authorization", f"Bearer {_token(auth['oauth2'], secrets, certificate)}")])
        elif any(basic):
            headers["Authorization"] = b"Basic " + base64.b64encode(raw(":".join(basic)))
        yield held.enter_context(
            answer(method, location.get("url", ""), headers=headers, data=content, cert=certificate)
        )


def _token(oauth: dict[str, Any], secrets: Secrets, certificate: str | None) -> str:
    """The client credentials grant. RFC 6749 lets a server want the credentials in a header or in the form."""
    client, password, url = (
        secret(oauth, field, secrets) for field in ("clientIDSecret", "clientSecretSecret", "tokenURLSecret")
    )
    if not url:
        raise MoveError("auth.oauth2 needs a tokenURLSecret")
    extra = [(each.get("key", ""), each.get("value", "")) for each in oauth.get("endpointParams", ())]
    usual = {"grant_type": "client_credentials", "scope": " ".join(oauth.get("scopes", ()))}
    form = [(key, value) for key, value in usual.items() if value and key not in dict(extra)] + extra
    in_header = {"data": form, "auth": (quote_plus(client), quote_plus(password))}
    in_form = {"data": [*form, ("client_id", client), ("client_secret", password)]}
    for options in (in_header, in_form):
        with answer("POST", url.strip(), headers={"Accept": "application/json"}, cert=certificate, **options) as reply:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                if reply.ok:
                    return str(reply.json()["access_token"])
            refusal = _status_of(reply)
    raise MoveError(f"oauth2: no access token: {refusal}")


def _headers(pairs: Iterable[tuple[str, str]]) -> dict[str, bytes]:
    headers: dict[str, bytes] = {}
    for name, text in pairs:
        if any(character in text for character in "\r\n\0"):  # Said here, as requests would show the value.
            raise MoveError(f"the value of the header {name!r} holds a line break")
        name, value = name.title(), raw(text.strip())
        headers[name] = headers[name] + (b"; " if name == "Cookie" else b", ") + value if name in headers else value
    return headers


def _chunks(response: requests.Response) -> Iterator[bytes]:
    """Each as soon as it comes. An encoding that the author asked for is left on."""
    decode = response.request.headers.get("Accept-Encoding") == "gzip"  # Theirs would be bytes.
    while chunk := response.raw.read1(_CHUNK_BYTES, decode_content=decode):
        yield chunk


def _require_success(response: requests.Response) -> None:
    if not 200 <= response.status_code < 300:
        raise MoveError(_status_of(response))


def _status_of(response: requests.Response) -> str:
    return f"{response.request.method} {_shown(response.url)}: {response.status_code} {response.reason}"


def _shown(url: str) -> str:
    """Without a password or a signature."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(getattr(error, "strerror", None) or error)
