"""What people and their tools do to workflows and pods. The edits are those of Argo's CLI."""

from tests.simulation.api_server import NAMESPACE, has_ended, merged
from tests.simulation.clock import timestamp
from tests.simulation.kubelet import node_of
from tiphys.controller.model.names import COMPLETED_LABEL, NODE_ID_ANNOTATION

_FAILED = ("Failed", "Error")


def is_finished(workflow):
    return bool(workflow.get("status", {}).get("finishedAt"))


def nodes_of(workflow):
    return workflow.get("status", {}).get("nodes", {})


class People:
    def __init__(self, world):
        self._world, self._server = world, world.server
        self.shutdowns = {}  # The last that the API server accepted, by UID.

    def _some(self, plural, wanted):
        fitting = [each for each in self._server.all(plural) if wanted(each)]
        return self._world.chance.sample(fitting, min(len(fitting), 1))

    def _edit_spec(self, **changes):
        for workflow in self._some("workflows", lambda each: not is_finished(each)):
            self._server.patch("workflows", workflow["metadata"]["name"], {"spec": changes})
            if "shutdown" in changes:
                self.shutdowns[workflow["metadata"]["uid"]] = changes["shutdown"]

    def stop(self):
        self._edit_spec(shutdown="Stop")

    def terminate(self):
        self._edit_spec(shutdown="Terminate")

    def suspend(self):
        self._edit_spec(suspend=True)

    def resume(self):
        for workflow in self._server.all("workflows"):
            nodes = nodes_of(workflow).items()
            waiting = [id for id, node in nodes if (node["type"], node["phase"]) == ("Suspend", "Running")]
            if not is_finished(workflow) and (waiting or workflow["spec"].get("suspend")):
                done = {id: {"phase": "Succeeded", "finishedAt": timestamp()} for id in waiting}
                changes = {"spec": {"suspend": None}} | ({"status": {"nodes": done}} if done else {})
                self._server.patch("workflows", workflow["metadata"]["name"], changes)

    def delete_workflow(self):
        for workflow in self._some("workflows", lambda each: True):
            self._server.delete("workflows", workflow["metadata"]["name"])

    def recreate_workflow(self):
        for workflow in self._some("workflows", lambda each: True):
            self._server.delete("workflows", name := workflow["metadata"]["name"])
            self._server.create("workflows", {"metadata": {"name": name}, "spec": workflow["spec"]})

    def delete_pod(self, grace=30):
        for pod in self._some("pods", lambda each: not has_ended(each)):
            self._server.delete("pods", pod["metadata"]["name"], {"gracePeriodSeconds": grace})

    def force_delete_pod(self):
        self.delete_pod(grace=0)

    def evict_pod(self):
        for pod in self._some("pods", lambda each: not has_ended(each)):
            self._world.kubelet.end(pod, 137, "Evicted")

    def use_up_memory(self):
        """For a moment, as a large Workflow of the same namespace would."""
        if leader := self._world.leader:
            memory = leader.process.controller.memory
            memory.charge(account := memory.account(NAMESPACE, "large"), object_size=memory.capacity - memory.total + 1)
            memory.charge(account, object_size=0)

    def retry(self):
        for workflow in self._some("workflows", lambda each: each.get("status", {}).get("phase") in _FAILED):
            self._retry(workflow)

    def _retry(self, workflow):
        name, uid, nodes = workflow["metadata"]["name"], workflow["metadata"]["uid"], nodes_of(workflow)
        wiped = _wiped_by_retry(name, nodes)
        for pod in self._server.all("pods"):
            if pod["metadata"]["annotations"].get(NODE_ID_ANNOTATION) in wiped and node_of(pod).startswith(name):
                self._server.delete("pods", pod["metadata"]["name"])
        self.shutdowns.pop(uid, None)
        self._world.may_run_again.update((uid, nodes[id]["name"]) for id in wiped)
        reset = {"phase": "Running", "message": None, "finishedAt": None}
        changes = {
            id: None if id in wiped else reset for id, n in nodes.items() if id in wiped or n["phase"] in _FAILED
        }
        status = {"phase": None, "message": None, "finishedAt": None, "nodes": changes}
        edit = {"metadata": {"labels": {COMPLETED_LABEL: None}}, "spec": {"shutdown": None}, "status": status}
        self._server.replace("workflows", name, merged(workflow, edit))


def _wiped_by_retry(workflow, nodes):
    """Failed leaves and the exit handler, with all that came after them."""
    pending = [
        id
        for id, node in nodes.items()
        if node["name"] == f"{workflow}.onExit"
        or (node["phase"] in _FAILED and node["type"] in ("Pod", "Suspend", "Skipped"))
    ]
    wiped = set()
    while pending:
        if (id := pending.pop()) in nodes and id not in wiped:
            wiped.add(id)
            pending += nodes[id].get("children", ())
    return wiped
