"""An S3 server in the cluster's network, for workflows with artifacts."""

import json
import subprocess
import time

from tests.harness import tools
from tests.harness.cluster import Cluster
from tests.harness.daemons import NODE_IP
from tests.harness.tools import TOOLS, ClusterError

PORT = 9000
BUCKET = "my-bucket"
ACCESS_KEY = "admin"
SECRET_KEY = "password"
WEED = TOOLS / "s3/bin/weed"


def start_s3(cluster: Cluster) -> str:
    """Start the server unless it is running, and return its address. It ends with the cluster."""
    with tools.installing():
        if not WEED.exists():
            tools.install_from_conda_forge(TOOLS / "s3", "seaweedfs")
    if not (cluster.state / "s3").exists():
        _start_server(cluster)
    for _ in range(30):  # Its shell exits 0 even where the server was not ready for the command.
        if _is_listening(cluster) and BUCKET in _tell(cluster, "s3.bucket.list"):
            return f"{NODE_IP}:{PORT}"
        _tell(cluster, f"s3.bucket.create -name {BUCKET}")
        time.sleep(1)
    raise ClusterError(f"the S3 server did not start; see {cluster.state}/s3.log")


def _weed(cluster: Cluster, arguments: str) -> list[str]:
    """Its parts find each other by fixed names in /tmp, so each cluster's server has its own folder for that."""
    apart = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /tmp && cd /tmp && exec "$@"', f"{cluster.state}/s3"]
    return [*apart, "nsenter", "-t", str(cluster.pid()), "--net", "--pid", str(WEED), *arguments.split()]


def _start_server(cluster: Cluster) -> None:
    folder = cluster.state / "s3"
    folder.mkdir()
    user = {"name": "admin", "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    server = (
        f"server -dir . -ip {NODE_IP} -master.volumeSizeLimitMB 256 -volume.max 50 -master.telemetry=false"
        f" -s3 -s3.port {PORT} -s3.config users.json"
    )
    with (cluster.state / "s3.log").open("ab") as log:
        command = ["setsid", "--fork", *_weed(cluster, server)]
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)


def _is_listening(cluster: Cluster) -> bool:
    probe = cluster.inside("busybox", "nc", NODE_IP, str(PORT), "-e", "true")
    return subprocess.run(probe, capture_output=True).returncode == 0


def _tell(cluster: Cluster, line: str) -> str:
    shell = ["timeout", "20", *_weed(cluster, f"shell -master {NODE_IP}:9333")]
    with (cluster.state / "s3.log").open("ab") as log:
        return subprocess.run(shell, input=f"{line}\n", stdout=subprocess.PIPE, stderr=log, text=True).stdout
