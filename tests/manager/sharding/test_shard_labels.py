import anyio
from msgspec import Raw

from tests.simulation.clock import run_virtually
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.shard_key import SHARD_LABEL, shard_of
from tiphys.controller.manager.sharding import shard_labels
from tiphys.controller.manager.sharding.shard_labels import ShardFilter, ShardLabeller, UnlabelledWatcher
from tiphys.controller.manager.wiring import WatchedKind
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.names import PHASE_LABEL

UID = "the-workflow"
SHARD = shard_of(UID)
RUNNING = {PHASE_LABEL: "Running"}


class Server:
    def __init__(self):
        self.labelled, self.shown, self.kept = [], [], {}

    async def call_unless_gone(self, method, path, body, content_type):
        if "/hanging/" in path:
            await anyio.sleep_forever()
        if "/slow/" in path:
            await anyio.sleep(shard_labels.SETTLING_SECONDS / 2)
        if "refused" in path:
            raise ApiError(500, "failed calling webhook")
        self.labelled.append((path.rpartition("/")[2], body["metadata"]["labels"][SHARD_LABEL]))

    def keep(self, namespace, name, uid, held):
        self.kept[name] = [(str(lock), holder) for lock, holder in held]

    async def changed(self, raw, removed):
        self.shown.append(raw)


def seen(name, namespace="ns", uid=UID, **more):
    return Raw(to_json({"metadata": {"name": name, "namespace": namespace, "uid": uid} | more}))


def pod(name, namespace="ns"):
    return seen(name, namespace, name, ownerReferences=[{"kind": "Workflow", "uid": UID}])


async def labelled(server, labeller, shard):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(labeller.run, shard)
        await labeller.settled(shard, server)
        tasks.cancel_scope.cancel()
    return server.labelled


async def test_pods_come_first_and_what_cannot_be_labelled_holds_up_nothing_else(monkeypatch):
    monkeypatch.setattr(shard_labels, "SETTLING_SECONDS", 0.2)
    labeller = ShardLabeller(server := Server())
    await UnlabelledWatcher(labeller, WatchedKind.WORKFLOWS).changed(seen("w", labels=RUNNING), removed=False)
    pods = UnlabelledWatcher(labeller, WatchedKind.PODS)
    for raw in (pod("stuck", "hanging"), pod("refused"), pod("gone"), pod("p"), seen("ownerless")):
        await pods.changed(raw, removed=False)
    await pods.changed(pod("gone"), removed=True)
    assert await labelled(server, labeller, SHARD) == [("p", str(SHARD)), ("w", str(SHARD))]


def test_a_shard_waits_for_all_that_is_under_way_however_long_but_not_for_new_workflows():
    uids = [uid for uid in map(str, range(1000)) if shard_of(uid) == SHARD][:20]

    async def run():
        labeller = ShardLabeller(server := Server())
        for number, uid in enumerate(uids):
            workflow = seen(uid, "slow", uid, labels=RUNNING if number % 2 else {})
            await UnlabelledWatcher(labeller, WatchedKind.WORKFLOWS).changed(workflow, removed=False)
        return [name for name, _ in await labelled(server, labeller, SHARD)]

    assert run_virtually(run()) == uids[1::2]


async def test_a_shard_sends_on_what_has_its_label_wrongly_and_never_sees_it():
    labeller = ShardLabeller(server := Server())
    await ShardFilter(labeller, SHARD + 1, WatchedKind.PODS, server).changed(pod("lost"), removed=False)
    await ShardFilter(labeller, SHARD, WatchedKind.PODS, server).changed(pod("home"), removed=False)
    assert (await labelled(server, labeller, SHARD + 1), server.shown) == ([("lost", str(SHARD))], [pod("home")])


def test_a_running_workflow_that_cannot_be_labelled_keeps_the_locks_that_its_status_shows():
    holding = {
        "mutex": {"holding": [{"mutex": "ns/Mutex/a/b", "holder": "ns/refused"}], "waiting": [{"mutex": "ns/Mutex/c"}]},
        "semaphore": {
            "holding": [{"semaphore": "ns/ConfigMap/limits/db", "holders": ["ns/refused/1", "ns/refused/2"]}]
        },
    }

    async def run():
        labeller = ShardLabeller(server := Server())
        metadata = {"name": "refused", "namespace": "ns", "uid": UID, "labels": RUNNING}
        raw = Raw(to_json({"metadata": metadata, "status": {"phase": "Running", "synchronization": holding}}))
        await UnlabelledWatcher(labeller, WatchedKind.WORKFLOWS).changed(raw, removed=False)
        await labelled(server, labeller, SHARD)
        return server.kept

    semaphore = [("ns/ConfigMap/limits/db", f"ns/refused/{number}") for number in (1, 2)]
    assert run_virtually(run()) == {"refused": [("ns/Mutex/a/b", "ns/refused"), *semaphore]}
