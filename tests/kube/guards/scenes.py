"""What the tests of guards do in the simulator's world."""

import asyncio
import json

from tests.simulation.process import SETTINGS_NAME
from tests.simulation.scenes import WORK, spec_of

REFERENCE = {"workflowTemplateRef": {"name": "approved"}}
TWO_STEPS = {"name": "main", "steps": [[{"name": "a", "template": "work"}], [{"name": "b", "template": "work"}]]}
EVIL = WORK | {"container": {"image": "i", "command": ["evil"]}}


async def configure(scene, **settings):
    """A string goes in as it is, and None removes its key."""
    data = {key: value if isinstance(value, str | None) else json.dumps(value) for key, value in settings.items()}
    scene.server.patch("configmaps", SETTINGS_NAME, {"data": data})
    await asyncio.sleep(1)


async def restrict(scene, mode, **fields):
    spec = spec_of(TWO_STEPS, serviceAccountName="modest", **fields)
    scene.server.create("workflowtemplates", {"metadata": {"name": "approved"}, "spec": spec})
    await configure(scene, workflowRestrictions={"templateReferencing": mode})


def pods_made(scene):
    return [after for _, before, after in scene.server.history.get("pods", []) if before is None]


def set_environment(scene, **variables):
    from tiphys.controller.kube.config.environment import environment_in

    scene.leader.process.controller.config_watcher.environment = environment_in(variables)
