"""Reading the WorkflowTemplate that a workflow names. It is read once, so a later edit does not change the run."""

from typing import Any

import msgspec

from controller.kube.api import Api, ApiError, path_of, root_of
from controller.kube.statuses import UNREADABLE, shallow
from controller.model.names import API_VERSION
from controller.service.admission import Shared, SharedName, template_of


class _Template(msgspec.Struct):
    spec: dict[str, Any] = {}


async def read_shared(api: Api, namespace: str, spec: Any) -> Shared:
    name = template_of(spec)
    return {name: await _read(api, namespace, name)} if name else {}


async def _read(api: Api, namespace: str, name: SharedName) -> dict[str, Any] | str:
    scope = namespace if name.kind == "WorkflowTemplate" else ""
    try:
        raw = await api.get(path_of(root_of(API_VERSION), f"{name.kind.lower()}s", scope, name.name))
    except ApiError as error:
        if error.transient:
            raise
        return str(error)
    try:
        return shallow(msgspec.json.decode(raw, type=_Template).spec)
    except UNREADABLE as error:
        return f'{name.kind} "{name.name}" cannot be read: {error}'
