"""As much of Kubernetes' API server as the controller uses, in memory. Stored objects are never changed in place.

Objects are known by name alone, so those of different namespaces need different names.
"""

import bisect
import functools
import re

from tests.simulation.clock import timestamp

NAMESPACE = "ns"


class Refusal(Exception):
    def __init__(self, code, reason, message=""):
        self.status = {"kind": "Status", "code": code, "reason": reason, "message": message or reason}


@functools.cache
def _terms(selector):
    """Each is a label's key, some values, and whether it must be among them. None stands for a label that is absent."""

    def term(text):
        if of_set := re.fullmatch(r"(\S+) (in|notin) \((.*)\)", text):
            return of_set[1], of_set[3].split(","), of_set[2] == "in"
        key, equals, value = text.partition("=")
        if not equals:
            return key.lstrip("!"), [None], key.startswith("!")
        return key.rstrip("!"), [value], not key.endswith("!")

    return [term(text) for text in re.findall(r"(?:[^,(]|\(.*?\))+", selector)]


def selects(query, found):
    if found is None:
        return False
    labels, name = found["metadata"].get("labels") or {}, query.get("fieldSelector", "").removeprefix("metadata.name=")
    return name in ("", found["metadata"]["name"]) and all(
        (labels.get(key) in values) == wanted for key, values, wanted in _terms(query.get("labelSelector", ""))
    )


def merged(old, patch, strategic=False):
    if not isinstance(patch, dict):
        return patch
    new = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if key == "$deleteFromPrimitiveList/finalizers":
            new["finalizers"] = [each for each in new.get("finalizers", ()) if each not in value]
        elif strategic and key == "finalizers":
            new[key] = [*dict.fromkeys([*new.get(key, ()), *value])]
        elif value is None:
            new.pop(key, None)
        else:
            new[key] = merged(new.get(key), value, strategic)
    return new


class ApiServer:
    def __init__(self):
        self.version, self.compacted, self.quota_is_full = 1, 0, False
        self.objects, self.history = {}, {}  # By plural, then by name; and each change: version, before, after.
        self.policies = []  # Each is called with the plural and what the controller would store, and may refuse it.
        self.observers = []  # Each is called with the plural and the change.

    def all(self, plural):
        return list(self.objects.get(plural, {}).values())

    def find(self, plural, name):
        return self.objects.get(plural, {}).get(name)

    def get(self, plural, name):
        if (found := self.find(plural, name)) is None:
            raise Refusal(404, "NotFound", f'{plural} "{name}" not found')
        return found

    def list(self, plural, query, version=None):
        """As things stood at `version`."""
        objects = dict(self.objects.get(plural, {}))
        for _, before, after in reversed(self.since(plural, version or self.version)):
            objects[(before or after)["metadata"]["name"]] = before
        items = [objects[name] for name in sorted(objects) if selects(query, objects[name])]
        return {"metadata": {"resourceVersion": str(version or self.version)}, "items": items}

    def since(self, plural, version):
        changes = self.history.get(plural, [])
        return changes[bisect.bisect_right(changes, version, key=lambda change: change[0]) :]

    def admit(self, plural, found):
        for policy in self.policies:
            policy(plural, found)

    def create(self, plural, body):
        name = body["metadata"]["name"]
        if plural == "pods" and self.quota_is_full:  # As the real one does, before it looks for a duplicate.
            raise Refusal(403, "Forbidden", f'pods "{name}" is forbidden: exceeded quota: pods')
        if self.find(plural, name):
            raise Refusal(409, "AlreadyExists", f'{plural} "{name}" already exists')
        given = {"uid": f"uid-{self.version}", "creationTimestamp": timestamp()}
        return self._store(plural, None, body | {"metadata": {"namespace": NAMESPACE} | body["metadata"] | given})

    def dry_run(self, plural, pod):
        """As the ServiceAccount admission plugin leaves it."""
        if self.quota_is_full:
            raise Refusal(403, "Forbidden", f"{plural} is forbidden: exceeded quota: pods")
        spec = {"serviceAccountName": "default"} | pod["spec"]
        if spec.get("automountServiceAccountToken") is not False:
            mounts = [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}]
            spec["volumes"] = [{"name": "token", "projected": {"sources": [{"serviceAccountToken": {}}]}}]
            spec["containers"] = [each | {"volumeMounts": mounts} for each in spec["containers"]]
        return pod | {"spec": spec}

    def replace(self, plural, name, body):
        before = self._checked(plural, name, body["metadata"])
        return self._update(plural, before, body)

    def patch(self, plural, name, patch, strategic=False):
        before = self._checked(plural, name, patch.get("metadata", {}))
        return self._update(plural, before, merged(before, patch, strategic))

    def delete(self, plural, name, options=None):
        before, options = self._checked(plural, name, (options or {}).get("preconditions", {})), options or {}
        is_running = plural == "pods" and before["spec"].get("nodeName") and not has_ended(before)
        grace = options.get("gracePeriodSeconds", 30) if is_running else 0
        marks = {"deletionTimestamp": before["metadata"].get("deletionTimestamp") or timestamp()}
        return self._update(plural, before, merged(before, {"metadata": marks | {"deletionGracePeriodSeconds": grace}}))

    def _checked(self, plural, name, expected):
        found = self.get(plural, name)
        for field, called in (("uid", "UID"), ("resourceVersion", "ResourceVersion")):
            if expected.get(field) not in (None, found["metadata"][field]):
                raise Refusal(409, "Conflict", f"Precondition failed: {called} of {plural} {name} is not as expected")
        return found

    def _update(self, plural, before, after):
        metadata = after["metadata"]
        if "deletionTimestamp" in metadata:
            if not set(metadata.get("finalizers", ())) <= set(before["metadata"].get("finalizers", ())):
                raise Refusal(422, "Invalid", "no new finalizers can be added if the object is being deleted")
            if not metadata.get("finalizers") and not metadata["deletionGracePeriodSeconds"]:
                self._store(plural, before, None)
                return after
        return before if after == before else self._store(plural, before, after)

    def _store(self, plural, before, after):
        self.version += 1
        objects, name = self.objects.setdefault(plural, {}), (before or after)["metadata"]["name"]
        if after is None:
            del objects[name]
        else:
            after = objects[name] = at_version(after, self.version)
        self.history.setdefault(plural, []).append((self.version, before, after))
        for observer in list(self.observers):
            observer(plural, before, after)
        return after


def at_version(found, version):
    return found | {"metadata": found["metadata"] | {"resourceVersion": str(version)}}


def has_ended(pod):
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
