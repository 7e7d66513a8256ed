"""The first process of the cluster's namespaces: starts every daemon, then relays the API port."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

from tests.harness import daemons
from tests.harness.images import Images
from tests.harness.registry import registry

# Everything below changes these namespaces only. A kubelet rewrites some kernel settings that no
# namespace covers, so it is given private copies of those files.
PREPARE = f"""
ip link set lo up
ip link add node0 type bridge
ip addr add {daemons.NODE_IP}/32 dev node0
ip link set node0 up
for dir in /run /var/log; do mount -t tmpfs tmpfs $dir; done
for key in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \\
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  copy=$(mktemp -p /run) && cat /proc/sys/$key >$copy && mount --bind $copy /proc/sys/$key
done
mkdir -p var-lib && mount --bind var-lib /var/lib
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then mount -t cgroup2 none /sys/fs/cgroup; else
  controllers=$(cut -d: -f2 /proc/self/cgroup | grep -v -e = -e '^$')
  umount -R /sys/fs/cgroup
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for c in $controllers; do mkdir /sys/fs/cgroup/$c; mount -t cgroup -o $c cgroup /sys/fs/cgroup/$c; done
fi
mount --make-rshared /
"""


def start(name: str, command: str) -> None:
    """Run a daemon for good: one that a test kills comes back a second later."""
    script = f"until {daemons.PRECONDITIONS.get(name, ':')}; do sleep 0.3; done; while :; do {command}; sleep 1; done"
    with Path(f"{name}.log").open("ab") as log:
        subprocess.Popen(["sh", "-c", script], stdout=log, stderr=log)


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()


async def connect_to_api(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        api_reader, api_writer = await asyncio.open_connection("127.0.0.1", daemons.API_PORT)
    except OSError:
        writer.close()
        return
    await asyncio.gather(copy(reader, api_writer), copy(api_reader, writer), return_exceptions=True)


async def relay(listener: socket.socket) -> None:
    """The listener was opened outside the namespaces, and is the only way in."""
    server = await asyncio.start_server(connect_to_api, sock=listener)
    await server.serve_forever()


def main() -> None:
    if os.getpid() != 1:
        sys.exit("this mounts over system folders, so it runs only in the namespaces that `Cluster.up` makes")
    state, listener, with_node = Path.cwd(), socket.socket(fileno=int(sys.argv[1])), sys.argv[2] == "node"
    subprocess.run(["sh", "-ec", PREPARE], check=True)
    if with_node:
        daemons.configure_node(state)
    for name, command in (daemons.CONTROL_PLANE | (daemons.NODE if with_node else {})).items():
        start(name, command)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # As process 1 here, reap every orphan.
    server = registry(Images(state / "images"), daemons.REGISTRY_PORT)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    asyncio.run(relay(listener))


if __name__ == "__main__":
    main()
