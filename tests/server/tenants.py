"""A log with the runs of two tenants, and a server over it. All that is a tenant's own has its word in it."""

import asyncio
import contextlib
import socket
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import uvicorn
from msgspec.structs import replace

from tests.engine.simulator import START, admitted, play
from tests.server.kubernetes import READER, Kubernetes, User
from tests.store.logs import open_writer
from tiphys.controller.kube.client.connect import connect_without_credentials
from tiphys.controller.model.events.locks import Lock, LockKind, LocksAwaited, LocksGranted, LocksRequested
from tiphys.controller.model.events.workflow import Decision, Entry
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.model.pods import SigningKey
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.times import SECOND, rfc3339
from tiphys.controller.server.access.kubernetes import KubernetesAuthenticator
from tiphys.controller.server.app import new_app
from tiphys.controller.service.workers.journal import Journal
from tiphys.store import open_log
from tiphys.store.namespace_ages import NamespaceAges
from tiphys.store.records import Stream

HOUR = 3600 * SECOND
NOW = int(time.time()) * SECOND
FOUNDED = NOW - 100 * HOUR
TENANTS = ("apple", "quince")
PRIVATE_KEY = "the-private-key"


def uid_of(word, name):
    return f"uid-{word}-{name}"


def run_of(word, name, hours_ago, fails=True, namespace=None, holder=""):
    """It waits for a mutex that `holder` has, prints `output-of-WORD`, and has a large parameter."""
    namespace, began = namespace or word, NOW - hours_ago * HOUR
    step = {
        "name": f"{word}-step",
        "template": "echo",
        "arguments": {"parameters": [{"name": "text", "value": f"{word} " * 900}]},
    }
    spec = {"synchronization": {"mutexes": [{"name": "m"}]}, "templates": [{"name": "main", "steps": [[step]]}]}
    workflow = replace(
        admitted(spec, name, labels={"team": word}),
        uid=uid_of(word, name),
        namespace=namespace,
        created=rfc3339(began),
        generate_name=f"{word}-pipeline-",
        signing=SigningKey(PRIVATE_KEY, "public"),
    )
    failure = f"run; warn Unhealthy Readiness probe failed: output-of-{word}; tail output-of-{word}; wait 1; exit 1"
    log = play(workflow, {"*": failure} if fails else {}).log
    log = _with_wait(log, holder) if holder else log
    return [replace(entry, time=entry.time - START + began) for entry in log]


def _with_wait(log, holder):
    granted = next(entry for entry in log if isinstance(entry.event, LocksGranted))
    assert isinstance(log[granted.event.request - 1].event, LocksRequested)
    lock = Lock(LockKind.MUTEX, log[0].event.namespace, "m")
    wait = Entry(granted.seq, granted.time, LocksAwaited("", granted.event.request, lock, 1, 1, (holder,)))

    def shifted(entry):
        event = entry.event
        if isinstance(event, Decision) and event.cause >= granted.seq:
            event = replace(event, cause=event.cause + 1)
        return Entry(entry.seq + 1, entry.time, event)

    return [*log[: granted.seq - 1], wait, *map(shifted, log[granted.seq - 1 :])]


async def add_runs(address, *runs):
    async with open_writer(address) as writer:
        for log in runs:
            workflow, state = log[0].event, fold(log)
            stream = Stream(workflow.uid, CONTROLLER_ORIGIN, workflow.namespace, workflow.name)
            await Journal(writer, stream, 0).append(log, state, close=state.finished)


async def note_ages(address, created, checked=None):
    async with open_writer(address) as writer:
        await writer.put_namespace_ages(NamespaceAges(checked or int(time.time() * SECOND), created))


async def fill(address):
    """Both tenants have a run named `nightly`, which waited for the other's lock, and an earlier one that passed."""
    await add_runs(
        address,
        *(run_of(word, f"{word}-good", 3, fails=False) for word in TENANTS),
        *(run_of(word, "nightly", 2, holder=f"{other}/{other}-good") for word, other in (TENANTS, TENANTS[::-1])),
    )


def cluster_of_tenants():
    """A tenant's token is `token-of-WORD`."""
    users = {f"token-of-{word}": User(word, {word: READER | {"get namespaces"}}) for word in TENANTS}
    return Kubernetes(users | {"token-of-admin": User("admin", {"": READER})}, dict.fromkeys(TENANTS, FOUNDED))


@dataclass
class Served:
    url: str
    client: httpx.AsyncClient
    kubernetes: Kubernetes
    log: object
    app: object

    async def get(self, path, who, **query):
        return await self.client.get(f"/api/v1{path}", params=query or None, headers=bearer(who))

    async def json(self, path, who, **query):
        return (await self.get(path, who, **query)).raise_for_status().json()

    async def names(self, who, **query):
        return [f"{run['namespace']}/{run['name']}" for run in (await self.json("/runs", who, **query))["runs"]]


def bearer(who):
    return {"Authorization": f"Bearer token-of-{who}"}


@contextlib.asynccontextmanager
async def serving(address, kubernetes, folder: Path, monkeypatch):
    """In this process, over plain HTTP on the loopback address."""
    monkeypatch.setenv("KUBECONFIG", str(folder / "kubeconfig"))
    async with kubernetes.running(folder / "kubeconfig"), connect_without_credentials() as api_with:
        app = new_app(open_log(address), KubernetesAuthenticator(api_with))
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=0)
        )
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            running = asyncio.create_task(server.serve([listener]))
            try:
                async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=120) as client:
                    yield Served(url, client, kubernetes, address, app)
            finally:
                server.should_exit = True
                await running
