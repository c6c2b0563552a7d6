"""Replacing a placeholder size throughout a model, as LiteRT does for what it calls magic numbers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from flatbuffers import flexbuffers

from delegatebench.model.dtypes import DType, Shape
from delegatebench.model.editing import renumbered, with_new_source
from delegatebench.model.graph import Model, Node, Subgraph
from delegatebench.model.ops import Op
from delegatebench.model.tensor import Tensor

Sizes: TypeAlias = Mapping[int, int]  # From each placeholder to its real size.

CACHE_UPDATE = "odml.cache_update"
# The operand that holds sizes. LiteRT changes the values of no other constant.
_SIZE_OPERANDS = {Op.FILL: 0, Op.RESHAPE: 1, Op.BROADCAST_TO: 1, Op.RANGE: 1, Op.SLICE: 2}


def resized(model: Model, sizes: Mapping[int, Sizes]) -> Model:
    """`sizes` is by subgraph, and reaches its composites. A placeholder's multiples change too."""
    reached: dict[int, dict[int, int]] = {}
    pending = list(sizes.items())
    for index, own in pending:
        if not own.items() <= reached.setdefault(index, {}).items():
            reached[index] |= own
            composites = (node for node in model.subgraphs[index].nodes if node.composite)
            pending += [(called, own) for node in composites for called in node.called_subgraphs]
    subgraphs = tuple(
        _subgraph(graph, reached[graph.index]) if reached.get(graph.index) else graph
        for graph in model.subgraphs
    )
    made_from = model.source.made_from or (model.source,)
    return replace(with_new_source(replace(model, subgraphs=subgraphs), made_from), resized_from=model)


def _subgraph(graph: Subgraph, sizes: Sizes) -> Subgraph:
    operands = {
        node.optional_input(_SIZE_OPERANDS[node.op]) for node in graph.nodes if node.op in _SIZE_OPERANDS
    }
    tensors = tuple(
        _with_shape(_with_values(tensor, sizes) if tensor in operands else tensor, sizes)
        for tensor in graph.tensors
    )
    nodes = tuple(
        _with_attributes(node, sizes) if node.composite == CACHE_UPDATE else node for node in graph.nodes
    )
    return renumbered(replace(graph, tensors=tensors, nodes=nodes))


def _real(value: int, sizes: Sizes) -> int:
    return next((value // stored * real for stored, real in sizes.items() if value % stored == 0), value)


def _real_shape(shape: Shape, sizes: Sizes) -> Shape:
    return tuple(_real(extent, sizes) for extent in shape)


def _with_shape(tensor: Tensor, sizes: Sizes) -> Tensor:
    """A constant keeps as many of its first bytes as the new shape holds."""
    if (shape := _real_shape(tensor.shape, sizes)) == tensor.shape:
        return tensor
    declared = tensor.shape_signature and _real_shape(tensor.shape_signature, sizes)
    smaller = replace(tensor, shape=shape, shape_signature=declared)
    return smaller if tensor.data is None else replace(smaller, data=tensor.data[: smaller.nbytes])


def _with_values(tensor: Tensor, sizes: Sizes) -> Tensor:
    if not tensor.is_constant or tensor.dtype not in (DType.INT32, DType.INT64):
        return tensor
    stored = tuple(tensor.value().ravel().tolist())
    if (real := _real_shape(stored, sizes)) == stored:
        return tensor
    return replace(tensor, data=memoryview(np.array(real, tensor.dtype.numpy).tobytes()))


def _with_attributes(node: Node, sizes: Sizes) -> Node:
    real = {
        name: _real(value, sizes) if type(value) is int else value
        for name, value in node.attributes().items()
    }
    return replace(node, options=node.options.replace(composite_attributes=bytes(flexbuffers.Dumps(real))))
