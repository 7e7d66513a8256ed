"""Every connection here goes to a mock on loopback. For any other address only the decision is tested."""

import base64
import contextlib
import json
import socket

import pytest
from aiohttp.abc import AbstractResolver
from yarl import URL

from tests.kube.images import test_registry
from tests.kube.images.test_registry import COMMAND, PAIR, redirect, secret
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.images.allowed_addresses import OffLimits, _CheckedResolver, is_off_limits, registry_access
from tiphys.controller.kube.images.entrypoints import Entrypoints
from tiphys.controller.kube.images.registry import RegistryError, image_command
from tiphys.controller.service.runtime import TerminalError

mock, serve = test_registry.mock, test_registry.serve


class Resolver(AbstractResolver):
    def __init__(self, *addresses):
        self._addresses = addresses

    async def resolve(self, host, port=0, family=socket.AF_INET):
        rest = {"hostname": host, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
        return [{"host": address} | rest for address in self._addresses]

    async def close(self):
        pass


async def refusal(host, listed=()):
    async with registry_access(listed, Resolver("127.0.0.1")) as access:
        with pytest.raises(RegistryError) as raised:
            await image_command(access, f"{host}/team/app", [])
    assert not raised.value.transient
    return str(raised.value)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "a.localhost", "images.example", "127.1", "2130706433", "0x7f.1"]
)
async def test_loopback_is_not_called_however_it_is_named(mock, host):
    assert "--allow-registry" in await refusal(f"{host}:{mock.server.port}", listed=["127.0.0.1", "localhost:1"])
    assert mock.requests == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("by", ["redirect", "realm"])
async def test_a_listed_registry_cannot_lead_to_a_port_that_is_not_listed(mock, serve, host, by):
    other = await serve()
    url = f"http://{host}:{other.server.port}/admin"
    if by == "redirect":
        mock.intercept = lambda request: redirect(url)
    else:
        mock.challenge, mock.password = f'Bearer realm="{url}"', "Bearer granted"
    assert "--allow-registry" in await refusal(mock.host, listed=[mock.host])
    assert mock.requests and other.requests == []


async def test_a_registry_that_is_not_listed_cannot_lead_to_one_that_is():
    async with registry_access(["127.0.0.1:5000"]) as access:
        with pytest.raises(OffLimits):
            access._session_for("10.0.0.1:5000", URL("http://127.0.0.1:5000/v2/"))


async def test_a_listed_name_is_called(mock):
    async with registry_access([host := f"localhost:{mock.server.port}"], Resolver("127.0.0.1")) as access:
        assert await image_command(access, f"{host}/team/app", []) == COMMAND


@pytest.mark.parametrize(
    "address",
    [
        *("127.9.9.9", "0.0.0.0", "0.1.2.3", "169.254.1.1", "224.0.0.1", "::", "::1", "0:0:0:0:0:0:0:1", "fe80::1"),
        *("fe80::1%eth0", "::ffff:127.0.0.1", "::ffff:a9fe:101", "::7f00:1", "64:ff9b::a9fe:101", "2002:7f00:1::"),
        *("fd00:ec2::1", "0177.0.0.1", "127.0.0.1.", "0"),
    ],
)
async def test_an_address_that_is_off_limits_is_refused_as_a_literal_and_as_an_answer(address):
    with pytest.raises(OffLimits):
        await _CheckedResolver(Resolver(address)).resolve("images.example")
    assert [each["host"] for each in await _CheckedResolver(Resolver(address, "10.0.0.1")).resolve("a")] == ["10.0.0.1"]
    async with registry_access([]) as access:
        with pytest.raises(OffLimits):
            access._session_for(
                "10.0.0.1", URL(f"http://[{address}]/" if ":" in address else f"http://{address}/", encoded=True)
            )


def test_registries_in_the_cluster_and_on_the_internet_are_allowed():
    assert not any(
        map(is_off_limits, ["10.96.0.1", "192.168.1.1", "203.0.113.1", "fd12::1", "2001:db8::1", "::ffff:10.0.0.1"])
    )


async def test_a_pull_secret_that_may_not_be_read_is_named_only_when_it_is_needed(mock):
    class Secrets:
        is_granted = False

        async def find(self, path):
            if not self.is_granted:
                raise ApiError(403, "forbidden")
            config = base64.b64encode(secret(mock.host, auth=PAIR)).decode()
            return json.dumps({"data": {".dockerconfigjson": config}}).encode()

    async def look_up():
        return await Entrypoints(api, access).of(
            "team", {"imagePullSecrets": [{"name": "pull"}]}, f"{mock.host}/team/app"
        )

    api = Secrets()
    async with registry_access([mock.host]) as access:
        assert await look_up() == COMMAND
        mock.challenge, mock.password = "Basic", f"Basic {PAIR}"
        with pytest.raises(TerminalError, match="may not read the pull Secret team/pull: grant it `get` with a Role"):
            await look_up()
        api.is_granted = True
        assert await look_up() == COMMAND


@pytest.mark.parametrize(("address", "is_called"), [("203.0.113.1", True), ("127.0.0.1", False)])
async def test_a_proxy_is_used_but_is_no_way_round_the_check(mock, monkeypatch, address, is_called):
    monkeypatch.setenv("HTTP_PROXY", f"http://{mock.host}")
    async with registry_access((), Resolver(address)) as access:
        with contextlib.nullcontext() if is_called else pytest.raises(OffLimits):
            (await access.request("images.example", "GET", URL("http://images.example/v2/"))).release()
    assert bool(mock.requests) == is_called
