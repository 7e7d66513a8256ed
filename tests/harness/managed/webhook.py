"""A mutating webhook that injects sidecars, and imitates OpenShift's `restricted-v2`."""

import base64
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8443
FIRST_ID, ID_COUNT = 1000680000, 10000
SIDECAR = {
    "name": "mesh-proxy",
    "image": "busybox",
    "command": ["sh", "-c", "trap 'exit 143' TERM; sleep 100000 & wait"],
    "resources": {"requests": {"cpu": "1m", "memory": "1Mi"}, "limits": {"cpu": "100m", "memory": "32Mi"}},
}
_VOLUMES = {"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "persistentVolumeClaim", "projected", "secret"}


def container_sidecar(spec):
    spec["containers"].insert(0, SIDECAR)
    return []


def native_sidecar(spec):
    spec.setdefault("initContainers", []).insert(0, SIDECAR | {"restartPolicy": "Always"})
    return []


def restricted_v2(spec):
    """It fills in what is absent, and refuses what is outside the constraint."""
    pod = spec.setdefault("securityContext", {})
    problems = [f"{name} is not allowed" for name in ("hostNetwork", "hostPID", "hostIPC") if spec.get(name)]
    problems += [
        f"the volume {each['name']} is not allowed" for each in spec.get("volumes", []) if not _VOLUMES & {*each}
    ]
    if pod.setdefault("fsGroup", FIRST_ID) != FIRST_ID:
        problems.append(f"fsGroup: Invalid value: {pod['fsGroup']} is not an allowed group")
    pod.setdefault("seccompProfile", {"type": "RuntimeDefault"})
    for container in (*spec.get("initContainers", []), *spec["containers"]):
        own = container.setdefault("securityContext", {})
        own.setdefault("runAsUser", pod.get("runAsUser", FIRST_ID))
        own.setdefault("runAsNonRoot", True)
        capabilities = own.setdefault("capabilities", {})
        capabilities["drop"] = ["ALL"]
        refused = {
            "runAsUser": not FIRST_ID <= own["runAsUser"] < FIRST_ID + ID_COUNT,
            "capabilities.add": {*capabilities.get("add", [])} - {"NET_BIND_SERVICE"},
            "privileged": own.get("privileged"),
            "allowPrivilegeEscalation": own.setdefault("allowPrivilegeEscalation", False),
            "seccompProfile": (pod | own)["seccompProfile"]["type"] != "RuntimeDefault",
        }
        problems += [f"{container['name']}.{field}: Invalid value" for field, is_so in refused.items() if is_so]
    return problems


MUTATIONS = {"container-sidecar": container_sidecar, "native-sidecar": native_sidecar, "restricted-v2": restricted_v2}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        spec = request["object"]["spec"]
        if problems := MUTATIONS[self.path.partition("?")[0].strip("/")](spec):
            message = f"unable to validate against any security context constraint: {problems}"
            answer = {"allowed": False, "status": {"code": 403, "reason": "Forbidden", "message": message}}
        else:
            patch = json.dumps([{"op": "replace", "path": "/spec", "value": spec}])
            answer = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        body = json.dumps(review | {"response": answer | {"uid": request["uid"]}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*sys.argv[1:])
    server = ThreadingHTTPServer(("", PORT), _Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()
