"""Logs with locks, metrics and labels, from the real workers."""

from msgspec.structs import replace

from tests.service.rig import Rig, until, workflow
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.service.runtime import TerminalError

MUTEX = {"mutexes": [{"name": "{{workflow.parameters.customer}}"}]}
SEMAPHORE = {"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "k"}}]}
ARGUMENTS = {"parameters": [{"name": "customer", "value": "acme"}]}
LABELS = [{"key": "customer", "value": "{{workflow.parameters.customer}}"}]
METRICS = [
    {"name": "runs", "help": "Runs", "labels": LABELS, "counter": {"value": "1"}},
    {"name": "age", "help": "Age", "gauge": {"realtime": True, "value": "{{duration}}"}},
    {"name": "broken", "help": "Not a number", "gauge": {"value": "{{workflow.parameters.customer}}"}},
]


def guarded(name, *groups, lock=MUTEX, **spec):
    template = {
        "name": "guarded",
        "synchronization": lock,
        "metrics": {"prometheus": METRICS},
        "container": {"image": "i"},
    }
    metadata = {"labels": {"customer": "acme"}}
    spec |= {"templates": [template], "arguments": ARGUMENTS, "workflowMetadata": metadata}
    return workflow(*groups, name=name, template="guarded", **spec)


async def contend(log) -> Rig:
    """Every pod takes ten seconds.

    `first` holds the mutex. `w` needs it for two steps, `whole` for all of it, and `stopped` is stopped while it waits.
    `wide` has three steps for a semaphore of two, and `lost` a semaphore that is not there.
    `late` never gets a parallelism slot.
    """
    rig = Rig(log)
    runtime, whole = rig.runtime, {"synchronization": MUTEX, "arguments": ARGUMENTS}
    runtime.exit_code = None
    runtime.limits |= {"ns/ConfigMap/limits/k": 2, "ns/ConfigMap/limits/no": TerminalError("no key")}
    runtime.limits |= {"Controller": 9, "ns/Namespace": 0}
    missing = {"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "no"}}]}
    async with rig.controller() as workers:
        admitted = {}
        for each in (
            guarded("first", "a"),
            guarded("w", "ab"),
            workflow("a", name="whole", **whole),
            workflow("a", name="stopped", **whole),
            guarded("wide", "abc", lock=SEMAPHORE),
            guarded("lost", "a", lock=missing),
            replace(workflow("a", name="late"), settings=Settings(limits_workflows=True)),
        ):
            admitted[each.name] = worker = workers.admit(each)
            await until(lambda worker=worker: _is_at_rest(rig, worker))
        rig.now += 5_000
        admitted["stopped"].submit(e.WorkflowEdited(Controls(shutdown="Stop")))
        await admitted["stopped"].done.wait()
        rig.now += 5_000
        for pods in (["first[0].a", "wide[0].a", "wide[0].b"], ["w[0].a", "wide[0].c"], ["w[0].b"], ["whole[0].a"]):
            for pod in pods:
                runtime.end(pod)
            await until(lambda pods=pods: all(rig.state(pod.partition("[")[0]).nodes[pod].finished for pod in pods))
            await until(lambda: all(_is_at_rest(rig, worker) for worker in admitted.values()) and _is_taken(admitted))
            rig.now += 10_000
        await admitted["whole"].done.wait()
    return rig


def _is_at_rest(rig, worker) -> bool:
    state = worker.state
    pods_are_seen = all(node.pod.latest for node in state.open_nodes.values() if node.pod)
    answered = all(request.granted or request.awaited for request in state.lock_requests.values())
    return state.finished or bool(
        state.lock_requests and answered and pods_are_seen and rig.entries(state.workflow.name)
    )


def _is_taken(workers) -> bool:
    """Whether each lock that was released has reached its next holder."""
    requests = [
        request for name, each in workers.items() if name != "late" for request in each.state.lock_requests.values()
    ]
    return {request.asked.locks for request in requests} == {
        request.asked.locks for request in requests if request.granted
    }
