"""The tests of one worker share a private cluster, and each has a namespace and a controller of its own."""

import contextlib

import pytest

from tests.cluster.faults import HURRIED, Stage
from tests.cluster.own_install import OwnInstall
from tests.cluster.workflows import Space
from tests.harness.api import ARGO, Api, ApiError, path
from tests.harness.cluster import Cluster
from tests.harness.conformance.cases import SETTINGS
from tests.harness.processes import Controller
from tests.harness.provision import provision
from tests.harness.tools import ClusterError


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Has the CRDs, the executor image and the cases' settings. KUBECONFIG and CLUSTER_DIR name it."""
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(cluster.down)
        try:
            cluster.up()
            provision(cluster)
            cluster.kubectl("apply", "--filename", SETTINGS)
        except ClusterError as error:
            raise pytest.fail.Exception(f"cluster: {error}", pytrace=False) from None
        environment = cleanup.enter_context(pytest.MonkeyPatch.context())
        environment.setenv("KUBECONFIG", str(cluster.kubeconfig))
        environment.setenv("CLUSTER_DIR", str(cluster.state))
        yield cluster


@pytest.fixture
async def api(cluster):
    async with Api(cluster.kubeconfig) as api:
        yield api


@pytest.fixture
async def namespace(api):
    """Emptied by force afterwards, or the next test's controller would adopt what this test left running."""
    name = await api.new_namespace("test-")
    yield name
    await api.raw("DELETE", path("v1", "Namespace", name=name))
    for api_version, kind in ((ARGO, "CronWorkflow"), (ARGO, "Workflow"), ("v1", "Pod")):
        await api.raw("DELETE", path(api_version, kind, name), {"gracePeriodSeconds": 1})
        for held in await api.items(path(api_version, kind, name)):
            with contextlib.suppress(ApiError):  # It may have gone by itself.
                url = path(api_version, kind, name, held["metadata"]["name"])
                await api.raw("PATCH", url, {"metadata": {"finalizers": None}})


@pytest.fixture
def controller(cluster, tmp_path):
    """A running `tiphys controller`. What it printed is shown when the test fails."""
    with contextlib.closing(Controller(cluster, tmp_path)) as controller:
        controller.start()
        yield controller
    cluster.kubectl("delete", "leases", "--all")  # Or the next test's controller would wait for this one's to expire.
    print(controller.stderr.read_text(errors="replace"))


@pytest.fixture
async def install(cluster, api, namespace, tmp_path):
    """A controller, not yet started, whose ConfigMap, Secrets, Lease and Workflows are all in this test's namespace."""
    with contextlib.closing(Controller(cluster, tmp_path)) as controller:
        controller.constants = dict(HURRIED)
        yield OwnInstall(Space(api, namespace), controller, Stage(Space(api, namespace), tmp_path / "stage"))
    print(controller.stderr.read_text(errors="replace"))


@pytest.fixture
def space(api, namespace, controller):
    return Space(api, namespace)
