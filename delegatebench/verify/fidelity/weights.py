"""Comparing the constants of two models in real values, from a sample of each."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import TypeAlias

import numpy as np

from delegatebench.analysis.op_groups import LOOKUPS
from delegatebench.config.binding import Binding
from delegatebench.inputs.checking import extents
from delegatebench.kernels.quantization import integer_limits
from delegatebench.model import Array, DType, Node, Op, Subgraph, Tensor

_SAMPLED, _OF_A_ROW = 2048, 4
_AT_ONCE = 1 << 20
_SUBNORMAL = 1e-7  # The least step of fp16.
_PREPARING_OPS = (Op.DEQUANTIZE, Op.QUANTIZE, Op.DENSIFY, Op.RESHAPE, Op.TRANSPOSE)
_FLOAT_STEPS = {DType.FLOAT16: 2**-10, DType.BFLOAT16: 2**-7}  # Relative to the value.
_FLOAT32_STEP = 1e-5  # Folding a batch norm in another order moves a weight by several bits.
_ROUNDING_ALLOWANCE = 2  # Times plain rounding's error. Clipping or error-correcting quantizers need it.


@dataclass(frozen=True)
class _Picked:
    stored: Array
    real: Array
    step: Array
    low: Array | float = -math.inf
    high: Array | float = math.inf


@dataclass(frozen=True, eq=False)
class Weights:
    graph: Subgraph
    tensor: Tensor

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return extents(self.tensor.shape)

    def pick(self, index: Sequence[Array]) -> _Picked:
        """`index` has an array for each axis of `shape`."""
        tensor, given = self.tensor, iter(index)
        zeros = np.zeros(len(index[0]) if index else 1, int)
        where = tuple(zeros if extent == 1 else next(given) for extent in tensor.shape)
        stored = np.atleast_1d(tensor.value()[where]).astype(np.float64)
        if blocks := tensor.block_quantization:
            block = blocks.block_shape or (1,) * (tensor.rank - 1) + (blocks.block_size,)
            grid = [-(-extent // size) for extent, size in zip(tensor.shape, block, strict=True)]
            cells = np.ravel_multi_index([at // size for at, size in zip(where, block, strict=True)], grid)
            scale, zero = (
                self._per_block(n, cells) for n in (blocks.scales_tensor, blocks.zero_points_tensor)
            )
        elif (quantization := tensor.quantization) and tensor.dtype.numpy.kind in "iu":
            channel = zeros
            if quantization.per_channel:
                channel = where[min(quantization.axis, tensor.rank - 1)]
            scale = quantization.scales[channel].astype(np.float64)
            zero = quantization.zero_points.take(channel, mode="wrap")
        else:
            return _Picked(stored, stored, np.abs(stored) * _FLOAT_STEPS.get(tensor.dtype, _FLOAT32_STEP))
        low, high = ((limit - zero) * scale for limit in integer_limits(tensor.dtype))
        return _Picked(
            stored, (stored - zero) * scale, np.abs(scale), np.minimum(low, high), np.maximum(low, high)
        )

    def _per_block(self, index: int, cells: Array) -> Array:
        if index < 0:
            return np.zeros(len(cells))
        return self.graph.tensors[index].value().take(cells, mode="wrap").astype(np.float64)


_Test: TypeAlias = Callable[[Weights, Weights], bool]


def node_weights(graph: Subgraph, node: Node) -> dict[int, Weights]:
    """Its real constants, by the position of the input. Shapes and axes are not weights."""
    found = {}
    for position, tensor in enumerate(node.inputs):
        while tensor and (source := graph.producer(tensor)) and source.op in _PREPARING_OPS:
            tensor = source.input(0)
        if tensor and tensor.is_constant and tensor.size and _is_real(tensor):
            found[position] = Weights(graph, tensor)
    return found


def _is_real(tensor: Tensor) -> bool:
    is_scaled = tensor.block_quantization or (tensor.quantization and tensor.quantization.scales.any())
    return bool(is_scaled) or tensor.dtype.numpy.kind == "f" or tensor.dtype in _FLOAT_STEPS


def _aligned(ours: Weights, theirs: Weights) -> Iterator[tuple[_Picked, _Picked]]:
    """The same places of both, under each layout that a converter may have changed one to."""
    if (size := ours.tensor.size) != theirs.tensor.size:
        return
    flat = np.arange(size) if size <= _SAMPLED else np.random.default_rng(0).integers(0, size, _SAMPLED)
    index = np.unravel_index(flat, ours.shape) if ours.shape else ()
    picked = ours.pick(index)
    yield picked, theirs.pick(np.unravel_index(flat, theirs.shape) if theirs.shape else ())
    if len(ours.shape) <= 4:
        for order in list(permutations(range(len(ours.shape))))[1:]:
            if tuple(ours.shape[axis] for axis in order) == theirs.shape:
                yield picked, theirs.pick([index[axis] for axis in order])


def _rms(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return math.sqrt(np.square(finite).mean()) if finite.size else 0


def weights_gap(ours: Weights, theirs: Weights) -> tuple[float, float] | None:
    """The root mean square of their difference, and of `theirs`. None if their sizes differ."""
    with np.errstate(invalid="ignore"):
        return min(((_rms(a.real - b.real), _rms(b.real)) for a, b in _aligned(ours, theirs)), default=None)


def _are_same(ours: Weights, theirs: Weights) -> bool:
    """Up to rounding, where neither saturates. The same integers under another scale are the same too."""
    for a, b in _aligned(ours, theirs):
        if np.array_equal(a.stored, b.stored, equal_nan=True):
            return True
        if not np.array_equal(np.isnan(a.real), np.isnan(b.real)):
            continue
        with np.errstate(invalid="ignore"):
            is_inside = (a.low < a.real) & (a.real < a.high) & (b.low < b.real) & (b.real < b.high)
            gap = _rms((a.real - b.real)[is_inside]) if is_inside.any() else _rms(a.real - b.real)
        if gap <= _ROUNDING_ALLOWANCE * math.hypot(_rms(a.step), _rms(b.step)) / math.sqrt(12):
            return True
    return False


def _are_same_throughout(ours: Weights, theirs: Weights) -> bool:
    return _are_same(ours, theirs) and not _has_an_edit(ours, theirs)


def _are_same_tables(ours: Weights, theirs: Weights) -> bool:
    return _are_same_throughout(ours, theirs) and not _has_other_rows(ours, theirs)


def _has_an_edit(ours: Weights, theirs: Weights) -> bool:
    """Between the places that were sampled, as when a few rows of a table are overwritten."""
    if (ours.shape, ours.tensor.dtype) != (theirs.shape, theirs.tensor.dtype):
        return False
    a, b = next(_aligned(ours, theirs))
    if not np.array_equal(a.stored, b.stored, equal_nan=True):  # Rounded anew, so any value may move far.
        return False
    first, second = ours.tensor.value().ravel(), theirs.tensor.value().ravel()
    for start in range(0, first.size, _AT_ONCE):
        changed = start + np.flatnonzero(first[start : start + _AT_ONCE] != second[start : start + _AT_ONCE])
        if changed.size and _exceeds_rounding(ours, theirs, np.unravel_index(changed, ours.shape)):
            return True
    return False


def _has_other_rows(ours: Weights, theirs: Weights) -> bool:
    """Of two tables that agree in a sample, by a few values of every row."""
    if ours.shape != theirs.shape:
        return False
    rows, rng = np.arange(ours.shape[0]).repeat(_OF_A_ROW), np.random.default_rng(0)
    return _exceeds_rounding(ours, theirs, [rows, *(rng.integers(0, n, len(rows)) for n in ours.shape[1:])])


def _exceeds_rounding(ours: Weights, theirs: Weights, index: Sequence[Array]) -> bool:
    """At any one of these places, where neither saturates."""
    a, b = ours.pick(index), theirs.pick(index)
    with np.errstate(invalid="ignore"):
        gaps = np.abs(np.clip(a.real, b.low, b.high) - np.clip(b.real, a.low, a.high))
        is_far = gaps > _ROUNDING_ALLOWANCE * (a.step + b.step) + _SUBNORMAL
    return bool(np.any((is_far & (a.stored != b.stored)) | (np.isfinite(a.real) != np.isfinite(b.real))))


def _trained(binding: Binding, only: Container[Op] | None = None) -> list[Weights]:
    """Single numbers are settings, such as an epsilon."""
    graphs = binding.model.reachable_from(binding.entry.subgraph.index)
    found = {
        weights.tensor: weights
        for graph in graphs
        for node in graph.nodes
        if only is None or node.op in only
        for weights in node_weights(graph, node).values()
    }
    return [weights for tensor, weights in found.items() if tensor.size > 1]


def have_same_weights(model: Binding, reference: Binding) -> bool:
    """Whether both hold one training's weights, up to quantization. Without weights, the same ops."""
    ours, theirs = _trained(model), _trained(reference)
    if not (ours or theirs):
        return _ops(model) == _ops(reference)
    return bool(ours and theirs) and _match(ours, theirs, _are_same)


