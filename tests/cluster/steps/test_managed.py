"""Steps on a cluster that is less kind: OpenShift's constraints, Services, private authorities and Windows."""

import base64
import itertools

from tests.cluster.workflows import alone, by_name, eventually, in_turn, resource, shell, values
from tests.harness import s3, tools
from tests.harness.managed import namespaces, webhook

SERVER = """
import http.server, ssl
server = http.server.HTTPServer(("", 8443), http.server.SimpleHTTPRequestHandler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/tls/ca.crt", "/tls/key")
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


async def test_every_helper_is_admitted_where_the_cluster_chooses_the_user(cluster, space):
    s3.start_s3(cluster)
    await space.create("Secret", "my-minio-cred", stringData={"accesskey": s3.ACCESS_KEY, "secretkey": s3.SECRET_KEY})
    await namespaces.start_webhook(cluster, space.api)
    await namespaces.mutate(space.api, space.name, "restricted-v2")
    file = {"name": "file", "path": "/tmp/file"}
    saves = shell("umask 077; echo -n kept > /tmp/file", outputs={"artifacts": [file]})
    reads = {"script": {"image": "busybox", "command": ["sh"], "source": "cp /tmp/file /tmp/out"}}
    reads |= {"inputs": {"artifacts": [file | {"mode": 0o400}]}}
    reads |= {"outputs": {"parameters": [{"name": "out", "valueFrom": {"path": "/tmp/out"}}]}}
    spec = in_turn(
        saves, reads, resource("get", "", "serviceaccount", "default"), artifactGC={"strategy": "OnWorkflowCompletion"}
    )
    passed = {"name": "file", "from": "{{steps.s0.outputs.artifacts.file}}"}
    spec["templates"][0]["steps"][1][0]["arguments"] = {"artifacts": [passed]}
    status = await space.run(spec)

    nodes = by_name(status)
    assert [nodes[step]["phase"] for step in ("s0", "s1", "s2")] == ["Succeeded"] * 3, nodes
    assert values(nodes["s1"]) == {"out": "kept"} and nodes["s0"]["outputs"]["artifacts"][0]["deleted"]
    containers = [
        each for pod in await space.pods() for each in pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    ]
    assert {each["securityContext"]["runAsUser"] for each in containers} == {webhook.FIRST_ID}


async def test_an_http_step_finds_a_service_by_name_and_trusts_the_agents_authorities(space, tmp_path):
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=api -addext subjectAltName=DNS:api -keyout key -out ca.crt"
    )
    tools.run(*request.split(), cwd=tmp_path)
    files = {name: base64.b64encode((tmp_path / name).read_bytes()).decode() for name in ("key", "ca.crt")}
    await space.create("Secret", "tls", data=files)
    container = {"name": "main", "image": "tiphys", "command": ["python3", "-c", SERVER]}
    container |= {"volumeMounts": [{"name": "tls", "mountPath": "/tls"}]}
    container |= {"readinessProbe": {"tcpSocket": {"port": 8443}, "periodSeconds": 1}}
    pod = {"containers": [container], "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}]}
    await space.create("Pod", "api", metadata={"labels": {"app": "api"}}, spec=pod)
    await space.create(
        "Service", "api", spec={"selector": {"app": "api"}, "ports": [{"port": 443, "targetPort": 8443}]}
    )

    async def has_endpoint():
        return ((await space.get("Endpoint", "api") or {}).get("subsets") or [{}])[0].get("addresses")

    await eventually(has_endpoint)
    step = alone({"http": {"url": "https://api/"}})
    tries = itertools.count()

    async def is_reached_but_not_trusted():
        """kube-proxy may be late with the Service's rules."""
        status = await space.run(step, f"untrusted-{next(tries)}")
        assert status["phase"] == "Failed"
        return "certificate verify failed" in status["message"]

    await eventually(is_reached_but_not_trusted)
    await space.create("Secret", "argo-workflows-agent-ca-certificates", data={"ca.crt": files["ca.crt"]})
    assert (await space.run(step, "trusted"))["phase"] == "Succeeded"


async def test_a_plain_windows_step_is_admitted_and_one_that_needs_helpers_is_refused_by_name(space):
    """No node runs Windows, so this goes as far as the API server's own checks of such a pod."""
    windows = {"podSpecPatch": "os: {name: windows}", "nodeSelector": {"kubernetes.io/os": "windows"}}
    await space.submit(alone(shell("echo %PATH%"), **windows))
    await space.node("w", "Pending", "didn't match Pod's node affinity/selector")
    (pod,) = await space.pods()
    assert [each["command"][0] for each in pod["spec"]["containers"]] == ["sh"] and "initContainers" not in pod["spec"]

    outputs = {"parameters": [{"name": "out", "valueFrom": {"path": "C:/out"}}]}
    status = await space.run(alone(shell("true", outputs=outputs), **windows), "refused")
    assert "a step for Windows cannot have output parameters" in status["message"]
