"""Giving a bare cluster what Tiphys needs of it."""

import yaml

from tests.harness import executor, packaging
from tests.harness.api import Object
from tests.harness.cluster import REPOSITORY, Cluster
from tests.harness.images import Images
from tests.harness.tools import ClusterError

CRDS = REPOSITORY / "deploy/crds"
CHART = REPOSITORY / "deploy/helm/tiphys"
KINDS_OF_ARGO_ALONE = ("WorkflowTaskSet", "WorkflowArtifactGCTask")


def install_crds(cluster: Cluster) -> None:
    cluster.kubectl("apply", "--kustomize", CRDS)
    cluster.wait_for("wait", "crd", "--all", "--for=condition=Established", "--timeout=5s")


def install_crds_of_argo_alone(cluster: Cluster) -> None:
    """Its controller does not start without them."""
    (crds := cluster.state / "argo-crds.yaml").write_text(yaml.safe_dump_all(map(_open_crd, KINDS_OF_ARGO_ALONE)))
    cluster.kubectl("apply", "--filename", crds)
    cluster.wait_for("wait", "--filename", str(crds), "--for=condition=Established", "--timeout=5s")


def _open_crd(kind: str) -> Object:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.argoproj.io"},
        "spec": {"group": "argoproj.io", "scope": "Namespaced", "names": names, "versions": [version]},
    }


def volume_for_log(cluster: Cluster, namespace: str) -> Object:
    """The kubelet applies `fsGroup` to a local volume, as it does to a cloud's disk, and not to a `hostPath`."""
    (cluster.state / "var-lib" / namespace).mkdir()
    on_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node"]}]}
    spec = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "claimRef": {"namespace": namespace, "name": "tiphys"},
        "local": {"path": f"/var/lib/{namespace}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
    }
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": namespace}, "spec": spec}


def provision(cluster: Cluster) -> None:
    """Install the CRDs, and serve Tiphys's image."""
    install_crds(cluster)
    if not executor.compiler():
        raise ClusterError("the executor image needs a C compiler: install one as `cc`, or name it in CC")
    Images(cluster.state / "images").add("tiphys", packaging.image_layers(), packaging.CONFIG)
