"""A private cluster on which Argo and Tiphys each serve one namespace."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from tests.harness import layers, provision, s3
from tests.harness.api import RBAC, Api, documents
from tests.harness.cluster import Cluster
from tests.harness.conformance.cases import SETTINGS
from tests.harness.differential.generator.leaves import CONFIG_MAP, CONFIG_MAP_DATA, IMAGE
from tests.harness.processes import Controller, Process

ARGO_NAMESPACE, TIPHYS_NAMESPACE = "side-a", "side-t"
ARGO_OUTPUT = "argo.stderr"
_LESS_GARBAGE_COLLECTION = {"GOGC": "400", "GOMEMLIMIT": "6GiB"}  # The API server is what limits a run.
_ARGOEXEC = "argoexec:v4.1.2"


def start_cluster(cluster: Cluster, folder: Path, argoexec: Path | None) -> None:
    """Only with `argoexec` does it have a node."""
    cluster.up(node=argoexec is not None, environment=_LESS_GARBAGE_COLLECTION)
    provision.install_crds_of_argo_alone(cluster)
    if argoexec is None:
        provision.install_crds(cluster)
        return
    provision.provision(cluster)
    s3.start_s3(cluster)
    _add_image(cluster, folder, _ARGOEXEC, argoexec, "bin/argoexec")
    _add_image(cluster, folder, IMAGE, layers.STAND_INS / "probe", "probe")


def _add_image(cluster: Cluster, folder: Path, name: str, program: Path, inside: str) -> None:
    target = folder / name / inside
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(program, target)
    cluster.add_image(name, folder / name, {"Entrypoint": [f"/{inside}"]}, on_busybox=True)


async def prepare(api: Api) -> None:
    """Both namespaces, and the one ConfigMap that both controllers read."""
    settings = documents(SETTINGS)[0]
    settings["data"] |= {
        # Argo reads a value as a block of YAML only if it has a line break.
        "images": f"{IMAGE}: {{entrypoint: [/probe]}}\n",
        "nodeEvents": "enabled: false\n",
        "workflowEvents": "enabled: false\n",
    }
    await api.ensure(settings, "default")
    values = {"name": CONFIG_MAP, "labels": {"workflows.argoproj.io/configmap-type": "Parameter"}}
    for namespace in (ARGO_NAMESPACE, TIPHYS_NAMESPACE):
        binding = {
            "apiVersion": f"{RBAC}/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "default"},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
        }
        keys = {"accesskey": s3.ACCESS_KEY, "secretkey": s3.SECRET_KEY}
        for each in (
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}},
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "my-minio-cred"}, "stringData": keys},
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": values, "data": CONFIG_MAP_DATA},
            binding,
        ):
            await api.ensure(each, namespace)


@contextlib.contextmanager
def running_argo(cluster: Cluster, folder: Path, program: Path) -> Iterator[Process]:
    """It runs in the cluster's network, since its ports are fixed."""
    flags = f"--namespaced --managed-namespace {ARGO_NAMESPACE} --qps 10000 --burst 10000 --loglevel error"
    images = f"--executor-image {_ARGOEXEC} --executor-image-pull-policy IfNotPresent"
    env = os.environ | _LESS_GARBAGE_COLLECTION | {"LEADER_ELECTION_DISABLE": "true", "DEFAULT_REQUEUE_TIME": "1s"}
    with (folder / ARGO_OUTPUT).open("a") as output:
        process = Process(cluster.inside(program, *flags.split(), *images.split()), output, env)
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def running_tiphys(cluster: Cluster, folder: Path, constants: dict[str, object]) -> Iterator[Process]:
    controller = Controller(cluster, folder)
    controller.constants = constants
    controller.start("--namespaced", "--managed-namespace", TIPHYS_NAMESPACE, "--loglevel", "warn", inside=True)
    try:
        yield controller.process
    finally:
        controller.terminate()  # So that it gives up the Lease.
        controller.close()
