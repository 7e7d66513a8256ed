"""The chart is the one source of every install. These need helm and kubectl, but no running cluster."""

import filecmp
import json
import os
import shutil
import subprocess

import pytest
import yaml

from tests.harness import tools
from tests.harness.cluster import REPOSITORY
from tests.harness.provision import CHART
from tests.harness.tools import ClusterError

POSTGRESQL = "log.postgresqlSecret=tiphys-log"


def by_identity(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def rendered(settings, *more):
    settings += ",installCRDs=false"
    return by_identity(tools.run(tools.helm(), "template", "tiphys", CHART, "-n", "team", "--set", settings, *more))


def test_kustomizes_manifests_are_current(tmp_path):
    for folder in ("deploy", "grafana"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    subprocess.run([tmp_path / "deploy/render.sh"], env={"PATH": f"{tools.helm().parent}:{os.defpath}"}, check=True)
    written = [str(each.relative_to(tmp_path)) for each in tmp_path.rglob("*.yaml")]
    assert filecmp.cmpfiles(REPOSITORY, tmp_path, written, shallow=False)[1:] == ([], []), "run `make manifests`"


@pytest.mark.parametrize(
    ("base", "components", "settings"),
    [
        ("cluster-wide", ["monitoring"], "monitoring.enabled=true"),
        ("replicas", [], POSTGRESQL),
        ("single-namespace", ["postgresql", "openshift"], f"singleNamespace=true,openShift=true,{POSTGRESQL}"),
        ("single-namespace", ["hand-back"], "singleNamespace=true,handBack=true"),
        ("cluster-wide", ["hand-back"], "handBack=true"),
        ("record-only", ["openshift"], "recordOnly=true,openShift=true"),
    ],
)
def test_an_overlay_gives_what_the_chart_does(tmp_path, base, components, settings):
    tools.install()
    shutil.copytree(REPOSITORY / "deploy", tmp_path / "deploy")
    overlay = {"namespace": "team", "resources": [f"deploy/{base}"], "components": [f"deploy/{c}" for c in components]}
    overlay["images"] = [{"name": "tiphys", "newName": "example/tiphys", "newTag": "7"}]
    (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay))
    built = by_identity(tools.run("kubectl", "kustomize", tmp_path))
    assert built == rendered(f"{settings},image.repository=example/tiphys,image.tag=7")


def test_openshift_is_recognized_and_only_the_named_secrets_can_be_read():
    objects = rendered("databaseSecrets={db}", "--api-versions", "security.openshift.io/v1")
    assert "fsGroup" not in objects["Deployment", "tiphys"]["spec"]["template"]["spec"]["securityContext"]
    rules = [(kind, rule) for (kind, _), each in objects.items() for rule in each.get("rules", ())]
    secrets = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["db"], "verbs": ["get"]}
    assert [each for each in rules if "secrets" in each[1]["resources"]] == [("Role", secrets)]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("singleNamspace=true", "singleNamspace"),
        ("log.size=big", "size"),
        ("managedNamespace=a", "needs singleNamespace"),
    ],
)
def test_bad_values_are_refused(settings, complaint):
    with pytest.raises(ClusterError) as raised:
        rendered(settings)
    assert complaint in str(raised.value).partition("failed:")[2]
