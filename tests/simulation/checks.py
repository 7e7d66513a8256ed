"""What must hold after every run."""

from functools import partial
from typing import NamedTuple

import msgspec

from tests.simulation.api_server import has_ended
from tests.simulation.people import is_finished, nodes_of
from tests.store.logs import open_reader
from tiphys.controller.audit.history import history_of
from tiphys.controller.audit.redecide import first_difference
from tiphys.controller.model import names
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.model.status.workflow import status_of
from tiphys.store.errors import LogError


class Problem(NamedTuple):
    kind: str
    detail: object

    def __str__(self):
        return f"{self.kind}: {self.detail}"


def of_the_cluster(world):
    yield from (Problem("an error was logged", error) for error in world.errors)
    yield from _repeats(world)
    for workflow in world.server.all("workflows"):
        yield from _loose_ends(workflow)
        if world.people.shutdowns.get(workflow["metadata"]["uid"]) not in (None, workflow["spec"].get("shutdown")):
            yield Problem("an edit was lost", workflow["metadata"]["name"])
    for pod in world.server.all("pods"):
        metadata = pod["metadata"]
        if not has_ended(pod) or metadata.get("finalizers") or metadata["labels"][names.COMPLETED_LABEL] != "true":
            yield Problem("a pod is left behind", metadata["name"])
    yield from (Problem("a lock is left behind", lock) for lock in world.held_locks)
    if "force delete pod" not in world.faults.struck:  # Such a pod takes a moment to end.
        yield from (Problem("a lock had too many holders", each) for each in world.kubelet.overlaps)


def _repeats(world):
    yield from (Problem("a pod ran twice", node) for node in _again(world, world.kubelet.runs))
    yield from (Problem("an object was made twice", node) for node in _again(world, world.kubelet.made))


def _again(world, counts):
    return [node for (uid, node), count in counts.items() if count > 1 + world.may_run_again[uid, node]]


def _loose_ends(workflow):
    name, message = workflow["metadata"]["name"], workflow.get("status", {}).get("message", "")
    unfinished = [node["name"] for node in nodes_of(workflow).values() if node["phase"] in UNFINISHED]
    if not is_finished(workflow):
        yield Problem("a workflow never ends", (name, message, unfinished))
    elif unfinished:
        yield Problem("a node is unfinished", unfinished)
    if message.startswith(("invalid spec", "internal error")):
        yield Problem(message.partition(":")[0], message)


async def of_the_logs(world):
    problems, heads = [], {}
    for host in filter(lambda each: each.has_log, world.hosts):
        if "damage log" in world.faults.struck and not await _is_whole(host.log):
            continue  # The damage is where no controller has had to look.
        async with open_reader(host.log) as log:
            for info in await log.streams():
                history = await history_of(log, info)
                if difference := first_difference(history):
                    problems.append(Problem("the engine decides otherwise", difference.message))
                # A stream can go on after its published end, with `LogOutdated`.
                for record, digest in await log.hashed_records(info.stream.key):
                    heads[f"{record.seq}:{digest.hex()}"] = partial(history.state, record.seq)
    for workflow in filter(is_finished, world.server.all("workflows")):
        if replay := heads.get(workflow["metadata"]["annotations"][names.HEAD_ANNOTATION]):
            if msgspec.json.decode(to_json(status_of(replay()))) != workflow["status"]:
                problems.append(Problem("replay differs from the status", workflow["metadata"]["name"]))
        elif not {"lose log", "restore log", "damage log"} & {*world.faults.struck}:
            problems.append(Problem("no log holds the published end", workflow["metadata"]["name"]))
    return problems


async def _is_whole(path):
    try:
        async with open_reader(path) as log:
            for info in await log.streams():
                await history_of(log, info)
    except LogError:
        return False
    return True


def against(world, baseline):
    messages = (node.get("message", "") for each in world.server.all("workflows") for node in nodes_of(each).values())
    # The exception in docs/reference/guarantees.md: a resource template that was acting when its log was left behind.
    if world.log_has_changed and any(message.startswith("outcome unknown") for message in messages):
        return
    ours, theirs = _outcome(world), _outcome(baseline)
    differences = {name: (theirs.get(name), ours.get(name)) for name in ours | theirs}
    if differences := {name: pair for name, pair in differences.items() if pair[0] != pair[1]}:
        yield Problem("the outcome has changed", differences)


def _outcome(world):
    outcome = {}
    for workflow in world.server.all("workflows"):
        outcome[f"workflow {workflow['metadata']['name']}"] = workflow.get("status", {}).get("phase")
        outcome |= {node["name"]: (node["phase"], node.get("outputs")) for node in nodes_of(workflow).values()}
    return outcome
