"""What a backend's compiler has said of the nodes that it was shown. It stands in for that backend's rules.

A compiler is too slow to be asked about each draft. So a node that it has not seen counts as taken, the whole
result is compiled once, and the rewrites are made again if one of their nodes was refused.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from delegatebench.analysis.likeness import likeness
from delegatebench.backends.rules import Verdict
from delegatebench.model import Model, Node, OpKind

_OF_TYPES = "type"  # The family of rules that refuse an op's types, whatever its shapes.


@dataclass
class CompilerAnswers:
    lacking_ops: dict[OpKind, set[str]] = field(default_factory=dict)
    _of_types: dict[Hashable, set[str]] = field(default_factory=dict)
    _of_nodes: dict[Hashable, set[str]] = field(default_factory=dict)

    def broken_rules(self, node: Node) -> set[str] | None:
        """None if nothing that it said bears on the node."""
        if (known := self._of_nodes.get(likeness(node))) is not None:
            return known
        return self.lacking_ops.get(node.kind) or self._of_types.get(_types(node))

    def learn(self, model: Model, verdicts: Sequence[Sequence[Verdict]]) -> bool:
        """Returns whether a refusal was news. What is taken elsewhere was refused only for its neighbours."""
        is_news, said = False, dict[Hashable, set[str]]()
        for graph, of_graph in zip(model.subgraphs, verdicts, strict=True):
            for node, verdict in zip(graph.nodes, of_graph, strict=True):
                reasons = (*verdict.refusals, *verdict.cautions)
                broken = {reason.rule for reason in reasons}
                is_news |= bool(broken) and self.broken_rules(node) is None
                if not broken or likeness(node) not in said:
                    said[likeness(node)] = broken
                if verdict.lacks_op:
                    self.lacking_ops[node.kind] = broken
                elif of_types := {reason.rule for reason in reasons if reason.family == _OF_TYPES}:
                    self._of_types[_types(node)] = of_types
        self._of_nodes |= said
        return is_news


def _types(node: Node) -> Hashable:
    return node.kind, *(tensor and tensor.dtype for tensor in (*node.inputs, *node.outputs))
