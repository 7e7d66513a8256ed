"""Transfers that run at once, and the memory that they share."""

import threading

import pytest

from tests.executor.artifacts.bucket import s3_bucket
from tests.executor.artifacts.secrets import secrets
from tests.executor.artifacts.servers import serving
from tests.executor.artifacts.test_object_stores import KEYS, no_ambient_credentials, s3  # noqa: F401
from tests.executor.artifacts.test_transfer import contents
from tests.executor.pod import TIMEOUT_SECONDS
from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.streaming.concurrency import MEMORY_BYTES, ArtifactTransfers, reserved_memory
from tiphys.controller.executor.artifacts.streaming.container_limits import allowed_cores, buffer_bytes


def in_groups(answer, size):
    """It answers requests for content only when that many have come."""
    barrier = threading.Barrier(size, timeout=TIMEOUT_SECONDS)

    def waiting(request):
        if request.method in ("GET", "PUT") and "?" not in request.path:
            barrier.wait()
        return answer(request)

    return waiting


def test_the_objects_of_a_folder_move_at_once(tmp_path):
    (source := tmp_path / "source").mkdir()
    for number in range(20):
        (source / str(number)).write_text(str(number))
    with serving(in_groups(s3_bucket({}), 20)) as server:
        artifact = s3(server, key="a", **KEYS) | {"archive": {"none": {}}}
        transfer.save(artifact, source, secrets)
        transfer.load(artifact, tmp_path / "new", secrets)
    assert contents(tmp_path / "new") == contents(source)
    assert [each.path for each in server.requests].count("/b") == 1  # The region is looked up once.


def test_only_transfers_to_places_that_overlap_keep_their_order():
    transfers, done, may_end = ArtifactTransfers(), [], threading.Event()
    transfers.start("/work/a", lambda: may_end.wait(TIMEOUT_SECONDS) and done.append("first"))
    later = [transfers.start(place, lambda: done.append("later")) for place in ("/work/a/b", "/work/", "/work/a")]
    transfers.start("/other/a", lambda: done.append("apart")).result()
    may_end.set()
    for each in later:
        each.result()
    assert done == ["apart", "first", "later", "later", "later"]


def test_a_large_transfer_waits_for_memory_and_a_small_one_passes_it():
    transfers, done = ArtifactTransfers(), []

    def use(size):
        with reserved_memory(size):
            done.append(size)

    with reserved_memory(MEMORY_BYTES // 2):
        large = transfers.start("/large", lambda: use(1 << 40))
        transfers.start("/small", lambda: use(1)).result()
        assert done == [1]
    large.result()
    assert done == [1, 1 << 40]


@pytest.mark.parametrize(
    ("files", "cores", "mib"),
    [
        ({}, 8, 40),
        ({"cpu.max": "max 100000\n", "memory.max": "max\n"}, 8, 40),
        ({"cpu.max": "10000 100000\n", "memory.max": f"{1 << 30}\n"}, 1, 40),
        ({"cpu.max": "250000 100000\n"}, 3, 40),
        ({"memory.max": f"{64 << 20}\n"}, 4, 21),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8, 40),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2, 40),
        ({"memory/memory.limit_in_bytes": f"{48 << 20}\n"}, 3, 16),
    ],
)
def test_cores_and_buffers_follow_the_containers_limits(tmp_path, monkeypatch, files, cores, mib):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (allowed_cores(tmp_path), buffer_bytes(tmp_path) >> 20) == (cores, mib)
