"""Which steps are wrapped, and what their containers are given."""

import json

import pytest

from tests.engine.simulator import admitted, simulate
from tiphys.controller.executor import protocol
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.schema import Config
from tiphys.controller.kube.pod_spec.base_spec import draft_of
from tiphys.controller.kube.pod_spec.manifest import manifest_for
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.pods import MAX_ARGUMENT_BYTES
from tiphys.controller.service.runtime import EffectRequest, TerminalError

CLAIM = {"name": "v", "persistentVolumeClaim": {"claimName": "c"}}
SCRATCH = {"name": "v", "emptyDir": {}}
MOUNT = {"name": "v", "mountPath": "/v"}


class _OneReplica(Options):
    is_replica = False


def pod_of(container=None, spec=None, **template):
    main = {"name": "main", "container": {"image": "i", "command": ["true"]} | (container or {})} | template
    text = json.dumps({"templates": [main]} | (spec or {}))
    options, config = _OneReplica(None, Settings(), "", "", None, True, False, 0, 1, None, True), Config()
    draft = draft_of(simulate(text).pod_requests["w"], config, options)
    return manifest_for(EffectRequest(admitted(text), "w", "w", 1, print), draft, {}, options, config.executor)


def patch(**spec):
    return {"podSpecPatch": json.dumps(spec)}


def on_os(operator):
    term = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": operator, "values": ["windows"]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def variables(container):
    return {each["name"]: each["value"] for each in container["env"]}


