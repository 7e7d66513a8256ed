"""What a cluster would hold for workflows to name. A local run finds it among its files, whatever the namespace."""

from dataclasses import dataclass, field

from tiphys.controller.model.spec.base import Metadata, Part
from tiphys.controller.service.admission import Shared


class ConfigMap(Part, frozen=True):
    metadata: Metadata = Metadata()
    data: dict[str, str] = {}  # noqa: RUF012


@dataclass(frozen=True, slots=True)
class Given:
    templates: Shared = field(default_factory=dict)
    config_maps: dict[str, ConfigMap] = field(default_factory=dict)

    def value(self, name: str, key: str) -> str | None:
        return self.config_maps.get(name, ConfigMap()).data.get(key)

    @staticmethod
    def lacks(name: str, key: str) -> str:
        return f"the files given hold no ConfigMap '{name}' with the key '{key}'"
