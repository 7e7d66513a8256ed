"""A controller that has a namespace to itself."""

from dataclasses import dataclass

import yaml

from tests.cluster.faults import Stage, said
from tests.cluster.workflows import Space
from tests.harness import argo_database
from tests.harness.processes import Controller

CONFIG_MAP = "workflow-controller-configmap"


@dataclass
class OwnInstall:
    space: Space
    controller: Controller
    stage: Stage

    def launch(self, *arguments):
        self.controller.start("--namespace", self.space.name, "--namespaced", *arguments)

    async def start(self, *arguments, **settings):
        """It returns once the controller is at work."""
        if settings:
            await self.space.create("Secret", argo_database.SECRET, stringData=argo_database.CREDENTIALS)
            await self.space.create("ConfigMap", CONFIG_MAP, data={"config": yaml.safe_dump(settings)})
        starts = self.controller.stderr.read_text().count("watching the Workflows")
        self.launch(*arguments)
        await said(self.controller, "watching the Workflows", starts + 1)
