"""Who gets to see the token, what is tried again, and what the user is told. Every server here is on loopback."""

import asyncio
import contextlib
import socket
import ssl
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.client.test_tokens import write_kubeconfig
from tiphys.controller.client import connection
from tiphys.controller.client.connection import connect
from tiphys.controller.client.endpoint import BadEndpoint, Endpoint, server_url
from tiphys.controller.client.errors import RequestRefused, ServerUnusable
from tiphys.controller.client.tokens import TokenSource

TOKEN = "hunter2"


class Server:
    """It gives the `answers` in turn, and then the number 1."""

    def __init__(self, answers):
        self.answers = list(answers)
        self.tokens = []
        self.paths = []
        self.port = 0

    async def handle(self, request):
        self.tokens.append(request.headers["Authorization"].removeprefix("Bearer "))
        self.paths.append(request.path)
        return self.answers.pop(0) if self.answers else web.json_response(1)

    def endpoint(self):
        return Endpoint(f"http://127.0.0.1:{self.port}")


@pytest.fixture
async def serve():
    async with contextlib.AsyncExitStack() as stack:

        async def start(*answers, tls=None):
            server = Server(answers)
            await (runner := web.ServerRunner(web.Server(server.handle))).setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            server.port = runner.addresses[0][1]
            return server

        yield start


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each pause, none of which takes any time."""
    seconds = []

    class Asyncio:
        async def sleep(duration):
            seconds.append(duration)

    monkeypatch.setattr(connection, "asyncio", Asyncio)
    return seconds


def certificate_for(name, folder):
    """The server's settings, and the file that makes a client trust them."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("O=Test")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, SHA256())
    )
    (folder / "crt").write_bytes(certificate.public_bytes(Encoding.PEM))
    (folder / "key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "crt", folder / "key")
    return context, str(folder / "crt")


def error(status, message="", **headers):
    return web.json_response({"message": message}, status=status, headers=headers)


async def ask(endpoint, times=1, notes=None, patient=False):
    async with connect(endpoint, TokenSource(TOKEN), ([] if notes is None else notes).append, patient) as opened:
        return sum([await opened.get("x", int) for _ in range(times)])


async def failure(endpoint, kind=ServerUnusable, **options):
    with pytest.raises(kind) as raised:
        await ask(endpoint, **options)
    assert TOKEN not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("tiphys.invalid:8443/", "https://tiphys.invalid:8443"),
        ("https://tiphys.invalid/under/here/", "https://tiphys.invalid/under/here"),
        *((url, url) for url in ("http://localhost:1", "http://127.0.0.2", "http://[::1]:1")),
    ],
)
def test_addresses_that_keep_a_token_safe(text, url):
    assert Endpoint(server_url(text)).url == url


@pytest.mark.parametrize("host", ["tiphys.invalid", "localhost.invalid", "127.0.0.1.invalid", "192.0.2.1", "0.0.0.0"])
def test_only_loopback_may_go_without_verified_tls(host):
    with pytest.raises(BadEndpoint, match="in plain text"):
        Endpoint(f"http://{host}")
    with pytest.raises(BadEndpoint, match="unverified"):
        Endpoint(f"https://{host}", skips_verification=True)


@pytest.mark.parametrize(
    "text",
    ["", "ftp://a", "u:hunter2@a", "http://localhost@a.invalid", "a/?token=hunter2", "a#b", "a:99999", "a b", "[1]"],
)
def test_a_malformed_address_is_not_repeated(text):
    with pytest.raises(BadEndpoint, match=r"^the server must be a URL such as \S+ with no user or query$"):
        Endpoint(server_url(text))


async def test_a_token_is_sent_only_once_the_certificate_is_verified(serve, tmp_path):
    tls, authority = certificate_for("localhost", tmp_path)
    server = await serve(tls=tls)
    url = f"https://localhost:{server.port}"
    assert "is not trusted, so no token was sent: self-signed" in await failure(Endpoint(url))
    assert "mismatch" in await failure(Endpoint(f"https://127.0.0.1:{server.port}", authority))
    assert "holds no certificate" in await failure(Endpoint(url, str(tmp_path / "key")))
    assert "cannot read the certificate authority" in await failure(Endpoint(url, str(tmp_path / "absent")))
    assert server.tokens == []
    assert await ask(Endpoint(f"{url}/prefix", authority)) == await ask(Endpoint(url, skips_verification=True)) == 1
    assert (server.tokens, server.paths) == ([TOKEN, TOKEN], ["/prefix/api/v1/x", "/api/v1/x"])


