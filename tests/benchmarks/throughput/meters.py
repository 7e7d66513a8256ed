"""What a controller costs the API server and its own machine."""

import os
import re
from collections import Counter
from pathlib import Path

from tests.harness.api import Api

WRITES = re.compile(
    r'apiserver_request_total\{.*resource="(pods|events|workflow\w*)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".* (\S+)'
)


async def api_writes(api: Api) -> Counter[str]:
    """Writes so far. Events are counted apart, since a controller may drop them under load."""
    counts: Counter[str] = Counter()
    for resource, count in WRITES.findall((await api.raw("GET", "/metrics")).decode()):
        counts["events" if resource == "events" else "objects"] += int(float(count))
    return counts


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def machine_cpu_seconds() -> float:
    user, nice, system = Path("/proc/stat").read_text().split()[1:4]
    return (int(user) + int(nice) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