@pytest.mark.parametrize(
    ("container", "template", "is_wrapped"),
    [
        ({}, {}, False),
        ({"args": ["status", "--summary", "bootstrap", "/run/argocd"]}, {}, False),
        ({"volumeMounts": [MOUNT]}, {"volumes": [CLAIM]}, True),
        ({"volumeMounts": [MOUNT]}, {"volumes": [CLAIM], "nodeSelector": {"kubernetes.io/os": "windows"}}, False),
        ({"volumeMounts": [MOUNT]}, {"volumes": [CLAIM], "affinity": on_os("In")}, False),
        ({"volumeMounts": [MOUNT]}, {"volumes": [CLAIM], "affinity": on_os("NotIn")}, True),
        ({"volumeMounts": [MOUNT | {"readOnly": True}]}, {"volumes": [CLAIM]}, False),
        ({"volumeMounts": [MOUNT]}, {"volumes": [{"name": "v", "secret": {"secretName": "s"}}]}, False),
        ({"volumeMounts": [MOUNT]}, {"volumes": [SCRATCH]}, False),
        (
            {"volumeMounts": [MOUNT]},
            {"volumes": [SCRATCH], "initContainers": [{"name": "i", "mirrorVolumeMounts": True}]},
            True,
        ),
        ({}, patch(volumes=[CLAIM], containers=[{"name": "main", "volumeMounts": [MOUNT]}]), True),
        ({"args": ["true\numask"]}, {}, True),
        ({"args": ["trap 'echo bye' TERM; sleep 9"]}, {}, True),
        ({"args": ["cat /var/run/argo/template"]}, {}, True),
        ({"args": ["$(ARGO_PROGRESS_FILE)"]}, {}, True),
        ({"env": [{"name": "ARGO_DEBUG_PAUSE_AFTER", "value": "true"}]}, {}, True),
        ({"args": ["x" * (MAX_ARGUMENT_BYTES - 4)]}, {}, False),
        ({"args": ["x" * (MAX_ARGUMENT_BYTES - 3)]}, {}, True),
        ({"args": ["<" * (MAX_ARGUMENT_BYTES // 6)]}, {}, True),
    ],
)
def test_a_step_is_wrapped_only_if_it_could_tell(container, template, is_wrapped):
    main = pod_of(container, **template)["spec"]["containers"][0]
    assert (main["command"][0] == protocol.WRAPPER) == is_wrapped


def test_a_plain_pod_has_argos_variables_and_somewhere_to_write_its_progress():
    pod = pod_of(spec={"podGC": {"strategy": "OnPodSuccess"}}, timeout="1h", **patch(terminationGracePeriodSeconds=7))
    [main] = pod["spec"]["containers"]
    assert list(variables(main).items()) == [
        ("ARGO_CONTAINER_NAME", "main"),
        ("ARGO_NODE_ID", "w"),
        ("ARGO_INCLUDE_SCRIPT_OUTPUT", "false"),
        ("ARGO_DEADLINE", "0001-01-01T00:00:00Z"),
        ("ARGO_WORKFLOW_NAME", "w"),
        ("ARGO_PROGRESS_FILE", "/var/run/argo/progress"),
        ("ARGO_PROGRESS_PATCH_TICK_DURATION", "1m0s"),
        ("ARGO_PROGRESS_FILE_TICK_DURATION", "3s"),
        ("ARGO_TERMINATION_GRACE_PERIOD_SECONDS", "7"),
    ]
    assert main["volumeMounts"] == [{"name": "var-run-argo", "mountPath": "/var/run/argo"}]
    assert "initContainers" not in pod["spec"]
    assert pod["metadata"]["annotations"]["workflows.argoproj.io/pod-gc-strategy"] == "OnPodSuccess/5s"


def test_a_patch_can_mount_a_volume_of_the_template_and_mount_or_change_one_of_argos():
    in_memory = {"name": "var-run-argo", "emptyDir": {"medium": "Memory"}}
    mounts = [MOUNT, {"name": "tmp-dir-argo", "mountPath": "/tmp"}]
    pod = pod_of(volumes=[CLAIM], **patch(volumes=[in_memory], containers=[{"name": "main", "volumeMounts": mounts}]))
    assert pod["spec"]["volumes"] == [in_memory, CLAIM, {"name": "tmp-dir-argo", "emptyDir": {}}]


def test_a_step_that_pauses_has_no_deadline():
    pod = pod_of({"env": [{"name": "ARGO_DEBUG_PAUSE_BEFORE", "value": "true"}]}, activeDeadlineSeconds=5)
    assert "activeDeadlineSeconds" not in pod["spec"]


def test_an_init_container_that_names_the_template_gets_it():
    reader = {"name": "reader", "image": "i", "command": ["printenv", "ARGO_TEMPLATE"]}
    pod = pod_of({"args": ["{{workflow.name}}"]}, initContainers=[reader])
    template = json.loads(variables(pod["spec"]["initContainers"][1])["ARGO_TEMPLATE"])
    assert (template["name"], template["container"]["args"]) == ("main", ["w"])


def test_a_volume_that_would_hide_the_wrapper_is_refused_by_name():
    with pytest.raises(TerminalError, match="container main mounts a volume of its own at /var/run/argo"):
        pod_of({"volumeMounts": [MOUNT | {"mountPath": "/var/run/argo"}]}, volumes=[CLAIM])


def test_a_patch_for_argos_executor_leaves_our_helpers_able_to_run():
    given = {"image": "argoproj/argoexec:v4", "args": ["--loglevel", "debug"], "resources": {"limits": {"cpu": "1"}}}
    outputs = {"parameters": [{"name": "o", "valueFrom": {"path": "/o"}}]}
    patches = patch(initContainers=[{"name": "init"} | given], containers=[{"name": "wait"} | given])
    plain, patched = (pod_of(outputs=outputs, **more)["spec"] for more in ({}, patches))
    for kind in ("initContainers", "containers"):
        assert patched[kind][-1] == plain[kind][-1] | {"resources": given["resources"]}


def test_wait_sees_what_a_sidecar_mounts_in_the_steps_volume():
    saved = {"artifacts": [{"name": "a", "path": "/v/a", "s3": {"endpoint": "e", "bucket": "b", "key": "k"}}]}
    pod = pod_of({"volumeMounts": [MOUNT | {"mountPropagation": "Bidirectional"}]}, volumes=[SCRATCH], outputs=saved)
    mounts = pod["spec"]["containers"][-1]["volumeMounts"]
    assert [each["mountPropagation"] for each in mounts if each["name"] == "v"] == ["HostToContainer"]


def named(pod, name):
    return next(each for each in (*pod["spec"]["containers"], *pod["spec"]["initContainers"]) if each["name"] == name)


def mounts_of(pod, name):
    return {each["mountPath"]: each["name"] for each in named(pod, name)["volumeMounts"]}


@pytest.mark.parametrize(
    ("path", "mirrored"), [("/v/out", ["/v"]), ("/v/b/out", ["/v", "/v/b"]), ("/tmp/out", []), ("/v/expr/out", [])]
)
def test_wait_has_only_the_volumes_around_an_output_parameter(path, mirrored):
    outputs = {"parameters": [{"name": "o", "valueFrom": {"path": path}}]}
    mounts = [MOUNT, MOUNT | {"mountPath": "/v/b"}, MOUNT | {"mountPath": "/v/expr", "subPathExpr": "$(D)"}]
    pod = pod_of({"volumeMounts": mounts}, volumes=[SCRATCH], outputs=outputs)
    assert [at for at, name in mounts_of(pod, "wait").items() if name == "v"] == [f"/mainctrfs{at}" for at in mirrored]
    assert (path in named(pod, "wait")["command"]) == bool(mirrored)


def test_a_devices_volume_may_come_from_a_patch():
    pod = pod_of({"volumeDevices": [{"name": "v", "devicePath": "/dev/v"}]}, **patch(volumes=[CLAIM]))
    assert CLAIM in pod["spec"]["volumes"]


def test_of_two_volumes_with_one_name_the_workflows_first_counts():
    assert CLAIM in pod_of({"volumeMounts": [MOUNT]}, {"volumes": [CLAIM, SCRATCH]})["spec"]["volumes"]


def test_a_set_mirrors_only_main_and_loads_no_input_into_a_members_own_volume():
    members = [
        {"name": name, "image": "i", "command": ["true"], "volumeMounts": [{"name": volume, "mountPath": "/v"}]}
        for name, volume in (("main", "v"), ("other", "u"))
    ]
    main = {
        "name": "main",
        "containerSet": {"containers": members},
        "volumes": [CLAIM, SCRATCH | {"name": "u"}],
        "initContainers": [{"name": "first", "image": "i", "mirrorVolumeMounts": True}],
        "inputs": {"artifacts": [{"name": "a", "path": "/v/a", "raw": {"data": "x"}}]},
    }
    pod = pod_of(spec={"templates": [main]})
    assert mounts_of(pod, "first")["/v"] == "v"
    assert mounts_of(pod, "main")["/v/a"] == "input-artifacts" and "v" not in mounts_of(pod, "init").values()
    main["inputs"]["artifacts"][0]["path"] = "/v"
    assert mounts_of(pod_of(spec={"templates": [main]}), "main")["/v"] == "v"
