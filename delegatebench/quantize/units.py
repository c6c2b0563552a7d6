"""A unit is a layer and the weightless nodes that take its precision."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from delegatebench.analysis.op_groups import PADS
from delegatebench.model import Node, Subgraph, Tensor
from delegatebench.quantize.layers import Layer, find_layers
from delegatebench.quantize.ops import HARMLESS, LAYOUT, MOVERS, activations, has_int8_form


@dataclass(frozen=True, eq=False)
class Units:
    """A unit has its layer's position in `layers`."""

    graph: Subgraph
    is_whole: bool = False  # Every node that has an int8 form takes it.

    @cached_property
    def layers(self) -> list[Layer]:
        return find_layers(self.graph)

    @cached_property
    def owners(self) -> dict[Node, int]:
        """The unit of each layer, and of each node that runs in int8 if its layer does."""
        owners = {layer.node: position for position, layer in enumerate(self.layers)}
        rest = [node for node in self.graph.nodes if node not in owners and has_int8_form(self.graph, node)]
        if self.is_whole:
            return dict.fromkeys(rest, 0) | owners
        between = self._between_layers([node for node in rest if node.op in HARMLESS])
        for node in between:
            owners[node] = max(owners[source] for source in self._sources(node) if source)
        for node in reversed(rest):  # A delegate fuses a PAD into its reader, if both have one type.
            readers = self._readers(node)
            is_leading = node.op in LAYOUT and (node not in between or node.op in PADS)
            if is_leading and len(readers) == 1 and readers[0] in owners:
                owners[node] = owners[readers[0]]
        return owners

    @cached_property
    def movers(self) -> set[Node]:
        """Those whose outputs have their input's scale."""
        return {node for node in self.owners if node.op in MOVERS and node not in self.layer_of}

    @cached_property
    def layer_of(self) -> dict[Node, Layer]:
        return {layer.node: layer for layer in self.layers}

    @cached_property
    def watched(self) -> list[Tensor]:
        """The tensors whose values decide the scales."""
        tables = [layer.node for layer in self.layers if layer.is_table]
        found = [layer.source for layer in self.layers if not layer.is_table]
        for node in (node for node in self.graph.nodes if node in self.owners and node not in tables):
            found += (
                tensor
                for tensor in (*activations(self.graph, node), *node.outputs)
                if self.graph.producer(tensor) not in self.movers and tensor.dtype.numpy.kind in "fu"
            )
        return list(dict.fromkeys(found))

    def borders(self) -> Iterator[tuple[int, int, Tensor]]:
        """Each tensor that passes from one unit to another, and is converted if only one is in int8."""
        for node, unit in self.owners.items():
            for tensor in activations(self.graph, node):
                source = self.graph.producer(tensor)
                if source and source in self._writers and self.owners[source] != unit:
                    yield self.owners[source], unit, tensor

    @cached_property
    def _writers(self) -> set[Node]:
        return self.owners.keys() - {layer.node for layer in self.layers if layer.is_table}

    def _between_layers(self, nodes: list[Node]) -> list[Node]:
        """Those that only int8 nodes would feed and read. So a residual that a norm reads stays in float."""
        layers = {layer.node for layer in self.layers if not layer.is_table}
        while True:
            kept = layers.union(nodes)
            fewer = [
                node
                for node in nodes
                if kept.issuperset(self._sources(node))
                and kept.issuperset(self._readers(node))
                and not any(tensor in self.graph.outputs for tensor in node.outputs)
            ]
            if len(fewer) == len(nodes):
                return nodes
            nodes = fewer

    def _sources(self, node: Node) -> list[Node | None]:
        return list(map(self.graph.producer, activations(self.graph, node)))

    def _readers(self, node: Node) -> list[Node]:
        return [reader for tensor in node.outputs for reader in self.graph.consumers(tensor)]
