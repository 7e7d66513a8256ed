"""Archives as other programs write them, and very many entries."""

import bz2
import gzip
import io
import lzma
import random
import subprocess
import tarfile
import tracemalloc
import zipfile

import pytest

from tests.executor.artifacts.secrets import secrets
from tests.executor.artifacts.test_transfer import at, contents, write_tar  # noqa: F401
from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.archives import tar_reader, zips
from tiphys.controller.executor.artifacts.archives.tar_writer import tar_of
from tiphys.controller.executor.artifacts.streaming.content import regrouped

# ruff: noqa: F811


def random_tar(rng, form):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=form) as tar:
        for _ in range(40):
            entry = tarfile.TarInfo("/".join(rng.choice(["a", "é b", "x" * 45]) for _ in range(rng.randint(1, 4))))
            entry.type = rng.choice([tarfile.REGTYPE] * 4 + [tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.FIFOTYPE])
            entry.mode, entry.mtime = rng.randrange(0o10000), rng.choice([0, 1_700_000_000, 1.5])
            entry.linkname = "target" if entry.issym() else ""
            entry.size = rng.choice([0, 1, 511, 512, 513, 9000]) if entry.isreg() else 0
            tar.addfile(entry, io.BytesIO(rng.randbytes(entry.size)))
    return file.getvalue()


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("seed", range(5))
def test_a_stream_is_read_as_tarfile_reads_a_file(form, seed):
    data = random_tar(rng := random.Random(seed), form)
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        content = lambda each: tar.extractfile(each).read() if each.isreg() else b""  # noqa: E731
        expected = [(each.type, each.name, each.mode, each.mtime, each.linkname, content(each)) for each in tar]
    stream = tar_reader.Stream(regrouped([data], rng.choice([100, 512, 5000])))
    assert [(*each[:-1], b"".join(each.content)) for each in tar_reader.entries(stream)] == expected


@pytest.mark.parametrize("options", ["-z", "-z --sparse", "-z --sparse --format=pax", "--format=gnu"])
def test_what_gnu_tar_writes_is_loaded(at, tmp_path, options):
    (source := tmp_path / "source" / ("long" * 40)).mkdir(parents=True)
    with (source / "holes").open("wb") as file:
        file.seek(3 << 20)
        file.write(b"end")
    (source / "twin").hardlink_to(source / "holes")
    subprocess.run(["tar", "-cf", "store/a", *options.split(), "source"], cwd=tmp_path, check=True)
    transfer.load(at(archive={"tar": {}}), tmp_path / "new", secrets)
    assert contents(tmp_path / "new") == contents(tmp_path / "source")


@pytest.mark.parametrize("library", [bz2, lzma])
def test_a_declared_tar_may_be_several_streams_of_another_format(at, tmp_path, library):
    (tmp_path / "source").write_text("text" * 999)
    whole = b"".join(tar_of(tmp_path / "source", "source").chunks)
    (tmp_path / "store/a").write_bytes(library.compress(whole[:999]) + library.compress(whole[999:]))
    transfer.load(at(archive={"tar": {}}), tmp_path / "new", secrets)
    assert (tmp_path / "new").read_text() == "text" * 999


@pytest.mark.parametrize("content", [b"", b"text", b"text" * 999])
def test_what_is_declared_a_tar_and_is_none_is_an_error(at, tmp_path, content):
    (tmp_path / "store/a").write_bytes(content)
    with pytest.raises(transfer.TransferError, match="not a whole tar archive"):
        transfer.load(at(archive={"tar": {}}), tmp_path / "new", secrets)


@pytest.mark.parametrize("damage", ["header", "checksum", "short header", "short content"])
def test_damage_is_never_taken_for_the_end(at, tmp_path, damage):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for name in "ab":
            entry = tarfile.TarInfo(name)
            entry.size = 512
            tar.addfile(entry, io.BytesIO(b"x" * 512))
    whole = file.getvalue()
    damaged = {
        "header": gzip.compress(whole[:1024] + b"c" + whole[1025:]),
        "checksum": gzip.compress(whole, 0).replace(b"xxxx", b"xxxy", 1),
        "short header": gzip.compress(whole[:1200]),
        "short content": gzip.compress(whole[:1700]),
    }
    (tmp_path / "store/a").write_bytes(damaged[damage])
    with pytest.raises(transfer.TransferError, match="not a whole tar archive"):
        transfer.load(at(), tmp_path / "new", secrets)
    assert list(tmp_path.iterdir()) == [tmp_path / "store"]


def test_a_link_that_is_replaced_leads_later_entries_to_its_new_target(at, tmp_path):
    folders = [("one", tarfile.DIRTYPE, ""), ("two", tarfile.DIRTYPE, "")]
    first = [("link", tarfile.SYMTYPE, "one"), ("link/a", tarfile.REGTYPE, "")]
    second = [("link", tarfile.SYMTYPE, "two"), ("link/b", tarfile.REGTYPE, "")]
    write_tar(tmp_path / "store/a", *folders, *first, *second)
    transfer.load(at(), tmp_path / "new", secrets)
    assert contents(tmp_path / "new") == {"one": False, "one/a": b"", "two": False, "two/b": b"", "link": "two"}


def test_a_zips_index_is_not_held_whole(at, tmp_path, monkeypatch):
    monkeypatch.setattr(zips, "_ENTRIES_PER_BATCH", 50)
    (source := tmp_path / "source").mkdir()
    for number in range(3000):
        (source / str(number)).touch()
    artifact = at(archive={"zip": {}})
    transfer.save(artifact, source / "0", secrets)  # So that importing is not counted.
    transfer.load(artifact, tmp_path / "one", secrets)
    peaks = []
    for step in (lambda: zips.pack(source, "in", tmp_path / "zip"), lambda: zips._Reader(tmp_path / "zip").close()):
        tracemalloc.start()
        step()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert max(peaks) < 900_000
    with zipfile.ZipFile(tmp_path / "zip") as archive:
        assert {(each.create_system, each.external_attr) for each in archive.infolist()} == {(0, 0)}
    (tmp_path / "zip").replace(tmp_path / "store/a")
    transfer.load(artifact, tmp_path / "new", secrets)
    assert contents(tmp_path / "new") == contents(source)
