"""How an operator has set the process up, with flags and environment variables."""

from dataclasses import dataclass

from tiphys.controller.kube.config.environment import Environment
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.json_size import DEFAULT_MEMORY_LIMIT
from tiphys.store.interface import Backend
from tiphys.store.retention import RetentionPolicy

DEFAULT_CONFIGMAP = "workflow-controller-configmap"


@dataclass(frozen=True)
class Kubeconfig:
    """kubectl's flags of these names. Each is empty unless it is given."""

    kubeconfig: str = ""
    context: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class CommonOptions:
    """What the controller and the recorder have in common."""

    log: Backend
    namespaced: bool
    managed_namespace: str
    output_lines: int
    health_port: int
    retention: RetentionPolicy

    def watched_namespace(self, own: str) -> str:
        """Empty for all of them."""
        return (self.managed_namespace or own) if self.namespaced else ""


@dataclass(frozen=True)
class Options:
    """The flags of `tiphys controller`. Unlike the ConfigMap, they never change while it runs."""

    serving: CommonOptions
    settings: Settings
    configmap: str
    executor_image: str
    executor_image_pull_policy: str | None
    finalizer: bool
    always_wrap: bool
    qps: float
    burst: int
    metrics_port: int | None
    allowed_registries: tuple[str, ...] = ()
    environment: Environment = Environment()  # noqa: RUF009
    memory_limit: int = DEFAULT_MEMORY_LIMIT
    is_configmap_named: bool = False  # It is then waited for, if it is missing.
    hand_back: bool = False
    kubeconfig: Kubeconfig = Kubeconfig()

    @property
    def is_replica(self) -> bool:
        return self.serving.log.server is not None
