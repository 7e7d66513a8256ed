import contextlib
import subprocess
import sys

import anyio
import pytest

from tests.engine.simulator import START
from tests.service.fake_runtime import FakeRuntime
from tests.service.metrics.reading import commit_run, nonzero, scrape
from tests.service.rig import PATIENCE, until, workflow
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import PodObserved
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.model.pods import Pod
from tiphys.controller.service.listener import Commit
from tiphys.controller.service.metrics import argo, instruments, kubernetes
from tiphys.controller.service.metrics.exposition import exposition
from tiphys.controller.service.runtime import RetryableError
from tiphys.controller.service.workers.pool import open_worker_pool

EVENTFUL = """
onExit: work
templates:
- name: main
  steps:
  - - {name: recovers, template: retried}
    - {name: hopeless, template: retried}
    - {name: at-once, template: retried}
    - {name: skipped, template: work, when: "1 == 2"}
    - {name: lost, template: work}
    - {name: hooked, template: work, hooks: {h: {template: work, expression: "true"}}}
"""
WORLD = {
    "*recovers(0)": "run; exit 1",
    "*hopeless*": "run; exit 1",
    "*lost": "run; wait 11; gone",
    "*hooked": "stuck ErrImagePull no such image; run; exit 0",
    "w.onExit": "run; exit 3",
}


def test_outcomes_are_counted_once_each(metrics_listener):
    run = commit_run(metrics_listener, EVENTFUL, WORLD)
    assert nonzero(metrics_listener, "argo_workflows_total_count") == {
        "{namespace=ns,phase=Running}": 1,
        "{namespace=ns,phase=Failed}": 1,
    }
    assert nonzero(metrics_listener, "tiphys_retry_decisions_total") == {
        "{decision=retry,namespace=ns,why=failed}": 2,
        "{decision=recovered,namespace=ns,why=succeeded}": 1,
        "{decision=give-up,namespace=ns,why=limit}": 1,
    }
    assert nonzero(metrics_listener, "tiphys_conditions_total") == {
        "{condition=when,namespace=ns,verdict=false}": 1,
        "{condition=hooks,namespace=ns,verdict=true}": 1,
    }
    assert nonzero(metrics_listener, "tiphys_hooks_finished_total") == {
        "{hook=exit,namespace=ns,phase=Failed}": 1,
        "{hook=lifecycle,namespace=ns,phase=Succeeded}": 1,
    }
    assert nonzero(metrics_listener, "tiphys_pods_missing_total") == {"{cause=vanished,namespace=ns}": 1}
    assert nonzero(metrics_listener, "argo_workflows_pod_missing") == {"{node_phase=Running,recently_started=false}": 1}
    assert scrape(metrics_listener, "argo_workflows_pod_pending_count") == {"{namespace=ns,reason=ErrImagePull}": 1}
    assert scrape(metrics_listener, "argo_workflows_pods_total_count{namespace=ns,phase=") == {
        "Running}": 9,
        "Succeeded}": 4,
        "Failed}": 4,
        "Error}": 1,
    }
    assert sum(scrape(metrics_listener, "tiphys_events_appended_total").values()) == len(run.log)
    assert scrape(metrics_listener)["tiphys_reaction_seconds_sum"] == pytest.approx(0.007)


def test_a_broken_condition_is_an_error(metrics_listener):
    commit_run(metrics_listener, "templates: [{name: main, steps: [[{name: a, template: work, when: '1 =='}]]}]")
    assert nonzero(metrics_listener, "tiphys_conditions_total") == {"{condition=when,namespace=ns,verdict=error}": 1}


def test_a_templates_workflows_have_argos_names_types_and_buckets(metrics_listener):
    written = {"workflowTemplateRef": {"name": "t", "clusterScope": True}}
    commit_run(metrics_listener, "templates: [{name: main, suspend: {duration: '7'}}]", written=written)
    assert scrape(
        metrics_listener, "argo_workflows_workflowtemplate_triggered_total{cluster_scope=true,name=t,namespace=ns,"
    ) == {f"phase={phase}}}": 1 for phase in ("New", "Running", "Succeeded")}
    lines = exposition(metrics_listener.read()).decode().splitlines()
    bucket = 'argo_workflows_workflowtemplate_runtime_bucket{cluster_scope="true",le="%s",name="t",namespace="ns"} %s'
    assert {bucket % (5, 0.0), bucket % (10, 1.0), "# TYPE argo_workflows_total_count counter"} <= set(lines)


@pytest.mark.parametrize(
    ("method", "path", "kind", "verb"),
    [
        ("GET", "/api/v1/pods", "pods", "List"),
        ("WATCH", "/apis/argoproj.io/v1alpha1/namespaces/a/workflows", "workflows", "Watch"),
        ("GET", "/api/v1/namespaces/a/pods/p/log", "pods/log", "Get"),
        ("GET", "/api/v1/namespaces/a", "namespaces", "Get"),
        ("POST", "/api/v1/namespaces/a/serviceaccounts/s/token", "serviceaccounts/token", "Create"),
        ("PUT", "/apis/argoproj.io/v1alpha1/namespaces/a/workflows/w", "workflows", "Update"),
        ("DELETE", "/api/v1/namespaces/a/pods", "pods", "DeleteCollection"),
        ("GET", "/apis/batch/v1", "Unknown", "Get"),
    ],
)
def test_a_request_is_labelled_without_its_names(metrics_listener, method, path, kind, verb):
    kubernetes.request_done(method, path, 200, 0.1)
    assert scrape(metrics_listener, "argo_workflows_k8s_request_total") == {
        f"{{kind={kind},status_code=200,verb={verb}}}": 1
    }


