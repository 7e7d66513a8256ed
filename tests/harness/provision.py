"""Giving a bare cluster what Tiphys needs of it."""

from tests.harness import executor, packaging
from tests.harness.cluster import REPOSITORY, Cluster
from tests.harness.images import Images
from tests.harness.tools import ClusterError

CRDS = REPOSITORY / "deploy/crds"


def install_crds(cluster: Cluster) -> None:
    cluster.kubectl("apply", "--kustomize", CRDS)
    cluster.wait_for("wait", "crd", "--all", "--for=condition=Established", "--timeout=5s")


def provision(cluster: Cluster) -> None:
    """Install the CRDs, and serve Tiphys's image."""
    install_crds(cluster)
    if not executor.compiler():
        raise ClusterError("the executor image needs a C compiler: install one as `cc`, or name it in CC")
    Images(cluster.state / "images").add("tiphys", packaging.image_layers(), packaging.CONFIG)
