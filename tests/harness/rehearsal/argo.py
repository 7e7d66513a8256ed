"""Argo as its Helm chart installs it: with no leader election, and with the release's name before its ConfigMap's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.harness import argo_database, provision, s3, tools
from tests.harness.api import RBAC, Api, Object, documents
from tests.harness.argo_database import ArgoDatabase
from tests.harness.cluster import Cluster
from tests.harness.conformance.cases import SETTINGS
from tests.harness.daemons import NODE_IP
from tests.harness.managed.namespaces import EXECUTOR_RULE

HOME, TEAM = "argo", "team"
CONTROLLER = "prod-argo-workflows-workflow-controller"
CONFIG_MAP = f"{CONTROLLER}-configmap"
SERVER_PORT = 2746


def controller_deployment(variables: dict[str, str] | None = None, *more_arguments: str) -> Object:
    labels = {"app": "workflow-controller", "app.kubernetes.io/instance": "prod"}
    env = {"LEADER_ELECTION_DISABLE": "true"} | (variables or {})
    container = {
        "name": "controller",
        "image": "quay.io/argoproj/workflow-controller:v4.1.2",
        "command": ["workflow-controller"],
        "args": ["--configmap", CONFIG_MAP, "--executor-image", "quay.io/argoproj/argoexec:v4.1.2", *more_arguments],
        "env": [{"name": name, "value": value} for name, value in env.items()],
    }
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 2}}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": CONTROLLER}, "spec": spec}


def add_program(cluster: Cluster, name: str, program: Path) -> None:
    """As an image of its name."""
    root = cluster.state / "roots" / name
    (root / "bin").mkdir(parents=True)
    shutil.copy(program, root / "bin")
    cluster.add_image(name, root, {"Entrypoint": [f"/bin/{program.name}"]}, on_busybox=True)


def _object(kind: str, name: str, version: str = "v1", **fields: object) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def _binding(kind: str, role: str, namespace: str) -> Object:
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}]
    reference = {"apiGroup": RBAC, "kind": kind, "name": role}
    return _object(f"{kind}Binding", "argo", f"{RBAC}/v1", roleRef=reference, subjects=subjects)


async def install(cluster: Cluster, api: Api, programs: Path, database: ArgoDatabase) -> None:
    """All but its controller's Deployment."""
    provision.provision(cluster)
    provision.install_crds_of_argo_alone(cluster)
    s3.start_s3(cluster)
    for name in ("workflow-controller", "argoexec"):
        add_program(cluster, name, programs / name)
    forward = [sys.executable, "-m", "tests.harness.rehearsal.forward", str(database.server.port), database.socket]
    cluster.start_inside("database", *forward)
    config = {key: yaml.safe_load(text) for key, text in documents(SETTINGS)[0]["data"].items()} | {
        "persistence": database.settings(NODE_IP, archive=True, archiveTTL="30d", nodeStatusOffLoad=True),
        "synchronization": database.settings(NODE_IP, controllerName="prod", pollSeconds=2),
        "workflowRestrictions": {"templateReferencing": "Secure"},
        "workflowDefaults": {"spec": {"podSpecPatch": "terminationGracePeriodSeconds: 2"}},
    }
    rules = [EXECUTOR_RULE, {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]
    rules += [
        {"apiGroups": ["argoproj.io"], "resources": ["workflowtasksets", "workflowtasksets/status"], "verbs": ["*"]}
    ]
    token = {"name": "default.service-account-token", "annotations": {"kubernetes.io/service-account.name": "default"}}
    objects = {
        HOME: [
            _object("Secret", argo_database.SECRET, stringData=argo_database.CREDENTIALS),
            _object("ConfigMap", CONFIG_MAP, data={"config": yaml.safe_dump(json.loads(json.dumps(config)))}),
            _binding("ClusterRole", "cluster-admin", HOME),
        ],
        TEAM: [
            _object("Secret", "my-minio-cred", stringData={"accesskey": s3.ACCESS_KEY, "secretkey": s3.SECRET_KEY}),
            _object("Role", "executor", f"{RBAC}/v1", rules=rules),
            _binding("Role", "executor", TEAM),
            _object("Secret", "", type="kubernetes.io/service-account-token") | {"metadata": token},  # For the agent.
        ],
    }
    for namespace, own in objects.items():
        for each in (_object("Namespace", namespace), _object("ServiceAccount", "default"), *own):
            await api.ensure(each, namespace)


class ArgoServer:
    """The real one, and the `argo` command that talks to it."""

    def __init__(self, cluster: Cluster, programs: Path) -> None:
        self._cluster = cluster
        self._program = programs / "argo"

    def start(self) -> None:
        flags = f"server --auth-mode server --secure=false --namespace {HOME} --configmap {CONFIG_MAP}"
        variables = [f"KUBECONFIG={self._cluster.state}/kubeconfig"]
        self._cluster.start_inside("argo-server", "env", *variables, self._program, *flags.split())

    def __call__(self, *arguments: str) -> str:
        variables = {"ARGO_SERVER": f"127.0.0.1:{SERVER_PORT}", "ARGO_SECURE": "false", "ARGO_NAMESPACE": TEAM}
        variables["ARGO_TOKEN"] = "unused"  # The command insists on one.
        command = self._cluster.inside(self._program, *arguments)
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        if done.returncode:
            raise tools.ClusterError(f"`argo {' '.join(arguments)}` failed:\n{done.stderr}")
        return done.stdout
