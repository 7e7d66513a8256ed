"""The containers of a template's pod, as its author wrote them."""

from dataclasses import dataclass

from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.model.pods import MAIN
from tiphys.controller.model.spec.base import Kubernetes
from tiphys.controller.model.spec.workflow import Template


@dataclass(frozen=True, slots=True)
class Containers:
    """A pod's containers, with their variables substituted."""

    own: list[Kubernetes]  # The step's: `main`, or the members of a set.
    sidecars: list[Kubernetes]
    init: list[Kubernetes]
    members: dict[str, tuple[str, ...]]  # Of a set, each with its dependencies.
    script: str | None
    member_mounts: tuple[str, ...]

    @property
    def all(self) -> list[Kubernetes]:
        return [*self.own, *self.sidecars, *self.init]


def containers_of(scope: Scope, template: Template) -> Containers:
    members: dict[str, tuple[str, ...]] = {}
    script = None
    shared = []
    if group := template.container_set:
        own = scope.substitute(group.containers)
        shared = scope.substitute(group.volume_mounts)
        for container in own:
            members[container.get("name", "")] = tuple(container.pop("dependencies", None) or ())
            _mount(container, shared)
    else:
        main = scope.substitute(template.container or template.script or {}) | {"name": MAIN}
        script = main.pop("source", None) or None
        own = [main]
    sidecars = scope.substitute(template.sidecars)
    init = scope.substitute(template.init_containers)
    mains = [each for each in own if each.get("name") == MAIN] or own
    mounts = [mount for each in mains for mount in each.get("volumeMounts") or ()]
    for container in (*sidecars, *init):
        if container.get("mirrorVolumeMounts"):  # It stays, for the mounts that a runtime adds.
            _mount(container, mounts)
    member_mounts = tuple(str(each.get("mountPath")) for each in mounts if group and each not in shared)
    return Containers(own, sidecars, init, members, script, member_mounts)


def _mount(container: Kubernetes, more: list[Kubernetes]) -> None:
    by_path = {mount.get("mountPath"): mount for mount in [*more, *(container.get("volumeMounts") or ())]}
    if by_path:
        container["volumeMounts"] = list(by_path.values())
