"""Operations in a local run: reading WorkflowTemplates and ConfigMaps, the memoize cache, and artifactGC."""

import hashlib
import os
from pathlib import Path
from typing import Any, assert_never
from urllib.parse import quote

import msgspec

from tiphys.controller.lint.analysis.template_refs import spec_or_reason
from tiphys.controller.local.local_objects import LocalConfigMap, LocalObjects
from tiphys.controller.local.processes.process import reason_of
from tiphys.controller.local.steps.artifact_process import TransferRequest
from tiphys.controller.local.steps.artifacts import run_transfers
from tiphys.controller.local.steps.context import LocalRunContext
from tiphys.controller.local.steps.pod_fields import cannot_honour
from tiphys.controller.model import names
from tiphys.controller.model.events import operations
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.service.admission import WorkflowTemplateName, late_workflow_template
from tiphys.controller.service.runtime import TerminalError
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.store.atomic_file import atomic_write, make_folder

_TYPE_LABEL = f"{names.ARGO}configmap-type"


class LocalOperations:
    """Carries out an operation without a cluster, or raises `TerminalError`. The cache is files under `folder`."""

    def __init__(self, context: LocalRunContext, local_objects: LocalObjects, folder: Path) -> None:
        self._context = context
        self._local_objects = local_objects
        self._caches = folder / ".memoize"

    async def do(self, workflow: WorkflowAdmitted, operation: operations.Operation) -> Any:
        try:
            return await self._do(workflow, operation)
        except OSError as error:
            raise TerminalError(reason_of(error)) from error

    async def _do(self, workflow: WorkflowAdmitted, operation: operations.Operation) -> Any:
        match operation:
            case operations.ReadTemplate(workflow_template):
                scope, _, bare = workflow_template.partition("/")
                name = WorkflowTemplateName.of(bare, scope == "cluster")
                template = spec_or_reason(name, self._local_objects.templates)
                return late_workflow_template(name, template, workflow.settings, workflow.spec)
            case operations.ReadConfigMap(config_map, key):
                return self._parameter(config_map, key)
            case operations.ReadCache():
                return _read(self._entry(workflow, operation))
            case operations.WriteCache():
                _write(self._entry(workflow, operation), {"created": wall_clock(), "outputs": operation.outputs})
            case operations.CreatePVC() | operations.DeletePVC():
                raise cannot_honour("volumeClaimTemplates")
            case operations.CreatePDB() | operations.DeletePDB():
                pass  # Nothing evicts a process.
            case operations.DeleteArtifacts(artifacts):
                processes = self._context.processes
                result = await run_transfers(TransferRequest(deletions=artifacts), processes, processes.skip_grace)
                if result.lost:
                    raise TerminalError(result.lost)
            case _:
                assert_never(operation)
        return None

    def _parameter(self, name: str, key: str) -> str | None:
        """As on a cluster, a ConfigMap with no label is not there."""
        purpose = self._local_objects.config_maps.get(name, LocalConfigMap()).metadata.labels.get(_TYPE_LABEL)
        if purpose and purpose != "Parameter":
            raise TerminalError(f"the ConfigMap '{name}' gives parameters only with the label {_TYPE_LABEL}: Parameter")
        return self._local_objects.value(name, key) if purpose else None

    def _entry(self, workflow: WorkflowAdmitted, operation: operations.ReadCache | operations.WriteCache) -> Path:
        """A key may be too long for a file's name."""
        digest = hashlib.sha256(f"{operation.name}/{operation.key}".encode()).hexdigest()
        return self._caches / f"{workflow.namespace}.{quote(operation.name, safe='')[:150]}" / digest


def _read(entry: Path) -> Any:
    try:
        return msgspec.json.decode(entry.read_bytes())
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise TerminalError(f"malformed cache entry {entry}: {error}") from error


def _write(entry: Path, content: dict[str, Any]) -> None:
    """Whole or not at all, as another run may be reading."""
    make_folder(entry.parent)
    with atomic_write(entry, os.replace) as draft:
        draft.write_bytes(to_json(content))
