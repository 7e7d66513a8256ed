"""Seeded runs of a fleet of pipelines, played by the real engine: loops, retries, failures and `argo retry`."""

import random
from dataclasses import dataclass

from msgspec.structs import replace

from tests.engine.nodes.test_adoption import retried
from tests.engine.simulator import play
from tiphys.controller.model import names
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.times import rfc3339

DAY = 86_400_000
TEAMS = ("data", "ml", "web", "infra", "search", "billing", "mobile", "security", "growth", "platform")
TASKS = ("extract", "validate", "transform", "load", "test", "publish")
HOSTS = [f"worker-{number}" for number in range(12)]
BAD_HOST = "worker-7"

_CONTAINER = {
    "image": "registry.example.com/pipelines/runner:4.18.2",
    "command": ["python", "-m", "runner"],
    "args": ["--revision={{workflow.parameters.revision}}", "--shard={{inputs.parameters.shard}}"],
    "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}},
}
_WORK = {"inputs": {"parameters": [{"name": "shard", "default": "all"}]}, "container": _CONTAINER}
_FAILURES = (
    "run {host}; wait {seconds}; exit 1",
    "run {host}; wait {seconds}; exit 1",
    "run {host}; wait {seconds}; exit 137 OOMKilled",
    f"run {BAD_HOST}; wait {{seconds}}; evict The node was low on resource: memory.",
    'refuse pods "p" is forbidden: exceeded quota: compute',
)


@dataclass
class GeneratedPipeline:
    namespace: str
    name: str
    kind: str
    team: str
    tasks: list[dict]
    has_exit_handler: bool
    seconds: float  # Of a typical step.
    failure_chance: float  # Of an attempt.
    retry_chance: float = 0.2  # That someone retries a run that has failed.


def pipelines(rng: random.Random, count: int, namespaces: int) -> list[GeneratedPipeline]:
    return [_pipeline(rng, number, namespaces) for number in range(count)]


def _pipeline(rng: random.Random, number: int, namespaces: int) -> GeneratedPipeline:
    tasks = [{"name": name, "template": rng.choice(["once", "retried"])} for name in TASKS[: rng.randint(3, 5)]]
    if number % 3 == 0:
        shard = {"parameters": [{"name": "shard", "value": "{{item}}"}]}
        tasks[1] |= {"withSequence": {"count": "{{workflow.parameters.shards}}"}, "arguments": shard}
    if number % 5 == 1:
        tasks[-1]["template"] = "release"
    for task in tasks[1:]:
        task["depends"] = tasks[max(tasks.index(task) - rng.randint(1, 2), 0)]["name"]
    kind = ("WorkflowTemplate", "CronWorkflow", "generateName")[number // 2 % 3]
    team = TEAMS[number % namespaces % len(TEAMS)]
    chance = rng.choice([0.005, 0.02, 0.04, 0.1])
    namespace = f"{team}-{number % namespaces}"
    return GeneratedPipeline(
        namespace, f"pipeline-{number}", kind, team, tasks, number % 4 == 2, rng.uniform(5, 300), chance
    )


def admitted(
    pipeline: GeneratedPipeline, uid: str, suffix: str, revision: str, shards: int, time: int
) -> e.WorkflowAdmitted:
    release = [[{"name": name, "template": "once"}] for name in ("package", "upload")]
    spec = {
        "entrypoint": "main",
        "arguments": {
            "parameters": [{"name": "revision", "value": revision}, {"name": "shards", "value": str(shards)}]
        },
        "workflowMetadata": {"labels": {"revision": "{{workflow.parameters.revision}}"}},
        "templates": [
            {"name": "main", "dag": {"tasks": pipeline.tasks}},
            {"name": "once", **_WORK},
            {"name": "retried", "retryStrategy": {"limit": 2, "retryPolicy": "Always"}, **_WORK},
            {"name": "release", "retryStrategy": {"limit": 1}, "steps": release},
        ],
    } | ({"onExit": "once"} if pipeline.has_exit_handler else {})
    labels = {"team": pipeline.team, "env": "prod" if shards % 2 else "staging", f"{names.ARGO}creator": "system-ci"}
    labels |= {names.CRON_LABEL: pipeline.name} if pipeline.kind == "CronWorkflow" else {}
    written = {"workflowTemplateRef": {"name": pipeline.name}} if pipeline.kind == "WorkflowTemplate" else None
    prefix = f"{pipeline.name}-"
    identity = uid, pipeline.namespace, prefix + suffix, rfc3339(time)
    return e.WorkflowAdmitted(*identity, spec, Settings(), labels, written=written, generate_name=prefix)


def played(rng: random.Random, pipeline: GeneratedPipeline, workflow: e.WorkflowAdmitted, time: int) -> list[e.Entry]:
    def script(_request) -> str:
        steps = (
            rng.choice(_FAILURES) if rng.random() < pipeline.failure_chance else "run {host}; wait {seconds}; exit 0"
        )
        return steps.format(host=rng.choice(HOSTS), seconds=round(pipeline.seconds * rng.lognormvariate(0, 0.5), 3))

    run = play(workflow, {"*": script}, [e.Entry(1, time, workflow)])
    if run.state.root.failed and rng.random() < pipeline.retry_chance:
        run = retried(run, {"*": script}, wiped=lambda node: node.phase != "Succeeded" or node.in_exit_handler)
    return [_with_usage(rng, entry) for entry in run.log]


def _with_usage(rng: random.Random, entry: e.Entry) -> e.Entry:
    if isinstance(event := entry.event, e.PodObserved) and event.pod.ended:
        usage = {"cpu": rng.randrange(200), "memory": rng.randrange(2000)}
        return replace(entry, event=replace(event, pod=replace(event.pod, usage=usage)))
    return entry
