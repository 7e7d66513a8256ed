"""Moving artifacts to and from a real S3 server. It is in the cluster's network, so `check` runs there."""

import filecmp
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from tests.executor.artifacts.secrets import reference, secrets
from tests.harness import s3
from tiphys.controller.executor.artifacts import transfer

LARGE = 160 << 20


def test_artifacts_go_to_s3_and_back(cluster, tmp_path):
    command = ["nsenter", "-t", str(cluster.pid()), "--net", sys.executable, "-m", __name__]
    subprocess.run([*command, s3.start_s3(cluster), tmp_path], cwd=Path(__file__).parents[3], check=True, timeout=120)


def check(endpoint: str, folder: Path) -> None:
    def at(key: str, archive: str = "none", **fields) -> dict:
        keys = {"accessKeySecret": reference(s3.ACCESS_KEY), "secretKeySecret": reference(s3.SECRET_KEY)}
        place = {"endpoint": endpoint, "insecure": True, "bucket": s3.BUCKET, "key": f"stores/{key}"}
        return {"s3": place | keys | fields, "archive": {archive: {}}}

    check_folders(at, folder)
    check_failures(at, folder)
    check_memory(at, folder)


def check_folders(at, folder: Path) -> None:
    files = {"empty": b"", "in/a b+c%20é#?.txt": b"text", "in/random": os.urandom(1000)}
    (source := folder / "source/in").mkdir(parents=True)
    for name, content in files.items():
        (source.parent / name).write_bytes(content)
    for archive in ("tar", "zip", "none"):
        transfer.save(at(archive, archive), source.parent, secrets)
        transfer.load(at(archive, archive), new := folder / archive, secrets)
        assert {str(path.relative_to(new)): path.read_bytes() for path in new.rglob("*") if path.is_file()} == files
    assert transfer.keys(at("none/"), secrets) == [f"stores/none/{name}" for name in files]
    assert transfer.text_of(at("none/empty"), secrets, 0) == ""
    for key in ("none", "zip", "zip"):
        transfer.delete(at(key), secrets)
    assert transfer.keys(at(""), secrets) == ["stores/tar"]


def check_failures(at, folder: Path) -> None:
    for gone in ("zip", "none"):
        with pytest.raises(transfer.ArtifactNotFound):
            transfer.load(at(gone), folder / "new", secrets)
    for fields, complaint in (({"secretKeySecret": reference("wrong")}, "403"), ({"bucket": "new"}, "Bucket")):
        with pytest.raises(transfer.TransferError, match=complaint) as raised:
            transfer.load(at("tar", **fields), folder / "new", secrets)
        assert not isinstance(raised.value, transfer.ArtifactNotFound)
    for _ in range(2):
        transfer.save(at("a", bucket="new", createBucketIfNotPresent={}), folder / "source/empty", secrets)
    assert transfer.keys(at("", bucket="new"), secrets) == ["stores/a"]


def check_memory(at, folder: Path) -> None:
    with (large := folder / "large").open("wb") as file:
        for offset in range(0, LARGE, 1 << 20):
            file.seek(offset)
            file.write(os.urandom(8))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    transfer.save(at("large"), large, secrets)
    transfer.load(at("large"), folder / "back", secrets)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) << 10
    print(f"moving {LARGE >> 20} MiB took {grown >> 20} MiB more")
    assert grown < LARGE / 3, grown
    assert filecmp.cmp(large, folder / "back", shallow=False)
    transfer.delete(at("large"), secrets)


if __name__ == "__main__":
    check(sys.argv[1], Path(sys.argv[2]))
