"""What an output is to an app: class scores, an embedding, a map, a few numbers. The file never says."""

import math

import numpy as np

from delegatebench.analysis.llm.convention import LOGITS
from delegatebench.analysis.op_groups import PICKING_OPS, RESIZES
from delegatebench.config.binding import Binding
from delegatebench.inputs.checking import extents
from delegatebench.inputs.real_values import is_real, quantized_form
from delegatebench.model import Array, Node, Op, Shape, Subgraph, Tensor
from delegatebench.results.scores import OutputKind

_CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE, Op.RESHAPE, Op.SQUEEZE, Op.EXPAND_DIMS, Op.CAST)
_MOVES = (*_CONVERSIONS, Op.TRANSPOSE, Op.SLICE, Op.STRIDED_SLICE, Op.GATHER, Op.GATHER_ND, *RESIZES)
SQUASHING = (Op.SOFTMAX, Op.LOGISTIC)
_LINEAR = (
    Op.FULLY_CONNECTED,
    Op.CONV_2D,
    Op.BATCH_MATMUL,
    Op.ADD,
    Op.MUL,
    Op.CONCATENATION,
    Op.STRIDED_SLICE,
)
_FEW_NUMBERS = 9
_FEATURE_BLOCK = 32  # Embeddings come in such multiples, and sets of classes seldom do.
_MANY_ANCHORS = 32
_WIDE = 8  # Values past this are no scores.
_OTHER_UNIT = 16  # Times as large as the next channel.
_LEAST_VALUES = 4  # Of a channel, before its range means anything.


def source_node(graph: Subgraph, tensor: Tensor) -> Node | None:
    """What computes it, seen through changes of type and shape."""
    node = graph.producer(tensor)
    while node and node.op in _CONVERSIONS:
        node = graph.producer(node.input(0))
    return node


def sample_shape(binding: Binding, tensor: Tensor) -> Shape:
    """The tensor's shape without the batch and the axes of one."""
    shape = binding.prepared.model.subgraphs[binding.entry.subgraph.index].tensors[tensor.index].shape
    batches = {each.shape[0] for each in binding.input_tensors if each.rank > 1}
    return extents(shape[1:] if len(shape) > 1 and batches == {shape[0]} else shape)


def output_kind(binding: Binding, tensor: Tensor) -> OutputKind:
    """What the output is, as far as the graph alone tells."""
    graph, shape = binding.entry.subgraph, sample_shape(binding, tensor)
    source = source_node(graph, tensor)
    if not is_real(tensor) or (source and source.kind in PICKING_OPS):
        return "choices"
    if _is_squashed(graph, tensor):
        return "probabilities"
    names = dict(zip(graph.outputs, binding.entry.output_names, strict=True))
    if (binding.stage and names.get(tensor) == LOGITS) or (source and source.op is Op.LOG_SOFTMAX):
        return "scores"
    if math.prod(shape) <= _FEW_NUMBERS:
        return "numbers"
    is_normalised = source and source.op in (Op.L2_NORMALIZATION, Op.DIV)
    is_signal = any(shape == sample_shape(binding, each) and is_real(each) for each in graph.inputs)
    if len(shape) > 1 or is_signal or _is_by_anchor(graph, tensor):
        return "map"
    is_round = shape[0] > _FEATURE_BLOCK and not shape[0] % _FEATURE_BLOCK
    return "embedding" if is_normalised or is_round else "scores"


def are_coordinates(graph: Subgraph, tensor: Tensor, values: Array) -> bool:
    """Logits and features that no ReLU has cut lie around zero or below it, and positions do not."""
    source = source_node(graph, tensor)
    is_linear = source and source.op in _LINEAR and not source.options.fields.get("fused_activation_function")
    return bool(is_linear and values.mean() > 0.7 * values.std())


def are_rare_findings(graph: Subgraph, tensor: Tensor, values: Array) -> bool:
    """A detector's logits. Nearly all lie far below zero, and only the few near it matter."""
    return _is_by_anchor(graph, tensor) and bool(np.mean(values < -1) > 0.9)


