"""Every connection here goes to a mock on loopback. Names of other hosts are only ever parsed."""

import asyncio
import contextlib
import hashlib
import json
from base64 import b64encode

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from tiphys.controller.kube.images import registry
from tiphys.controller.kube.images.allowed_addresses import registry_access
from tiphys.controller.kube.images.registry import (
    ARCHITECTURE,
    DEFAULT_REGISTRY,
    ImageCommand,
    Login,
    Reference,
    RegistryError,
    image_command,
    logins_for,
    parse_reference,
)

DIGEST = "sha256:" + "ab" * 32
COMMAND = ImageCommand(["/app"], ["serve"])
PAIR = b64encode(b"ann:s:cret").decode()
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
OCI_INDEX = "application/vnd.oci.image.index.v1+json"
DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
DOCKER_INDEX = "application/vnd.docker.distribution.manifest.list.v2+json"


class Mock:
    """A registry with one repository, `team/app`. `intercept` may answer a request in its place."""

    def __init__(self):
        self.contents, self.requests, self.host = {}, [], None
        self.challenge = self.password = None
        self.intercept = lambda request: None

    def put(self, document, tag=None):
        body = json.dumps(document).encode()
        digest = "sha256:" + hashlib.sha256(body).hexdigest()
        self.contents[digest] = self.contents[tag] = (body, document.get("mediaType"))
        return digest

    def put_image(self, tag=None, media_type=OCI_MANIFEST, execution=None):
        self.blob = self.put({"config": execution or {"Entrypoint": ["/app"], "Cmd": ["serve"]}})
        return self.put({"mediaType": media_type, "config": {"digest": self.blob}}, tag)

    def put_index(self, platforms, tag=None, media_type=OCI_INDEX):
        entries = [
            {"digest": digest, "platform": dict(zip(("os", "architecture"), platform.split("/"), strict=True))}
            for platform, digest in platforms.items()
        ]
        return self.put({"mediaType": media_type, "manifests": entries}, tag)

    async def handle(self, request):
        self.requests.append((request.raw_path, request.headers.get("Authorization"), dict(await request.post())))
        if (answer := self.intercept(request)) is not None:
            return await answer if asyncio.isfuture(answer) else answer
        if self.challenge and request.headers.get("Authorization") != self.password:
            return web.Response(status=401, headers={"WWW-Authenticate": self.challenge})
        if request.path == "/v2/":
            return web.json_response({})
        body, media_type = self.contents.get(request.path.rpartition("/")[2], (None, None))
        if not body or "/v2/team/app/" not in request.path or (media_type or "") not in request.headers["Accept"]:
            return web.Response(status=404)
        return web.Response(body=body)


@pytest.fixture
async def serve():
    async with contextlib.AsyncExitStack() as servers:
        mocks = []

        async def serve(host="127.0.0.1"):
            mocks.append(mock := Mock())
            mock.all = mocks
            mock.server = await servers.enter_async_context(RawTestServer(mock.handle, host=host))
            mock.host = f"{host}:{mock.server.port}"
            mock.put_image("latest")
            return mock

        yield serve


@pytest.fixture
async def mock(serve):
    return await serve()


async def look_up(mock, suffix="", configs=()):
    async with registry_access(each.host for each in mock.all) as http:
        return await image_command(http, f"{mock.host}/team/app{suffix}", configs)


async def failure(mock, suffix="", configs=()):
    with pytest.raises(RegistryError) as raised:
        await look_up(mock, suffix, configs)
    prefix = f'cannot read the entrypoint of image "{mock.host}/team/app{suffix}": '
    assert str(raised.value).startswith(prefix)
    return str(raised.value).removeprefix(prefix), raised.value.transient


def secret(key, **login):
    return json.dumps({"auths": {key: login}}).encode()


def redirect(location):
    return web.Response(status=307, headers={"Location": location})


async def use_tokens(mock, serve, grant=None):
    tokens = await serve()
    tokens.intercept = lambda request: web.json_response(grant or {"token": "granted"})
    mock.challenge, mock.password = f'Bearer realm="http://{tokens.host}/token",service="a,b"', "Bearer granted"
    return tokens


