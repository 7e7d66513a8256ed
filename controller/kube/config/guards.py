"""The settings in Argo's ConfigMap that restrict, protect or preserve something."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from tiphys.controller.argo_database.settings import Persistence

_NAMESPACE = r"^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$"


class _Part(Struct, frozen=True, rename="camel"):
    pass


class Restrictions(_Part, frozen=True):
    """`workflowRestrictions`."""

    template_referencing: Literal["", "Strict", "Secure"] = ""


class Guards(_Part, frozen=True):
    """The keys of the ConfigMap that count even when another of its keys is broken."""

    workflow_restrictions: Restrictions = Restrictions()
    persistence: Persistence = Persistence()
    namespace: Annotated[str, Meta(pattern=_NAMESPACE)] = ""
    disable_agent_pod_creation: bool = False
    kube_config: dict[str, Any] | None = None
