"""Variants of a model, for looking inside it."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from delegatebench.model.dtypes import Array, DType, Shape
from delegatebench.model.graph import Model, Node, Signature, Subgraph
from delegatebench.model.tensor import Tensor
from delegatebench.model.writer import rebuilt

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
    """The subgraph's signatures follow its outputs."""
    outputs = _by_position("output", edited.outputs)
    return rebuilt(
        replace(
            model,
            subgraphs=tuple(edited if graph.index == edited.index else graph for graph in model.subgraphs),
            signatures=tuple(
                replace(signature, outputs=outputs) if signature.subgraph == edited.index else signature
                for signature in model.signatures
            ),
        )
    )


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
    kept = _with_suppliers(graph, nodes, values)
    written = {tensor for node in kept for tensor in node.outputs}
    inputs = tuple(
        tensor
        for tensor in dict.fromkeys(tensor for node in kept for tensor in node.present_inputs)
        if tensor not in written and tensor.index in values
    )
    entry = _compacted(graph, kept, inputs, outputs, {t.index: values[t.index].shape for t in inputs})
    called = (index for node in kept for index in node.called_subgraphs)
    callees = dict.fromkeys(other for index in called for other in model.reachable_from(index))
    renumbered = {other.index: position for position, other in enumerate([entry, *callees])}
    subgraphs = tuple(
        replace(other, index=position, nodes=tuple(node.with_callees(renumbered) for node in other.nodes))
        for position, other in enumerate([entry, *callees])
    )
    signature = Signature(
        "serving_default", 0, _by_position("input", entry.inputs), _by_position("output", entry.outputs)
    )
    metadata = {name: data for name, data in model.metadata.items() if name in _PORTABLE_METADATA}
    small = rebuilt(Model(subgraphs, model.source, (signature,), metadata))
    return Excerpt(small, kept, inputs)


def _by_position(prefix: str, tensors: Sequence[Tensor]) -> dict[str, int]:
    return {f"{prefix}_{position}": tensor.index for position, tensor in enumerate(tensors)}


def _with_suppliers(graph: Subgraph, nodes: Iterable[Node], values: Container[int]) -> tuple[Node, ...]:
    kept = set(nodes)
    for node in reversed(graph.nodes):
        if node in kept:
            needed = (tensor for tensor in node.present_inputs if tensor.index not in values)
            kept.update(filter(None, map(graph.producer, needed)))
    return tuple(node for node in graph.nodes if node in kept)


def _compacted(
    graph: Subgraph,
    nodes: Collection[Node],
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    shapes: Mapping[int, Shape],
) -> Subgraph:
    used = {t.index for node in nodes for t in (*node.present_inputs, *node.outputs, *node.intermediates)}
    for blocks in filter(None, [graph.tensors[index].block_quantization for index in used]):
        used |= {blocks.scales_tensor, blocks.zero_points_tensor} - {-1}
    positions = {index: position for position, index in enumerate(sorted(used))}

    def moved(tensor: Tensor) -> Tensor:
        if blocks := tensor.block_quantization:
            blocks = replace(
                blocks,
                scales_tensor=positions.get(blocks.scales_tensor, -1),
                zero_points_tensor=positions.get(blocks.zero_points_tensor, -1),
            )
        shape = shapes.get(tensor.index, tensor.shape)
        signature = tensor.shape_signature if shape == tensor.shape else None
        index = positions[tensor.index]
        return replace(tensor, index=index, shape=shape, shape_signature=signature, block_quantization=blocks)

    tensors = {index: moved(graph.tensors[index]) for index in positions}

    def swapped(originals: Iterable[Tensor]) -> tuple[Tensor, ...]:
        return tuple(tensors[tensor.index] for tensor in originals)

    renumbered = tuple(
        replace(
            node,
            index=position,
            inputs=tuple(tensor and tensors[tensor.index] for tensor in node.inputs),
            outputs=swapped(node.outputs),
            intermediates=swapped(node.intermediates),
        )
        for position, node in enumerate(nodes)
    )
    return Subgraph(
        graph.index, graph.name, tuple(tensors.values()), renumbered, swapped(inputs), swapped(outputs)
    )
