"""The modes of input artifacts, which are those of Argo's executor. Both load with a umask of 0."""

import io
import os
import stat
import tarfile
import zipfile

import pytest

from tests.executor.artifacts.bucket import s3_bucket
from tests.executor.artifacts.secrets import secrets
from tests.executor.artifacts.servers import serving
from tests.executor.artifacts.test_git import commit, git
from tests.executor.artifacts.test_object_stores import KEYS, no_ambient_credentials, s3  # noqa: F401
from tiphys.controller.executor.artifacts import transfer


@pytest.fixture
def loaded(tmp_path):
    def loaded(artifact, path="."):
        umask = os.umask(0)
        try:
            transfer.load(artifact, tmp_path / "new" / path, secrets)
        finally:
            os.umask(umask)
        top = tmp_path / "new"
        found = (each for each in (top, *top.rglob("*")) if ".git" not in each.parts)
        return {str(each.relative_to(top)): f"{stat.S_IMODE(each.stat().st_mode):o}" for each in found}

    return loaded


@pytest.fixture
def stored(tmp_path):
    return {"folder": {"path": str(tmp_path), "key": "archive"}}


@pytest.mark.parametrize(("fields", "folder"), [({}, "700"), ({"readableByAll": True}, "755")])
def test_a_file_is_writable_and_its_new_parents_are_private(loaded, fields, folder):
    assert loaded({"raw": {"data": "a"}} | fields, "a/b") == {".": folder, "a": folder, "a/b": "666"}


@pytest.mark.parametrize(("fields", "folder", "file"), [({}, "700", "600"), ({"readableByAll": True}, "755", "644")])
def test_objects_from_s3_are_private(loaded, fields, folder, file):
    with serving(s3_bucket({"a/b/c": b""})) as server:
        assert loaded(s3(server, region="r", key="a", **KEYS) | fields) == {".": folder, "b": folder, "b/c": file}


def test_a_tar_gives_the_modes_of_its_files_only(loaded, stored, tmp_path):
    with tarfile.open(tmp_path / "archive", "w:gz") as tar:
        for name, kind, mode in (("a", tarfile.DIRTYPE, 0o700), ("b/c/d", tarfile.REGTYPE, 0o4776)):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = kind, mode
            tar.addfile(entry, io.BytesIO())
    assert loaded(stored) == {".": "777", "a": "755", "b": "755", "b/c": "755", "b/c/d": "776"}


def test_a_zip_gives_the_modes_that_it_has(loaded, stored, tmp_path):
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        for name, system, attributes in (("a/", 3, 0o40750 << 16), ("b/c", 3, 0o100640 << 16), ("d", 0, 1)):
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = system, attributes
            archive.writestr(entry, "")
    assert loaded(stored | {"archive": {"zip": {}}}) == {".": "777", "a": "750", "b": "750", "b/c": "640", "d": "444"}


def test_a_steps_zip_has_none(loaded, stored, tmp_path):
    (tmp_path / "source").mkdir(0o700)
    (tmp_path / "source/a").touch(0o700)
    transfer.save(artifact := stored | {"archive": {"zip": {}}}, tmp_path / "source", secrets)
    assert loaded(artifact) == {".": "777", "a": "666"}


def test_a_clone_is_writable_by_its_owner_only(loaded, tmp_path):
    git(tmp_path, "init", "origin")
    commit(tmp_path / "origin", "text")
    assert loaded({"git": {"repo": str(tmp_path / "origin")}}) == {".": "755", "file": "644"}
