"""What each op needs of the values of its indices, sizes, axes and other constrained operands."""

from collections.abc import Callable, Iterable
from itertools import combinations, islice, permutations, product
from math import inf
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.analysis import op_groups as groups
from delegatebench.analysis.facts import MALFORMED, MAX_VALUE_ELEMENTS, KnownValues, NotKnownError
from delegatebench.analysis.shapes import output_shapes
from delegatebench.analysis.shapes.site import ContradictionError, ShapeSite
from delegatebench.model import Array, Node, Op, Padding, Shape, Tensor

# Inclusive, on stored values; each broadcasts to the operand.
Bounds: TypeAlias = tuple[ArrayLike, ArrayLike]

_SMALLEST_POSITIVE_FLOAT = 1 / 16  # Far enough from zero that quotients and logarithms stay moderate.
_MAX_CANDIDATES = 720


def operand_bounds(node: Node, position: int, facts: KnownValues) -> tuple[Array, Array] | None:
    """The operand's bounds, as `spread` gives them; None if any value will do."""
    if (need := _NEEDS.get((node.op, position))) is None:
        return None
    try:
        return spread(need(_Operand(node, facts, position)), node.input(position))
    except MALFORMED:
        return None


def spread(bounds: Bounds, tensor: Tensor) -> tuple[Array, Array]:
    """Flat arrays with an entry per element, or with one for a large tensor that is bounded evenly."""
    low, high = (np.asarray(bound, float) for bound in bounds)
    shape = () if tensor.size > MAX_VALUE_ELEMENTS and low.ndim == high.ndim == 0 else tensor.shape
    return np.broadcast_to(low, shape or (1,)).ravel(), np.broadcast_to(high, shape or (1,)).ravel()


def least_positive(tensor: Tensor) -> float:
    return tensor.zero_point + 1 if tensor.dtype.numpy.kind in "iu" else _SMALLEST_POSITIVE_FLOAT


class _Operand(ShapeSite):
    """One operand of a node, on which values can be tried."""

    def __init__(self, node: Node, facts: KnownValues, position: int) -> None:
        super().__init__(node, facts)
        self.position, self.tensor = position, node.input(position)
        self._trial: ArrayLike = ()

    def value(self, position: int) -> Array:
        return np.asarray(self._trial) if position == self.position else super().value(position)

    def stored(self, position: int, otherwise: Shape) -> Shape:
        tensor = self.node.input(position)
        return tuple(map(int, tensor.value().flat)) if tensor.is_constant else otherwise

    def result(self, rank: int) -> Shape:
        """The output shape in the file, where an extent that the converter could not tell is 1."""
        return self.node.output.shape if self.node.output.rank == rank else (1,) * rank

    def exactly(self, value: ArrayLike) -> Bounds:
        shaped = np.reshape(value, self.tensor.shape) if np.size(value) == self.tensor.size else value
        return shaped, shaped

    def best_of(self, candidates: Iterable[ArrayLike]) -> Bounds:
        """The first value that gives the file's output shape, as later nodes expect; else one that runs."""
        runnable = []
        for self._trial in islice(candidates, _MAX_CANDIDATES):
            try:
                if output_shapes(self)[0] == self.node.output.shape:
                    return self.exactly(self._trial)
            except ContradictionError:
                continue
            except NotKnownError:
                pass
            runnable.append(self._trial)
        return self.exactly(runnable[0])


def _below(extents: ArrayLike) -> Bounds:
    return 0, np.subtract(extents, 1)


def _coordinates(operand: _Operand, shape: Shape) -> Bounds:
    return _below(shape[: operand.tensor.shape[-1]] if len(shape) > 1 else shape[0])


def _target(operand: _Operand, position: int) -> Shape:
    return operand.stored(position, operand.result(operand.node.input(position).size))


def _scatter_shape(operand: _Operand) -> Bounds:
    indices = operand.shape(0)
    return operand.exactly(_target(operand, 2)[: indices[-1]] + operand.shape(1)[len(indices) - 1 :])


