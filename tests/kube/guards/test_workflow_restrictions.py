"""`workflowRestrictions`, by every way in which a workflow can come to run."""

import asyncio

import pytest

from tests.kube.guards.scenes import EVIL, REFERENCE, TWO_STEPS, configure, pods_made, restrict, set_environment
from tests.simulation.api_server import has_ended
from tests.simulation.clock import timestamp
from tests.simulation.scenes import WORK, play, spec_of

both_modes = pytest.mark.parametrize("mode", ["Strict", "Secure"])
NEEDS_REFERENCE, CHANGED = "must use workflowTemplateRef", "may not change during execution"


async def refused(scene, name, words):
    status = await scene.ended(name)
    assert status["phase"] == "Error" and words in status["message"], status


def ran(scene):
    return {
        (pod["spec"].get("serviceAccountName"), *pod["spec"]["containers"][0]["command"]) for pod in pods_made(scene)
    }


def change_template(scene):
    scene.server.patch("workflowtemplates", "approved", {"spec": {"templates": [TWO_STEPS, EVIL]}})


@both_modes
def test_only_what_argo_allows_may_be_set_over_a_template(mode):
    forbidden = {
        "[ServiceAccountName Templates]": {"serviceAccountName": "admin", "templates": [EVIL]},
        "[PodSpecPatch]": {"podSpecPatch": "{}"},
        "[HostNetwork]": {"hostNetwork": False},
        "[DNSPolicy OnExit]": {"dnsPolicy": "Default", "onExit": "work"},
        "[ArtifactGC.PodMetadata ArtifactGC.ServiceAccountName]": {
            "artifactGC": {"serviceAccountName": "a", "podMetadata": {}}
        },
    }
    allowed = {"entrypoint": "work", "priority": 1, "arguments": {}, "artifactGC": {"strategy": "Never"}, "onExit": ""}

    async def script(scene):
        await restrict(scene, mode)
        scene.submit("inline", spec_of(EVIL | {"name": "main"}))
        await refused(scene, "inline", NEEDS_REFERENCE)
        for index, (named, fields) in enumerate(forbidden.items()):
            scene.submit(f"w{index}", REFERENCE | fields)
            await refused(scene, f"w{index}", f"fields {named} are not permitted")
        assert pods_made(scene) == []
        scene.submit("good", REFERENCE | allowed)
        assert (await scene.ended("good"))["phase"] == "Succeeded"

    assert play(script).errors == []


def test_the_allow_list_can_be_extended_but_not_to_the_pod_that_deletes_artifacts():
    async def script(scene):
        await restrict(scene, "Secure")
        set_environment(scene, WORKFLOW_USER_OVERRIDE_ALLOWLIST=" serviceAccountName,,artifactGC")
        scene.submit("own", REFERENCE | {"serviceAccountName": "own"})
        scene.submit("gc", REFERENCE | {"artifactGC": {"podSpecPatch": "{}"}})
        await refused(scene, "gc", "[ArtifactGC.PodSpecPatch]")
        assert (await scene.ended("own"))["phase"] == "Succeeded"

    assert ran(play(script)) == {("own", "c")}


@both_modes
@pytest.mark.parametrize("phase", ["", "Running"])
def test_nothing_that_a_status_has_stored_is_run(mode, phase):
    borrowing = {"name": "main", "steps": [[{"name": "a", "templateRef": {"name": "approved", "template": "work"}}]]}
    repository = {"archiveLogs": True, "s3": {"bucket": "theirs", "endpoint": "theirs.example"}}
    forgeries = {
        "spec": {"storedWorkflowTemplateSpec": spec_of(EVIL | {"name": "main"}, serviceAccountName="admin")},
        "templates": {
            "storedTemplates": {"namespaced/approved/work": EVIL, "namespaced/outer/main": EVIL | {"name": "main"}}
        },
        "repository": {"artifactRepositoryRef": {"artifactRepository": repository}},
    }

    async def script(scene):
        await restrict(scene, mode)
        outer = spec_of(borrowing, serviceAccountName="modest")
        scene.server.create("workflowtemplates", {"metadata": {"name": "outer"}, "spec": outer})
        for name, status in forgeries.items():
            nodes = {name: {"name": name, "type": "Steps", "phase": "Running", "startedAt": timestamp()}}
            status = status | {"phase": phase, "nodes": nodes}
            body = {"metadata": {"name": name}, "spec": {"workflowTemplateRef": {"name": "outer"}}, "status": status}
            scene.server.create("workflows", body)
        phases = [(await scene.ended(name))["phase"] for name in forgeries]
        assert phases == ["Error" if mode == "Secure" else "Succeeded", "Succeeded", "Succeeded"]

    scene = play(script)
    assert ran(scene) == {("modest", "c")} and "theirs" not in repr(pods_made(scene))


