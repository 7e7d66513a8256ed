"""Looking up an image for a step that can do without the answer."""

import asyncio

import anyio
import pytest

from tiphys.controller.kube.images import entrypoints
from tiphys.controller.kube.images.registry import RegistryError


class NoAccounts:
    async def find(self, path):
        return None


@pytest.mark.parametrize("hangs", [False, True])
async def test_a_registry_that_fails_or_hangs_is_asked_once_and_fails_no_step(monkeypatch, hangs):
    asked = []

    async def image_command(http, image, logins):
        asked.append(image)
        await anyio.sleep(0.01)
        if hangs:
            await anyio.sleep_forever()
        raise RegistryError("refused")

    monkeypatch.setattr(entrypoints, "image_command", image_command)
    monkeypatch.setattr(entrypoints, "OPTIONAL_TIMEOUT_SECONDS", 0.2)
    lookups = entrypoints.Entrypoints(NoAccounts(), None)
    assert await asyncio.gather(*(lookups.if_available("team", {}, "app") for _ in range(3))) == [None] * 3
    assert await lookups.if_available("team", {}, "app") is None
    assert asked == ["app"]
