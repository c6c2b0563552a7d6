"""Names for groups of nodes, by which a profile adds up their time."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import Model

NodeLabels: TypeAlias = Mapping[tuple[int, int], str]  # By subgraph and node.


def shared_label(model: Model, labels: NodeLabels, subgraph: int, nodes: Iterable[int]) -> str | None:
    """The label that all these nodes have. A reshape costs nothing, so beside other nodes it has no say."""
    graph = model.subgraphs[subgraph]
    known = [graph.nodes[index] for index in nodes if index < len(graph.nodes)]
    found = {labels.get((subgraph, node.index)) for node in [n for n in known if n.op not in VIEWS] or known}
    return found.pop() if len(found) == 1 else None