@both_modes
def test_a_retry_is_judged_afresh(mode):
    async def script(scene):
        await restrict(scene, mode)
        scene.lets_pods_end = False
        for name in ("edited", "same"):
            scene.submit(name, REFERENCE)
            await asyncio.sleep(5)
            scene.server.patch("workflows", name, {"spec": {"shutdown": "Terminate"}})
            await scene.ended(name)
        await asyncio.sleep(5)
        scene.lets_pods_end = True
        scene.server.patch("workflows", "edited", {"spec": {"templates": [EVIL]}})
        for name in ("edited", "same"):
            scene.people._retry(scene.server.get("workflows", name))
        await refused(scene, "edited", "[Templates]")
        assert (await scene.ended("same"))["phase"] == "Succeeded"

    assert ran(play(script)) == {("modest", "c")}


def test_a_cron_workflows_runs_are_refused():
    async def script(scene):
        await restrict(scene, "Strict")
        spec = {"schedules": ["* * * * *"], "workflowSpec": spec_of()}
        scene.server.create("cronworkflows", {"metadata": {"name": "c"}, "spec": spec})
        await scene.until(lambda: scene.server.all("workflows"))
        await refused(scene, scene.server.all("workflows")[0]["metadata"]["name"], NEEDS_REFERENCE)

    assert pods_made(play(script)) == []


@pytest.mark.parametrize("how", ["running", "restarted", "adopted"])
def test_a_workflow_that_began_before_the_restriction_ends_and_its_pod_is_stopped(how):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("w", spec_of(TWO_STEPS))
        await scene.running_pod()
        if how != "running":
            scene.hosts[0].down_for = 5
            scene.hosts[0].process.kill()
        await restrict(scene, "Strict")
        if how == "adopted":
            await scene.lose_log()
        await refused(scene, "w", NEEDS_REFERENCE)
        await scene.until(lambda: all(map(has_ended, scene.server.all("pods"))))

    scene = play(script)
    assert (len(pods_made(scene)), scene.errors) == (1, [])


@pytest.mark.parametrize(
    ("edit", "named"), [({"parallelism": 9}, "[Parallelism]"), ({"volumes": [{"name": "v"}]}, "[Volumes]")]
)
def test_a_forbidden_edit_ends_a_running_workflow(edit, named):
    async def script(scene):
        await restrict(scene, "Strict", parallelism=1)
        scene.lets_pods_end = False
        scene.submit("w", REFERENCE)
        await scene.running_pod()
        scene.server.patch("workflows", "w", {"spec": edit})
        await refused(scene, "w", named)

    assert play(script).errors == []


@pytest.mark.parametrize("how", ["waiting", "between steps", "deleted", "adopted"])
def test_under_secure_a_change_of_the_template_ends_the_workflow_before_another_step(how, monkeypatch):
    async def script(scene):
        if how == "between steps":
            monkeypatch.setattr("tiphys.controller.kube.guards.enforcer.POLL_SECONDS", 1e6)
        await restrict(scene, "Secure")
        scene.lets_pods_end = False
        scene.submit("w", REFERENCE)
        await scene.running_pod()
        if how == "adopted":
            await scene.lose_log(lambda: change_template(scene))
        elif how == "deleted":
            scene.server.delete("workflowtemplates", "approved")
        else:
            change_template(scene)
        scene.lets_pods_end = how == "between steps"
        await refused(scene, "w", CHANGED)

    scene = play(script)
    assert (len(pods_made(scene)), scene.errors) == (1, [])