async def test_the_wrong_scheme_is_pointed_out(serve, tmp_path):
    plain, secure = await serve(), await serve(tls=certificate_for("localhost", tmp_path)[0])
    assert "write http://" in await failure(Endpoint(f"https://127.0.0.1:{plain.port}"))
    assert "write https://" in await failure(secure.endpoint())


async def test_localhost_must_be_loopback(monkeypatch):
    async def resolve(*_):
        return [{"host": "192.0.2.1"}]

    monkeypatch.setattr(aiohttp.ThreadedResolver, "resolve", resolve)
    with pytest.raises(OSError, match="localhost is not a loopback address here"):
        await connection._LoopbackResolver().resolve("localhost")


async def test_a_redirect_is_not_followed(serve):
    other = await serve()
    server = await serve(error(307, Location=f"{other.endpoint()}/login?state={TOKEN}"))
    assert f"redirects to {other.endpoint()}/login, and" in await failure(server.endpoint())
    assert other.tokens == []


async def test_a_proxy_sees_only_a_tunnel_and_nothing_for_loopback(serve, tmp_path, monkeypatch):
    tls, authority = certificate_for("tiphys.invalid", tmp_path)
    secure, plain = await serve(tls=tls), await serve()
    seen = bytearray()
    closed = asyncio.Event()

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                seen.extend(data)
                writer.write(data)

    async def tunnel(reader, writer):
        seen.extend(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", secure.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        closed.set()

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
        for name in "HTTP_PROXY", "HTTPS_PROXY":
            monkeypatch.setenv(name, f"http://u:p@127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        assert (await ask(plain.endpoint()), seen) == (1, b"")
        assert await ask(Endpoint("https://tiphys.invalid", authority)) == 1
        await closed.wait()
    assert seen.startswith(b"CONNECT tiphys.invalid:443 ") and b"Proxy-Authorization: Basic dTpw" in seen
    assert TOKEN.encode() not in seen and secure.tokens == [TOKEN]


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        (
            lambda: error(401, f"{TOKEN} has expired"),
            ServerUnusable,
            "does not accept the given token: *** has expired",
        ),
        (lambda: error(403, "you may not list"), RequestRefused, "you may not list"),
        (lambda: error(404, "Not Found"), ServerUnusable, "is that the URL of `tiphys serve`?"),
        (lambda: error(503, "ask for less"), ServerUnusable, "is unavailable: ask for less"),
        (lambda: web.Response(status=500, text=f"<p>{TOKEN}"), ServerUnusable, "answered with status 500"),
        (lambda: web.Response(text="<html>"), ServerUnusable, "does not answer as this release of Tiphys does"),
        (lambda: error(429, **{"Retry-After": "3600"}), ServerUnusable, "try again in 3600 s"),
    ],
)
async def test_an_error_is_one_clear_message(serve, answer, kind, message):
    server = await serve(answer())
    assert message in await failure(server.endpoint(), kind)
    assert len(server.tokens) == 1


async def test_nobody_is_listening():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        assert await failure(Endpoint(url)) == f"cannot reach {url}: Connection refused"


async def test_it_waits_as_long_as_it_is_told_to(serve, waits):
    server = await serve(*(error(429, **{"Retry-After": text}) for text in ("2", "soon", "7", "0")))
    assert await ask(server.endpoint(), notes=(notes := [])) == 1
    assert (waits, len(notes)) == ([2, 1, 7, 1], 1)


async def test_only_a_patient_caller_outlasts_a_restart(serve, waits):
    def restart():
        return serve(web.json_response(1), *(error(503, "starting") for _ in range(5)))

    assert "is unavailable: starting" in await failure((await restart()).endpoint(), times=2)
    assert await ask((await restart()).endpoint(), 2, notes := [], patient=True) == 2
    assert [note.partition(":")[0] for note in notes] == ["Still trying"]


async def test_a_token_that_stops_working_is_renewed_once(serve, tmp_path):
    server = await serve(web.json_response(1), error(401), web.json_response(1), error(401))
    tokens = TokenSource(kubeconfig=write_kubeconfig(tmp_path / "config", {"token": "old"}))
    async with connect(server.endpoint(), tokens, print) as opened:
        await opened.get("x", int)
        write_kubeconfig(tmp_path / "config", {"token": "new"})
        await opened.get("x", int)
        with pytest.raises(ServerUnusable, match="does not accept the token of the kubeconfig's user 'dev-user'"):
            await opened.get("x", int)
    assert server.tokens == ["old", "old", "new", "new"]
