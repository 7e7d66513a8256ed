"""What a workflow reads, owns and leaves behind, beside its pods."""

import asyncio
import json

from tests.cluster.workflows import alone, by_name, eventually, in_turn, is_released, shell, values
from tests.harness import s3
from tests.harness.conformance.replaying import replay_problems

PURPOSE = "workflows.argoproj.io/configmap-type"
SAVES = {"outputs": {"parameters": [{"name": "out", "valueFrom": {"path": "/tmp/out"}}]}}
PAUSE = {"suspend": {"duration": "0"}}


async def pods_of(space, workflow):
    return [pod for pod in await space.pods() if pod["metadata"]["ownerReferences"][0]["name"] == workflow]


async def left_with(space, workflow, count):
    async def settled():
        pods = await pods_of(space, workflow)
        return len(pods) == count and all(map(is_released, pods))

    await eventually(settled)
    return [pod["status"]["containerStatuses"][0]["state"] for pod in await pods_of(space, workflow)]


async def test_pods_and_workflows_are_deleted_as_planned_even_across_a_restart(space, controller):
    def with_gc(strategy, delay="0s", **more):
        return in_turn(
            shell("true"), shell("exit 3"), podGC={"strategy": strategy, "deleteDelayDuration": delay} | more
        )

    specs = {
        "successes": with_gc("OnPodSuccess"),
        "at-the-end": with_gc("OnWorkflowCompletion", "2s"),
        "unselected": with_gc("OnPodCompletion", labelSelector={"matchLabels": {"no": "such"}}),
        "expires": alone(PAUSE, ttlStrategy={"secondsAfterCompletion": 3600, "secondsAfterSuccess": 4}),
        "stays": alone(PAUSE, ttlStrategy={"secondsAfterFailure": 0}),
    }
    await asyncio.gather(*(space.run(spec, name) for name, spec in specs.items()))
    controller.restart()
    ended = {"phase": "Failed", "finishedAt": "2020-01-01T00:00:00Z"}
    labels = {"labels": {"workflows.argoproj.io/completed": "true"}}
    await space.create("Workflow", "argos", metadata=labels, spec=specs["stays"], status=ended)
    assert [state["terminated"]["exitCode"] for state in await left_with(space, "successes", 1)] == [3]
    await left_with(space, "at-the-end", 0)
    await space.without("Workflow", "expires")
    await space.without("Workflow", "argos")
    await left_with(space, "unselected", 2)
    assert await space.get("Workflow", "stays")


async def test_claims_and_the_budget_last_as_long_as_they_are_needed(space, controller):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    owns = {
        "volumeClaimTemplates": [{"metadata": {"name": "work"}, "spec": claim}],
        "podDisruptionBudget": {"minAvailable": 9999},
    }
    await space.create("PersistentVolumeClaim", "clash-work", spec=claim)
    for name in ("good", "bad"):
        await space.submit(alone({"suspend": {}}, **owns), name)
        await space.node(name, "Running", workflow=name)
    budget = await space.get("PodDisruptionBudget", "good", "policy/v1")
    assert budget["spec"]["selector"] == {"matchLabels": {"workflows.argoproj.io/workflow": "good"}}
    assert (await space.get("PersistentVolumeClaim", "good-work"))["metadata"]["ownerReferences"][0]["name"] == "good"
    controller.restart()
    await space.patch("Workflow", "good", {"status": {"nodes": {"good": {"phase": "Succeeded"}}}})
    await space.patch("Workflow", "bad", {"spec": {"shutdown": "Stop"}})
    assert [(await space.outcome(name))["phase"] for name in ("good", "bad")] == ["Succeeded", "Failed"]
    assert "this workflow does not own it" in (await space.run(alone(PAUSE, **owns), "clash"))["message"]
    await space.without("PersistentVolumeClaim", "good-work")
    left = await space.api.items(space.url("PersistentVolumeClaim"))
    assert [each["metadata"]["name"] for each in left] == ["bad-work", "clash-work"]  # A retry would need the first.
    assert await space.api.items(space.url("PodDisruptionBudget", None, "policy/v1")) == []


async def test_a_cache_serves_later_steps_and_workflows(space, controller):
    def remembering(cache):
        memoize = {"key": "k", "cache": {"configMap": {"name": cache}}}
        return shell("cat /etc/hostname > /tmp/out", memoize=memoize, **SAVES)

    first = by_name(await space.run(in_turn(remembering("cache"), remembering("cache"))))
    later = by_name(await space.run(alone(remembering("cache")), "later"))["later"]
    assert [node["memoizationStatus"]["hit"] for node in (first["s0"], first["s1"], later)] == [False, True, True]
    assert values(first["s0"]) == values(first["s1"]) == values(later)
    assert len(await space.pods()) == 1
    assert json.loads((await space.get("ConfigMap", "cache"))["data"]["k"])["nodeID"] == first["s0"]["id"]
    assert await replay_problems(await space.get("Workflow", "later"), controller.log) == []
    await space.create("ConfigMap", "precious", data={"k": "mine"})
    assert f"{PURPOSE}: Cache" in (await space.run(alone(remembering("precious")), "intruder"))["message"]


