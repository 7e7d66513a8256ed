"""Which part of the Kubernetes runtime does each chore."""

from typing import Any, assert_never

from controller.kube import belongings
from controller.kube.api import Api, ApiError
from controller.kube.artifact_gc import delete_artifacts
from controller.kube.caches import Caches
from controller.kube.config_maps import read_parameter
from controller.kube.configuration import Configuration
from controller.kube.options import Options
from controller.kube.shared_templates import read_library
from controller.model import chores
from controller.service.runtime import Order, Refused, TryAgain


class Chores:
    def __init__(self, api: Api, configuration: Configuration, options: Options) -> None:
        self._api, self._configuration, self._options, self._caches = api, configuration, options, Caches(api)

    async def do(self, order: Order, chore: chores.Chore) -> Any:
        try:
            return await self._do(order, chore)
        except ApiError as error:
            raise (TryAgain if error.passes else Refused)(str(error)) from error

    async def _do(self, order: Order, chore: chores.Chore) -> Any:
        api, workflow = self._api, order.workflow
        match chore:
            case chores.ReadTemplate(library):
                return await read_library(api, workflow.namespace, library, workflow.settings, spec=workflow.spec)
            case chores.ReadConfigMap(name, key):
                return await read_parameter(api, workflow.namespace, name, key)
            case chores.ReadCache():
                return await self._caches.read(workflow.namespace, chore)
            case chores.WriteCache():
                return await self._caches.write(workflow.namespace, chore)
            case chores.CreateClaim():
                return await belongings.create_claim(api, workflow, chore)
            case chores.DeleteClaim(name=name):
                unprotect = self._options.environment.removes_claim_protection
                return await belongings.delete_claim(api, workflow, name, unprotect)
            case chores.CreateBudget(spec):
                return await belongings.create_budget(api, workflow, spec)
            case chores.DeleteBudget():
                return await belongings.delete_budget(api, workflow)
            case chores.DeleteArtifacts(artifacts):
                owner = {"name": workflow.name, "namespace": workflow.namespace, "uid": workflow.uid}
                executor = self._configuration.now.executor
                return await delete_artifacts(api, owner, str(order.request), artifacts, self._options, executor)
            case _:
                assert_never(chore)
