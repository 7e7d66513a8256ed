"""The chart is the one source of every install. These need helm and kubectl, but no running cluster."""

import filecmp
import itertools
import json
import os
import re
import shutil
import subprocess
from base64 import b64decode

import pytest
import yaml
from cryptography import x509

from tests.harness import tools
from tests.harness.cluster import REPOSITORY
from tests.harness.provision import CHART
from tests.harness.tools import ClusterError

POSTGRESQL = "log.postgresqlSecret=tiphys-log"
READER = f"{POSTGRESQL},server.postgresqlSecret=tiphys-log-reader"
GKE = r"serviceAccountAnnotations.iam\.gke\.io/gcp-service-account=a@example.com"


def by_identity(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def rendered(settings, *more):
    settings += ",installCRDs=false"
    return by_identity(tools.run(tools.helm(), "template", "tiphys", CHART, "-n", "team", "--set", settings, *more))


def pod_of(objects, name="tiphys"):
    return objects["Deployment", name]["spec"]["template"]


def notes(settings):
    command = ["install", "tiphys", CHART, "--dry-run=client", "-n", "team", "--set", settings]
    return tools.run(tools.helm(), *command).partition("\nNOTES:\n")[2]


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
        ("replicas", ["server-on-postgresql", "openshift"], f"{READER},openShift=true"),
        ("single-namespace", ["postgresql", "server-on-postgresql"], f"singleNamespace=true,{READER}"),
        ("cluster-wide", ["no-server"], "server.enabled=false"),
        ("record-only", ["no-server"], "recordOnly=true,server.enabled=false"),
    ],
)
def test_an_overlay_gives_what_the_chart_does(tmp_path, base, components, settings):
    tools.install()
    shutil.copytree(REPOSITORY / "deploy", tmp_path / "deploy")
    overlay = {"namespace": "team", "resources": [f"deploy/{base}"], "components": [f"deploy/{c}" for c in components]}
    overlay["images"] = [{"name": "tiphys", "newName": "example/tiphys", "newTag": "7"}]
    (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay))
    built = by_identity(tools.run("kubectl", "kustomize", tmp_path))
    objects = rendered(f"{settings},image.repository=example/tiphys,image.tag=7")
    assert built == {key: each for key, each in objects.items() if each["kind"] != "Secret"}  # certificate.sh makes it.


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
        ("server.url=http://tiphys.example.com", "url"),
        ("server.url=https://example.com/tiphys", "url"),
        ("server.ingress.enabled=true", "needs a server.url"),
        ("server.port=6060", "is the controller's"),
        ("server.postgresqlSecret=a", "needs log.postgresqlSecret"),
        (f"{POSTGRESQL},server.enabled=true", "needs server.postgresqlSecret"),
        (f"{POSTGRESQL},server.postgresqlSecret=tiphys-log", "must not be the controller's"),
    ],
)
def test_bad_values_are_refused(settings, complaint):
    with pytest.raises(ClusterError) as raised:
        rendered(settings)
    assert complaint in str(raised.value).partition("failed:")[2]


@pytest.mark.parametrize("database", ["server.enabled=auto", READER])
def test_the_server_gets_none_of_the_controllers_credentials(database):
    extras = [
        "extraEnv[0].name=CREDENTIAL,extraEnvFrom[0].secretRef.name=credential,extraArgs[0]=--credential",
        "extraVolumes[0].name=credential,extraVolumeMounts[0].name=credential",
        r"serviceAccountAnnotations.eks\.amazonaws\.com/role-arn=credential,podLabels.credential=a",
    ]
    objects = rendered(",".join([database, *extras]))
    if database == READER:
        server = [each for (_, name), each in objects.items() if name == "tiphys-server"]
        assert pod_of(objects, "tiphys-server")["spec"]["serviceAccountName"] == "tiphys-server"
        assert [each["name"] for each in pod_of(objects)["spec"]["containers"]] == ["tiphys"]
    else:
        _, server = pod_of(objects)["spec"]["containers"]
    assert "credential" not in json.dumps(server).lower() and '"tiphys-log"' not in json.dumps(server)


def test_the_clouds_webhooks_skip_the_server_as_well_as_the_containers_that_were_named():
    annotations = pod_of(rendered(r"podAnnotations.eks\.amazonaws\.com/skip-containers=a"))["metadata"]["annotations"]
    assert annotations["eks.amazonaws.com/skip-containers"] == "a,tiphys-server"
    assert annotations["azure.workload.identity/skip-containers"] == "tiphys-server"


@pytest.mark.parametrize(("settings", "reason"), [(GKE, "cloud identity"), (POSTGRESQL, "server.postgresqlSecret")])
def test_a_server_that_would_share_credentials_is_left_out_and_the_notes_say_why(settings, reason):
    assert "tiphys-server" not in json.dumps(list(rendered(settings).values()))
    assert reason in notes(settings)


def test_a_shared_cloud_identity_can_be_accepted():
    assert ("Service", "tiphys-server") in rendered(f"{GKE},server.enabled=true")


def test_values_that_are_reused_from_a_release_with_no_server_give_none():
    assert rendered("server=null,monitoring.enabled=true") == rendered("server.enabled=false,monitoring.enabled=true")
    assert "web app" not in notes("server=null")


def test_each_service_selects_only_its_own_pods():
    objects = rendered(READER)
    for service, deployment in itertools.product(["tiphys", "tiphys-server"], repeat=2):
        selector, labels = (
            objects["Service", service]["spec"]["selector"],
            pod_of(objects, deployment)["metadata"]["labels"],
        )
        assert (selector.items() <= labels.items()) == (service == deployment)


def test_the_url_goes_in_the_certificate_the_ingress_the_alerts_and_the_links():
    settings = "server.url=https://why.example.com:444/,server.ingress.enabled=true,monitoring.enabled=true"
    objects = rendered(settings)
    certificate = x509.load_pem_x509_certificate(b64decode(objects["Secret", "tiphys-server-tls"]["data"]["tls.crt"]))
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert {"why.example.com", "localhost", "127.0.0.1", "tiphys-server.team.svc"} <= {str(n.value) for n in names}
    ingress = objects["Ingress", "tiphys-server"]["spec"]
    assert ingress["tls"] == [{"hosts": ["why.example.com"], "secretName": "tiphys-server-tls"}]
    (alerts,) = objects["PrometheusRule", "tiphys"]["spec"]["groups"]
    links = yaml.safe_load(yaml.safe_load(notes(settings).rpartition("Argo Server:")[2])["links"])
    assert [link["scope"] for link in links] == ["workflow", "pod", "pod-logs", "workflow-list"]
    urls = [rule["annotations"]["runs_url"] for rule in alerts["rules"]] + [link["url"] for link in links]
    assert all(re.match(r"https://why\.example\.com:444/(?!/)", url) for url in urls)


def test_a_certificate_of_ones_own_takes_the_place_of_the_charts():
    objects = rendered("server.tls.secretName=mine")
    assert "Secret" not in {kind for kind, _ in objects}
    assert [each["secret"]["secretName"] for each in pod_of(objects)["spec"]["volumes"] if "secret" in each] == ["mine"]


def test_without_tls_the_probes_and_the_service_use_http():
    objects = rendered(f"{READER},server.tls.enabled=false")
    (server,) = pod_of(objects, "tiphys-server")["spec"]["containers"]
    assert "--no-tls" in server["args"] and server["readinessProbe"]["httpGet"]["scheme"] == "HTTP"
    assert objects["Service", "tiphys-server"]["spec"]["ports"][0]["appProtocol"] == "http"
    assert "tiphys-server-tls" not in json.dumps(list(objects.values()))
