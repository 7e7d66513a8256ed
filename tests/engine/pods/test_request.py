"""What goes into a pod request, which a transcript does not show."""

from tests.engine.simulator import simulate
from tiphys.controller.model.events.workflow import PodRequested
from tiphys.controller.model.status.workflow import status_of


def test_a_pod_gets_only_the_volumes_that_it_mounts_and_they_may_read_an_earlier_step():
    run = simulate("""
        volumeClaimTemplates: [{metadata: {name: work}}]
        volumes:
        - {name: made, configMap: {name: "{{steps.a.outputs.parameters.out}}"}}
        - {name: unused, emptyDir: {}}
        templates:
        - {name: main, steps: [[{name: a, template: save}], [{name: b, template: inner}]]}
        - {name: inner, dag: {tasks: [{name: c, template: mount}]}}
        - name: mount
          container: {image: i, volumeMounts: [{name: work, mountPath: /w}, {name: made, mountPath: /m}]}
    """)
    assert run.pod_requests["w[1].b.c"].spec["volumes"] == [
        {"name": "work", "persistentVolumeClaim": {"claimName": "w-work"}},
        {"name": "made", "configMap": {"name": "saved"}},
    ]


def test_only_a_sidecar_that_asks_for_them_mirrors_the_mounts():
    run = simulate("""
        volumes: [{name: v, emptyDir: {}}]
        templates:
        - name: main
          container: {image: i, volumeMounts: [{name: v, mountPath: /v}]}
          sidecars: [{name: mirror, mirrorVolumeMounts: true}, {name: plain}]
    """)
    main, mirror, plain = run.pod_requests["w"].spec["containers"]
    assert mirror["volumeMounts"] == main["volumeMounts"]
    assert "volumeMounts" not in plain


def test_node_anti_affinity_avoids_every_host_on_which_an_attempt_failed():
    spec = "templates: [{name: main, container: {image: i}, retryStrategy: {affinity: {nodeAntiAffinity: {}}}}]"
    run = simulate(spec, {"w(0)": "run one; exit 1", "w(1)": "run two; exit 1"})
    assert "affinity" not in run.pod_requests["w(0)"].spec
    required = run.pod_requests["w(2)"].spec["affinity"]["nodeAffinity"][
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]
    elsewhere = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["one", "two"]}
    assert required == {"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]}


def test_a_pod_that_is_deleted_each_time_that_it_appears_is_given_up():
    run = simulate("templates: [{name: main, container: {image: i}}]", {"w": "phase Pending; delete 0"})
    assert (run.state.message, len(run.events(PodRequested))) == ("pod deleted", 21)
    assert status_of(run.state).nodes["w"].failed_pod_restarts == 0


def test_a_timeout_takes_the_place_of_active_deadline_seconds():
    run = simulate("templates: [{name: main, timeout: 1h, activeDeadlineSeconds: 60, container: {image: i}}]")
    assert run.pod_requests["w"].spec["activeDeadlineSeconds"] == 3603


def test_a_workflows_volume_reads_the_outermost_template_first_and_serves_the_exit_handler():
    run = simulate("""
        onExit: mount
        volumes: [{name: v, configMap: {name: "{{steps.a.outputs.parameters.out}}"}}]
        templates:
        - {name: main, steps: [[{name: a, template: save}], [{name: b, template: inner}]]}
        - name: inner
          steps:
          - [{name: a, template: save, arguments: {parameters: [{name: text, value: inner}]}}]
          - [{name: c, template: mount}]
        - {name: mount, container: {image: i, volumeMounts: [{name: v, mountPath: /v}]}}
    """)
    for name in "w[1].b[1].c", "w.onExit":
        assert run.pod_requests[name].spec["volumes"] == [{"name": "v", "configMap": {"name": "saved"}}]
