"""Giving a bare cluster what Tiphys needs of it."""

import tempfile
from pathlib import Path

from tests.harness import executor
from tests.harness.cluster import REPOSITORY, Cluster
from tests.harness.tools import ClusterError

CRDS = REPOSITORY / "deploy/crds"


def provision(cluster: Cluster) -> None:
    """Install the CRDs, and serve the executor image."""
    cluster.kubectl("apply", "--kustomize", CRDS)
    cluster.wait_for("wait", "crd", "--all", "--for=condition=Established", "--timeout=5s")
    if not executor.compiler():
        raise ClusterError("the executor image needs a C compiler: install one as `cc`, or name it in CC")
    with tempfile.TemporaryDirectory() as root:
        executor.build_root(Path(root))
        cluster.add_image(executor.IMAGE.partition(":")[0], Path(root), executor.IMAGE_CONFIG)
