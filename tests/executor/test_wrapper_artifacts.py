"""The wrapper's copies and logs, and the helper that moves them."""

import json
import signal
import stat
import tarfile
from pathlib import Path

import pytest

from tests.executor.pod import expand_as_kubelet
from tiphys.controller.executor import protocol
from tiphys.controller.executor.helper import Helper
from tiphys.controller.executor.report import report_of
from tiphys.controller.model.pods import CollectedOutputs


@pytest.fixture
def helper(pod):
    """Runs a mode, and gives its exit code and its termination message."""

    def run(mode, **plan):
        message = pod.folder / "helper.message"
        words = protocol.helper_command(mode, json.loads(pod.placed(json.dumps(plan | {"sure_bytes": 4096}))))
        return Helper(pod.folder, message).main(*map(expand_as_kubelet, words[4:])), message.read_text()

    handler = signal.getsignal(signal.SIGTERM)
    (pod.folder / "helper.message").touch()
    yield run
    signal.signal(signal.SIGTERM, handler)


def stored(pod, name, **more):
    return {"name": name, "folder": {"path": str(pod.folder / "store"), "key": name}, "archive": {"none": {}}} | more


def modes(root):
    return {str(path.relative_to(root)): stat.S_IMODE(path.lstat().st_mode) for path in root.rglob("*")}


@pytest.mark.parametrize(("open_copies", "folder", "file"), [(False, 0o700, 0o600), (True, 0o755, 0o644)])
def test_a_copy_keeps_modes_and_links_and_leaves_special_files_out(pod, open_copies, folder, file):
    script = "umask 077; mkdir -p out/in; seq 99999 >out/in/a; ln -s in/a out/link; mkfifo out/fifo"
    pod.run_main("sh", "-c", script, copies=["absent", "out"], open_copies=open_copies)
    copy = pod.own / "copy-1"
    assert modes(copy) == {"out": folder, "out/in": folder, "out/in/a": file, "out/link": 0o777}
    assert (copy / "out/link").readlink() == Path("in/a")
    assert (copy / "out/in/a").read_bytes() == (pod.folder / "out/in/a").read_bytes()
    assert list(pod.own.glob("copy-0*")) == []


def test_a_copy_does_not_hold_itself(pod):
    pod.run_main("true", copies=[str(pod.shared)])
    assert [each.name for each in (pod.own / "copy-0/shared/ctr").iterdir()] == ["side"]


@pytest.mark.parametrize(("path", "folder"), [(".", "src"), ("..", "src/in"), ("../..", "src/in/deep")])
def test_a_path_of_dots_is_saved_under_the_name_of_its_folder(pod, helper, path, folder):
    (pod.folder / "src/in/deep").mkdir(parents=True)
    pod.run_main("true", copies=[path], cwd=pod.folder / folder)
    artifact = stored(pod, "out", path=path, archive={"tar": {}})
    output = {"artifact": artifact, "within": str(pod.own), "path": "copy-0.link"}
    helper("save", outputs=[output], report=[str(pod.program), *protocol.report_command(pod.pod_request, [], None)[1:]])
    with tarfile.open(pod.folder / "store/out") as tar:
        assert tar.getnames() == ["src", "src/in", "src/in/deep"]


def test_the_root_folder_is_not_copied(pod):
    pod.run_main("true", copies=["."], cwd="/")
    assert (pod.own / "copy-0.error").read_text() == ".: the root folder cannot be an artifact"


def test_an_optional_output_may_be_a_link_to_nothing(pod, helper):
    pod.run_main("ln", "-s", str(pod.folder / "absent"), str(pod.own / "link"))
    output = {"artifact": stored(pod, "out", optional=True), "within": str(pod.own), "path": "link"}
    report = [str(pod.program), *protocol.report_command(pod.pod_request, [], None)[1:]]
    assert protocol.parse_report(helper("save", outputs=[output], report=report)[1]) == CollectedOutputs()


def test_a_log_has_both_streams_and_the_result_only_one(pod):
    pod.become(logs={"main": {}})
    done = pod.run_main("sh", "-c", "echo out; echo err >&2", result=True)
    assert (done.stdout, done.stderr, pod.collected().stdout) == (b"out\n", b"err\n", "out\n")
    assert sorted((pod.own / "log").read_text().split()) == ["err", "out"]


def test_each_output_is_saved_or_has_its_reason(pod, helper):
    names = ["good", "absent", "optional", "loop", "link"]
    pod.run_main("sh", "-c", "echo said; echo hi >good; ln -s loop loop", result=True, copies=names)
    (pod.own / "copy-4").symlink_to(pod.folder)
    outputs = [
        {
            "artifact": stored(pod, name, path=name, optional=name == "optional"),
            "within": str(pod.own),
            "path": f"copy-{index}/{name}",
            "error": f"copy-{index}.error",
        }
        for index, name in enumerate(names)
    ]
    report = [str(pod.program), *protocol.report_command(pod.pod_request, [], None)[1:]]
    code, message = helper("save", outputs=outputs, report=report)
    unsaved = {
        "absent": "absent: no such file or directory",
        "loop": "loop: too many levels of symbolic links",
        "link": "link is a link that leads out of its volume",
    }
    assert (code, protocol.parse_report(message)) == (0, CollectedOutputs("said\n", saved=("good",), unsaved=unsaved))
    assert (pod.folder / "store/good").read_text() == "hi\n"


def test_only_an_optional_input_may_be_missing(pod, helper):
    (pod.folder / "store").mkdir()
    text = "$(HOME) $$ %24 \0" * 9000
    artifacts = [{"name": "raw", "raw": {"data": text}}, stored(pod, "maybe", optional=True), stored(pod, "needed")]
    inputs = [{"artifact": each, "path": str(pod.folder / each["name"])} for each in artifacts]
    code, message = helper("load", inputs=inputs, install=[])
    assert (code, message.partition(":")[0]) == (64, "artifact needed failed to load")
    assert (pod.folder / "raw").read_text() == text


def test_one_failed_deletion_does_not_stop_the_rest(pod, helper):
    (pod.folder / "store").mkdir()
    (pod.folder / "store/old").touch()
    done = helper("delete", artifacts=[{"name": "raw", "raw": {}}, stored(pod, "old")])
    assert (done, (pod.folder / "store/old").exists()) == ((64, "artifact raw: raw artifacts cannot be deleted"), False)


def test_a_response_survives_its_report():
    records = [("status", "404"), ("header", "A", "1"), ("header", "A", ""), ("stdout", "\u00e9 \n")]
    expected = CollectedOutputs("\u00e9 \n", status_code=404, headers={"A": ["1", ""]})
    assert protocol.parse_report(report_of(records)) == expected
