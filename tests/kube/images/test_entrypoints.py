"""Looking up an image for a step that can do without the answer."""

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
        if hangs:
            await anyio.sleep_forever()
        raise RegistryError("refused")

    monkeypatch.setattr(entrypoints, "image_command", image_command)
    monkeypatch.setattr(entrypoints, "OPTIONAL_TIMEOUT_SECONDS", 0.2)
    lookups = entrypoints.Entrypoints(NoAccounts(), None)
    assert [await lookups.if_available("team", {}, "app") for _ in range(2)] == [None, None]
    assert asked == ["app"]
