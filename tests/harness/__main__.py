"""Start, stop and use the test cluster in CLUSTER_DIR."""

import argparse
import json
import os
import sys
from pathlib import Path

from tests.harness import tools
from tests.harness.cluster import Cluster
from tests.harness.provision import provision
from tests.harness.s3 import start_s3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.harness", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    up = verbs.add_parser("up", help="install what is missing, start afresh, print the KUBECONFIG line")
    up.add_argument("--no-node", action="store_true", help="control plane only: pods stay Pending")
    up.add_argument("--bare", action="store_true", help="leave out Tiphys's CRDs and executor image")
    verbs.add_parser("down", help="end every process and delete the state")
    enter = verbs.add_parser("exec", help="run a command in the cluster's network, with KUBECONFIG set")
    enter.add_argument("program")
    enter.add_argument("arguments", nargs=argparse.REMAINDER)
    verbs.add_parser("s3", help="start an S3 server in the cluster's network, and print its address")
    image = verbs.add_parser("image", help="serve a folder as every image whose name ends in NAME")
    image.add_argument("name")
    image.add_argument("folder", type=Path)
    image.add_argument("--config", type=json.loads, default={}, help='OCI config, such as {"Entrypoint": ["/app"]}')
    image.add_argument("--on-busybox", action="store_true", help="lay the folder over the busybox image")
    return parser.parse_args()


def main(args: argparse.Namespace) -> None:
    cluster = Cluster()
    match args.verb:
        case "up":
            cluster.up(node=not args.no_node)
            if not args.bare:
                provision(cluster)
            print(f"export KUBECONFIG={cluster.kubeconfig}")
        case "down":
            cluster.down()
        case "exec":
            command = cluster.inside(args.program, *args.arguments)
            os.execvpe(command[0], command, tools.environment())
        case "s3":
            print(start_s3(cluster))
        case "image":
            cluster.add_image(args.name, args.folder, args.config, on_busybox=args.on_busybox)


if __name__ == "__main__":
    try:
        main(parse_arguments())
    except tools.ClusterError as error:
        sys.exit(f"cluster: {error}")
