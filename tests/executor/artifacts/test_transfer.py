"""Packing and unpacking, through a folder as the store."""

import gzip
import io
import os
import stat
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile

import pytest

from tests.executor.artifacts.secrets import secrets
from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.secret_refs import secrets_needed
from tiphys.controller.executor.artifacts.streaming.concurrency import MEMORY_BYTES


@pytest.fixture
def at(tmp_path):
    (tmp_path / "store").mkdir()
    return lambda key="a", **fields: {"folder": {"path": str(tmp_path / "store"), "key": key}, **fields}


def contents(top) -> dict:
    return {
        str(path.relative_to(top)): str(path.readlink()) if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in top.rglob("*")
    }


def write_tar(path, *entries: tuple[str, bytes, str]) -> None:
    with tarfile.open(path, "w:gz") as tar:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, target
            tar.addfile(entry, io.BytesIO())


@pytest.mark.parametrize("archive", [{}, {"tar": {"compressionLevel": 0}}, {"zip": {}}, {"none": {}}])
def test_a_folder_and_a_file_come_back(at, tmp_path, archive):
    (source := tmp_path / "source/in é#1").mkdir(parents=True)
    (source / "run").write_bytes(b"\xff" * 100)
    (source / "run").chmod(0o755)
    (source / "empty").touch()
    (source / "twin").hardlink_to(source / "run")
    expected = contents(source.parent)
    os.mkfifo(source / "pipe")
    (source / "link").symlink_to("run")
    for key, path in (("folder", source.parent), ("file", source / "link")):
        transfer.save(at(key, archive=archive), path, secrets)
        transfer.load(at(key, archive=archive), tmp_path / "new" / key, secrets)
    assert contents(tmp_path / "new/folder") == expected | ({} if "none" in archive else {"in é#1/link": "run"})
    assert (tmp_path / "new/file").read_bytes() == b"\xff" * 100
    assert bool((tmp_path / "new/file").stat().st_mode & stat.S_IXUSR) == (not {"none", "zip"} & archive.keys())


def test_the_compression_level_counts(at, tmp_path):
    (source := tmp_path / "source").write_bytes(bytes(100_000))
    for level in (0, 9):
        transfer.save(at(str(level), archive={"tar": {"compressionLevel": level}}), source, secrets)
    assert (tmp_path / "store/9").stat().st_size < 1000 < 100_000 < (tmp_path / "store/0").stat().st_size


def test_only_a_gzipped_tar_is_opened_unasked(at, tmp_path):
    write_tar(
        tmp_path / "store/tgz", ("./", tarfile.DIRTYPE, ""), ("./a", tarfile.REGTYPE, ""), ("b", tarfile.LNKTYPE, "a")
    )
    (tmp_path / "store/tar").write_bytes(gzip.decompress((tmp_path / "store/tgz").read_bytes()))
    (tmp_path / "store/gz").write_bytes(gzip.compress(b"text" * 1000))
    (tmp_path / "store/zeros").write_bytes(gzip.compress(bytes(2000)))
    zipfile.ZipFile(tmp_path / "store/zip", "w").close()
    for key in ("tgz", "tar", "gz", "zeros", "zip"):
        transfer.load(at(key), tmp_path / key, secrets)
        assert (tmp_path / key).is_dir() == (key == "tgz")
    assert contents(tmp_path / "tgz") == {"a": b"", "b": b""}


@pytest.mark.parametrize(
    "entries",
    [
        [("../../outside/new", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, "../../outside"), ("link/new", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, "../../outside"), ("link/new", tarfile.SYMTYPE, "x")],
        [("link", tarfile.SYMTYPE, "../../outside/mine"), ("link", tarfile.REGTYPE, "")],
        [("here", tarfile.SYMTYPE, "."), ("up", tarfile.SYMTYPE, "here/..")],
        [("up", tarfile.SYMTYPE, "here/.."), ("here", tarfile.SYMTYPE, "."), ("up/new", tarfile.REGTYPE, "")],
        [("twin", tarfile.LNKTYPE, "../../outside/mine")],
    ],
)
def test_an_archive_stays_in_its_folder(at, tmp_path, entries):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/mine").write_text("mine")
    write_tar(tmp_path / "store/a", *entries)
    before = contents(tmp_path)
    with pytest.raises(transfer.TransferError, match="illegal"):
        transfer.load(at(), tmp_path / "new", secrets)
    assert contents(tmp_path) == before


def test_a_name_may_pass_through_dots_and_links_that_stay_inside(at, tmp_path):
    entries = [("real/a/../b", tarfile.REGTYPE, ""), ("link", tarfile.SYMTYPE, "real"), ("link/c", tarfile.REGTYPE, "")]
    write_tar(tmp_path / "store/a", *entries)
    transfer.load(at(), tmp_path / "new", secrets)
    assert contents(tmp_path / "new") == {"real": False, "real/b": b"", "real/c": b"", "link": "real"}


