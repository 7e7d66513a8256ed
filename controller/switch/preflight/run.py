"""One preflight, from the kubeconfig to the report."""

from dataclasses import asdict

from tiphys.controller.kube.client.connect import connect
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.config.options import Kubeconfig
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.switch.preflight.installation import NotFound, find_installation
from tiphys.controller.switch.preflight.report import Report, Subject
from tiphys.controller.switch.preflight.resources import ResourceChecks
from tiphys.controller.switch.preflight.settings import check_command_line, check_config, check_version
from tiphys.controller.switch.preflight.values import values_for


async def preflight(kubeconfig: Kubeconfig, deployment: str) -> Report:
    """What could not be checked is a blocker too. Raises `NoCluster`."""
    report = Report()
    async with connect(**asdict(kubeconfig)) as cluster:
        try:
            argo = await find_installation(cluster.api, kubeconfig.namespace, cluster.namespace, deployment)
        except (NotFound, ApiError) as error:
            report.block(Subject("Deployment"), "", f"Argo's controller was not found: {error}")
            return report
        command_line = argo.command_line
        check_version(argo, report)
        environment, settings = check_command_line(argo, report)
        config_watcher = ConfigWatcher(command_line.configmap, environment, command_line.watched)
        config_watcher.now = config = check_config(argo, report)
        watched = command_line.watched or config.namespace
        report.argo = {
            "namespace": argo.subject.namespace,
            "deployment": argo.subject.name,
            "version": argo.version,
            "replicas": argo.deployment["spec"].get("replicas", 1),
            "configMap": command_line.configmap,
            "managedNamespace": watched,
            "instanceID": config.instance_id,
            "leaderElection": command_line.has_leader_election,
        }
        report.values = values_for(argo, config, report)
        checks = ResourceChecks(cluster.api, command_line.namespace, argo.release, config_watcher, settings)
        await checks.check_all(watched, bool(command_line.watched), report)
    return report
