"""A cluster's certificate, its one token, and the kubeconfigs for inside and outside its network."""

import json
import secrets
from pathlib import Path

from tests.harness import tools
from tests.harness.daemons import API_PORT, NODE_IP


def write_credentials(state: Path, outside_port: int) -> None:
    token = secrets.token_hex(16)
    (state / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=kubernetes -keyout api.key -out api.crt"
    names = f"subjectAltName=IP:127.0.0.1,IP:{NODE_IP},DNS:kubernetes.default.svc"
    tools.run(*request.split(), "-addext", names, cwd=state)
    (state / "kubeconfig").write_text(_kubeconfig(state, API_PORT, token))
    (state / "kubeconfig-outside").write_text(_kubeconfig(state, outside_port, token))


def _kubeconfig(state: Path, port: int, token: str) -> str:
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(state / "api.crt")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": "default"}}],
    }
    return json.dumps(config)
