"""A small input that unpacks or parses into a large one is refused first, and nothing keeps many that are large."""

import base64
import gzip
import json
import random
import tracemalloc

import msgspec
import pytest

from tests.engine.simulator import simulate
from tests.simulation.isolation import oversized
from tests.simulation.isolation.oversized import MIB
from tiphys.controller.documents import yaml_files
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.limits import cached
from tiphys.controller.kube.client import paging
from tiphys.controller.kube.references import workflow_templates
from tiphys.controller.kube.status import compress as status_compress
from tiphys.controller.kube.status import parse as status_parse
from tiphys.controller.kube.status.parse import parse_node_status, parse_status
from tiphys.controller.model import json_size
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.pods import Pod
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.service.workers import inbox


def traced(work):
    """Its result, and the bytes that stay and that were taken at the most."""
    tracemalloc.start()
    try:
        return work(), *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("status", "why"),
    [
        (lambda: oversized.compressed_text(65 * MIB), "over the limit of 64 MiB"),
        (lambda: oversized.compressed_objects(5 * MIB), "more than the limit of 256 MiB of memory"),
        (lambda: oversized.compressed_nodes(100_001), "more than the limit of 100000 nodes"),
    ],
)
def test_compressed_nodes_that_expand_are_not_read(status, why):
    with pytest.raises(ValueError, match=why):
        parse_status(msgspec.json.encode(status())).raw_nodes()


async def test_no_status_is_written_that_could_not_be_read_back(monkeypatch):
    for module in (status_compress, status_parse):
        monkeypatch.setattr(module, "MAX_NODES_BYTES", MIB)
    shown = parse_status(
        await status_compress.encode_to_fit(
            status_of(simulate(oversized.handed_to_steps(MIB // 10, 20)).state), status_compress.SizeLimit(MIB)
        )
    )
    assert shown.is_abridged and 3 < len([*map(parse_node_status, shown.raw_nodes().values())]) < 12
    assert len(gzip.decompress(base64.b64decode(shown.compressed_nodes))) <= MIB


@pytest.mark.parametrize(
    "value",
    [
        [{}] * 5000,
        [[]] * 5000,
        [{"k": index} for index in range(5000)],
        {f"k{index}": f"v{index}" for index in range(5000)},
        [1000.5] * 5000,
        "x" * 100_000,
        "x" * 100_000 + "\N{WATER WAVE}",
        json.dumps([{"k": "\\"}] * 5000),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("ascii_only", [False, True])
def test_the_size_of_json_is_estimated_within_a_small_factor(value, ascii_only):
    text = json.dumps(value, ensure_ascii=ascii_only, separators=(",", ":")).encode()
    _, size, _ = traced(lambda: msgspec.json.decode(text))
    assert size / 2.5 < json_size.decoded_size(text) < size * 3


def test_quotes_and_backslashes_hide_no_object(monkeypatch):
    monkeypatch.setattr(json_size, "_CHUNK", 7)
    chance = random.Random(1)
    for _ in range(50):
        texts = ["".join(chance.choices('\\",{[x', k=chance.randrange(6))) for _ in range(60)]
        tricky, plain = (json.dumps([[each, {}] for each in listed]).encode() for listed in (texts, [""] * 60))
        assert json_size.decoded_size(tricky) - len(tricky) == json_size.decoded_size(plain) - len(plain)


def test_yaml_has_a_limit_on_its_values(monkeypatch):
    monkeypatch.setattr(yaml_files, "MAX_VALUES", 100, raising=False)
    with pytest.raises(yaml_files.UnreadableFile, match="more than the limit of 100 values"):
        yaml_files.read_documents(b"a: [" + b"{}," * 100 + b"]", "file")


def test_a_cache_of_parsed_texts_is_bounded_in_bytes_and_keeps_the_latest_used():
    parsed = []
    parse = cached(lambda text: parsed.append(text[0]), growth=0, max_bytes=100_000)
    for letter in "abacadaeb":
        parse(letter * 900)
    assert "".join(parsed) == "abcdeb"


def test_long_literals_do_not_pile_up():
    parse_expr("len('')").evaluate({})
    _, kept, _ = traced(lambda: [parse_expr(f"len('{n}{'x' * 100_000}')").evaluate({}) for n in range(100)])
    assert kept < 10 * MIB


def test_an_inbox_is_bounded_in_bytes():
    waiting = inbox.Inbox()
    for flap in range(100):
        waiting.put(e.PodObserved("a", Pod("uid", "Running", (), message=str(flap).ljust(MIB))))
        assert len(waiting) < 25
    assert waiting[-1].pod.message.strip() == "99"


class Server:
    """It pages as the API server does, and counts what it has sent of each page."""

    def __init__(self, objects):
        self.objects, self.sent, self.content = objects, [], self

    async def call(self, _method, _path, query, accept, read):
        first = int(query.get("continue", 0))
        end = first + int(query["limit"])
        more = {"continue": str(end)} if end < len(self.objects) else {}
        self._body = msgspec.json.encode({"metadata": more, "items": self.objects[first:end]})
        self.sent.append(0)
        return await read(self)

    async def iter_any(self):
        for start in range(0, len(self._body), 1000):
            self.sent[-1] += 1000
            yield self._body[start : start + 1000]

    async def get(self, path):
        self.sent.append(path)
        return msgspec.json.encode({"spec": {"templates": [{"name": "t", "tolerations": [{}] * 150_000}]}})


async def test_a_list_of_large_objects_is_read_in_small_pages(monkeypatch):
    monkeypatch.setattr(paging, "PAGE_BYTES", 50_000)
    server = Server([f"{n}".ljust(10_000 if 600 < n < 700 else 5) for n in range(3000)])
    listed = [msgspec.json.decode(raw) async for raw in paging.Pager(server, "/things", {}).items()]
    assert listed == server.objects and max(server.sent) <= 51_000 and len(server.sent) < 80


async def test_a_workflow_reads_only_so_much_of_its_templates():
    steps = [{"name": f"s{n}", "templateRef": {"name": f"l{n}", "template": "t"}} for n in range(10)]
    shared = await workflow_templates.read_referenced_templates(
        server := Server([]), "ns", {"templates": [{"steps": [steps]}]}
    )
    assert len(server.sent) == 3 and sum("may take at most 64 MiB" in each for each in shared.values()) == 8
