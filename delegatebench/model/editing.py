"""Variants of a model. Each shares the original's weights, and is written only when its bytes are needed."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap

from delegatebench.model import control_edges
from delegatebench.model.dtypes import Array, DType
from delegatebench.model.graph import Model, Node, Signature, Source, Subgraph
from delegatebench.model.tensor import Tensor
from delegatebench.model.writer import serialized_parts

# Other metadata refers to nodes and tensors by index, or describes the whole model.
_PORTABLE_METADATA = ("min_runtime_version", "reduced_precision_support")


@dataclass(frozen=True)
class Excerpt:
    """Some nodes as a model of their own. The fields are what its subgraph 0 was in the original."""

    model: Model
    nodes: tuple[Node, ...]
    inputs: tuple[Tensor, ...]


def with_outputs(model: Model, subgraph: int, outputs: Sequence[Tensor]) -> Model:
    return with_subgraph(model, replace(model.subgraphs[subgraph], outputs=tuple(outputs)))


def with_subgraph(model: Model, edited: Subgraph) -> Model:
    """Tensors keep their indices. In signatures, outputs that remain keep their names."""

    def following(signature: Signature) -> Signature:
        indices = {tensor.index for tensor in edited.outputs}
        outputs = {name: index for name, index in signature.outputs.items() if index in indices}
        named = set(outputs.values())
        for name, index in _by_position("output", edited.outputs).items():
            if index not in named:
                while name in outputs:
                    name += "_"
                outputs[name] = index
        return replace(signature, outputs=outputs)

    signatures = tuple(following(s) if s.subgraph == edited.index else s for s in model.signatures)
    return with_graph(replace(model, signatures=signatures), renumbered(edited))


def with_graph(model: Model, edited: Subgraph) -> Model:
    """For a subgraph that is already numbered, and signatures that already fit it."""
    subgraphs = tuple(edited if graph.index == edited.index else graph for graph in model.subgraphs)
    return with_new_source(replace(model, subgraphs=subgraphs))


def without_uncalled(model: Model, original: Model) -> Model:
    """Drops the subgraphs that the original called, and that nothing calls any more."""
    called = {
        index for graph in original.subgraphs for node in graph.nodes for index in node.called_subgraphs
    }
    roots = {0, *(each.subgraph for each in model.signatures)} | set(range(len(model.subgraphs))) - called
    kept = sorted({graph.index for root in roots for graph in model.reachable_from(root)})
    if len(kept) == len(model.subgraphs):
        return model
    positions, metadata = {index: position for position, index in enumerate(kept)}, dict(model.metadata)
    if control_edges.METADATA_KEY in metadata:
        edges = control_edges.stored_control_edges(model)
        metadata[control_edges.METADATA_KEY] = control_edges.encode_control_edges(
            [edges[n] or () for n in kept]
        )
    subgraphs = tuple(
        replace(
            graph,
            index=positions[graph.index],
            nodes=tuple(node.with_callees(positions) for node in graph.nodes),
        )
        for graph in map(model.subgraphs.__getitem__, kept)
    )
    signatures = tuple(replace(each, subgraph=positions[each.subgraph]) for each in model.signatures)
    return with_new_source(replace(model, subgraphs=subgraphs, signatures=signatures, metadata=metadata))


def with_new_source(model: Model, made_from: tuple[Source, ...] = ()) -> Model:
    label = model.source.label
    # Or it would hold every earlier edit.
    detached = replace(model, source=Source(label, memoryview(b"")), resized_from=None)
    return replace(detached, source=Source(label, partial(serialized_parts, detached), made_from=made_from))


def handed_on(graph: Subgraph, last: int) -> list[Tensor]:
    """The outputs of the graph cut after node `last`. No more than these, so that fusions still happen."""
    return [
        tensor
        for node in graph.nodes[: last + 1]
        for tensor in filter(is_data, node.outputs)
        if node.index == last
        or tensor in graph.outputs
        or any(reader.index > last for reader in graph.consumers(tensor))
    ]


def is_data(tensor: Tensor) -> bool:
    """Whether its value can pass in or out of a model."""
    return tensor.dtype not in (DType.RESOURCE, DType.VARIANT)


def excerpt(
    model: Model, subgraph: int, nodes: Iterable[Node], outputs: Sequence[Tensor], values: Mapping[int, Array]
) -> Excerpt:
    """It keeps only the weights and subgraphs that it needs.

    A tensor from outside becomes an input if `values` has it, by index. Otherwise its producer comes along.
    """
    graph = model.subgraphs[subgraph]
    kept = with_suppliers(graph, nodes, values)
    written = {tensor for node in kept for tensor in node.outputs}
    inputs = tuple(
        tensor
        for tensor in dict.fromkeys(tensor for node in kept for tensor in node.present_inputs)
        if tensor not in written and tensor.index in values
    )
    tensors = list(graph.tensors)
    for tensor in inputs:
        if (shape := values[tensor.index].shape) != tensor.shape:
            tensors[tensor.index] = replace(tensor, shape=shape, shape_signature=None)
    entry = Subgraph(graph.index, graph.name, tuple(tensors), kept, inputs, tuple(outputs))
    entry = renumbered(replace(entry, tensors=used_tensors(entry)))
    called = (index for node in kept for index in node.called_subgraphs)
    callees = dict.fromkeys(other for index in called for other in model.reachable_from(index))
    positions = {other.index: position for position, other in enumerate([entry, *callees])}
    subgraphs = tuple(
        replace(other, index=position, nodes=tuple(node.with_callees(positions) for node in other.nodes))
        for position, other in enumerate([entry, *callees])
    )
    signature = Signature(
        "serving_default", 0, _by_position("input", entry.inputs), _by_position("output", entry.outputs)
    )
    metadata = {name: data for name, data in model.metadata.items() if name in _PORTABLE_METADATA}
    small = with_new_source(Model(subgraphs, model.source, (signature,), metadata))
    return Excerpt(small, kept, inputs)


def _by_position(prefix: str, tensors: Sequence[Tensor]) -> dict[str, int]:
    return {f"{prefix}_{position}": tensor.index for position, tensor in enumerate(tensors)}


def with_suppliers(graph: Subgraph, nodes: Iterable[Node], values: Container[int]) -> tuple[Node, ...]:
    kept = set(nodes)
    for node in reversed(graph.nodes):
        if node in kept:
            needed = (tensor for tensor in node.present_inputs if tensor.index not in values)
            kept.update(filter(None, map(graph.producer, needed)))
    return tuple(node for node in graph.nodes if node in kept)


def used_tensors(graph: Subgraph, signatures: Iterable[Signature] = ()) -> tuple[Tensor, ...]:
    used = {
        t.index for node in graph.nodes for t in (*node.present_inputs, *node.outputs, *node.intermediates)
    }
    used.update(tensor.index for tensor in (*graph.inputs, *graph.outputs))
    for signature in signatures:
        if signature.subgraph == graph.index:
            used.update(signature.inputs.values(), signature.outputs.values())
    for blocks in filter(None, [graph.tensors[index].block_quantization for index in used]):
        used |= {blocks.scales_tensor, blocks.zero_points_tensor}
    return tuple(tensor for tensor in graph.tensors if tensor.index in used)


def renumbered(graph: Subgraph) -> Subgraph:
    """Numbers tensors and nodes by position. References to tensors are followed by their old indices."""
    positions = {tensor.index: position for position, tensor in enumerate(graph.tensors)}

    def moved(tensor: Tensor) -> Tensor:
        if tensor.index == positions[tensor.index] and not tensor.block_quantization:
            return tensor
        if blocks := tensor.block_quantization:
            blocks = replace(
                blocks,
                scales_tensor=positions.get(blocks.scales_tensor, -1),
                zero_points_tensor=positions.get(blocks.zero_points_tensor, -1),
            )
        return replace(tensor, index=positions[tensor.index], block_quantization=blocks)

    tensors = {tensor.index: moved(tensor) for tensor in graph.tensors}

    def swapped(originals: Iterable[Tensor]) -> tuple[Tensor, ...]:
        return tuple(tensors[tensor.index] for tensor in originals)

    def placed(position: int, node: Node) -> Node:
        inputs = tuple(tensor and tensors[tensor.index] for tensor in node.inputs)
        outputs, inner = swapped(node.outputs), swapped(node.intermediates)
        if (position, inputs, outputs, inner) == (node.index, node.inputs, node.outputs, node.intermediates):
            return node
        return replace(node, index=position, inputs=inputs, outputs=outputs, intermediates=inner)

    nodes = tuple(starmap(placed, enumerate(graph.nodes)))
    inputs, outputs = swapped(graph.inputs), swapped(graph.outputs)
    return replace(graph, tensors=tuple(tensors.values()), nodes=nodes, inputs=inputs, outputs=outputs)
