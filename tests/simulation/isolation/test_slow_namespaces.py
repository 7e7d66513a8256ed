"""The real controller in virtual time, beside a namespace whose calls hang."""

import asyncio

import anyio
import pytest

from tests.simulation.clock import run_virtually
from tests.simulation.scenes import play, spec_of
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.gc.delay_queue import AT_ONCE, DelayQueue

THREE_STEPS = spec_of({"name": "main", "steps": [[{"name": f"s{n}", "template": "work"}] for n in range(3)]})


def seconds_beside(slow_namespaces, plural):
    async def script(scene):
        for number in range(100 if slow_namespaces else 0):
            scene.webhooks[namespace := f"slow-{number % slow_namespaces}", plural] = 9
            scene.submit(f"slow-{number}", spec_of(), namespace)
        await asyncio.sleep(4)
        began = asyncio.get_running_loop().time()
        scene.submit("small", THREE_STEPS)
        assert (await scene.ended("small"))["phase"] == "Succeeded"
        scene.took = asyncio.get_running_loop().time() - began

    return play(script).took


@pytest.mark.parametrize(("namespaces", "plural"), [(1, "pods"), (1, "workflows"), (20, "pods")])
def test_a_slow_webhook_delays_no_other_namespace(namespaces, plural):
    assert seconds_beside(namespaces, plural) < seconds_beside(0, plural) + 0.5  # The clock is virtual.


def test_workflows_that_are_left_alone_behind_a_slow_webhook_do_not_hold_up_a_start():
    async def script(scene):
        def meanwhile():
            scene.webhooks["slow", "workflows"] = 9
            status = {"phase": "Running", "offloadNodeStatusVersion": "1"}
            for number in range(10):
                metadata = {"name": f"argos-{number}", "namespace": "slow"}
                scene.server.create("workflows", {"metadata": metadata, "spec": spec_of(), "status": status})

        await scene.restart(meanwhile)
        scene.submit("small", spec_of())
        await scene.ended("small")
        assert "message" not in scene.status("argos-9")
        await scene.until(lambda: "leaves it alone" in scene.status("argos-9").get("message", ""))

    assert play(script).errors == []


def test_planned_work_that_hangs_holds_up_only_its_own_namespace():
    async def run():
        agenda, begun = DelayQueue(), []

        async def work(what):
            begun.append(what)
            await anyio.sleep_forever()

        for what in [*(f"slow/{n:02}" for n in range(2 * AT_ONCE)), "swift/0"]:
            agenda.plan(what.partition("/")[0], what, 0, lambda what=what: work(what))
        with anyio.move_on_after(1):
            await agenda.run()
        return begun

    assert run_virtually(run()) == [*(f"slow/{n:02}" for n in range(AT_ONCE)), "swift/0"]


def test_namespaces_come_to_equal_shares_and_a_cancelled_wait_takes_no_place():
    async def run():
        limiter, holding, seen = FairLimiter(8), [], []

        async def call(namespace, patience=99):
            with anyio.move_on_after(patience):
                async with limiter.slot(namespace):
                    holding.append(namespace)
                    await anyio.sleep(2)
                    holding.remove(namespace)

        async with anyio.create_task_group() as tasks:
            for namespace, count in (("a", 30), ("b", 30), ("", 0)):
                for _ in range(count):
                    tasks.start_soon(call, namespace)
                tasks.start_soon(call, "a", 0.1)
                await anyio.sleep(0.9)
                seen.append((holding.count("a"), holding.count("b")))
        return seen, limiter._namespaces

    assert run_virtually(run()) == ([(8, 0), (8, 4), (4, 4)], {})
