"""Transfers that run at once, and the memory that they share."""

import threading

from tests.executor.artifacts.bucket import s3_bucket
from tests.executor.artifacts.secrets import secrets
from tests.executor.artifacts.servers import serving
from tests.executor.artifacts.test_object_stores import KEYS, no_ambient_credentials, s3  # noqa: F401
from tests.executor.artifacts.test_transfer import contents
from tests.executor.pod import TIMEOUT_SECONDS
from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.concurrency import MEMORY_BYTES, ArtifactTransfers, reserved_memory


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