def test_past_the_limit_new_series_share_one_and_the_total_holds(metrics_listener, monkeypatch):
    monkeypatch.setattr(instruments, "MAX_SERIES", 10)
    for number in range(100):
        argo.workflow_phases.add("Failed", f"ns{number}")
    found = scrape(metrics_listener, "argo_workflows_total_count")
    assert (len(found), found["{namespace=(other),phase=Failed}"]) == (11, 90)


def test_the_listener_does_not_raise(metrics_listener, caplog):
    metrics_listener.committed(Commit(None, [], 0, 0, 0))
    assert "missed a commit" in caplog.text
    caplog.clear()


async def test_gauges_are_right_after_a_restart_and_nothing_is_kept_of_a_finished_workflow(metrics_listener):
    age = {"name": "age", "help": "h", "gauge": {"realtime": True, "value": "{{workflow.duration}}"}}
    spec = {"synchronization": {"mutexes": [{"name": "m"}]}, "metrics": {"prometheus": [age]}}
    runtime, now = FakeRuntime(), START
    runtime.exit_code = None
    runtime.fail("create", "w[0].a", RetryableError("busy"))

    @contextlib.asynccontextmanager
    async def start():
        async with open_worker_pool(
            metrics_listener.log, CONTROLLER_ORIGIN, runtime, lambda: now, 0, metrics_listener
        ) as workers:
            sources = metrics_listener.sources
            with sources.worker_pools.including(workers), sources.lock_managers.including(workers.context.locks):
                yield workers

    with anyio.fail_after(PATIENCE):
        async with start() as workers:
            await workers.resume(caught_up := anyio.Event())
            caught_up.set()
            workers.admit(workflow("a", hooks={"h": {"template": "work", "expression": "true"}}, **spec))
            assert scrape(metrics_listener)["tiphys_events_waiting"] == 1
            await until(lambda: len(runtime.pods) == 2)
            workers.admit(workflow("a", name="next", **spec))
            await until(
                lambda: "Waiting" in workers.running["uid-of-next"].state.message and "next" in runtime.published
            )
            await until(lambda: not scrape(metrics_listener)["tiphys_events_waiting"])
        now += 42_000
        async with start() as workers:
            await workers.resume(caught_up := anyio.Event())
            lock = "{lock_name=m,namespace=ns,storage=configmap,type=mutex}"
            workers.running["uid-of-w"].submit(PodObserved("w[0].a", Pod("uid-of-w[0].a", "Running", host="h"), True))
            expected = {
                "argo_workflows_age": 42,
                "argo_workflows_gauge{phase=Pending}": 1,
                "argo_workflows_gauge{phase=Running}": 1,
                "argo_workflows_pods_gauge{phase=Running}": 2,
                "argo_workflows_workflow_condition{status=True,type=PodRunning}": 1,
                "argo_workflows_total_count{namespace=ns,phase=Pending}": 1,
                "argo_workflows_queue_depth_gauge{queue_name=workflow_queue}": 1,
                f"argo_workflows_locks_held{lock}": 1,
                f"argo_workflows_locks_pending{lock}": 1,
                f"argo_workflows_locks_taken_total{lock}": 1,
                "tiphys_hooks_running{hook=lifecycle,namespace=ns}": 1,
                "tiphys_effect_failures_total{effect=create_pod,transient=true}": 1,
            }
            assert {name: scrape(metrics_listener).get(name) for name in expected} == expected
            runtime.exit_code = 0
            caught_up.set()
            await until(lambda: scrape(metrics_listener)["tiphys_watch_gaps_total"])
            for node in list(runtime.pods):
                runtime.end(node)
            await until(lambda: not workers.running)
            assert not nonzero(metrics_listener, "argo_workflows_gauge") and not scrape(
                metrics_listener, "argo_workflows_locks_held"
            )
    assert not metrics_listener._durable and not metrics_listener._postponed


def test_the_workers_and_the_listener_do_not_import_prometheus_client():
    code = (
        "import sys, tiphys.controller.service.workflow_metrics.listener; sys.exit('prometheus_client' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_each_restart_of_a_pod_is_counted(metrics_listener):
    world = {"w": "evict The node had condition: [DiskPressure]."}
    commit_run(metrics_listener, "{entrypoint: work, templates: []}", world, settings=Settings(pod_restarts=2))
    assert nonzero(metrics_listener, "argo_workflows_pod_restarts_total") == {
        "{condition=DiskPressure,namespace=ns,reason=Evicted}": 2
    }
