import shutil
import sys
from pathlib import Path

import pytest

from tests.local.running import is_running
from tests.local.workflows import for_each, in_turn, shell, workflow
from tiphys.controller.local.processes import process
from tiphys.controller.local.steps.commands import expand
from tiphys.controller.model.pods import MAX_RESULT_BYTES

PRIVATE_REPOSITORY = {"repo": "/nowhere", "passwordSecret": {"name": "login", "key": "password"}}


def container(**fields) -> dict:
    return {"name": "work", "container": {"image": "busybox", **fields}}


def with_result(source: str) -> dict:
    reading = {"name": "then", "template": "work", "when": "{{=len(steps.work.outputs.result) < 0}}"}
    return workflow({"name": "main", "steps": [[{"name": "work", "template": "work"}], [reading]]}, shell(source))


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$(A)-$(A)", "1-1"),
        ("$$(A)", "$(A)"),
        ("$$$(A)", "$1"),
        ("$(B)", "$(A)"),
        ("$(UNSET) $A $() $(A", "$(UNSET) $A $() $(A"),
        ("$(echo $$) $$", "$(echo $$) $"),
    ],
)
def test_variables_expand_as_in_kubernetes(text, expanded):
    assert expand(text, {"A": "1", "B": "$(A)"}) == expanded


async def test_the_environment_is_inherited_and_only_the_containers_own_expands(run, monkeypatch):
    monkeypatch.setenv("OUTER", "outer")
    monkeypatch.setenv("A", "shadowed")
    env = [{"name": "A", "value": "a$(B)"}, {"name": "B", "value": "b$(A)"}]
    command = ["sh", "-c", 'echo "$OUTER $A $0 $1"']
    outcome = await run(workflow(container(command=command, args=["$(B)", "$(OUTER)"], env=env)))
    assert outcome.lines == ["outer a$(B) ba$(B) $(OUTER)"]


async def test_field_references_describe_the_step(run):
    paths = {"A": "metadata.name", "B": "metadata.namespace", "C": "metadata.labels['team']", "D": "status.podIP"}
    env = [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in paths.items()]
    outcome = await run(workflow(shell("echo $A $B $C $D", container={"env": env}, metadata={"labels": {"team": "x"}})))
    assert outcome.lines == ["test default x 127.0.0.1"]


async def test_each_step_has_an_empty_folder_that_goes_with_it(run):
    outcome = await run(for_each([1, 2], shell("ls -A; pwd; mkdir -p locked/in; chmod 0 locked")))
    assert len(set(outcome.lines)) == len(outcome.lines) == 2
    assert not any(Path(folder).parent.exists() for folder in outcome.lines)


async def test_a_working_folder_is_made_if_need_be_and_kept(run, tmp_path):
    await run(workflow(shell("echo kept > file", container={"workingDir": str(tmp_path / "new")})))
    assert (tmp_path / "new/file").read_text() == "kept\n"


async def test_a_script_follows_the_arguments_and_is_not_expanded(run):
    fields = {"command": [sys.executable], "args": ["-O"], "env": [{"name": "A", "value": "a"}]}
    assert (await run(workflow(shell("print(__debug__, '$(A) $$')", container=fields)))).lines == ["False $(A) $$"]


async def test_the_result_is_stdout_alone(run):
    outcome = await run(with_result(r"echo noise >&2; printf 'one\n\377two'"))
    assert outcome.pods[0].outputs.result == "one\n\ufffdtwo"
    assert sorted(outcome.lines) == ["noise", "one", "\ufffdtwo"]


async def test_a_long_result_keeps_its_end(run):
    outcome = await run(with_result("head -c 1000000 /dev/zero | tr '\\0' x; echo end"))
    assert outcome.pods[0].outputs.result == "x" * (MAX_RESULT_BYTES - 3) + "end"