def have_edited_weights(model: Binding, reference: Binding) -> bool:
    """Of two with the same weights: whether a few values differ, where no sample of them looked."""
    ours, theirs = _trained(model), _trained(reference)
    return not (_match(ours, theirs, _are_same_throughout) and _have_same_tables(model, reference))


def may_be_rearranged(model: Binding, reference: Binding) -> bool:
    """Whether a rewrite could explain other weights. Tables must stay, since a few inputs read few rows."""
    ours, theirs = ((_ops(side), [each.shape for each in _trained(side)]) for side in (model, reference))
    return ours != theirs and _have_same_tables(model, reference)


def _have_same_tables(model: Binding, reference: Binding) -> bool:
    return _match(_trained(model, LOOKUPS), _trained(reference, LOOKUPS), _are_same_tables)


def _match(ours: Sequence[Weights], theirs: Sequence[Weights], are_same: _Test) -> bool:
    return _all_found(ours, theirs, are_same) and _all_found(theirs, ours, are_same)


def _all_found(wanted: Sequence[Weights], among: Sequence[Weights], are_same: _Test) -> bool:
    """Converters add biases of zeros, and fold vectors away. A vector counts if one of its size remains."""
    by_size = defaultdict(list)
    for weights in among:
        by_size[weights.tensor.size].append(weights)
    for weights in wanted:
        peers = by_size[weights.tensor.size]
        match = next((at for at, peer in enumerate(peers) if are_same(weights, peer)), None)
        if match is not None:
            peers[:] = peers[match + 1 :] + peers[: match + 1]  # Both files tend to keep one order.
        elif weights.tensor.value().any() and (peers or len(weights.shape) > 1):
            return False
    return True


def _ops(binding: Binding) -> list[str]:
    return [node.op_name for node in binding.reachable_nodes if node.op not in (Op.QUANTIZE, Op.DEQUANTIZE)]
