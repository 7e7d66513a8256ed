"""Reading the ConfigMaps that workflows name."""

import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import ObjectMeta, config_map_path
from tiphys.controller.model.names import ARGO
from tiphys.controller.service.runtime import TerminalError

TYPE_LABEL = ARGO + "configmap-type"


class ConfigMap(Struct, frozen=True):
    """`purpose` is its `configmap-type` label."""

    metadata: ObjectMeta
    data: dict[str, str] = {}

    @property
    def purpose(self) -> str:
        return self.metadata.labels.get(TYPE_LABEL, "")


async def find_config_map(api: Api, namespace: str, name: str) -> ConfigMap | None:
    raw = await api.find(config_map_path(namespace, name)) if name else None
    return None if raw is None else msgspec.json.decode(raw, type=ConfigMap)


async def read_parameter(api: Api, namespace: str, name: str, key: str) -> str | None:
    """As for Argo, one with no label is not there: the label is its owner's consent to show it in a status."""
    found = await find_config_map(api, namespace, name)
    if found is None or not found.purpose:
        return None
    if found.purpose != "Parameter":
        raise TerminalError(f"the ConfigMap '{name}' gives parameters only with the label {TYPE_LABEL}: Parameter")
    return found.data.get(key)
