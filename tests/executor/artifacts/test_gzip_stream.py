"""Compressing side by side, and what comes of it."""

import gzip
import json
import random
import zlib
from pathlib import Path

import pytest

from tiphys.controller.executor.artifacts.archives import gzip_stream
from tiphys.controller.executor.artifacts.streaming.content import regrouped

MIB = 1 << 20
SOURCE = b"".join(each.read_bytes() for each in sorted((Path(__file__).parents[3] / "controller").rglob("*.py")))


def rows(rng, size):
    row = lambda n: {"id": n, "level": rng.choice(["info", "warn"]), "ms": rng.randrange(999)}  # noqa: E731
    return "\n".join(json.dumps(row(n)) for n in range(size // 40)).encode()


DATA = {
    "source": lambda rng: SOURCE,
    "rows": lambda rng: rows(rng, 2 * MIB),
    "numbers": lambda rng: "\n".join(map(str, range(400_000))).encode(),
    "hex": lambda rng: rng.randbytes(MIB).hex().encode(),
    "zeros": lambda rng: bytes(20 * MIB),
    "noise": lambda rng: rng.randbytes(3 * MIB),
    "repeated noise": lambda rng: rng.randbytes(20_000) * 200,
    "noise and text": lambda rng: b"".join(rng.randbytes(150_000) + SOURCE[n * 50_000 :][:50_000] for n in range(20)),
    "heartbeats": lambda rng: b"".join(
        b"12:%02d:%02d INFO [worker-3] heartbeat ok, queue=0 lag=0ms\n" % divmod(n % 3600, 60) for n in range(50_000)
    ),
    "sparse table": lambda rng: b"\n".join(
        bytes(",".join(rng.choices("01", (99, 1), k=500)), "ascii") for _ in range(2500)
    ),
    "twin files": lambda rng: b"".join(SOURCE[n * 28_000 :][:28_000] * 2 for n in range(45)),
    "half-filled pages": lambda rng: b"".join(
        bytes(16 << 10) + rng.randbytes(32 << 10) + bytes(16 << 10) for _ in range(48)
    ),
    "one after another": lambda rng: rng.randbytes(MIB) + rng.randbytes(MIB // 2).hex().encode() + rows(rng, 3 * MIB),
}


def compressed(data, level=None):
    return b"".join(gzip_stream.compressed(regrouped([data], 70_001), level))


def decompressed(data, size=1 << 16):
    return b"".join(gzip_stream.decompressed(regrouped([data], size)))


@pytest.mark.parametrize("kind", DATA)
def test_it_is_one_member_and_at_most_a_quarter_larger_than_at_argos_level(kind):
    data = DATA[kind](random.Random(1))
    packed = compressed(data)
    member = zlib.decompressobj(31)
    assert (member.decompress(packed) == data, member.eof, member.unused_data) == (True, True, b"")
    assert len(packed) <= 1.25 * len(gzip.compress(data, 6))
    assert decompressed(packed) == data


@pytest.mark.parametrize("size", [0, 1, MIB - 1, MIB, MIB + 1])
def test_any_size_comes_back(size):
    assert gzip.decompress(compressed(SOURCE[:size])) == SOURCE[:size]


def test_noise_is_not_compressed_but_for_a_sample(monkeypatch):
    tried = []
    deflate = gzip_stream._Method.deflate

    def counted(method, block, history=b""):
        tried.append(len(block) * bool(method.level))
        return deflate(method, block, history)

    monkeypatch.setattr(gzip_stream._Method, "deflate", counted)
    compressed(random.Random(1).randbytes(8 * MIB))
    assert 0 < sum(tried) < MIB


@pytest.mark.parametrize(("level", "like"), [(0, 0), (1, 1), (3, 3), (-1, 6), (9, 9)])
def test_a_level_gives_what_zlib_gives_at_it(level, like):
    assert len(compressed(SOURCE, level)) == pytest.approx(len(gzip.compress(SOURCE, like)), rel=0.08)


def test_argos_level_is_no_worse_than_zlibs_on_data_that_repeats():
    data = DATA["sparse table"](random.Random(1))
    assert len(compressed(data, 6)) < 1.05 * len(gzip.compress(data, 6))


def test_the_level_for_no_matching_makes_none():
    assert 0.5 < len(compressed(SOURCE, -2)) / len(SOURCE) < 0.7


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("after", [b"", bytes(100), b"x", b"signed by someone"])
def test_every_member_is_read_however_it_is_cut(tmp_path, size, after):
    with gzip.open(tmp_path / "named.gz", "wb") as file:
        file.write(b"first ")
    members = (tmp_path / "named.gz").read_bytes() + gzip.compress(b"") + gzip.compress(b"second")
    assert decompressed(members + after, size) == b"first second"


def test_any_cut_and_a_wrong_checksum_are_errors():
    whole = gzip.compress(SOURCE[:300])
    for damaged in (*(whole[:size] for size in range(2, len(whole))), whole[:-8] + bytes(4) + whole[-4:]):
        with pytest.raises(gzip_stream.ERRORS):
            decompressed(damaged)
