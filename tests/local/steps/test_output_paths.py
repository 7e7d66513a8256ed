import pytest

from tests.local.workflows import for_each, shell, workflow, writing
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES


def values(outcome) -> list[str]:
    return [value.value for pod in outcome.pods for value in pod.outputs.parameters]


@pytest.mark.parametrize("max_processes", [1, 8])
async def test_parallel_steps_each_get_their_own_value(run, tmp_path, max_processes):
    template = shell(
        f"echo {{{{inputs.parameters.n}}}} >> {tmp_path}/out; sleep 0.02", outputs=writing(tmp_path / "out")
    )
    assert values(await run(for_each(list("abcdef"), template), max_processes)) == list("abcdef")
    assert not list(tmp_path.iterdir())


async def test_paths_in_another_order_or_spelling_do_not_deadlock(run, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    a, b = tmp_path / "a", tmp_path / "b"
    one = shell(f"echo 1 | tee -a {a} {b}", "one", outputs=writing(a, b))
    two = shell(f"echo 2 | tee -a {a} {b}", "two", outputs=writing(b, tmp_path / "link/a", a))
    steps = [{"name": name, "template": name, "withItems": [1, 2]} for name in ("one", "two")]
    assert values(await run(workflow({"name": "main", "steps": [steps]}, one, two), 2)) == ["1"] * 4 + ["2"] * 6


async def test_steps_with_relative_paths_run_together(run, tmp_path):
    meet = f"touch {tmp_path}/$n; until [ -e {tmp_path}/a -a -e {tmp_path}/b ]; do sleep 0.01; done"
    template = shell(f"n={{{{inputs.parameters.n}}}}; echo $n > out; {meet}", outputs=writing("out"))
    assert values(await run(for_each(["a", "b"], template))) == ["a", "b"]


@pytest.mark.parametrize("source", ["echo new >> {0}", "true", "echo new > {0}; exit 1", "mkdir -p {0}/in"])
async def test_a_users_file_is_neither_an_output_nor_harmed(run, tmp_path, source):
    (path := tmp_path / "out").write_text("mine")
    before = path.stat()
    outcome = await run(workflow(shell(source.format(path), outputs=writing(path))))
    assert values(outcome) == (["new"] if "new" in source else [])
    assert (path.read_text(), path.stat().st_ino, path.stat().st_mtime_ns) == (
        "mine",
        before.st_ino,
        before.st_mtime_ns,
    )
    assert list(tmp_path.iterdir()) == [path]


async def test_a_link_at_the_path_is_not_written_through(run, tmp_path):
    (target := tmp_path / "target").write_text("mine")
    (path := tmp_path / "out").symlink_to(target)
    assert values(await run(workflow(shell(f"echo new > {path}", outputs=writing(path))))) == ["new"]
    assert (path.readlink(), target.read_text()) == (target, "mine")


async def test_a_users_folder_stays_where_it_is(run, tmp_path):
    (tmp_path / "file").touch()
    outcome = await run(workflow(shell(f"ls {tmp_path}", outputs=writing(tmp_path))))
    assert outcome.lines == [path.name for path in tmp_path.iterdir()] == ["file"]
    assert outcome.state.message.endswith("is a directory")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("true", "no such file or directory"),
        ("mkfifo out", "not a regular file"),
        (f"head -c {MAX_OUTPUT_BYTES + 1} /dev/zero > out", f"larger than {MAX_OUTPUT_BYTES} bytes"),
    ],
)
async def test_an_output_that_cannot_be_had_is_an_error(run, source, reason):
    outcome = await run(workflow(shell(source, outputs=writing("out"))))
    assert outcome.verdict == ("Error", f"wait: Error (exit code 64): open out: {reason}")


async def test_a_file_that_is_too_large_does_not_give_way_to_its_default(run):
    outputs = {"parameters": [{"name": "list", "valueFrom": {"path": "out", "default": "[]"}}]}
    outcome = await run(workflow(shell(f"head -c {MAX_OUTPUT_BYTES + 1} /dev/zero > out", outputs=outputs)))
    assert outcome.verdict == ("Error", f"wait: Error (exit code 64): open out: larger than {MAX_OUTPUT_BYTES} bytes")


async def test_outputs_are_limited_in_all(run):
    source = f"head -c {MAX_OUTPUT_BYTES} /dev/zero | tr '\\0' x | tee a b c d > e"
    outcome = await run(workflow(shell(source, outputs=writing(*"abcde"))))
    assert "open e: the step's output files are together larger than" in outcome.state.message


@pytest.mark.parametrize("path", ["/etc/tiphys-absent", "../beyond"])
async def test_a_path_that_cannot_be_reserved_is_refused(run, path):
    outcome = await run(workflow(shell("echo started", outputs=writing(path))))
    assert (outcome.state.phase, outcome.lines) == ("Error", [])
    assert "cannot honour the output path" in outcome.state.message
