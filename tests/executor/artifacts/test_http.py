import base64
import gzip
import ssl
import threading
from urllib.parse import parse_qs

import pytest

from tests.executor.artifacts.secrets import reference, secrets
from tests.executor.artifacts.servers import certified, serving
from tiphys.controller.executor.artifacts import authorities, transfer
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES


def text_at(url: str, **fields) -> str:
    return transfer.text_of({"http": {"url": url, **fields}}, secrets, 100)


def test_headers_and_a_password_are_sent_but_not_to_another_server():
    auth = {"basicAuth": {"usernameSecret": reference("me"), "passwordSecret": reference("pä:ss")}}
    with (
        serving(lambda _: (200, {"Content-Encoding": "gzip"}, gzip.compress(b"text"))) as other,
        serving(lambda _: (302, {"Location": other.url}, b"")) as first,
    ):
        assert (
            text_at(first.url, auth=auth, headers=[{"name": "a", "value": "1"}, {"name": "A", "value": "2"}]) == "text"
        )
    sent = first.requests[0].headers
    assert (sent["A"], sent["Authorization"]) == ("1, 2", f"Basic {base64.b64encode('me:pä:ss'.encode()).decode()}")
    assert "Authorization" not in other.requests[0].headers


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ((404, {}, b""), "404 Not Found"),
        ((403, {}, b""), "403 Forbidden"),
        ((302, {"Location": "/"}, b""), "10 redirects"),
    ],
)
def test_a_failure_names_its_cause_and_no_signature(answer, complaint):
    with serving(lambda _: answer) as server, pytest.raises(transfer.TransferError, match=complaint) as raised:
        text_at(f"{server.url}/a?signature=hidden")
    assert (isinstance(raised.value, transfer.ArtifactNotFound), "hidden" in str(raised.value)) == (
        answer[0] == 404,
        False,
    )


