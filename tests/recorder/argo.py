"""Objects as Argo writes them, and a recorder on a real log to show them to."""

import contextlib
import json
from pathlib import Path

import yaml

from tests.store.logs import open_reader, open_writer
from tiphys.controller.audit.history import history_of
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod
from tiphys.controller.model import names
from tiphys.controller.model.times import rfc3339
from tiphys.controller.recorder.cache import RecordingCache
from tiphys.controller.recorder.parse import ApiWorkflow, decode_workflow
from tiphys.controller.recorder.recorder import EvidenceRead, ListBoundary, ObjectSeen, Recorder

START = 1_800_000_000_000
UNFINISHED = ("Pending", "Running")

SAMPLE = yaml.safe_load(Path(__file__).with_name("sample.yaml").read_text())


def node(name, type="Pod", phase="Running", children=(), within=None, at=0, **more):
    owner = name.partition(".")[0].partition("[")[0].partition("(")[0]
    return {
        "id": names.node_id(owner, name),
        "name": name,
        "displayName": name.rpartition(".")[2],
        "type": type,
        "phase": phase,
        "startedAt": rfc3339(START + at * 1000),
        "finishedAt": None if phase in UNFINISHED else rfc3339(START + at * 1000 + 1000),
        "children": [names.node_id(owner, child) for child in children],
        **({"boundaryID": names.node_id(owner, within)} if within else {}),
    } | more


def workflow(*nodes, phase="Running", name="w", spec=None, **more):
    status = {"phase": phase, "startedAt": rfc3339(START), "nodes": {each["id"]: each for each in nodes}}
    status["finishedAt"] = None if phase in UNFINISHED else rfc3339(START + 60_000)
    metadata = {"uid": f"uid-{name}", "namespace": "ns", "name": name, "creationTimestamp": rfc3339(START)}
    return {"kind": "Workflow", "metadata": metadata, "spec": spec or {}, "status": status | more}


def sample(outcome):
    return workflow(name="w", spec=SAMPLE["spec"]) | {"status": SAMPLE[outcome]}


def pod(node, code=None, owner="w", uid=None, grace=None, **status):
    """Running, unless its container has an exit `code`."""
    metadata = {
        "name": f"pod-{names.node_id(owner, node)}",
        "namespace": "ns",
        "uid": uid or f"uid-pod-{node}",
        "resourceVersion": "1",
        "annotations": {names.NODE_NAME_ANNOTATION: node},
        "ownerReferences": [{"kind": "Workflow", "uid": f"uid-{owner}"}],
        **({} if grace is None else {"deletionTimestamp": rfc3339(START), "deletionGracePeriodSeconds": grace}),
    }
    state = {} if code is None else {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed"}}
    phase = {None: "Running", 0: "Succeeded"}.get(code, "Failed")
    status = {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]} | status
    return {"kind": "Pod", "metadata": metadata, "spec": {"nodeName": "host-1"}, "status": status}


def decoded(thing):
    return (decode_pod if thing["kind"] == "Pod" else decode_workflow)(json.dumps(thing).encode())


class Watcher:
    def __init__(self, recordings, reader):
        self.recordings, self.reader, self.failures, self.now = recordings, reader, [], START
        self.recorder = Recorder(recordings, self.failures.append)

    async def sees(self, *things, removed=False):
        self.now += 1000
        await self.recorder.take([ObjectSeen(self.now, decoded(thing), removed) for thing in things])

    async def lists(self, *things):
        """Everything that there is, as after a start or a gap."""
        self.now += 1000
        for kind in ApiWorkflow, ApiPod:
            found = [each for each in map(decoded, things) if isinstance(each, kind)]
            events = (ObjectSeen(self.now, each, after_gap=True) for each in found)
            await self.recorder.take([ListBoundary(self.now, kind, False), *events, ListBoundary(self.now, kind, True)])

    async def reads_output(self, text):
        pod = self.failures.pop()
        await self.recorder.take([EvidenceRead(self.now, pod.workflow_uid, pod.metadata.uid, text)])

    async def history(self, name="w"):
        return await history_of(self.reader, await self.reader.stream(f"uid-{name}"))

    async def state(self, name="w"):
        return (await self.history(name)).state()

    async def events(self, name="w"):
        return [entry.event for entry in (await self.history(name)).entries()]


@contextlib.asynccontextmanager
async def recorder(log, namespace=""):
    async with open_writer(log) as writer, open_reader(log) as reader:
        recordings = RecordingCache(reader, writer)
        await recordings.resume(namespace)
        yield Watcher(recordings, reader)
