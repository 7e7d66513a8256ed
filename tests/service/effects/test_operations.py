"""A workflow's operations run side by side, but a PodDisruptionBudget is never created after its deletion."""

import anyio
import pytest

from tests.service.rig import until, workflow
from tiphys.controller.service.runtime import RetryableError, TerminalError

OWNS = {"volumeClaimTemplates": [{"metadata": {"name": "v"}, "spec": {}}], "podDisruptionBudget": {"minAvailable": 9}}


@pytest.mark.parametrize("creation", ["is slow", "is tried again"])
async def test_no_pdb_is_left_when_a_pvc_is_refused_while_it_is_being_created(rig, creation):
    asked, pdbs = [], set()

    async def do_operation(effect_request, operation):
        asked.append(kind := type(operation).__name__)
        if kind == "CreatePVC":
            raise TerminalError("refused")
        if kind == "DeletePDB":
            pdbs.clear()
        elif creation == "is tried again" and "DeletePDB" not in asked:
            raise RetryableError("busy")
        else:
            await until(lambda: worker.state.ending)
            await anyio.sleep(0.05)
            pdbs.add("w")

    rig.runtime.do_operation = do_operation
    async with rig.controller() as workers:
        worker = workers.admit(workflow("a", **OWNS))
        await worker.done.wait()
    assert (worker.state.phase, pdbs, "DeletePDB" in asked) == ("Error", set(), True)
