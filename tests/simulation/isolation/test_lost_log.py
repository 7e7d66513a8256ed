"""What a resource template did is not done again when the log that knew of it is lost."""

from tests.simulation.scenes import WORK, play, spec_of

MANIFEST = """
apiVersion: v1
kind: ConfigMap
metadata: {generateName: thing-}
data: {uid: "{{workflow.uid}}", node: "{{node.name}}"}
"""


def test_an_object_is_made_once_if_the_log_is_lost_at_that_moment():
    async def script(scene):
        made = scene.kubelet.made
        steps = [[{"name": "first", "template": WORK["name"]}], [{"name": "second", "template": "make"}]]
        make = {"name": "make", "resource": {"action": "create", "manifest": MANIFEST}}
        after = [[{"name": "third", "template": WORK["name"]}]]
        scene.submit("w", spec_of({"name": "main", "steps": steps + after}, make))
        await scene.until(lambda: made)
        await scene.lose_log()
        await scene.ended("w")
        assert list(made.values()) == [1]

    assert play(script).errors == []