@pytest.mark.parametrize(("source", "code"), [("exit 3", 3), ("kill -9 $$", 137)])
async def test_a_failure_reads_as_on_a_cluster(run, source, code):
    assert (await run(workflow(shell(source)))).verdict == ("Failed", f"main: Error (exit code {code})")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["no"], 'Error (exit code 64): failed to find name in PATH: exec: "no": executable file not found in $PATH'),
        (["echo", "\0"], "StartError (exit code 128): embedded null byte"),
    ],
)
async def test_a_command_that_cannot_start_says_why(run, command, reason):
    outcome = await run(workflow(container(command=command)))
    assert outcome.verdict == ("Failed", f"main: {reason}")


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}, "cannot honour volumeMounts"),
        ({"envFrom": [{"secretRef": {"name": "s"}}]}, "cannot honour envFrom"),
        ({"lifecycle": {"preStop": {"exec": {"command": ["true"]}}}}, "cannot honour lifecycle"),
        ({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]}, "secretKeyRef in env A"),
        ({"command": [], "args": ["echo"]}, "needs the step's command"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name_before_anything_runs(run, fields, named):
    volumes = [{"name": "data", "hostPath": {"path": "/data"}}]
    outcome = await run(
        in_turn(shell("echo 1", "first"), container(**{"command": ["echo"], **fields}), volumes=volumes)
    )
    assert (outcome.state.phase, outcome.lines) == ("Failed", [])
    assert named in outcome.state.message and "templates.work" in outcome.state.message


@pytest.mark.parametrize(
    ("template", "spec", "named"),
    [
        ({}, {"volumeClaimTemplates": [{"metadata": {"name": "a"}, "spec": {}}]}, "volumeClaimTemplates"),
        ({}, {"podSpecPatch": "hostname: {{workflow.name}}"}, "podSpecPatch, which sets hostname"),
        ({"podSpecPatch": "containers: [{name: main, args: [x]}]"}, {}, "podSpecPatch, which sets args"),
        ({"inputs": {"artifacts": [{"name": "a", "path": "a", "git": PRIVATE_REPOSITORY}]}}, {}, "the Secret 'login'"),
    ],
)
async def test_so_is_what_only_a_cluster_has(run, template, spec, named):
    outcome = await run(in_turn(shell("echo 1", "first"), shell("echo 2", **template), **spec))
    assert (outcome.state.phase, outcome.lines) == ("Failed", [])
    assert f"a local run cannot honour {named}" in outcome.state.message


async def test_a_template_that_nothing_calls_is_no_obstacle(run):
    outcome = await run(workflow(shell("true"), shell("true", "unused", {"envFrom": [{"secretRef": {"name": "s"}}]})))
    assert outcome.state.phase == "Succeeded"


@pytest.mark.parametrize(
    ("source", "patch", "named"),
    [
        ({"configMapKeyRef": {"name": "s", "key": "k"}}, "{}", "hold no ConfigMap 's' with the key 'k'"),
        ({"fieldRef": {"fieldPath": "spec.other"}}, "{}", "fieldRef spec.other"),
        ({"fieldRef": {"fieldPath": "metadata.name"}}, "hostname: a", "podSpecPatch, which sets hostname"),
    ],
)
async def test_what_shows_only_when_its_step_starts_is_refused_then(run, source, patch, named):
    env, arguments = [{"name": "A", "valueFrom": source}], {"parameters": [{"name": "patch", "value": patch}]}
    template = shell("echo 1", container={"env": env}, podSpecPatch="{{workflow.parameters.patch}}")
    outcome = await run(workflow(template, arguments=arguments))
    assert (outcome.state.phase, outcome.lines) == ("Error", [])
    assert named in outcome.state.message


async def test_settings_for_a_cluster_are_mentioned_once(run):
    template = shell("true", container={"resources": {"limits": {"cpu": "1"}}}, nodeSelector={"disk": "ssd"})
    patch = "containers: [{name: main, resources: {limits: {memory: 1Gi}}}]"
    outcome = await run(for_each([1, 2], template, podSpecPatch=patch))
    assert outcome.state.phase == "Succeeded"
    assert outcome.notices == ["These have no effect on a local process: resources, nodeSelector, podSpecPatch."]


async def test_a_step_that_outstays_its_deadline_is_killed_even_if_it_ignores_signals(run, monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.05)
    outcome = await run(workflow(shell("trap '' TERM; sleep 600", activeDeadlineSeconds=1)))
    assert outcome.verdict == ("Failed", "Pod was active on the node longer than the specified deadline")
    assert outcome.pods[0].outputs.exit_code == "137"


async def test_what_a_step_started_ends_with_it(run, tmp_path):
    start = shell(f"sleep 600 & echo $! > {tmp_path}/pid", "start")
    watch = shell(f"while kill -0 $(cat {tmp_path}/pid) 2>/dev/null; do sleep 0.01; done", "watch")
    assert (await run(in_turn(start, watch))).state.phase == "Succeeded"


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs Linux")
@pytest.mark.parametrize("escape", ["setsid", "timeout 600"])
async def test_leaving_the_process_group_is_no_escape(run, tmp_path, escape):
    pid = tmp_path / "pid"
    source = f"{escape} sh -c 'echo $$ > {pid}; exec sleep 600' & until [ -s {pid} ]; do sleep 0.01; done"
    assert (await run(workflow(shell(source)))).state.phase == "Succeeded"
    assert not is_running(pid.read_text())


async def test_no_more_steps_run_at_once_than_allowed(run, tmp_path):
    source = f"cd {tmp_path}; touch $$; sleep 0.05; ls | wc -l; rm $$"
    outcome = await run(for_each(list(range(8)), shell(source)), max_processes=2)
    assert len(outcome.lines) == 8
    assert max(map(int, outcome.lines)) <= 2


async def test_a_step_that_is_stopped_in_the_queue_never_starts(run):
    outcome = await run(for_each([1, 2], shell("echo started; sleep 600"), activeDeadlineSeconds=2), max_processes=1)
    assert (outcome.state.phase, outcome.lines) == ("Failed", ["started"])