def test_a_link_that_leaves_a_zip_is_a_file(at, tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "python").symlink_to("/usr/bin/python")
    transfer.save(at(archive={"zip": {}}), source, secrets)
    transfer.load(at(archive={"zip": {}}), tmp_path / "new", secrets)
    assert contents(tmp_path / "new") == {"python": b"/usr/bin/python"}


def test_an_unarchived_working_folder_is_not_deleted_with_its_neighbours(at, tmp_path):
    (source := tmp_path / "source").touch()
    transfer.save(at("pod/main.log"), source, secrets)
    transfer.delete(at("pod", path="."), secrets)
    assert transfer.keys(at("pod"), secrets) == ["pod/main.log"]


def test_a_zip_stays_in_its_folder(at, tmp_path):
    with zipfile.ZipFile(tmp_path / "store/a", "w") as archive:
        archive.writestr("../../escaped", "")
    with pytest.raises(transfer.TransferError, match="illegal file path"):
        transfer.load(at(archive={"zip": {}}), tmp_path / "new", secrets)
    assert list(tmp_path.iterdir()) == [tmp_path / "store"]


def test_half_an_archive_gives_nothing(at, tmp_path):
    (source := tmp_path / "source").write_bytes(os.urandom(100_000))
    transfer.save(at(), source, secrets)
    os.truncate(tmp_path / "store/a", 50_000)
    with pytest.raises(transfer.TransferError, match="not a whole tar archive"):
        transfer.load(at(), tmp_path / "new", secrets)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("recurse", [False, True])
def test_a_folder_that_is_there_is_added_to_and_gets_the_mode(at, tmp_path, recurse):
    write_tar(tmp_path / "store/a", ("top/in/a", tarfile.REGTYPE, ""))
    (volume := tmp_path / "volume").mkdir()
    (volume / "old").touch()
    transfer.load(at(mode=0o711, recurseMode=recurse), volume, secrets)
    assert contents(volume) == {"old": b"", "in": False, "in/a": b""}
    assert [stat.S_IMODE(path.stat().st_mode) == 0o711 for path in (volume, volume / "in/a")] == [True, recurse]


def test_keys_are_listed_and_deleted_by_whole_segments(at, tmp_path):
    (source := tmp_path / "source").touch()
    for key in ("a/2", "/a//b/1", "ab"):
        transfer.save(at(key), source, secrets)
    assert transfer.keys(at("a/"), secrets) == ["a/2", "a/b/1"]
    for _ in range(2):
        transfer.delete(at("a"), secrets)
    assert transfer.keys(at(""), secrets) == ["ab"]
    with pytest.raises(transfer.ArtifactNotFound):
        transfer.keys(at("a"), secrets)
    with pytest.raises(transfer.TransferError, match="empty key"):
        transfer.delete(at("./"), secrets)
    with pytest.raises(transfer.TransferError, match="leads out of its bucket"):
        transfer.delete(at("../source"), secrets)


def test_text_is_limited():
    assert transfer.text_of({"raw": {"data": "é"}, "mode": 0}, secrets, 2) == "é"
    with pytest.raises(transfer.TransferError, match="larger than 1 bytes"):
        transfer.text_of({"raw": {"data": "é"}}, secrets, 1)


@pytest.mark.parametrize("archive", [{"tar": {"compressionLevel": 1}}, {"zip": {}}, {"none": {}}])
def test_content_is_not_held_in_memory(at, tmp_path, archive):
    with (source := tmp_path / "source").open("wb") as file:
        file.truncate(80 << 20)
    transfer.keys(at(""), secrets)  # So that importing is not counted.
    tracemalloc.start()
    try:
        transfer.save(at(archive=archive), source, secrets)
        transfer.load(at(archive=archive), tmp_path / "new", secrets)
        assert tracemalloc.get_traced_memory()[1] < MEMORY_BYTES
    finally:
        tracemalloc.stop()
    assert (tmp_path / "new").stat().st_size == 80 << 20


def test_the_secrets_that_are_needed():
    auth = {"basicAuth": {"usernameSecret": {"name": "a", "key": "b"}, "passwordSecret": {"name": ""}}}
    assert secrets_needed({"http": {"auth": auth}}) == {("a", "b")}
    assert secrets_needed({"headers": [{"valueFrom": {"secretKeyRef": {"name": "c", "key": "d"}}}]}) == {("c", "d")}


def test_no_library_is_imported_before_its_kind_is_used():
    source = (
        f"import sys, {transfer.__name__}; sys.exit(bool({{'obstore', 'requests', 'botocore'}} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", source]).returncode == 0