def test_a_url_is_no_way_to_a_file(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(transfer.TransferError, match="not an http or https URL"):
        text_at((tmp_path / "a").as_uri())


def test_a_secret_that_is_not_there_is_not_a_missing_artifact(tmp_path):
    with (
        serving(lambda _: (200, {}, b"")) as server,
        pytest.raises(transfer.TransferError, match="usernameSecret") as raised,
    ):
        text_at(server.url, auth={"basicAuth": {"usernameSecret": reference(tmp_path / "none")}})
    assert not isinstance(raised.value, transfer.ArtifactNotFound)


def test_saving_follows_only_a_redirection_that_keeps_the_content(tmp_path):
    (source := tmp_path / "source").write_text("text")
    with serving(lambda request: (int(request.path[1:]), {"Location": "/201"}, b"")) as server:
        transfer.save({"http": {"url": f"{server.url}/307"}, "archive": {"none": {}}}, source, secrets)
        assert [(request.method, request.body) for request in server.requests] == [("PUT", b"text")] * 2
        with pytest.raises(transfer.TransferError, match="drops the content"):
            transfer.save({"http": {"url": f"{server.url}/302"}}, source, secrets)


@pytest.mark.parametrize("in_form", [False, True])
def test_oauth2(in_form):
    def answer(request):
        if request.path != "/token":
            return 200, {}, request.headers["Authorization"].encode()
        known = b"client_secret=b" in request.body if in_form else request.headers["Authorization"] == "Basic YTpi"
        return (200, {}, b'{"access_token": "t"}') if known else (401, {}, b"")

    with serving(answer) as server:
        oauth = {
            "clientIDSecret": reference("a"),
            "clientSecretSecret": reference("b"),
            "tokenURLSecret": reference(f"{server.url}/token"),
            "scopes": ["x", "y"],
            "endpointParams": [{"key": "audience", "value": "z"}],
        }
        assert text_at(server.url, auth={"oauth2": oauth}) == "Bearer t"
    form = parse_qs(server.requests[0].body.decode())
    assert form == {"grant_type": ["client_credentials"], "scope": ["x y"], "audience": ["z"]}


def test_certificates_are_checked_and_shown(tmp_path, monkeypatch):
    tls, certificate, key = certified(tmp_path)
    with serving(lambda _: (200, {}, b"text"), tls) as server:
        assert (
            transfer.request({"url": server.url, "insecureSkipVerify": True}, secrets, MAX_OUTPUT_BYTES).body == "text"
        )
        with pytest.raises(transfer.TransferError, match="certificate verify failed"):
            transfer.request({"url": server.url}, secrets, MAX_OUTPUT_BYTES)
        tls.verify_mode = ssl.CERT_REQUIRED
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        auth = {"clientCert": {"clientCertSecret": reference(certificate), "clientKeySecret": reference(key)}}
        assert text_at(server.url, auth=auth) == "text"
        with pytest.raises(transfer.TransferError):
            text_at(server.url)


def test_a_request_gets_any_answer():
    headers = [{"name": "host", "value": "other"}, {"name": "Key", "valueFrom": {"secretKeyRef": reference("k")}}]
    with serving(lambda request: (500, {"x-many": ["1", "2"]}, request.body)) as server:
        http = {"url": server.url, "method": "POST", "headers": headers, "bodyFrom": {"bytes": "aGk="}}
        response = transfer.request(http, secrets, MAX_OUTPUT_BYTES)
    assert (response.status_code, response.headers["X-Many"], response.body) == (500, ["1", "2"], "hi")
    assert (server.requests[0].headers["Host"], server.requests[0].headers["Key"]) == ("other", "k")


def test_a_request_has_limits():
    with serving(lambda _: (200, {}, bytes(MAX_OUTPUT_BYTES + 1))) as server:
        with pytest.raises(transfer.TransferError, match="larger than"):
            transfer.request({"url": server.url}, secrets, MAX_OUTPUT_BYTES)
        with pytest.raises(transfer.TransferError, match=r"the header 'A' holds a line break$"):
            transfer.request(
                {"url": server.url, "headers": [{"name": "A", "value": "1\r\nB: 2"}]}, secrets, MAX_OUTPUT_BYTES
            )
    over = threading.Event()
    with serving(lambda _: over.wait(30) and (200, {}, b"")) as server:
        with pytest.raises(transfer.TransferError, match="timed out"):
            transfer.request({"url": server.url, "timeoutSeconds": 0.05}, secrets, MAX_OUTPUT_BYTES)
        over.set()


@pytest.mark.parametrize("source", ["SSL_CERT_FILE", "SSL_CERT_DIR", "the agent's Secret"])
def test_the_authorities_that_argo_trusts_are_trusted(tmp_path, monkeypatch, source):
    tls, certificate, _ = certified(tmp_path)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    if source.startswith("SSL"):
        monkeypatch.setenv(source, str(certificate if source == "SSL_CERT_FILE" else tmp_path))
    else:
        monkeypatch.setattr(authorities, "AGENT_CA_DIR", str(tmp_path))
    with serving(lambda _: (200, {}, b"text"), tls) as server:
        assert transfer.request({"url": server.url}, secrets, MAX_OUTPUT_BYTES).body == "text"


def test_each_hop_chooses_its_own_proxy_and_only_the_proxy_gets_its_password(monkeypatch):
    with (
        serving(lambda _: (200, {}, b"text")) as server,
        serving(lambda _: (302, {"Location": server.url}, b"")) as proxy,
    ):
        monkeypatch.setenv("HTTP_PROXY", f"http://bob:pw@127.0.0.1:{proxy.port}")
        monkeypatch.setenv("NO_PROXY", "10.0.0.0/8")
        assert transfer.request({"url": "http://far.invalid/a"}, secrets, MAX_OUTPUT_BYTES).body == "text"
    assert [(each.path, each.headers["Proxy-Authorization"]) for each in proxy.requests + server.requests] == [
        ("http://far.invalid/a", "Basic Ym9iOnB3"),
        ("/", None),
    ]