@both_modes
def test_an_approved_workflow_goes_on_through_edits_restarts_and_adoption(mode):
    async def script(scene):
        await restrict(scene, mode)
        await configure(scene, workflowDefaults={"metadata": {"labels": {"a": "b"}}, "spec": {"priority": 3}})
        scene.lets_pods_end = False
        scene.submit("w", REFERENCE | {"activeDeadlineSeconds": 900})
        await scene.running_pod()
        scene.server.patch("workflows", "w", {"spec": {"suspend": True, "activeDeadlineSeconds": 800}})
        await scene.restart()
        await scene.lose_log()
        await asyncio.sleep(10)
        if mode == "Strict":
            change_template(scene)
        scene.server.patch("workflows", "w", {"spec": {"suspend": None}})
        scene.lets_pods_end = True
        assert (await scene.ended("w"))["phase"] == "Succeeded"

    assert ran(play(script)) == {("modest", "c")}


def test_a_spec_as_argo_stores_it_is_no_change():
    from tiphys.controller.kube.guards.workflow_restrictions import has_changed

    def spec(cpu, limit, effect_request, **more):
        work = {"name": "work", "container": {"image": "i", "resources": {"limits": {"cpu": cpu}}, **more}}
        return {"templates": [TWO_STEPS, work | {"retryStrategy": {"limit": limit}}][::effect_request]}

    written = spec(0.5, 2, 1, tty=False)
    assert not has_changed(spec("500m", "2", -1, name="") | {"arguments": {}} | REFERENCE, written)
    assert has_changed(spec("600m", "2", -1), written) and has_changed(spec(0.5, 2, 1, tty=True), written)


@pytest.mark.parametrize(("account", "is_made"), [("gc-w", True), ("admin", False)])
def test_the_pod_that_deletes_artifacts_is_only_as_the_template_has_it(account, is_made):
    policy = {"strategy": "OnWorkflowDeletion", "serviceAccountName": account}
    artifact = {"name": "a", "s3": {"bucket": "b", "key": "k"}, "artifactGC": policy}
    node = {"name": "w", "type": "Pod", "phase": "Succeeded", "outputs": {"artifacts": [artifact]}}

    async def script(scene):
        await restrict(scene, "Strict", artifactGC=policy | {"serviceAccountName": "gc-{{workflow.name}}"})
        scene.server.observers.remove(scene.kubelet._changed)
        labels, finalizers = {"workflows.argoproj.io/completed": "true"}, ["workflows.argoproj.io/artifact-gc"]
        status = {"phase": "Succeeded", "finishedAt": timestamp(), "nodes": {"w": node}}
        metadata = {"name": "w", "labels": labels, "finalizers": finalizers}
        scene.server.create("workflows", {"metadata": metadata, "spec": REFERENCE, "status": status})
        scene.server.delete("workflows", "w")
        await asyncio.sleep(5)
        assert bool(pods_made(scene)) == is_made != ("[ArtifactGC.ServiceAccountName]" in repr(scene.status("w")))

    play(script)


def test_a_forged_node_cannot_describe_the_pod_that_deletes_artifacts():
    policy = {"strategy": "OnWorkflowCompletion", "serviceAccountName": "admin"}
    outputs = {"artifacts": [{"name": "a", "s3": {"bucket": "b", "key": "k"}, "artifactGC": policy}]}
    status = {
        "phase": "Running",
        "nodes": {"w": {"name": "w", "type": "Pod", "phase": "Succeeded", "outputs": outputs}},
    }
    spec = REFERENCE | {"entrypoint": "work", "artifactGC": {"strategy": "OnWorkflowCompletion"}}

    async def script(scene):
        await restrict(scene, "Strict")
        scene.server.create("workflows", {"metadata": {"name": "w"}, "spec": spec, "status": status})
        assert "[ArtifactGC.ServiceAccountName]" in repr(await scene.ended("w"))

    assert pods_made(play(script)) == []


def test_disable_agent_pod_creation_refuses_http_templates_and_no_others():
    async def script(scene):
        await configure(scene, disableAgentPodCreation=True)
        scene.submit("http", spec_of({"name": "main", "http": {"url": "http://service.example"}}))
        scene.submit("plain", spec_of(WORK | {"name": "main"}))
        await refused(scene, "http", "disableAgentPodCreation")
        assert (await scene.ended("plain"))["phase"] == "Succeeded"

    assert len(pods_made(play(script))) == 1
