"""Which tensor of the reference each tensor of the model stands for: by name, then by structure."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from delegatebench.inputs.checking import extents
from delegatebench.inputs.real_values import is_real
from delegatebench.model import Node, Op, Subgraph, Tensor
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.weights import node_weights, weights_gap

CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE)
_CLAMPS = (Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.RELU_0_TO_1)


@dataclass(frozen=True)
class Pair:
    reference: Tensor
    by: Literal["name", "structure"]


class _Flow:
    """The part of a graph that depends on its inputs or its state, seen through changes of type."""

    def __init__(self, graph: Subgraph) -> None:
        self.graph, self.nodes = graph, list[Node]()
        self.roots = {tensor: tensor for tensor in graph.inputs}
        self.readers = defaultdict[Tensor, list[Node]](list)
        for node in graph.nodes:
            sources = self.sources(node)
            if not sources and node.op is not Op.READ_VARIABLE:
                continue
            if node.op in CONVERSIONS:
                self.roots[node.output] = sources[0]
                continue
            self.nodes.append(node)
            self.roots.update((tensor, tensor) for tensor in node.outputs)
            for source in dict.fromkeys(sources):
                self.readers[source].append(node)
        names = Counter(node.name for node in self.nodes)
        self.by_name = {node.name: node for node in self.nodes if node.name and names[node.name] == 1}

    def sources(self, node: Node) -> list[Tensor]:
        return [self.roots[tensor] for tensor in node.present_inputs if tensor in self.roots]

    def clamp_after(self, tensor: Tensor) -> Node | None:
        readers = self.readers[tensor]
        return readers[0] if len(readers) == 1 and readers[0].op in _CLAMPS else None


class Pairing:
    """`pairs` has the model's inputs and the real tensors that it computes, where they have a counterpart."""

    def __init__(self, interface: Interface) -> None:
        ours, theirs = (_Flow(side.entry.subgraph) for side in (interface.model, interface.reference))
        self._ours, self._theirs = ours, theirs
        self.nodes: dict[Node, Node] = {}
        self._taken: set[Node] = set()
        self._found = {
            tensor: Pair(theirs.graph.inputs[position], "name")
            for tensor, position in zip(ours.graph.inputs, interface.inputs, strict=True)
        }
        # For a tensor without a counterpart: those of the nearest tensors before it that have one.
        self._nearest = {tensor: {pair.reference} for tensor, pair in self._found.items()}
        for node in ours.nodes:
            self._pair(node)
        for tensor, position in zip(ours.graph.outputs, interface.outputs, strict=True):
            root, other = ours.roots.get(tensor), theirs.roots.get(theirs.graph.outputs[position])
            if root and other and (root not in self._found or self._found[root].reference is not other):
                self._found[root] = Pair(other, "structure")
        self.pairs = {
            tensor: pair
            for tensor, root in ours.roots.items()
            if (pair := self._found.get(root)) and is_real(tensor) and is_real(pair.reference)
        }
        self.unpaired = [
            node for node in ours.nodes if any(is_real(t) and t not in self.pairs for t in node.outputs)
        ]

    def _pair(self, node: Node) -> None:
        before = {other for source in self._ours.sources(node) for other in self._nearest[source]}
        named = self._theirs.by_name.get(node.name) if node.name in self._ours.by_name else None
        named = named if named and self._could_be(node, named) else None
        following = [other for other in self._following(before) if other.kind == node.kind]
        # Converters number names anew, so one that the structure contradicts may be another layer's.
        candidates = [
            other
            for other in following
            if self._could_be(node, other) and self._reads_as(node, other, before)
        ]
        match = named
        if candidates and named not in candidates:
            free = [other for other in candidates if not self._is_claimed(other, node)]
            match = min(free, key=lambda other: self._unlikeness(node, other), default=named)
        if match is None:
            self._nearest.update(dict.fromkeys(node.outputs, before))
            return
        self.nodes[node] = match
        self._taken.add(match)
        for tensor, other in zip(node.outputs, match.outputs, strict=True):
            # A quantizer folds a ReLU into the layer before it, or into that layer's range.
            if (clamp := self._theirs.clamp_after(other)) and not self._ours.clamp_after(tensor):
                other = clamp.output
            self._found[tensor] = Pair(other, "name" if match is named else "structure")
            self._nearest[tensor] = {other}

    def _following(self, tensors: set[Tensor]) -> Iterator[Node]:
        """The reference's readers of these, also behind a few nodes that the model may have lost."""
        seen: set[Node] = set()
        for _ in range(3):
            nodes = {node for tensor in tensors for node in self._theirs.readers[tensor]} - seen - self._taken
            yield from sorted(nodes, key=lambda node: node.index)
            seen |= nodes
            tensors = {
                out for node in nodes if not node_weights(self._theirs.graph, node) for out in node.outputs
            }

    def _could_be(self, node: Node, other: Node) -> bool:
        shapes = [[extents(tensor.shape) for tensor in each.outputs] for each in (node, other)]
        return other not in self._taken and shapes[0] == shapes[1]

    def _reads_as(self, node: Node, other: Node, before: set[Tensor]) -> bool:
        """It reads nothing that the model computes elsewhere, and as many tensors."""
        sources = self._theirs.sources(other)
        return len(sources) == len(self._ours.sources(node)) and all(
            source in before or ((made := self._theirs.graph.producer(source)) and made not in self._taken)
            for source in sources
        )

    def _is_claimed(self, other: Node, node: Node) -> bool:
        """A later node has its name, so `node` is one that a quantizer inserted."""
        namesake = self._ours.by_name.get(other.name)
        is_renamed = node.name not in self._theirs.by_name
        return bool(is_renamed and namesake and namesake.index > node.index and namesake.kind == other.kind)

    def _unlikeness(self, node: Node, other: Node) -> tuple[int, float]:
        """Parallel layers, such as attention's three projections, differ only in their constants."""
        sources = self._theirs.sources(other)
        direct = [pair.reference if (pair := self._found.get(s)) else None for s in self._ours.sources(node)]
        unlike = sum(a is not b for a, b in zip(direct, sources, strict=True))
        unlike += sum(
            a.is_constant and b.is_constant and not is_real(a) and not a.quantization and a.data != b.data
            for a, b in zip(node.present_inputs, other.present_inputs, strict=False)
            if a.size <= 64
        )
        theirs = node_weights(self._theirs.graph, other)
        gaps = [
            weights_gap(weights, theirs[position])
            for position, weights in node_weights(self._ours.graph, node).items()
            if position in theirs
        ]
        return unlike, sum(gap[0] / (gap[1] or 1) if gap else 2 for gap in gaps)