@pytest.mark.parametrize(
    ("image", "parts"),
    [
        ("busybox", (DEFAULT_REGISTRY, "library/busybox", "latest")),
        ("python:3.11", (DEFAULT_REGISTRY, "library/python", "3.11")),
        ("docker.io/busybox", (DEFAULT_REGISTRY, "library/busybox", "latest")),
        ("team/app:v2", (DEFAULT_REGISTRY, "team/app", "v2")),
        ("localhost:5000", (DEFAULT_REGISTRY, "library/localhost", "5000")),
        ("localhost/app", ("localhost", "app", "latest")),
        ("host:5000/a/b__c/d--e", ("host:5000", "a/b__c/d--e", "latest")),
        ("Images.Example/app:V1", ("images.example", "app", "V1")),
        ("[::1]:5000/app", ("[::1]:5000", "app", "latest")),
        (f"busybox@{DIGEST}", (DEFAULT_REGISTRY, "library/busybox", DIGEST)),
        (f"images.example/app:v1@{DIGEST}", ("images.example", "app", DIGEST)),
    ],
)
def test_references(image, parts):
    assert parse_reference(image) == Reference(*parts)


@pytest.mark.parametrize(
    "image",
    ["", "App", "app:", "app@", "app@sha256:12", "a//b", "a.example/../b", "a:99999/b", "[:]/b", "a b", "app:v?x"],
)
def test_invalid_references(image):
    with pytest.raises(RegistryError, match="not a valid image reference") as raised:
        parse_reference(image)
    assert not raised.value.transient


def test_which_registries_may_use_plain_http():
    local = ["localhost", "localhost:1", "a.localhost", "127.0.0.1:1", "[::1]:1", "10.0.0.1", "172.31.0.1:1"]
    others = [DEFAULT_REGISTRY, "localhost.example", "10.0.0.1.example", "172.32.0.1", "127.0.0.2", "a.local"]
    assert [host for host in local + others if parse_reference(f"{host}/app").is_local] == local


@pytest.mark.parametrize(
    ("host", "url", "allowed"),
    [
        ("images.example", "https://storage.example/x", True),
        ("images.example", "http://images.example/x", False),
        ("images.example", "https://10.0.0.1/x", False),
        ("images.example", "https://[::1]/x", False),
        ("images.example", "https://localhost/x", False),
        ("10.0.0.1:5000", "http://10.0.0.2/x", True),
        ("10.0.0.1:5000", "http://[fe80::1]/x", False),
        ("10.0.0.1:5000", "file:///x", False),
    ],
)
def test_where_a_registry_may_send_the_controller(host, url, allowed):
    assert parse_reference(f"{host}/app").may_lead_to(URL(url)) is allowed


@pytest.mark.parametrize(
    ("key", "image", "covers"),
    [
        ("https://index.docker.io/v1/", "busybox", True),
        ("docker.io", "team/app", True),
        ("docker.io", "images.example/app", False),
        ("images.example", "images.example:5000/app", False),
        ("images.example", "images.example.example/app", False),
        ("*.example", "images.example/app", True),
        ("*.example", "a.images.example/app", False),
        ("images.example/team", "images.example/team/app", True),
        ("images.example/team", "images.example/teammate/app", False),
        ("[::1]:5000", "[::1]:5000/app", True),
    ],
)
def test_which_images_a_secret_covers(key, image, covers):
    assert logins_for(parse_reference(image), [secret(key, username="ann")]) == [Login("ann")] * covers


def test_the_most_specific_login_comes_first_and_unreadable_secrets_are_skipped():
    keys = ["*.example", "images.example", "images.example/team"]
    configs = [b"not json", b"[]", b'{"auths": 1}', *(secret(key, username=key) for key in keys)]
    assert [login.username for login in logins_for(parse_reference("images.example/team/app"), configs)] == keys[::-1]


