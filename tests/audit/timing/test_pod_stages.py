"""The stages of one pod, from what the kubelet reports and when that is seen."""

import pytest
from msgspec.structs import replace

from tests.audit.explain.helpers import history_of
from tests.audit.timing.helpers import told
from tests.engine.simulator import START, admitted
from tiphys.controller.audit.history import History
from tiphys.controller.audit.timing.run_timing import timing_of
from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import LOCAL_ORIGIN
from tiphys.controller.model.pods import CollectedOutputs, Container, Exit, Pod
from tiphys.controller.model.state.fold import fold

GAP = True


def at(seconds):
    return START + round(seconds * 1000)


def container(name, started=None, finished=None, init=None, waiting="PodInitializing", skew=0, reports_times=True):
    def reported(seconds):
        return at(seconds + skew) if seconds is not None and reports_times else 0

    return Container(
        name,
        init=name == "init" if init is None else init,
        waiting=waiting if started is None else "",
        exit=None if finished is None else Exit(0, "Completed"),
        started=reported(started),
        finished=reported(finished),
    )


def pod(*containers, host="host", **more):
    own = [each for each in containers if not each.init]
    is_waiting = not own or any(each.waiting for each in own)
    phase = "Pending" if is_waiting else "Succeeded" if all(each.exit for each in own) else "Running"
    return Pod("uid", phase, containers, host, **more)


def stages(*updates, now=None, origin=None):
    """Each update is its time, and either a pod with maybe GAP, or another observation."""
    log = [e.Entry(1, START, admitted({"templates": [{"name": "main", "container": {"image": "i"}}]}))]
    engine = Engine(fold(log))
    list(engine.decide(log[0].event, log))
    for seconds, *seen in updates:
        observation = seen[0] if isinstance(seen[0], e.Observation) else e.PodObserved("w", *seen)
        log.append(engine.observe(observation, at(seconds)))
        list(engine.decide(observation, log))
    history = history_of(log)
    if origin:
        info = history.run.info
        run = replace(history.run, info=replace(info, stream=replace(info.stream, origin=origin)))
        history = History(run, history.records)
    return [part.removeprefix("w ") for part in told(timing_of(history, now and at(now)), details=True)]


def wrapped(skew=0):
    def status(init=(), main=(), wait=()):
        given = {"init": init, "main": main, "wait": wait}
        return pod(*(container(name, *times, skew=skew) for name, times in given.items()))

    return [
        (0.5, pod(host="")),
        (2, pod(scheduled=at(2))),
        (5, status((5,))),
        (9, status((5, 9))),
        (10, status((5, 9), (), (10,))),
        (30, status((5, 9), (30,), (10,))),
        (70, status((5, 9), (30, 70), (10,))),
        (76, status((5, 9), (30, 70), (10, 76))),
    ]


WHOLE = [
    "controller 0.5 (creating the pod)",
    "scheduling 1.5",
    "pulling 3",
    "loading 4",
    "pulling 21",
    "running 40",
    "saving 6",
]


@pytest.mark.parametrize("skew", [0, -3600, 3600])
def test_a_pod_goes_through_every_stage_whatever_its_nodes_clock_says(skew):
    assert stages(*wrapped(skew)) == WHOLE


@pytest.mark.parametrize("skew", [0, -3600, 3600])
@pytest.mark.parametrize("after_gap", [GAP, False])
def test_while_the_controller_was_down_or_paused_kubernetes_times_count(skew, after_gap):
    updates = wrapped(skew)
    late = (500, updates[-1][1], after_gap)
    assert stages(*updates[:3], late) == [*WHOLE, "controller 424 (the pod's end was seen late)"]


def test_the_time_for_which_main_stayed_to_send_an_artifact_is_saving():
    *updates, (time, ended) = wrapped()
    ended = replace(ended, collected=CollectedOutputs(saving_seconds=31))
    assert stages(*updates, (time, ended)) == [*WHOLE[:-2], "running 15", "saving 31"]


def test_a_pod_that_was_never_seen_before_its_end():
    ended = replace(wrapped()[-1][1], scheduled=at(2))
    assert stages((500, ended, GAP)) == ["scheduling 2", *WHOLE[2:], "controller 424 (the pod's end was seen late)"]


def test_a_short_step_that_was_never_seen_running_keeps_its_length():
    updates = (1, pod(container("main"))), (21.5, pod(container("main", 19, 21)))
    assert stages(*updates) == ["scheduling 1", "pulling 18.5", "running 2"]


def test_an_old_log_says_that_it_cannot_tell():
    updates = (1, pod(container("main"))), (500, pod(container("main", 19, 21, reports_times=False)), GAP)
    assert stages(*updates) == ["scheduling 1", "running 499 (at most, since its end was seen after a gap)"]


def test_a_native_sidecar_is_not_loading():
    proxy = container("proxy", 2, init=True)
    updates = (2, pod(proxy, container("main"))), (9, pod(proxy, container("main", 9)))
    assert stages(*updates, now=10) == ["scheduling 2", "pulling 7", "running 1"]


def test_a_missing_secret_is_not_pulling():
    updates = (1, pod(container("main"))), (3, pod(container("main", waiting="CreateContainerConfigError")))
    assert stages(*updates, now=60) == ["scheduling 1", "pulling 2", "starting 57 (CreateContainerConfigError)"]


def test_a_volume_that_cannot_be_mounted_is_not_pulling():
    updates = [(1, pod(container("main"))), (20, e.WarningObserved("w", "uid", "FailedMount", "no such Secret"))]
    assert stages(*updates, now=60) == ["scheduling 1", "starting 59 (FailedMount)"]
    updates.append((50, pod(container("main", 50))))
    assert stages(*updates, now=60) == ["scheduling 1", "starting 19 (FailedMount)", "pulling 30", "running 10"]


def test_no_node_fits():
    assert stages((0, pod(host="", unschedulable="0/3 nodes")), now=60) == ["scheduling 60 (Unschedulable)"]


def test_a_pod_that_someone_deletes_is_stopping():
    running = pod(container("main", 0))
    assert stages((0, running), (4, replace(running, deletion_grace=30)), now=9) == ["running 4", "stopping 5"]


def test_a_local_step_is_neither_scheduled_nor_pulled():
    waiting = Container("main", waiting="Waiting", waiting_message="for a free core")
    updates = (0.5, pod(waiting, host="")), (4, pod(Container("main"), host=""))
    assert stages(*updates, now=6, origin=LOCAL_ORIGIN) == ["starting 0.5", "waiting 3.5 (a free core)", "running 2"]
