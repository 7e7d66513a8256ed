import asyncio
import json

import pytest

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.evidence.hosts import HostReader, conditions_in


def node(conditions=(), **spec):
    statuses = [{"type": name, "status": status} for name, status in dict(conditions).items()]
    return json.dumps({"metadata": {"name": "n"}, "spec": spec, "status": {"conditions": statuses}}).encode()


class Nodes:
    def __init__(self, answer):
        self.answer, self.reads = answer, 0

    async def find(self, _):
        self.reads += 1
        await asyncio.sleep(0)
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


@pytest.mark.parametrize(
    ("raw", "conditions"),
    [
        (node({"Ready": "True", "DiskPressure": "False"}), ()),
        (node({"Ready": "Unknown", "MemoryPressure": "True"}), ("NotReady", "MemoryPressure")),
        (node(unschedulable=True), ("Cordoned",)),
        (node(unschedulable=True, taints=[{"key": "karpenter.sh/disrupted"}]), ("BeingRemoved",)),
        (node(taints=[{"key": "dedicated"}]), ()),
    ],
)
def test_what_is_wrong_with_a_node(raw, conditions):
    assert conditions_in(raw) == conditions


async def test_the_pods_of_one_node_share_a_read():
    nodes = Nodes(None)
    reader = HostReader(nodes)
    assert await asyncio.gather(*(reader.conditions_of("n") for _ in range(50))) == [("Deleted",)] * 50
    assert nodes.reads == 1


async def test_without_the_right_it_does_not_keep_asking():
    nodes = Nodes(ApiError(403, "forbidden"))
    reader = HostReader(nodes)
    assert [await reader.conditions_of(f"n{number}") for number in range(5)] == [()] * 5
    assert nodes.reads == 1
