"""The manifests against the docs and the command line. tests/cluster/operation/test_deployment.py runs them."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.harness.api import documents
from tiphys.controller.cli.commands.cluster import controller
from tiphys.controller.cli.commands.web import serve
from tiphys.controller.kube.resources.network_policies import PLUGIN_KINDS
from tiphys.controller.version import VERSION

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
VERB = r"(?:get|list|watch|create|update|patch|delete)\b"


def manifests(install):
    return documents(DEPLOY / install / "manifests.yaml")


def of_kind(kind, objects):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def pod_of(install):
    return of_kind("Deployment", manifests(install))["spec"]["template"]["spec"]


def granted(roles):
    """Each right as (resource, verb, whether it holds only in the controller's namespace)."""
    return {
        (resource, verb, role["kind"] == "Role")
        for role in roles
        for rule in role.get("rules", [])
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def rights_section(page):
    return (ROOT / "docs" / page).read_text().partition("\n## RBAC permissions\n")[2].partition("\n## ")[0]


def tabulated(section):
    """A row names resources, then clauses such as "get, list, for a reason; get on `pods/log`"."""
    rights = set()
    for subjects, clauses in re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.MULTILINE):
        for clause in clauses.split("; "):
            verbs, other = re.match(rf"({VERB}(?:(?:,| and) {VERB})*)(?: on `(.*?)`)?", clause).groups()
            resources = [other] if other else re.findall(r"`(.*?)`", subjects)
            own = "own namespace" in subjects + clause
            rights |= {(resource, verb, own) for resource in resources for verb in re.findall(VERB, verbs)}
    return rights


def test_the_controller_has_the_rights_that_its_page_lists_and_no_others():
    assert granted(manifests("cluster-wide")) == tabulated(rights_section("reference/controller.md"))


def test_the_controller_may_list_every_kind_of_network_policy_that_it_looks_for():
    rules = [rule for rule in of_kind("ClusterRole", manifests("cluster-wide"))["rules"] if "list" in rule["verbs"]]
    listed = {(group, plural) for rule in rules for group in rule["apiGroups"] for plural in rule["resources"]}
    kinds = PLUGIN_KINDS | {"networking.k8s.io": ["networkpolicies"]}
    assert {(group, plural) for group, plurals in kinds.items() for plural in plurals} <= listed


def test_no_install_may_read_a_secret():
    roles = [role for file in DEPLOY.glob("*/manifests.yaml") for role in documents(file)]
    assert roles and not {"secrets", "*"} & {resource for resource, _, _ in granted(roles)}


def test_the_recorder_has_the_rights_that_its_page_lists_and_no_others():
    listed = tabulated(rights_section("how-to/record-argo.md"))
    assert granted(manifests("record-only")) == listed


def test_the_controller_takes_the_arguments_and_opens_the_port_that_is_probed():
    container, _ = pod_of("cluster-wide")["containers"]
    options = controller.command.make_context("controller", container["args"][1:]).params
    assert {"name": "health", "containerPort": options["health_port"]} in container["ports"]


@pytest.mark.parametrize("install", ["cluster-wide", "server-on-postgresql"])
def test_the_server_takes_the_arguments_and_opens_the_port_of_its_service(install):
    container = pod_of(install)["containers"][-1]
    arguments = [re.sub(r"=/etc/.*", f"={__file__}", each) for each in container["args"][1:]]  # The files must exist.
    options = serve.command.make_context("serve", arguments).params
    (service,) = (
        each for each in manifests(install) if each["kind"] == "Service" and "server" in each["metadata"]["name"]
    )
    assert container["ports"] == [{"name": service["spec"]["ports"][0]["targetPort"], "containerPort": options["port"]}]


def test_no_install_holds_anything_whose_deletion_would_take_workflows_along():
    kinds = {each["kind"] for file in DEPLOY.glob("*/manifests.yaml") for each in documents(file)}
    assert "Deployment" in kinds and not kinds & {"CustomResourceDefinition", "Namespace"}


@pytest.mark.parametrize(
    "arguments",
    [[], ["tiphys"], ["registry:5000/tiphys"], ['a:1"}]'], ["a:1", "crds"], ["a:1", "record-only", "No Good"]],
)
def test_bad_arguments_are_refused_before_the_cluster_is_touched(arguments):
    ran = subprocess.run([DEPLOY / "install.sh", *arguments], capture_output=True, text=True, env={"PATH": "/bin"})
    assert (ran.returncode, ran.stderr.split()[0]) == (2, "usage:")


def test_the_chart_is_of_this_release():
    (chart,) = documents(DEPLOY / "helm/tiphys/Chart.yaml")
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION)


@pytest.mark.parametrize("arguments", [[], ["No Good"], ["argo", "a/b"], ["argo", "tiphys", "a,IP:1.2.3.4"]])
def test_a_certificate_for_bad_names_is_refused(arguments):
    ran = subprocess.run([DEPLOY / "certificate.sh", *arguments], capture_output=True, text=True, env={"PATH": "/bin"})
    assert (ran.returncode, ran.stderr.split()[0]) == (2, "usage:")


def test_no_install_holds_a_secret():
    assert "Secret" not in {each["kind"] for file in DEPLOY.glob("*/manifests.yaml") for each in documents(file)}


@pytest.mark.parametrize("install", ["cluster-wide", "single-namespace", "record-only"])
def test_the_server_shares_only_the_log_with_the_controller_and_cannot_hold_it_up(install):
    pod = pod_of(install)
    first, server = pod["containers"]
    theirs = {mount["name"] for mount in first["volumeMounts"]}
    shared = [mount for mount in server["volumeMounts"] if mount["name"] in theirs]
    assert shared == [{"name": "log", "mountPath": "/var/lib/tiphys", "readOnly": True}]
    assert not [field for field in server if field.endswith("Probe")]
    assert server["resources"]["limits"].keys() == {"cpu", "memory"}
    assert [volume["secret"]["optional"] for volume in pod["volumes"] if "secret" in volume] == [True]
