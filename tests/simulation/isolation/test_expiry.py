"""As in Argo, a `ttlStrategy` that is edited decides as it now stands."""

import asyncio

import pytest

from tests.simulation.scenes import play, spec_of


def after(seconds):
    return {"secondsAfterCompletion": seconds}


@pytest.mark.parametrize("while_running", [False, True])
@pytest.mark.parametrize(
    ("submitted", "edited", "stays"),
    [(after(30), after(30), False), (after(30), after(900), True), (after(30), None, True), (None, after(30), False)],
)
def test_an_edited_ttl_strategy_is_honoured(submitted, edited, stays, while_running):
    async def script(scene):
        scene.lets_pods_end = not while_running
        scene.submit("w", spec_of(ttlStrategy=submitted))
        await (scene.running_pod() if while_running else scene.ended("w"))
        scene.server.patch("workflows", "w", {"spec": {"ttlStrategy": edited}})
        scene.lets_pods_end = True
        await asyncio.sleep(60)
        assert bool(scene.server.find("workflows", "w")) == stays

    assert play(script).errors == []
