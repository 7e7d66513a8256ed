"""Reading the WorkflowTemplates that a workflow names. Each is read once, so a later edit does not change the run."""

from typing import Any

import msgspec

from tiphys.controller.engine.core.size_limits import MAX_LIBRARY_BYTES
from tiphys.controller.kube.client.api import Api, ApiError, path_of, root_of
from tiphys.controller.kube.workflows.status_parse import UNREADABLE, shallow
from tiphys.controller.lint.analysis.template_refs import Shared, SharedName
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.names import API_VERSION
from tiphys.controller.service.admission import late_library, still_to_read
from tiphys.controller.service.runtime import TryAgain

MOST_LIBRARIES = 200


class _Template(msgspec.Struct):
    spec: dict[str, Any] = {}


async def read_shared(
    api: Api, namespace: str, spec: Any, *, known: Shared | None = None, defaults: dict[str, Any] | None = None
) -> Shared:
    """All that `admission` needs. What is `known` is not read again. Raises a transient ApiError."""
    shared, room = dict(known or {}), MAX_LIBRARY_BYTES
    while names := still_to_read(spec, shared, defaults):
        for name in names:
            too_many = f"a workflow may refer to at most {MOST_LIBRARIES} WorkflowTemplates"
            too_large = f"the WorkflowTemplates of a workflow may take at most {MAX_LIBRARY_BYTES >> 20} MiB"
            read = await read_template(api, namespace, name) if len(shared) < MOST_LIBRARIES and room > 0 else too_many
            room -= size_of(read)
            shared[name] = read if room > 0 else too_large
    return shared


async def read_library(
    api: Api, namespace: str, library: str, settings: Settings, *, spec: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The answer to `ReadTemplate`. `spec` is the admitted one, whose `templateDefaults` the templates get."""
    scope, _, rest = library.partition("/")
    name = SharedName.of(rest, scope == "cluster")
    try:
        return late_library(name, await read_template(api, namespace, name), settings, spec or {})
    except ApiError as error:
        raise TryAgain(f"{name} cannot be read: {error}") from error


async def read_template(api: Api, namespace: str, name: SharedName) -> dict[str, Any] | str:
    """Its spec, or why that cannot be had. Raises a transient ApiError."""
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
        return f"{name} cannot be read: {error}"