def _sorted_segments(operand: _Operand) -> Bounds:
    rows = operand.tensor.size
    segments = min(operand.result(len(operand.shape(0)))[0], rows)
    return operand.exactly(np.arange(rows) * segments // max(rows, 1))


def _segment_count(operand: _Operand) -> int:
    needed = max(operand.stored(1, ()), default=0) + 1
    return operand.stored(2, (max((*operand.node.output.shape[:1], needed)),))[0]


def _reshape(operand: _Operand) -> Bounds:
    rank, count = operand.tensor.size, operand.node.input(0).size
    shape = operand.result(rank)
    leading = count // max(int(np.prod(shape[1:])), 1)
    return operand.best_of([shape, (leading, *shape[1:]), (count, *(1,) * (rank - 1))])


def _broadcast_to(operand: _Operand) -> Bounds:
    source = (1,) * (operand.tensor.size - len(operand.shape(0))) + operand.shape(0)
    return operand.best_of([operand.result(len(source)), source])


def _transpose_conv(operand: _Operand) -> Bounds:
    (batch, *extents, _), weights, fields = operand.shape(2), operand.shape(1), operand.options.fields
    channels, windows = (weights[0], weights[1:3]) if len(extents) == 2 else (weights[3], weights[:3])
    grown = (
        extent * stride if operand.options.padding == Padding.SAME else (extent - 1) * stride + window
        for extent, window, axis in zip(extents, windows, "dhw"[-len(extents) :], strict=True)
        for stride in [fields[f"stride_{axis}"]]
    )
    return operand.best_of([operand.node.output.shape, (batch, *grown, channels)])


def _growth(operand: _Operand) -> tuple[Array, Array]:
    source = operand.shape(0)
    return np.array(source), np.array(operand.result(len(source)))


def _paddings(operand: _Operand) -> Bounds:
    source, result = _growth(operand)
    total = np.maximum(result - source, 0)
    return operand.exactly(np.stack([total // 2, total - total // 2], axis=1))


def _multiples(operand: _Operand) -> Bounds:
    source, result = _growth(operand)
    return operand.exactly(np.maximum(result // np.maximum(source, 1), 1))


def _axes(operand: _Operand, data: int = 0, extra: int = 0) -> Bounds:
    rank, count = len(operand.shape(data)) + extra, operand.tensor.size
    return operand.best_of(combinations(reversed(range(rank)), count) if count <= rank else [[0] * count])


def _split_sizes(operand: _Operand) -> Bounds:
    shape, outputs = operand.shape(0), operand.node.outputs
    axis = operand.stored(2, (-1,))[0]
    sizes = [output.shape[axis] if output.shape else 1 for output in outputs]
    return operand.exactly([*sizes[:-1], shape[axis] - sum(sizes[:-1])])


def _slice_begin(operand: _Operand) -> Bounds:
    source, result = _growth(operand)
    sizes = np.array(operand.stored(2, tuple(result)))
    last = source - np.where(sizes < 0, result, sizes)
    return np.where(sizes < 0, last, 0), last


def _strided_begin(operand: _Operand) -> Bounds:
    count = operand.tensor.size
    ends, result = np.array(operand.stored(2, (0,) * count)), np.array(operand.result(count))
    return operand.best_of([np.zeros(count, int), np.maximum(ends - result, 0)])


def _strided_end(operand: _Operand) -> Bounds:
    count = operand.tensor.size
    return operand.exactly(np.add(operand.stored(1, (0,) * count), operand.result(count)))


def _range(operand: _Operand) -> Bounds:
    start, limit, step = (t.value().item() if t.is_constant else None for t in operand.node.present_inputs)
    count = max(operand.result(1)[0], 1)
    if step is None:
        step = -1 if start is not None and limit is not None and limit < start else 1
    if start is None:
        start = 0 if limit is None else limit - count * step
    return operand.exactly((start, start + count * step, step)[operand.position])


def _fft_length(operand: _Operand) -> Bounds:
    height, bins = operand.result(len(operand.shape(0)))[-2:]
    return operand.exactly((height, max(2 * (bins - 1), 2)))


def _exponent(operand: _Operand) -> Bounds:
    return (0, 3) if operand.tensor.dtype.numpy.kind == "i" else (-inf, inf)


def _base(operand: _Operand) -> Bounds:
    """A negative float has only whole powers."""
    exponent = operand.node.input(1)
    is_whole = exponent.is_constant and exponent.size == 1 and exponent.value().item() % 1 == 0
    return (-inf, inf) if is_whole or operand.tensor.dtype.numpy.kind == "i" else _positive(operand)


def _positive(operand: _Operand) -> Bounds:
    return least_positive(operand.tensor), inf


def _last_extent(operand: _Operand) -> Bounds:
    return operand.exactly(operand.node.output.shape[-1:] or 1)


def _depth(operand: _Operand) -> int:
    return operand.stored(1, (operand.result(len(operand.shape(0)) + 1)[operand.options.axis],))[0]


_TABLE: list[tuple[Iterable[Op], int, Callable[[_Operand], Bounds]]] = [
    # Indices.
    ([Op.GATHER], 1, lambda o: _below(o.shape(0)[o.options.axis])),
    ([Op.GATHER_ND], 1, lambda o: _coordinates(o, o.shape(0))),
    ([Op.EMBEDDING_LOOKUP], 0, lambda o: _below(o.shape(1)[0])),
    ([Op.EMBEDDING_LOOKUP_SPARSE], 0, lambda o: _below(o.shape(4)[0])),
    ([Op.EMBEDDING_LOOKUP_SPARSE], 1, lambda o: (0, 0)),
    ([Op.ONE_HOT], 0, lambda o: _below(_depth(o))),
    ([Op.SCATTER_ND], 0, lambda o: _coordinates(o, _target(o, 2))),
    ([Op.SPARSE_TO_DENSE], 0, lambda o: _coordinates(o, _target(o, 1))),
    ([Op.DYNAMIC_UPDATE_SLICE], 2, lambda o: (0, np.subtract(o.shape(0), o.shape(1)))),
    ([Op.SEGMENT_SUM], 1, _sorted_segments),
    (groups.UNSORTED_SEGMENTS, 1, lambda o: _below(_segment_count(o))),
    ([Op.REVERSE_SEQUENCE], 1, lambda o: (0, o.shape(0)[o.options.seq_dim])),
    # Shapes and counts.
    ([Op.RESHAPE], 1, _reshape),
    (groups.FILLS, 0, lambda o: o.exactly(_target(o, 0))),
    ([Op.SPARSE_TO_DENSE], 1, lambda o: o.exactly(_target(o, 1))),
    ([Op.SCATTER_ND], 2, _scatter_shape),
    ([Op.BROADCAST_TO], 1, _broadcast_to),
    ([Op.TRANSPOSE_CONV, Op.CONV_3D_TRANSPOSE], 0, _transpose_conv),
    (groups.RESIZES, 1, lambda o: o.exactly(o.result(4)[1:3])),
    ([Op.TILE], 1, _multiples),
    (groups.PADS, 1, _paddings),
    ([Op.ONE_HOT], 1, lambda o: o.exactly(_depth(o))),
    ([Op.TOPK_V2, Op.MULTINOMIAL], 1, _last_extent),
    (groups.SUPPRESSIONS, 2, _last_extent),
    (groups.UNSORTED_SEGMENTS, 2, lambda o: o.exactly(_segment_count(o))),
    ([Op.RFFT2D], 1, _fft_length),
    *(([Op.RANGE], position, _range) for position in range(3)),
    (
        [Op.SPACE_TO_BATCH_ND, Op.BATCH_TO_SPACE_ND],
        1,
        lambda o: o.best_of(product(range(1, 9), repeat=o.tensor.size)),
    ),
    ([Op.SPACE_TO_BATCH_ND, Op.BATCH_TO_SPACE_ND], 2, lambda o: (0, 0)),
    ([Op.BROADCAST_ARGS], 0, lambda o: (1, 1)),
    ([Op.BROADCAST_ARGS, Op.DILATE], 1, lambda o: (1, 1)),
    ([Op.EMBEDDING_LOOKUP_SPARSE], 2, lambda o: (1, 1)),
    # Axes.
    ([*groups.REDUCERS, Op.ARG_MAX, Op.ARG_MIN, Op.CUMSUM, Op.REVERSE_V2], 1, _axes),
    ([Op.EXPAND_DIMS], 1, lambda o: _axes(o, extra=1)),
    ([Op.SPLIT], 0, lambda o: _axes(o, data=1)),
    ([Op.SPLIT_V], 2, _axes),
    ([Op.TRANSPOSE], 1, lambda o: o.best_of(permutations(range(o.tensor.size)))),
    # Slices.
    ([Op.SPLIT_V], 1, _split_sizes),
    ([Op.SLICE], 1, _slice_begin),
    ([Op.SLICE], 2, lambda o: o.exactly(np.minimum(*_growth(o)))),
    ([Op.STRIDED_SLICE], 1, _strided_begin),
    ([Op.STRIDED_SLICE], 2, _strided_end),
    ([Op.STRIDED_SLICE], 3, lambda o: (1, 1)),
    # Arithmetic.
    ([Op.LOG, Op.SQRT, Op.RSQRT], 0, _positive),
    ([Op.DIV, Op.FLOOR_DIV, Op.FLOOR_MOD], 1, _positive),
    ([Op.POW], 0, _base),
    ([Op.POW], 1, _exponent),
    ([Op.RIGHT_SHIFT, Op.STABLEHLO_SHIFT_LEFT], 1, lambda o: _below(o.tensor.dtype.bits)),
]
_NEEDS = {(op, position): need for ops, position, need in _TABLE for op in ops}
