"""Which part of the Kubernetes runtime does each chore."""

from typing import Any, assert_never

from tiphys.controller.kube.admission.workflow_templates import read_library
from tiphys.controller.kube.client.api import Api, ApiError
from tiphys.controller.kube.client.config_maps import read_parameter
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.watcher import Configuration
from tiphys.controller.kube.gc.artifact_gc_pods import delete_artifacts
from tiphys.controller.kube.operations import pvc_and_pdb
from tiphys.controller.kube.operations.memoize_cache import Caches
from tiphys.controller.model.events import operations
from tiphys.controller.service.runtime import Order, Refused, TryAgain


class Chores:
    def __init__(self, api: Api, configuration: Configuration, options: Options) -> None:
        self._api, self._configuration, self._options, self._caches = api, configuration, options, Caches(api)

    async def do(self, order: Order, chore: operations.Chore) -> Any:
        try:
            return await self._do(order, chore)
        except ApiError as error:
            raise (TryAgain if error.passes else Refused)(str(error)) from error

    async def _do(self, order: Order, chore: operations.Chore) -> Any:
        api, workflow = self._api, order.workflow
        match chore:
            case operations.ReadTemplate(library):
                return await read_library(api, workflow.namespace, library, workflow.settings, spec=workflow.spec)
            case operations.ReadConfigMap(name, key):
                return await read_parameter(api, workflow.namespace, name, key)
            case operations.ReadCache():
                return await self._caches.read(workflow.namespace, chore)
            case operations.WriteCache():
                return await self._caches.write(workflow.namespace, chore)
            case operations.CreateClaim():
                return await pvc_and_pdb.create_claim(api, workflow, chore)
            case operations.DeleteClaim(name=name):
                unprotect = self._options.environment.removes_claim_protection
                return await pvc_and_pdb.delete_claim(api, workflow, name, unprotect)
            case operations.CreateBudget(spec):
                return await pvc_and_pdb.create_budget(api, workflow, spec)
            case operations.DeleteBudget():
                return await pvc_and_pdb.delete_budget(api, workflow)
            case operations.DeleteArtifacts(artifacts):
                owner = {"name": workflow.name, "namespace": workflow.namespace, "uid": workflow.uid}
                executor = self._configuration.now.executor
                return await delete_artifacts(api, owner, str(order.request), artifacts, self._options, executor)
            case _:
                assert_never(chore)
