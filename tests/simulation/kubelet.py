"""The rest of the cluster: a kubelet, the garbage collector, and the operator of the objects that steps create."""

import asyncio
import base64
import contextlib
import random
from collections import Counter

from tests.simulation.api_server import Refusal, has_ended
from tiphys.controller.executor import encryption
from tiphys.controller.model.names import NODE_NAME_ANNOTATION


def node_of(pod):
    return pod["metadata"]["annotations"][NODE_NAME_ANNOTATION]


def is_probe(pod):
    return "-network-" in pod["metadata"]["name"]


class Kubelet:
    """How a step ends follows from the seed and its node's name alone, so that it does not depend on any timing."""

    def __init__(self, server, seed):
        self.runs = Counter()  # By the workflow's UID and the node's name.
        self.made = Counter()  # The objects of resource templates, likewise.
        self.overlaps = []
        self.probe_exit = 0  # Of the pods that check a resource template's network. With None they stay Pending.
        self.logs = {}  # Of each `wait` container, by its pod's name: from when it can be read, and what it holds.
        self._server, self._seed = server, seed
        server.observers.append(self._changed)

    def _later(self, seconds, act, plural, found, *arguments):
        def still_there():
            now = self._server.find(plural, found["metadata"]["name"])
            if now and now["metadata"]["uid"] == found["metadata"]["uid"]:
                with contextlib.suppress(Refusal):
                    act(now, *arguments)

        asyncio.get_running_loop().call_later(seconds, still_there)

    def _changed(self, plural, before, after):
        if plural == "workflows" and after is None:
            self._collect(before["metadata"]["uid"])
        elif plural == "pods" and after and is_probe(after):
            if before is None:
                self._collect_if_orphaned(after)
                if self.probe_exit is not None:
                    self._later(1, self.end_probe, "pods", after, self.probe_exit)
        elif plural == "pods" and after:
            self._pod_changed(before, after)
        elif plural == "persistentvolumeclaims" and before is None:
            self._collect_if_orphaned(after)
        elif plural == "configmaps" and before is None and "node" in after.get("data", ()):
            self.made[after["data"]["uid"], after["data"]["node"]] += 1
            fate = random.Random(f"{self._seed} {after['data']['node']}")
            self._later(fate.uniform(0, 3), self._settle, plural, after, fate.choice(["good"] * 4 + ["bad"]))

    def _collect_if_orphaned(self, made):
        owner = made["metadata"]["ownerReferences"][0]["uid"]
        if not any(workflow["metadata"]["uid"] == owner for workflow in self._server.all("workflows")):
            self._collect(owner)

    def _collect(self, uid):
        for plural in ("pods", "persistentvolumeclaims", "workflowtaskresults"):
            for found in self._server.all(plural):
                if found["metadata"]["ownerReferences"][0]["uid"] == uid:
                    self._later(
                        0.5, lambda now, kind: self._server.delete(kind, now["metadata"]["name"]), plural, found, plural
                    )

    def _settle(self, found, state):
        self._server.patch("configmaps", found["metadata"]["name"], {"data": {"state": state}})

    def _pod_changed(self, before, pod):
        if before is None:
            self._collect_if_orphaned(pod)
            self._later(0.2, self._start, "pods", pod)
        elif not has_ended(pod):
            if "deletionTimestamp" in pod["metadata"] and pod["spec"].get("nodeName"):
                self._later(0.7, self.end, "pods", pod, 143)
            elif pod["spec"].get("activeDeadlineSeconds") == 1:
                self._later(0.7, self.end, "pods", pod, 143, "DeadlineExceeded")
        elif pod["metadata"].get("deletionGracePeriodSeconds"):
            self._later(0.1, lambda now: self._server.delete("pods", now["metadata"]["name"]), "pods", pod)

    def _start(self, pod):
        if "deletionTimestamp" in pod["metadata"] or has_ended(pod):
            return
        self.runs[pod["metadata"]["ownerReferences"][0]["uid"], node_of(pod)] += 1
        self._note_overlap(pod)
        running = [{"name": each["name"], "state": {"running": {}}} for each in pod["spec"]["containers"]]
        status = {"phase": "Running", "containerStatuses": running}
        self._server.patch("pods", pod["metadata"]["name"], {"spec": {"nodeName": "host"}, "status": status})
        fate = random.Random(f"{self._seed} {node_of(pod)}")
        self._later(fate.choice([0, 0.3, 1, 4]), self.end, "pods", pod, fate.choice([0] * 5 + [1, 2]))

    def _note_overlap(self, pod):
        """Generated templates label their pods with the lock that they hold, and how many may."""
        if lock := pod["metadata"]["labels"].get("lock"):
            others = [each for each in self._server.all("pods") if each["metadata"]["labels"].get("lock") == lock]
            holders = [node_of(each) for each in others if each.get("status", {}).get("phase") == "Running"]
            if len(holders) >= int(lock.rpartition("-")[2]):
                self.overlaps.append((lock, node_of(pod), holders))

    def end(self, pod, code, reason=""):
        if has_ended(pod):
            return
        statuses = [
            {"name": each["name"], "state": {"terminated": self._ending(pod, each["name"], code)}}
            for each in (pod["spec"]["containers"] if pod["spec"].get("nodeName") else ())
        ]
        status = {"phase": "Failed" if code else "Succeeded", "reason": reason, "message": reason}
        self._server.patch("pods", pod["metadata"]["name"], {"status": status | {"containerStatuses": statuses}})

    def end_probe(self, pod, code):
        main = {"name": "main", "state": {"terminated": {"exitCode": code}}}
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [main]}
        self._server.patch("pods", pod["metadata"]["name"], {"status": status})

    def _ending(self, pod, container, code):
        if container != "wait":
            return {"exitCode": code, "reason": "Error" if code else "Completed"}
        return {"exitCode": 0, "reason": "Completed", "message": self.hand_over(pod, report_of(pod))}

    def hand_over(self, pod, report):
        """The termination message. Some reports go as large ones do, and some logs fail for a while."""
        fate = random.Random(f"{self._seed} outputs of {node_of(pod)}")
        way = fate.choice([self.in_message] * 4 + [self.in_results, self.in_log])
        return way(pod, report, fate.choice([0, 0, 3, 20])) if way == self.in_log else way(pod, report)

    def in_message(self, pod, report):
        return report

    def in_results(self, pod, report):
        receipt, sealed = encryption.encrypt(report.encode())
        metadata = {"name": receipt.result_name(0), "ownerReferences": pod["metadata"]["ownerReferences"]}
        self._server.create("workflowtaskresults", {"metadata": metadata, "outputs": {"result": sealed.decode()}})
        return str(receipt._replace(in_log=False, results=1))

    def in_log(self, pod, report, unreadable_for=0):
        receipt, sealed = encryption.encrypt(report.encode())
        self.keep_log(pod, b"".join([b"stray\n", *encryption.log_lines(receipt, sealed), b"stray\n"]), unreadable_for)
        return str(receipt)

    def keep_log(self, pod, log, unreadable_for=0):
        self.logs[pod["metadata"]["name"]] = asyncio.get_running_loop().time() + unreadable_for, log

    def log_of(self, name, container):
        if container != "wait" or name not in self.logs:
            return b"output"
        readable_at, log = self.logs[name]
        if asyncio.get_running_loop().time() < readable_at:
            raise Refusal(500, "InternalError", "remote error: tls: internal error")
        return log


def report_of(pod):
    path, content = (base64.b64encode(text.encode()).decode() for text in ("/out", node_of(pod)))
    report = f"tiphys-report 1\nfile {path} {content}\n"
    return f"{report}end {len(report)}\n"