async def test_only_a_labelled_config_map_gives_parameters(space):
    def reading(name):
        source = {"valueFrom": {"configMapKeyRef": {"name": name, "key": "k"}}}
        return alone(PAUSE | {"inputs": {"parameters": [{"name": "p"} | source]}})

    await space.create("ConfigMap", "offered", metadata={"labels": {PURPOSE: "Parameter"}}, data={"k": "v"})
    await space.create("ConfigMap", "private", data={"k": "v"})
    assert by_name(await space.run(reading("offered")))["w"]["inputs"]["parameters"][0]["value"] == "v"
    refused = await space.run(reading("private"), "nosy")
    assert (refused["phase"], f"{PURPOSE}: Parameter" in refused["message"]) == ("Error", True)


async def test_an_edit_to_a_template_does_not_change_a_run(space, controller):
    def library(word):
        saying = PAUSE | {"name": "say", "inputs": {"parameters": [{"name": "word", "value": word}]}}
        return {"templates": [saying]}

    def call(name, reference):
        return {"name": name, "templateRef": {"name": reference, "template": "say"}}

    for name in ("early", "late"):
        await space.create("WorkflowTemplate", name, spec=library("before"))
    steps = [[call("first", "{{workflow.parameters.which}}")], [{"name": "wait", "inline": {"suspend": {}}}]]
    steps.append([call("early", "early"), call("late", "{{workflow.parameters.which}}")])
    await space.submit(alone({"steps": steps}, arguments={"parameters": [{"name": "which", "value": "late"}]}))
    waiting = await space.node("wait", "Running")
    await space.patch("WorkflowTemplate", "early", {"spec": library("after")})
    await space.delete("WorkflowTemplate", "late")
    controller.restart()
    await space.patch("Workflow", "w", {"status": {"nodes": {waiting["id"]: {"phase": "Succeeded"}}}})
    nodes = by_name(await space.outcome())
    assert [nodes[name]["inputs"]["parameters"][0]["value"] for name in ("early", "late")] == ["before", "before"]


async def test_a_repository_is_found_where_argo_looks(space):
    async def bucket(name, **spec):
        status = await space.run(alone(PAUSE, archiveLogs=False, **spec), name)
        return status.get("message") or status["artifactRepositoryRef"]["artifactRepository"]["s3"]["bucket"]

    assert await bucket("controllers") == "my-bucket"
    default = {"annotations": {"workflows.argoproj.io/default-artifact-repository": "usual"}}
    data = {name: f"s3: {{endpoint: store, bucket: {name}}}" for name in ("usual", "other")}
    await space.create("ConfigMap", "artifact-repositories", metadata=default, data=data)
    assert await bucket("namespaces") == "usual"
    assert await bucket("named", artifactRepositoryRef={"key": "other"}) == "other"
    given = {"parameters": [{"name": "p", "value": "other"}]}
    assert await bucket("given", artifactRepositoryRef={"key": "{{workflow.parameters.p}}"}, arguments=given) == "other"
    assert "with the key 'absent'" in await bucket("absent", artifactRepositoryRef={"key": "absent"})
    said = await bucket("nosy", artifactRepositoryRef={"configMap": "workflow-controller-configmap", "key": "images"})
    assert "is not an artifact repository" in said and "cowsay" not in said


async def test_artifacts_are_deleted_with_their_workflow(space, cluster):
    await asyncio.to_thread(s3.start_s3, cluster)
    await space.create("Secret", "my-minio-cred", stringData={"accesskey": s3.ACCESS_KEY, "secretkey": s3.SECRET_KEY})
    artifact = {"name": "a", "path": "/tmp/a", "s3": {"key": f"{space.name}/a"}}
    saves = shell("touch /tmp/a", outputs={"artifacts": [artifact]})
    loads = alone(shell("test -e /tmp/a", inputs={"artifacts": [artifact]}))
    given = {"parameters": [{"name": "gc", "value": "OnWorkflowDeletion"}]}
    await space.run(alone(saves, artifactGC={"strategy": "{{workflow.parameters.gc}}"}, arguments=given))
    assert (await space.run(loads, "before"))["phase"] == "Succeeded"
    await space.delete("Workflow", "w")
    await space.without("Workflow", "w")
    after = await space.run(loads, "after")
    assert after["phase"] == "Error" and "artifact a failed to load" in after["message"]
