"""The runtime forms partitions in file order, so a refused node that could run first may split one."""

from delegatebench.model import Model, Node
from delegatebench.model.editor import Editor, may_change_state
from delegatebench.partitioning.plan import SubgraphPlan
from delegatebench.rewrite.declaration import Description

MOVE_FIRST = Description(
    "order.first",
    "A refused node that needs no delegated node's result",
    "The same node, at the start",
    "exact",
)


def movable_nodes(model: Model, plan: SubgraphPlan) -> list[Node]:
    """Empty if they are at the start already."""
    graph, ready, found = model.subgraphs[plan.index], set[Node](), []
    for node, placed in zip(graph.nodes, plan.nodes, strict=True):
        producers = filter(None, map(graph.producer, node.present_inputs))
        if placed.status != "delegated" and not may_change_state(node) and ready.issuperset(producers):
            ready.add(node)
            found.append(node)
    return found if found and found[0].index else []


def moved_first(model: Model, subgraph: int, nodes: list[Node]) -> tuple[Model, list[int]]:
    """With the former index of each node."""
    editor = Editor(model, subgraph)
    editor.move_first(*nodes)
    return editor.finish(), [node.index for node in editor.schedule()]