@pytest.mark.parametrize("media_type", [OCI_MANIFEST, DOCKER_MANIFEST])
async def test_an_image_by_tag_and_by_digest(mock, media_type):
    digest = mock.put_image("v1", media_type, {"Entrypoint": None, "Cmd": ["sh"]})
    assert await look_up(mock) == COMMAND
    assert await look_up(mock, ":v1") == await look_up(mock, f":latest@{digest}") == ImageCommand([], ["sh"])


@pytest.mark.parametrize("media_type", [OCI_INDEX, DOCKER_INDEX])
async def test_an_index_leads_to_this_platform(mock, media_type):
    other = mock.put_image(execution={"Cmd": ["wrong"]})
    platforms = {"unknown/unknown": other, f"windows/{ARCHITECTURE}": other, f"linux/{ARCHITECTURE}": mock.put_image()}
    mock.put_index(platforms, "multi", media_type)
    assert await look_up(mock, ":multi") == COMMAND


async def test_unusable_manifests_are_explained(mock):
    nested = mock.put_image()
    for _ in range(registry.MAX_INDEX_DEPTH + 1):
        nested = mock.put_index({f"linux/{ARCHITECTURE}": nested}, "deep")
    mock.put_index({"plan9/mips": DIGEST}, "foreign")
    mock.put({"schemaVersion": 1}, "old")
    mock.put({"config": {"digest": "../../other"}}, "crafted")
    mock.contents["garbage"] = (b"<html>", None)
    reasons = {
        "deep": "its indexes are nested too deeply",
        "foreign": f"it is not built for linux/{ARCHITECTURE}",
        "old": "its manifest is in neither OCI's format nor Docker's second",
        "crafted": "its manifest holds an invalid digest",
        "garbage": "the registry's answer is malformed",
        "absent": "the registry has no such image (HTTP 404)",
    }
    assert {tag: await failure(mock, f":{tag}") for tag in reasons} == {
        tag: (why, False) for tag, why in reasons.items()
    }


async def test_content_must_match_its_digest(mock):
    mock.contents[mock.blob] = (b'{"config": {"Cmd": ["other"]}}', None)
    assert await failure(mock) == (f"the registry's content does not match {mock.blob}", False)


@pytest.mark.parametrize("login", [{"auth": PAIR}, {"username": "ann", "password": "s:cret"}])
@pytest.mark.parametrize("legacy", [False, True])
async def test_basic_authentication(mock, login, legacy):
    mock.challenge, mock.password = 'Basic realm="x"', f"Basic {PAIR}"
    config = json.dumps({mock.host: login}).encode() if legacy else secret(mock.host, **login)
    assert await look_up(mock, configs=[config]) == COMMAND


async def test_each_matching_login_is_tried_and_no_other(mock):
    mock.challenge, mock.password = 'Basic realm="x"', f"Basic {PAIR}"
    wrong, elsewhere = secret(mock.host, username="bob", password="x"), secret(f"{mock.host}/other", auth=PAIR)
    refusal = ("the registry refuses access (HTTP 401); check imagePullSecrets", False)
    assert await failure(mock) == await failure(mock, configs=[wrong, elsewhere]) == refusal
    assert await look_up(mock, configs=[wrong, secret(mock.host, auth=PAIR)]) == COMMAND


@pytest.mark.parametrize("field", ["token", "access_token"])
async def test_an_anonymous_token(mock, serve, field):
    tokens = await use_tokens(mock, serve, {field: "granted"})
    assert await look_up(mock) == COMMAND
    [(path, authorization, _)] = tokens.requests
    assert (dict(URL(path).query), authorization) == ({"service": "a,b", "scope": "repository:team/app:pull"}, None)


async def test_a_password_goes_to_the_token_service_alone(mock, serve):
    tokens = await use_tokens(mock, serve)
    assert await look_up(mock, configs=[secret(mock.host, auth=PAIR)]) == COMMAND
    assert [authorization for _, authorization, _ in tokens.requests] == [f"Basic {PAIR}"]
    assert {authorization for _, authorization, _ in mock.requests} == {None, "Bearer granted"}


