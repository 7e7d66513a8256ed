"""Tars that the wrapper writes while `wait` compresses and sends them."""

import io
import os
import signal
import subprocess
import tarfile
import threading
import time
from pathlib import Path

import pytest

from tests.executor.artifacts.bucket import s3_bucket
from tests.executor.artifacts.servers import serving
from tests.executor.artifacts.test_concurrency import in_groups
from tests.executor.artifacts.test_object_stores import s3
from tests.executor.artifacts.test_transfer import contents
from tests.executor.pod import TIMEOUT_SECONDS
from tiphys.controller.executor.artifacts.archives.tar_writer import tar_of
from tiphys.controller.model.pods import CollectedOutputs

LARGE = "head -c 9000000 /dev/urandom >large"
AWKWARD = f"""
umask 077; mkdir -p out/empty 'out/a b/é'; cd out; seq 400000 >numbers; : >nothing; chmod 4755 numbers; mkfifo fifo
echo long >'a b/é/{"x" * 200}'; ln -s 'a b/é/{"x" * 200}' long; ln -s numbers link; ln numbers twin
head -c 512 numbers >block; echo >{"n" * 96}; echo >{"n" * 97}; echo >"$(printf 'not\\377utf8')"; touch -d @99 nothing
"""


def stored(pod, path, **more):
    return {"name": path, "path": path, "folder": {"path": str(pod.folder / "store"), "key": path}} | more


def saved(pod, script, *artifacts, **options):
    wait = pod.start_saving(*artifacts)
    assert pod.run_main("sh", "-ec", script, tars=[each["path"] for each in artifacts], **options).returncode == 0
    return pod.collected(wait)


def until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def entries(tar):
    facts = ("name", "type", "mode", "uid", "gid", "mtime", "linkname")
    return [(*(getattr(each, fact) for fact in facts), each.isreg() and tar.extractfile(each).read()) for each in tar]


