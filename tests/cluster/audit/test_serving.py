"""`tiphys serve` as the chart installs it, used by tenants whose rights Kubernetes decides."""

import asyncio
import contextlib
import json
import re
import shutil
from dataclasses import dataclass

import pytest
import yaml
from playwright.async_api import async_playwright, expect

from tests.cluster.served_log import authority_of, served_log
from tests.cluster.workflows import PATIENCE, Space, alone, eventually, shell
from tests.harness import provision, tools
from tests.harness.api import RBAC, path
from tests.harness.cluster import REPOSITORY
from tests.harness.postgres import Postgres
from tests.harness.tools import ClusterError

GUIDE = REPOSITORY / "docs/how-to/serve-the-log.md"
OURS = "app.kubernetes.io/name=tiphys"
RUNS = "/api/v1/runs"


@dataclass
class Tenant:
    space: Space
    token: str
    run: str
    uid: str
    output: str

    @property
    def reference(self):
        return f"{self.space.name}/{self.run}"


def from_guide(language, holding):
    (block,) = (
        each for each in re.findall(rf"```{language}\n(.*?)```", GUIDE.read_text(), re.DOTALL) if holding in each
    )
    return block


async def new_tenant(cluster, api, namespace, run):
    """A namespace with one failed run, and the token of an account that has the guide's role there."""
    await api.ensure({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    space = Space(api, namespace)
    await api.ensure({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}, namespace)
    await api.ensure(yaml.safe_load(from_guide("yaml", "kind: Role")), namespace)
    await space.create("ServiceAccount", "reader")
    role = {"apiGroup": RBAC, "kind": "Role", "name": "tiphys-reader"}
    subjects = [{"kind": "ServiceAccount", "name": "reader", "namespace": namespace}]
    await space.create("RoleBinding", "reader", f"{RBAC}/v1", roleRef=role, subjects=subjects)
    # The spec does not hold the whole text, so it can only have come from the step's output.
    workflow = await space.submit(alone(shell(f"echo {run} lacks $((6 * 7)) rows; exit 3")), run)
    assert (await space.outcome(run))["phase"] == "Failed"
    token = cluster.kubectl("create", "token", "reader", "--namespace", namespace).strip()
    return Tenant(space, token, run, workflow["metadata"]["uid"], f"{run} lacks 42 rows")


class Release:
    def __init__(self, cluster, space):
        self.cluster, self.space = cluster, space

    def helm(self, verb, *arguments):
        where = ["--kubeconfig", self.cluster.kubeconfig, "--namespace", self.space.name]
        return tools.run(tools.helm(), *where, verb, "tiphys", provision.CHART, *arguments)

    def kubectl(self, *arguments):
        return self.cluster.kubectl("--namespace", self.space.name, *arguments)

    def in_server(self, script, deployment="tiphys"):
        return self.kubectl("exec", f"deploy/{deployment}", "-c", "tiphys-server", "--", "sh", "-c", script)

    async def pod_status(self):
        (pod,) = await self.space.api.items(self.space.url("Pod") + f"?labelSelector={OURS}")
        return pod["status"]


@pytest.fixture
async def release(cluster, api):
    """Yet to be installed. Afterwards nothing of it is left to act on other tests' workflows."""
    name = (await api.call("POST", path("v1", "Namespace"), {"metadata": {"generateName": "served-"}}))["metadata"][
        "name"
    ]
    release = Release(cluster, Space(api, name))
    yield release
    print(release.kubectl("describe", "pods"))
    with contextlib.suppress(ClusterError):
        print(release.kubectl("logs", "--selector", "app.kubernetes.io/name", "--all-containers", "--tail=50"))
    release.kubectl("delete", "clusterrolebinding,clusterrole,deployment", "--cascade=foreground", "--selector", OURS)
    namespaces = [f"namespace/{name}{suffix}" for suffix in ("", "-a", "-b")]
    cluster.kubectl("delete", *namespaces, f"persistentvolume/{name}", "--wait=false", "--ignore-not-found")


async def explains_only_its_own_on_the_command_line(server, own, other):
    explained, listed, refused, absent, by_uid = await asyncio.gather(
        server.tiphys(own.token, "explain", own.reference),
        server.tiphys(own.token, "list", "-o", "json"),
        server.tiphys(own.token, "explain", other.reference),
        server.tiphys(own.token, "explain", f"{other.space.name}/absent"),
        server.tiphys(own.token, "explain", other.uid),
    )
    assert own.output in explained.stdout and "exited with code 3" in explained.stdout, explained
    assert [run["uid"] for run in json.loads(listed.stdout)] == [own.uid]
    assert refused.returncode and by_uid.returncode and not refused.stdout and not by_uid.stdout
    assert refused.stderr.replace(other.run, "absent") == absent.stderr
    assert other.run not in by_uid.stderr
    return explained.stdout


async def explains_only_its_own_in_a_browser(browser, server, own, other, links):
    """It starts from the buttons that the chart's notes give to Argo's UI."""

    def link(scope, tenant, name):
        values = {"metadata.namespace": tenant.space.name, "metadata.name": name}
        values |= {"workflow.metadata.name": tenant.run, "workflow.metadata.uid": tenant.uid}
        return server.url + re.sub(r"\$\{(.*?)\}", lambda found: values[found[1]], links[scope])

    page = await browser.new_page(ignore_https_errors=True)  # The command line verifies the certificate.
    page.set_default_timeout(PATIENCE * 1000)
    errors, addresses = [], []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: addresses.append(request.url))

    async def shows(text):
        await expect(page.locator("body")).to_contain_text(text, use_inner_text=True, timeout=PATIENCE * 1000)
        assert other.output not in await page.content()

    await page.goto(link("workflow", own, own.run))
    await page.get_by_label("Token", exact=True).fill(own.token)
    await page.keyboard.press("Enter")
    await shows("exited with code 3")
    (pod,) = await own.space.pods()
    await page.goto(link("pod", own, pod["metadata"]["name"]))
    await shows(own.output)
    for address in (f"{server.url}/", link("workflow-list", own, "")):
        await page.goto(address)
        await shows(own.run)
        assert other.run not in (content := await page.content()) and other.space.name not in content
    await page.goto(link("workflow", other, other.run))
    await shows("no such run")
    assert not errors and not [each for each in addresses if own.token in each or not each.startswith(server.url)]
    await page.close()


def has_no_token(release, deployment):
    assert release.in_server(
        "find /var/run/secrets/ -follow -name '..*' -prune -o -type f -print", deployment
    ).split() == ["/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"]


def has_no_credentials_and_cannot_write(release):
    has_no_token(release, "tiphys")
    for file in ("tiphys.db", "tiphys.db-wal", "tiphys.db-shm", "another"):
        with pytest.raises(ClusterError, match="Read-only file system"):
            release.in_server(f"echo >> /var/lib/tiphys/{file}")
    release.kubectl("exec", "deploy/tiphys", "--", "touch", "/tmp/of-the-controller")
    assert "of-the-controller" not in release.in_server("ls /tmp")


async def each_outlives_the_other(release, server, tenant):
    """The server's processes are killed, and then the controller's container."""
    before = await release.pod_status()
    release.in_server("kill -KILL -1")  # Everything in that container but its first process.
    await server.answers("/healthz", None)
    await server.answers(RUNS, 200, tenant.token)
    after = await release.pod_status()
    assert (after["conditions"], after["containerStatuses"]) == (before["conditions"], before["containerStatuses"])

    (controller,) = (each for each in after["containerStatuses"] if each["name"] == "tiphys")
    release.cluster.kill_container(controller["containerID"])
    assert await server.status_of(f"{RUNS}/{tenant.uid}", tenant.token) == 200
    later = await tenant.space.submit(alone(shell("true")), "later")
    await server.answers(f"{RUNS}/{later['metadata']['uid']}", 200, tenant.token)
    assert (await tenant.space.outcome("later"))["phase"] == "Succeeded"


async def hides_the_runs_of_an_earlier_namespace(cluster, api, server, earlier):
    async def is_gone():
        return not cluster.kubectl("get", "namespace", earlier.space.name, "--ignore-not-found")

    await eventually(is_gone)
    later = await new_tenant(cluster, api, earlier.space.name, "shipping")
    await explains_only_its_own_on_the_command_line(server, later, earlier)


async def test_two_tenants_each_explain_their_own_failure_and_not_the_others(cluster, api, release, tmp_path):
    home = release.space.name
    cluster.kubectl("label", "namespace", home, "pod-security.kubernetes.io/enforce=restricted")
    await api.ensure(provision.volume_for_log(cluster, home))
    notes = release.helm("install", "--wait")
    entries = yaml.safe_load(yaml.safe_load(notes.rpartition("Argo Server:")[2])["links"])
    links = {each["scope"]: each["url"].removeprefix("https://localhost:8443") for each in entries}
    a, b = await asyncio.gather(
        new_tenant(cluster, api, f"{home}-a", "invoices"), new_tenant(cluster, api, f"{home}-b", "payroll")
    )
    async with served_log(cluster, home, tmp_path) as server:
        assert [await server.status_of(RUNS, token) for token in ("", "false", a.token)] == [401, 401, 200]
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for own, other in (a, b), (b, a):
                explained = await explains_only_its_own_on_the_command_line(server, own, other)
                assert explained == release.kubectl("exec", "deploy/tiphys", "--", "tiphys", "explain", own.reference)
                await explains_only_its_own_in_a_browser(browser, server, own, other, links)

        # These take a while to have their effect, so the next checks run meanwhile.
        cluster.kubectl("delete", "namespace", b.space.name, "--wait=false")
        has_no_credentials_and_cannot_write(release)
        await each_outlives_the_other(release, server, a)

        assert await server.status_of(RUNS, a.token) == 200
        await a.space.delete("ServiceAccount", "reader")
        await hides_the_runs_of_an_earlier_namespace(cluster, api, server, b)
        await server.answers(RUNS, 401, a.token)
        refused = await server.tiphys(a.token, "explain", a.reference)
        assert refused.returncode and not refused.stdout

        output = release.kubectl("logs", "deploy/tiphys", "--all-containers")
        assert a.token not in output and b.token not in output
        release.helm("upgrade", "--reuse-values")
        assert authority_of(cluster, home) == server.authority.read_bytes()


async def test_on_postgresql_the_server_has_a_pod_of_its_own_and_a_role_that_only_reads(
    cluster, api, release, tmp_path
):
    with Postgres() as database:
        database.folder.chmod(0o755)
        url = database.new_database(socket=True)
        database.sql(url, from_guide("sql", "CREATE ROLE"))
        reading = url.replace("//tiphys@", "//tiphys_reader:PASSWORD@")
        await release.space.create("Secret", "tiphys-log", stringData={"url": url})
        await release.space.create("Secret", "tiphys-log-reader", stringData={"url": reading})
        # The cluster has no route to the database, so its socket is mounted.
        socket = {
            "extraVolumes": [{"name": "database", "hostPath": {"path": str(database.folder)}}],
            "extraVolumeMounts": [{"name": "database", "mountPath": str(database.folder)}],
        }
        values = {"replicas": 1, "log": {"postgresqlSecret": "tiphys-log"}, **socket}
        values["server"] = {"postgresqlSecret": "tiphys-log-reader", **socket}
        (file := tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
        release.helm("install", "--wait", "--values", file)

        tenant = await new_tenant(cluster, api, f"{release.space.name}-a", "invoices")
        async with served_log(cluster, release.space.name, tmp_path) as server:
            assert tenant.output in (await server.tiphys(tenant.token, "explain", tenant.reference)).stdout
        has_no_token(release, "tiphys-server")
        assert release.in_server("echo $TIPHYS_LOG", "tiphys-server").strip() == reading
        with pytest.raises(RuntimeError, match="permission denied"):
            database.sql(reading, "DELETE FROM streams")
        release.kubectl("delete", "deployment", "--all", "--cascade=foreground")  # While they have their database.