async def test_tokens_in_a_secret(mock, serve):
    tokens = await use_tokens(mock, serve)
    assert await look_up(mock, configs=[secret(mock.host, registrytoken="granted")]) == COMMAND
    assert await look_up(mock, configs=[secret(mock.host, identitytoken="refresh")]) == COMMAND
    assert [form["refresh_token"] for _, _, form in tokens.requests] == ["refresh"]


async def test_a_challenge_may_first_come_with_the_manifest(mock, serve):
    await use_tokens(mock, serve)
    mock.intercept = lambda request: web.json_response({}) if request.path == "/v2/" else None
    assert await look_up(mock) == COMMAND


async def test_a_grant_without_a_token(mock, serve):
    await use_tokens(mock, serve, {"expires_in": 1})
    assert await failure(mock) == ("the registry granted no token", False)


async def test_a_redirect_keeps_its_signature_and_loses_the_credentials(mock, serve):
    storage = await serve()
    signed = f"/v2/team/app/blobs/{mock.blob}?signature=a%2Fb%3A%7E"
    mock.challenge, mock.password = 'Basic realm="x"', f"Basic {PAIR}"
    mock.intercept = lambda request: redirect(f"http://{storage.host}{signed}") if "blobs" in request.path else None
    assert await look_up(mock, configs=[secret(mock.host, auth=PAIR)]) == COMMAND
    assert storage.requests == [(signed, None, {})]


async def test_a_redirect_within_the_registry_keeps_the_credentials(mock):
    mock.challenge, mock.password = 'Basic realm="x"', f"Basic {PAIR}"
    mock.intercept = lambda request: redirect("latest") if request.path.endswith("/moved") else None
    assert await look_up(mock, ":moved", [secret(mock.host, auth=PAIR)]) == COMMAND


async def test_a_host_that_was_redirected_to_cannot_ask_for_the_login(mock, serve):
    storage = await serve()
    tokens = await use_tokens(storage, serve)
    mock.intercept = lambda request: redirect(f"http://{storage.host}/x") if "blobs" in request.path else None
    assert "refuses access" in (await failure(mock, configs=[secret(mock.host, auth=PAIR)]))[0]
    assert tokens.requests == []


async def test_redirects_are_bounded(mock):
    mock.intercept = lambda request: redirect("/again")
    assert await failure(mock) == ("the registry redirects too often", False)


async def test_plain_http_is_not_tried_with_other_hosts(serve):
    try:
        mock = await serve("127.0.0.2")
    except OSError:
        pytest.skip("this system has only one loopback address")
    assert await failure(mock) == ("the registry offers no TLS connection that can be trusted", False)
    assert mock.requests == []


@pytest.mark.parametrize(("status", "transient"), [(400, False), (408, True), (429, True), (503, True)])
async def test_which_statuses_are_transient(mock, status, transient):
    mock.intercept = lambda request: web.Response(status=status, text="not to be repeated")
    assert await failure(mock) == (f"the registry answered HTTP {status}", transient)


async def test_a_dropped_connection_is_transient(mock):
    def hang_up(request):
        request.transport.abort()
        return web.Response()

    mock.intercept = hang_up
    reason, transient = await failure(mock)
    assert reason.startswith("the connection to the registry failed")
    assert transient


async def test_silence_is_transient(mock, monkeypatch):
    monkeypatch.setattr(registry, "TIMEOUT_SECONDS", 0.1)
    never = asyncio.get_running_loop().create_future()
    mock.intercept = lambda request: never
    assert await failure(mock) == ("the registry did not answer in time", True)
    never.cancel()


async def test_size_is_bounded_after_decompression(mock):
    def bomb(request):
        response = web.Response(body=b" " * (registry.MAX_REPLY_BYTES + 1), zlib_executor_size=1 << 30)
        response.enable_compression()
        return response

    mock.intercept = bomb
    assert await failure(mock) == (f"the registry's answer is larger than {registry.MAX_REPLY_BYTES} bytes", False)