def test_it_holds_what_a_tar_from_a_volume_does_and_gnu_tar_reads_it(pod):
    assert saved(pod, AWKWARD, stored(pod, "out"), open_copies=True).saved == ("out",)
    from_volume = io.BytesIO(b"".join(tar_of(pod.folder / "out", "out").chunks))
    with tarfile.open(pod.folder / "store/out") as streamed, tarfile.open(fileobj=from_volume) as expected:
        assert entries(streamed) == entries(expected)
        assert [streamed.getmember(f"out/{name}").mode for name in ("twin", "nothing")] == [0o4755, 0o600]
    done = subprocess.run(["tar", "-xzf", "out"], cwd=(new := pod.folder / "store"), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    (pod.folder / "out/fifo").unlink()
    assert contents(new / "out") == contents(pod.folder / "out")


def test_each_output_is_saved_or_has_its_reason(pod):
    artifacts = [stored(pod, name, optional=name == "optional") for name in ("absent", "optional", "loop", "link")]
    collected = saved(pod, "echo said; echo hi >good; ln -s good link; ln -s loop loop", *artifacts, result=True)
    unsaved = {"absent": "absent: no such file or directory", "loop": "loop: too many levels of symbolic links"}
    assert (collected.stdout, collected.saved, collected.unsaved) == ("said\n", ("link",), unsaved)
    with tarfile.open(pod.folder / "store/link") as tar:
        assert tar.extractfile("link").read() == b"hi\n"


def test_a_path_of_dots_has_its_folders_name_and_a_file_of_no_known_size_is_whole(pod):
    (pod.folder / "src/in").mkdir(parents=True)
    artifacts = stored(pod, "up") | {"path": ".."}, stored(pod, "version") | {"path": "/proc/version"}
    saved(pod, "true", *artifacts, cwd=pod.folder / "src/in")
    with tarfile.open(pod.folder / "store/up") as folder, tarfile.open(pod.folder / "store/version") as file:
        assert folder.getnames() == ["src", "src/in"]
        assert file.extractfile("version").read().startswith(b"Linux")


def test_a_size_of_over_8_gib_is_in_its_header(pod):
    pod.start_main("truncate", "-s", "9G", "sparse", tars=["sparse"])
    until((pod.own / "tar-0.1").exists)
    assert tarfile.TarInfo.frombuf((pod.own / "tar-0.1").read_bytes()[1:513], "utf-8", "strict").size == 9 << 30


def test_a_small_tar_does_not_keep_main_and_outlasts_a_late_wait(pod):
    pod.run_main("sh", "-c", "seq 100000 >out", tars=["out"])
    assert pod.collected(pod.start_saving(stored(pod, "out"))) == CollectedOutputs(saved=("out",))


def test_a_large_tar_waits_for_its_reader_in_little_space(pod):
    main = pod.start_main("sh", "-c", LARGE, tars=["large"])
    until((pod.own / "tar-0.4").exists)
    time.sleep(0.1)
    assert main.poll() is None and sum(each.stat().st_size for each in pod.own.glob("tar-*")) < 2.1 * 2**20
    assert pod.collected(pod.start_saving(stored(pod, "large"))).saved == ("large",)
    assert (main.wait(), list(pod.own.glob("tar-*"))) == (0, [])


def test_a_container_that_is_told_to_stop_leaves_all_of_its_tar(pod):
    main = pod.start_main("sh", "-c", LARGE, tars=["large"])
    until((pod.own / "tar-0.4").exists)
    main.terminate()
    assert main.wait(TIMEOUT_SECONDS) == 0
    assert pod.collected(pod.start_saving(stored(pod, "large"))).saved == ("large",)
    with tarfile.open(pod.folder / "store/large") as tar:
        assert tar.extractfile("large").read() == (pod.folder / "large").read_bytes()


def test_an_upload_that_fails_holds_up_neither_main_nor_the_other_artifacts(pod):
    refused = [{"name": f"refused{number}", "path": "large"} for number in range(40)]
    collected = saved(pod, LARGE, *refused, stored(pod, "large"))
    assert (collected.saved, len(collected.unsaved)) == (("large",), 40)
    assert "configure artifact storage" in collected.unsaved["refused0"]
    assert sum(each.stat().st_size for each in pod.own.glob("tar-*") if each.is_file()) < 1 << 20


@pytest.mark.parametrize("planted", ["tar-0.1", "."])
def test_a_link_in_the_spool_is_not_followed(pod, planted):
    (private := pod.folder / "private").mkdir()
    for name, text in {"tar-0.0": "S9", "tar-0.1": "Ltoken"}.items():
        (private / name).write_text(text)
    pod.run_main("true")
    (pod.own / "tar-0.0").write_text("S9")
    if planted == ".":
        (pod.own / "tar-0.1").write_text("Ltoken")
        pod.own.symlink_to(pod.own.rename(pod.folder / "elsewhere"))
    else:
        (pod.own / planted).symlink_to(private / planted)
    assert list(pod.collected(pod.start_saving(stored(pod, "out"))).unsaved) == ["out"]
    assert not (pod.folder / "store/out").exists()


def test_artifacts_are_saved_and_loaded_at_once(pod):
    with serving(in_groups(s3_bucket({}), 20)) as server:
        artifacts = {
            f"a{n}": s3(server, region="r", key=f"a{n}") | {"name": f"a{n}", "path": f"{n}"} for n in range(20)
        }
        assert saved(pod, "for n in $(seq 0 19); do echo $n >$n; done", *artifacts.values()).saved == tuple(artifacts)
        assert pod.start_loading(**artifacts).wait(TIMEOUT_SECONDS) == 0
    assert [(pod.folder / name).read_text() for name in artifacts] == [f"{n}\n" for n in range(20)]


def test_the_time_for_which_main_was_kept_is_reported(pod):
    main = pod.start_main("sh", "-c", LARGE, tars=["large"])
    until((pod.own / "tar-0.4").exists)
    main.send_signal(signal.SIGSTOP)
    wait = pod.start_saving(stored(pod, "large"))
    until(lambda: not (pod.own / "tar-0.0").exists())
    threading.Timer(1.1, os.kill, (main.pid, signal.SIGCONT)).start()
    assert pod.collected(wait).saving_seconds >= 1


def test_a_file_that_is_deleted_during_the_upload_is_left_out(pod):
    pod.start_main("sh", "-c", f"mkdir out; cd out; {LARGE}; : >temporary; : >z", tars=["out"])
    until((pod.own / "tar-0.4").exists)
    from_volume = tar_of(pod.folder / "out", "out").chunks
    start = next(from_volume) + next(from_volume)
    (pod.folder / "out/temporary").unlink()
    assert pod.collected(pod.start_saving(stored(pod, "out"))).saved == ("out",)
    for content in ((pod.folder / "store/out").read_bytes(), start + b"".join(from_volume)):
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            assert tar.getnames() == ["out", "out/large", "out/z"]


def test_an_input_that_fails_leaves_nothing_of_the_others(pod):
    def answer(request):
        if request.path == "/large":
            return 200, {}, bytes(50 << 20)
        until(lambda: any(pod.folder.glob(".tiphys-*/fetched")) or (pod.folder / "large").exists())
        return 404, {}, b""

    with serving(answer) as server:
        inputs = {name: {"name": name, "http": {"url": f"{server.url}/{name}"}} for name in ("absent", "large")}
        init = pod.start_loading(**inputs)
        assert init.wait(TIMEOUT_SECONDS) == 64
    assert b"artifact absent failed to load" in init.stderr.read()
    assert list(pod.folder.glob(".tiphys-*")) == []


@pytest.mark.parametrize("key", ["plain", "/as-written"])
def test_many_artifacts_at_once_stay_within_128_mib(pod, key):
    (pod.folder / "out").write_bytes(os.urandom(12 << 20))
    peaks = []

    def answer(request, bucket=s3_bucket({})):  # noqa: B008
        peaks.append(int(Path(f"/proc/{wait.pid}/status").read_text().split("VmHWM:")[1].split()[0]))
        server.requests.clear()
        return bucket(request)

    with serving(answer) as server:
        artifacts = [s3(server, region="r", key=f"{key}{n}") | {"name": f"a{n}", "path": "out"} for n in range(12)]
        wait = pod.start_saving(*artifacts)
        pod.run_main("true", tars=["out"] * 12)
        assert len(pod.collected(wait).saved) == 12
    assert max(peaks) < 128 << 10
