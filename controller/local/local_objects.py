"""The WorkflowTemplates and ConfigMaps that a local run finds in its files, in place of a cluster's."""

from dataclasses import dataclass, field

from tiphys.controller.model.spec.base import Metadata, SpecPart
from tiphys.controller.service.admission import WorkflowTemplates


class LocalConfigMap(SpecPart, frozen=True):
    metadata: Metadata = Metadata()
    data: dict[str, str] = {}  # noqa: RUF012


@dataclass(frozen=True, slots=True)
class LocalObjects:
    """Objects by name. Their namespaces are ignored."""

    templates: WorkflowTemplates = field(default_factory=dict)
    config_maps: dict[str, LocalConfigMap] = field(default_factory=dict)

    def value(self, name: str, key: str) -> str | None:
        return self.config_maps.get(name, LocalConfigMap()).data.get(key)

    @staticmethod
    def missing_key_message(name: str, key: str) -> str:
        return f"the files given hold no ConfigMap '{name}' with the key '{key}'"
