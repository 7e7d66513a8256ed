"""The sources of evidence that one process shares among all its pods."""

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.evidence.hosts import HostReader
from tiphys.controller.kube.evidence.warning_events import WarningWatch


class Evidence:
    def __init__(self, api: Api) -> None:
        self.warnings = WarningWatch(api)
        self.hosts = HostReader(api)
