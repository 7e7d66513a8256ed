"""Bugs to plant in the controller, one at a time, to show that the simulator would catch their like."""

import contextlib
import inspect
import textwrap
from typing import NamedTuple

from tests.simulation.cases import judge_seed, plot
from tiphys.controller.engine.pods import stop as pod_stop
from tiphys.controller.kube.leader_election.lease import Lease
from tiphys.controller.kube.resources.runner import ResourceRunner
from tiphys.controller.kube.workflows import metadata
from tiphys.controller.service.effects.locks import LockEffects
from tiphys.controller.service.effects.pods import PodEffects
from tiphys.controller.service.workers.timers import Timers


class Bug(NamedTuple):
    function: object
    right: str
    wrong: str
    symptom: str


BUGS = {
    "a generated name is chosen again after a crash": Bug(
        ResourceRunner._run, "if targets is None:", "if uid is None:", "an object was made twice"
    ),
    "held locks are forgotten in a restart": Bug(
        LockEffects.resume,
        "self._request(lock_request)",
        "lock_request.granted or self._request(lock_request)",
        "a lock had too many holders",
    ),
    "a step ends as soon as it is told to stop": Bug(
        pod_stop.stop, "if may_be_running(ctx, node):", "if False:", "a lock had too many holders"
    ),
    "timers are forgotten in a restart": Bug(Timers.__init__, "state.timers.items()", "()", "a workflow never ends"),
    "pods that ended before a crash are never released": Bug(
        PodEffects.__init__, "if node.finished:\n", "if False:\n", "a pod is left behind"
    ),
    "a status write overwrites what it has not seen": Bug(
        metadata.metadata_to_write, 'key != "managedFields"', 'key != "resourceVersion"', "an edit was lost"
    ),
    "a log that is out of date is trusted": Bug(
        Lease._take, "self._ours =", "self.log_is_current = True; self._ours =", "the outcome has changed"
    ),
}


@contextlib.contextmanager
def planted(bug):
    source = textwrap.dedent(inspect.getsource(bug.function))
    assert source.count(bug.right) == 1, "the code has changed, so plant the bug anew"
    names = dict(bug.function.__globals__)
    exec(source.replace(bug.right, bug.wrong), names)
    right, bug.function.__code__ = bug.function.__code__, names[bug.function.__name__].__code__
    plot.cache_clear()
    try:
        yield
    finally:
        plot.cache_clear()
        bug.function.__code__ = right


def first_to_catch(name, count):
    with planted(bug := BUGS[name]):
        verdicts = ((seed, judge_seed(seed).problems) for seed in range(count))
        return next((seed for seed, problems in verdicts if any(each.kind == bug.symptom for each in problems)), None)
