import base64
import gzip
import hashlib
import json

from tiphys.controller.kube.status.compress import SizeLimit, encode_to_fit
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.status.workflow import NodeStatus, Status

LIMIT = SizeLimit(1 << 20)


def node(index, kind=NodeType.POD, phase=Phase.SUCCEEDED, **more):
    noise = hashlib.shake_128(bytes(index)).hexdigest(200)
    return NodeStatus(str(index), "n", "n", kind, phase, "", "", message=noise, **more)


async def test_templates_that_no_node_uses_make_room_for_the_nodes():
    stored = {"namespaced/lib/used": {"name": "used"}, "namespaced/lib/other": {"name": "x" * LIMIT.available}}
    nodes = {"0": node(0, template_ref={"name": "lib", "template": "used"})}
    status = json.loads(await encode_to_fit(Status(Phase.RUNNING, "", nodes=nodes, stored_templates=stored), LIMIT))
    assert (list(status["storedTemplates"]), "conditions" in status) == (["namespaced/lib/used"], False)


async def test_a_status_too_large_to_compress_keeps_its_branches_and_failures_and_says_so():
    root = node(0, NodeType.STEPS, children=[str(index) for index in range(1, 8000)])
    nodes = [root, *map(node, range(1, 7999)), node(7999, phase=Phase.FAILED)]
    text = await encode_to_fit(Status(Phase.FAILED, "", nodes={each.id: each for each in nodes}), LIMIT)
    status = json.loads(text)
    shown = json.loads(gzip.decompress(base64.b64decode(status["compressedNodes"])))
    assert len(text) <= LIMIT.available
    assert "7999" in shown
    assert {"0", *shown["0"]["children"]} == set(shown)
    assert f"shows {len(shown)} of 8000 nodes" in status["conditions"][0]["message"]