def _is_by_anchor(graph: Subgraph, tensor: Tensor) -> bool:
    """Whether it has a row for each of many places, as another output has."""
    rows = tensor.shape[:-1]
    has_twin = any(other is not tensor and other.shape[:-1] == rows for other in graph.outputs)
    return has_twin and math.prod(rows[1:]) >= _MANY_ANCHORS


def score_places(graph: Subgraph, tensor: Tensor, samples: Array) -> Array | None:
    """Where a tensor has scores of 0..1 beside values of another kind, such as boxes. None if it has not."""
    joined = _squashed_places(graph, tensor)
    if joined is not None and joined.size == samples[0].size and joined.any() and not joined.all():
        return joined.reshape(samples.shape[1:])
    step = form.scale if (form := quantized_form(graph, tensor)) else 0
    for axis in sorted(range(1, samples.ndim), key=samples.shape.__getitem__):
        others = tuple(other for other in range(samples.ndim) if other != axis)
        if samples.size >= _LEAST_VALUES * samples.shape[axis]:
            low, high = samples.min(others, keepdims=True), samples.max(others, keepdims=True)
            are_scores, are_wide = (low >= -step) & (high <= 1 + step), np.maximum(high, -low) > _WIDE
            if are_scores.any() and are_wide.any() and (are_scores | are_wide).all():
                return np.broadcast_to(are_scores[0], samples.shape[1:])
    return None


def small_places(samples: Array, among: Array | None) -> Array | None:
    """Where most channels are, if a few in a far larger unit would hide their error."""
    if samples.ndim < 2:
        return None
    among = np.ones(samples.shape[1:], bool) if among is None else among
    axes = [axis for axis in range(1, samples.ndim) if samples.shape[axis] > 1]
    for axis in dict.fromkeys([*sorted(axes, key=samples.shape.__getitem__)[:1], *axes[-1:]]):
        others = tuple(other for other in range(samples.ndim) if other != axis)
        if samples.size < _LEAST_VALUES * samples.shape[axis]:
            continue
        high, low = samples.max(others, keepdims=True)[0], samples.min(others, keepdims=True)[0]
        counts = np.asarray(among[None].all(others, keepdims=True))[0]
        sizes = np.maximum(high, -low)
        ranked = np.sort(sizes[counts & (high > low)])
        gaps = np.flatnonzero(ranked[1:] > _OTHER_UNIT * ranked[:-1])
        if gaps.size and 2 * (gaps[-1] + 1) >= counts.sum():
            return np.broadcast_to(counts & (sizes <= ranked[gaps[-1]]), among.shape)
    return None


def _is_squashed(graph: Subgraph, tensor: Tensor) -> bool:
    node = graph.producer(tensor)
    while node and node.op in _MOVES:
        node = graph.producer(node.input(0))
    if node and node.op in (Op.CONCATENATION, Op.PACK):
        return all(_is_squashed(graph, each) for each in node.present_inputs)
    return bool(node and node.op in SQUASHING)


def _squashed_places(graph: Subgraph, tensor: Tensor) -> Array | None:
    """True at the values that a softmax or a sigmoid gave. None where the stored shapes do not add up."""
    node = graph.producer(tensor)
    if node is None or node.op not in (*_CONVERSIONS, Op.TRANSPOSE, Op.CONCATENATION, Op.PACK):
        return np.full(tensor.shape, _is_squashed(graph, tensor))
    is_join = node.op in (Op.CONCATENATION, Op.PACK)
    found = [_squashed_places(graph, each) for each in (node.present_inputs if is_join else [node.input(0)])]
    parts = [part for part in found if part is not None]
    if sum(part.size for part in parts) != tensor.size or not tensor.size:
        return None
    if is_join:
        return (np.stack if node.op is Op.PACK else np.concatenate)(parts, node.options.axis)
    if node.op is Op.TRANSPOSE:
        return parts[0].transpose(node.input(1).value()) if node.input(1).is_constant else None
    return parts[0].reshape(tensor.shape)
