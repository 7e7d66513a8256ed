"""Which part of the Kubernetes runtime does each operation."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, assert_never

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.gc.artifact_gc_pods import delete_artifacts
from tiphys.controller.kube.operations import pvc_and_pdb
from tiphys.controller.kube.operations.memoize_cache import MemoizeCaches
from tiphys.controller.kube.pod_spec.signatures import signature_for
from tiphys.controller.kube.references.config_maps import read_parameter
from tiphys.controller.kube.references.workflow_templates import read_workflow_template
from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.events import operations
from tiphys.controller.service.runtime import EffectRequest, RetryableError, TerminalError


class KubernetesOperations:
    """Carries out an `Operation` and gives its result. Raises `RetryableError` or `TerminalError`."""

    def __init__(self, api: Api, config_watcher: ConfigWatcher, options: Options) -> None:
        self._api = api
        self._config_watcher = config_watcher
        self._options = options
        self._caches = MemoizeCaches(api)
        self._attempted = weakref.WeakSet[EffectRequest]()

    async def do(self, effect_request: EffectRequest, operation: operations.Operation) -> Any:
        try:
            return await self._do(effect_request, operation)
        except ApiError as error:
            raise (RetryableError if error.retryable else TerminalError)(str(error)) from error

    async def _do(self, effect_request: EffectRequest, operation: operations.Operation) -> Any:
        api = self._api
        workflow = effect_request.workflow
        match operation:
            case operations.ReadTemplate(workflow_template):
                return await read_workflow_template(
                    api, workflow.namespace, workflow_template, workflow.settings, spec=workflow.spec
                )
            case operations.ReadConfigMap(name, key):
                return await read_parameter(api, workflow.namespace, name, key)
            case operations.ReadCache():
                return await self._caches.read(workflow.namespace, operation)
            case operations.WriteCache():
                return await self._caches.write(workflow.namespace, operation)
            case operations.CreatePVC():
                return await pvc_and_pdb.create_pvc(api, workflow, operation)
            case operations.DeletePVC(name=name):
                unprotect = self._options.environment.removes_pvc_protection
                return await pvc_and_pdb.delete_pvc(api, workflow, name, unprotect)
            case operations.CreatePDB(spec):
                return await pvc_and_pdb.create_pdb(api, workflow, spec)
            case operations.DeletePDB():
                return await pvc_and_pdb.delete_pdb(api, workflow)
            case operations.DeleteArtifacts(artifacts):
                return await self._delete_artifacts(effect_request, artifacts)
            case _:
                assert_never(operation)

    async def _delete_artifacts(self, effect_request: EffectRequest, artifacts: Sequence[Artifact]) -> None:
        workflow = effect_request.workflow
        # Once this process has shown a signature on a pod, anyone may have copied it.
        is_first_attempt = effect_request not in self._attempted
        self._attempted.add(effect_request)
        await delete_artifacts(
            self._api,
            {"name": workflow.name, "namespace": workflow.namespace, "uid": workflow.uid},
            str(effect_request.request),
            artifacts,
            self._options,
            self._config_watcher.now.executor,
            sign=lambda name: signature_for(replace(effect_request, name=name)),
            may_be_inherited=is_first_attempt,
        )
