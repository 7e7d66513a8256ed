"""Which nodes had to end before a node could be called."""

from collections.abc import Iterator, Mapping

from tiphys.controller.audit.timing.stages import NodeTiming
from tiphys.controller.model.phases import NodeType


def predecessors_of(node: NodeTiming, nodes: Mapping[str, NodeTiming]) -> Iterator[NodeTiming]:
    """Those under the same parent, without their hooks. For a hook, it is the node that the hook belongs to."""
    position = node.position
    parent = nodes.get(position.parent)
    if position.hook:
        names = [position.hook_of]
    elif position.index and node.type is NodeType.STEP_GROUP:
        names = [f"{position.parent}[{position.index - 1}]"]
    elif position.index and parent and parent.type is NodeType.RETRY:
        names = [f"{position.parent}({position.index - 1})"]
    else:
        names = [_enclosing_sibling(name, position.parent, nodes) for name in position.after]
    return (nodes[name] for name in dict.fromkeys(names) if name in nodes and name != node.name)


def _enclosing_sibling(name: str, parent: str, nodes: Mapping[str, NodeTiming]) -> str:
    """Argo's edges leave from the last nodes within a step, however deep they are. "" if none holds it."""
    while (node := nodes.get(name)) and name != parent:
        if node.position.parent == parent:
            return name
        if len(node.position.parent) >= len(name):  # A name starts with its parent's, so this is no tree.
            break
        name = node.position.parent
    return ""
