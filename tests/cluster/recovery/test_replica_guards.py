"""Guards on replicas, which have no disk of their own to keep the ConfigMap on."""

import pytest

from tests.cluster.faults import said
from tests.cluster.recovery.test_replicas import fleet as fleet
from tests.cluster.workflows import Space, alone, shell


@pytest.mark.parametrize("fleet", [2], indirect=True)
async def test_a_replica_that_starts_while_the_config_map_is_deleted_has_its_guards(fleet, cluster, namespace):
    home = Space(fleet.api, cluster.kubectl("config", "view", "-o", "jsonpath={..namespace}") or "default")
    space, (first, second) = Space(fleet.api, namespace), fleet.replicas
    await home.create("ConfigMap", namespace, data={"workflowRestrictions": "templateReferencing: Strict"})
    first.start("--configmap", namespace)
    await said(first, "joined the replicas")
    assert first.terminate() == 0
    await home.delete("ConfigMap", namespace)
    second.start("--configmap", namespace)
    await space.submit(alone(shell("true")))
    assert "workflowTemplateRef" in (await space.outcome())["message"]
    assert await space.pods() == []
