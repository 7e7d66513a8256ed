"""Which objects a key names."""

import json

import pytest

from tests.executor.artifacts.bucket import s3_bucket
from tests.executor.artifacts.secrets import reference, secrets
from tests.executor.artifacts.servers import certified, serving
from tests.executor.artifacts.test_object_stores import KEYS, no_ambient_credentials, s3  # noqa: F401
from tests.executor.artifacts.test_transfer import contents
from tiphys.controller.executor.artifacts import transfer


@pytest.fixture
def objects():
    return {}


@pytest.fixture
def at(objects):
    with serving(s3_bucket(objects)) as server:
        yield lambda key: s3(server, region="r", key=key, **KEYS) | {"archive": {"none": {}}}


@pytest.mark.parametrize("key", ["/a/b", "a//b", "a/b/", "./a/c/../b"])
def test_a_file_is_at_its_key_as_written(at, objects, tmp_path, key):
    objects["a/b"] = b"other"
    (tmp_path / "source").write_text("text")
    transfer.save(at(key), tmp_path / "source", secrets)
    assert objects == {"a/b": b"other", key: (tmp_path / "source").read_bytes()}
    assert transfer.text_of(at(key), secrets, 10).encode() == objects[key]
    transfer.delete(at(key), secrets)
    assert objects == {"a/b": b"other"}


@pytest.mark.parametrize(("key", "stored"), [("/a//b/", "/a/b/in/c"), ("a//b", "a/b/in/c")])
def test_a_folder_is_under_its_cleaned_key(at, objects, tmp_path, key, stored):
    (tmp_path / "source/in").mkdir(parents=True)
    (tmp_path / "source/in/c").touch()
    transfer.save(at(key), tmp_path / "source", secrets)
    assert list(objects) == transfer.keys(at(key), secrets) == [stored]
    transfer.load(at(key), tmp_path / "new", secrets)
    assert contents(tmp_path / "new") == contents(tmp_path / "source")
    transfer.delete(at(key), secrets)
    assert objects == {}


def test_a_folder_may_hold_any_key(at, objects, tmp_path):
    objects |= {"a/": b"", "a//b": b"1", "a/c//d": b"2", "ab": b"3"}
    transfer.load(at("a/"), tmp_path / "new", secrets)
    assert contents(tmp_path / "new") == {"b": b"1", "c": False, "c/d": b"2"}
    assert transfer.keys(at("a"), secrets) == ["a//b", "a/c//d"]


def test_a_file_that_was_saved_without_the_extra_slashes_is_read_but_not_deleted(at, objects):
    objects["a/b"] = b"text"
    assert transfer.text_of(at("/a//b"), secrets, 10) == "text"
    transfer.delete(at("/a//b"), secrets)
    assert list(objects) == ["a/b"]


@pytest.mark.parametrize("key", ["/", "a/..", "/./", "../b"])
def test_no_spelling_empties_a_bucket(at, key):
    with pytest.raises(transfer.TransferError, match="empty key"):
        transfer.delete(at(key), secrets)


def test_a_gcs_key_may_end_in_the_middle_of_a_name(objects, tmp_path, monkeypatch):
    objects |= {"logs/2025": b"0", "logs/2026-1": b"1", "logs/2026-2/a": b"2"}
    tls, certificate, _ = certified(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with serving(s3_bucket(objects), tls) as server:
        account = {"gcs_base_url": server.url, "disable_oauth": True}
        account |= dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        gcs = {"bucket": "b", "key": "logs/2026-", "serviceAccountKeySecret": reference(json.dumps(account))}
        assert transfer.keys({"gcs": gcs}, secrets) == ["logs/2026-1", "logs/2026-2/a"]
        assert transfer.keys({"gcs": gcs | {"key": "none"}}, secrets) == []
        transfer.load({"gcs": gcs}, tmp_path / "new", secrets)
    assert contents(tmp_path / "new") == {"1": b"1", "2": False, "2/a": b"2"}
