"""Reading the WorkflowTemplates that a workflow names. Each is read once, so a later edit does not change the run."""

from typing import Any

import msgspec

from tiphys.controller.engine.core.size_limits import MAX_WORKFLOW_TEMPLATE_BYTES
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of, root_of
from tiphys.controller.kube.status.parse import PARSE_ERRORS, depth_checked
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName, WorkflowTemplates
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.names import API_VERSION
from tiphys.controller.service.admission import late_workflow_template, templates_to_read
from tiphys.controller.service.runtime import RetryableError

MAX_WORKFLOW_TEMPLATES = 200


class _Template(msgspec.Struct):
    spec: dict[str, Any] = {}


async def read_referenced_templates(
    api: Api,
    namespace: str,
    spec: Any,
    *,
    known: WorkflowTemplates | None = None,
    defaults: dict[str, Any] | None = None,
) -> WorkflowTemplates:
    """All that `admission` needs. What is `known` is not read again. Raises a transient ApiError."""
    templates = dict(known or {})
    bytes_left = MAX_WORKFLOW_TEMPLATE_BYTES
    while names := templates_to_read(spec, templates, defaults):
        for name in names:
            too_many = f"a workflow may refer to at most {MAX_WORKFLOW_TEMPLATES} WorkflowTemplates"
            too_large = f"the WorkflowTemplates of a workflow may take at most {MAX_WORKFLOW_TEMPLATE_BYTES >> 20} MiB"
            may_read = len(templates) < MAX_WORKFLOW_TEMPLATES and bytes_left > 0
            read = await read_template(api, namespace, name) if may_read else too_many
            bytes_left -= size_of(read)
            templates[name] = read if bytes_left > 0 else too_large
    return templates


async def read_workflow_template(
    api: Api, namespace: str, workflow_template: str, settings: Settings, *, spec: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The answer to `ReadTemplate`. `spec` is the admitted one, whose `templateDefaults` the templates get."""
    scope, _, rest = workflow_template.partition("/")
    name = WorkflowTemplateName.of(rest, scope == "cluster")
    try:
        return late_workflow_template(name, await read_template(api, namespace, name), settings, spec or {})
    except ApiError as error:
        raise RetryableError(f"{name} cannot be read: {error}") from error


async def read_template(api: Api, namespace: str, name: WorkflowTemplateName) -> dict[str, Any] | str:
    """Its spec, or why that cannot be had. Raises a transient ApiError."""
    scope = namespace if name.kind == "WorkflowTemplate" else ""
    try:
        raw = await api.get(path_of(root_of(API_VERSION), f"{name.kind.lower()}s", scope, name.name))
    except ApiError as error:
        if error.transient:
            raise
        return str(error)
    try:
        return depth_checked(msgspec.json.decode(raw, type=_Template).spec)
    except PARSE_ERRORS as error:
        return f"{name} cannot be read: {error}"
