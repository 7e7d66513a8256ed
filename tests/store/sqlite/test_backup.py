import signal
from pathlib import Path

import anyio
import anyio.to_thread
import pytest

from tests.service.rig import Rig, workflow
from tests.store.ageing import finish, names, problems
from tests.store.logs import tamper
from tiphys.store.errors import LogError
from tiphys.store.sqlite import backup


async def test_copies_that_are_taken_while_workflows_run_verify(tiphys, tmp_path):
    rig, copies = Rig(tiphys.log), [tmp_path / "file.db", tmp_path / "piped.db"]

    async def keep_busy(workers):
        for number in range(10_000):
            await workers.admit(workflow("ab", name=f"w{number}")).done.wait()

    def back_up():
        with copies[1].open("wb") as piped:
            return tiphys("backup", copies[0]).returncode, tiphys("backup", "-", stdout=piped).returncode

    async with rig.controller() as workers, anyio.create_task_group() as tasks:
        await workers.admit(workflow("a", name="first")).done.wait()
        tasks.start_soon(keep_busy, workers)
        assert await anyio.to_thread.run_sync(back_up) == (0, 0)
        tasks.cancel_scope.cancel()
    assert [(problems(copy), "first" in names(copy)) for copy in copies] == [([], True)] * 2
    assert copies[0].stat().st_mode & 0o777 == 0o600
    await Rig(copies[0]).run(workflow("a", name="restored"))
    assert (Rig(copies[0]).unclosed(), problems(copies[0])) == ([], [])


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("log.db", "own files"),
        ("log.db-journal", "own files"),
        ("taken", "taken exists"),
        ("dangling", "dangling exists"),
        ("stale", "stale-wal exists"),
        ("no/folder", "No such file"),
    ],
)
async def test_nothing_is_written_over(log, tmp_path, target, complaint):
    await finish(log, w=1)
    for name in "taken", "stale-wal":
        (tmp_path / name).write_text("mine")
    (tmp_path / "dangling").symlink_to("nowhere")
    before = set(tmp_path.iterdir())
    with pytest.raises(LogError, match=complaint):
        await backup.copy_to_file(log, tmp_path / target)
    assert (set(tmp_path.iterdir()), (tmp_path / "taken").read_text(), problems(log)) == (before, "mine", [])


async def test_a_file_that_appears_during_the_copy_is_not_written_over(log, tmp_path, monkeypatch):
    await finish(log, w=1)
    target, copy = tmp_path / "copy.db", backup._copy

    async def overtaken(*arguments):
        target.write_text("mine")
        await copy(*arguments)

    monkeypatch.setattr(backup, "_copy", overtaken)
    with pytest.raises(LogError, match="File exists"):
        await backup.copy_to_file(log, target)
    assert (target.read_text(), list(tmp_path.glob(".*"))) == ("mine", [])


async def test_a_copy_that_is_stopped_leaves_nothing(tiphys, tmp_path):
    await finish(tiphys.log, w=1)
    tamper(tiphys.log, "CREATE TABLE ballast AS SELECT zeroblob(100000000)")
    (folder := tmp_path / "copies").mkdir()
    process = tiphys.start("backup", folder / "copy.db")
    while not any(draft.stat().st_size for draft in folder.glob(".*/draft")):
        assert process.poll() is None
    process.send_signal(signal.SIGTERM)
    assert (process.wait(30), list(folder.iterdir())) == (1, [])
    tiphys.log.unlink()


async def test_a_full_output_is_an_error(tiphys):
    await finish(tiphys.log, w=1)
    with Path("/dev/full").open("wb") as full:
        result = tiphys("backup", "-", stdout=full)
    assert (result.returncode, "No space left" in result.stderr) == (1, True)
